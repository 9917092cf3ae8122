"""Compare two result directories: their data, their verdicts and their mean metrics."""

from collections.abc import Hashable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from mia.results.io import read_results
from mia.results.schema import Results
from mia.statistics.intervals import TAIL_PROBABILITY

# The probability that two correct runs of one study fail the comparison, over all their numbers.
FAMILYWISE_ERROR_RATE = 0.05
_ATTACK_KEY = ["setup", "attack"]
_SUMMARY_KEY = [*_ATTACK_KEY, "reading", "smoothing", "metric"]
_CLAIM_KEY = ["setup", "claim", "reading", "smoothing"]


def list_differences(first_directory: Path, second_directory: Path) -> list[str]:
    """Return a sentence for each disagreement between `first_directory` and `second_directory`."""
    left, right = read_results(first_directory), read_results(second_directory)
    return [*_compare_digests(left, right), *_compare_attacks(left, right)] or [
        *_compare_verdicts(left, right),
        *_compare_means(left, right),
        *_check_summary(left, "first"),
        *_check_summary(right, "second"),
    ]


def _compare_digests(left: Results, right: Results) -> Iterator[str]:
    first, second = left.facts.data, right.facts.data
    if first.digest != second.digest:
        yield (
            f"The results come from different data: {first.title} has the digest {first.digest}, "
            f"and {second.title} has the digest {second.digest}."
        )


def _compare_attacks(left: Results, right: Results) -> Iterator[str]:
    first, second = (
        {(setup.name, attack) for setup in results.facts.setups for attack in setup.attacks}
        for results in (left, right)
    )
    for setup, attack in sorted(first ^ second):
        yield f"{setup}, {attack}: only one of the directories has this setup and attack."


def _compare_verdicts(left: Results, right: Results) -> Iterator[str]:
    merged = left.tables["claims"].merge(right.tables["claims"], on=_CLAIM_KEY)
    for row in merged.to_dict("records"):
        if {row["verdict_x"], row["verdict_y"]} == {"supported", "contradicted"}:
            yield f"{_format_key(row, _CLAIM_KEY)}: {row['verdict_x']} against {row['verdict_y']}."


def _compare_means(left: Results, right: Results) -> Iterator[str]:
    ids = [name for name in left.facts.discrepancies.by_id if name in right.tables["metrics"]]
    keys = [*_SUMMARY_KEY, *ids]
    merged = _compute_means(left, ids).merge(_compute_means(right, ids), on=keys)
    z_score = -ndtri(FAMILYWISE_ERROR_RATE / 2 / max(len(merged), 1))
    merged["allowed"] = z_score * np.hypot(merged["error_x"], merged["error_y"])
    merged["excess"] = (merged["mean_x"] - merged["mean_y"]).abs() / merged["allowed"]
    outliers = merged[merged["excess"] > 1].sort_values("excess", ascending=False)
    # One fault changes many combinations, so only the largest difference is reported.
    for row in outliers.drop_duplicates(_SUMMARY_KEY).to_dict("records"):
        toggles = "" if row["reading"] else " under " + " ".join(filter(None, map(row.get, ids)))
        yield (
            f"{_format_key(row, _SUMMARY_KEY)}{toggles}: {row['mean_x']:.4f} against "
            f"{row['mean_y']:.4f}; chance allows a difference of {row['allowed']:.4f}."
        )


def _check_summary(results: Results, ordinal: str) -> Iterator[str]:
    means = _compute_means(results, [])
    for row in means[(means["mean"] - means["estimate"]).abs() > 1e-6].to_dict("records"):
        yield (
            f"{_format_key(row, _SUMMARY_KEY)}: the {ordinal} directory's metrics.csv and summary "
            "differ."
        )


def _compute_means(results: Results, ids: list[str]) -> pd.DataFrame:
    """Return the means over targets, recomputed from `metrics.csv`, with their standard errors.

    The readings give every metric. Other combinations give the AUC, with the attack's largest
    error under a reading.
    """
    # A TPR below the first false positive has no valid interval.
    summary = results.tables["summary"].query("remark != 'not resolvable'")
    half_width = np.maximum(
        summary["high"] - summary["estimate"], summary["estimate"] - summary["low"]
    )
    # A rare event's interval can be narrow by chance, so the error is at least one record.
    error = np.maximum(half_width / -ndtri(TAIL_PROBABILITY), 1 / summary["members"].astype(float))
    summary = summary.assign(error=error)
    keys, metrics = [*_SUMMARY_KEY, *ids], sorted(set(summary["metric"]))
    per_target = results.tables["metrics"].melt(
        [*_SUMMARY_KEY[:-1], *ids], metrics, "metric", "mean"
    )
    means = per_target.groupby(keys, as_index=False).mean()
    auc_groups = summary[summary["metric"] == "auc"].groupby(
        [*_ATTACK_KEY, "metric"], as_index=False
    )
    grid_means = means[means["reading"] == ""].merge(auc_groups["error"].max())
    return pd.concat([means.merge(summary[[*_SUMMARY_KEY, "estimate", "error"]]), grid_means])


def _format_key(row: Mapping[Hashable, Any], columns: list[str]) -> str:
    return ", ".join(row[column] for column in columns if row[column])
