"""Migrate results of format 1 in memory: apply the current rules, and derive the new tables."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import permutations, product

import numpy as np
import pandas as pd

from mia.analysis.auc_diff import (
    NO_CHANGE,
    PairedDifferences,
    format_order,
    get_reported_auc,
    index_auc_deltas,
)
from mia.analysis.claims import has_conflict
from mia.analysis.grid import index_overturn_effects
from mia.analysis.rows import Row, select_columns
from mia.results.schema import TABLES, ResultMetadata, Results, SetupMetadata
from mia.results.tables import build_table
from mia.statistics.intervals import TAIL_PROBABILITY, Estimate
from mia.study.design import Variant
from mia.study.discrepancies import SMOOTHINGS
from mia.study.paper import ATTACK_ORDER, ORDERED_ATTACKS

_DERIVED_TABLES = ("auc_diff", "attack_orders", "roc", "comparisons")
FORMAT_1_TABLES = tuple(name for name in TABLES if name not in _DERIVED_TABLES)
# The verdict on `attack_order` where format 1 cannot tell `contradicted` from `undecided`.
NOT_SUPPORTED = "not_supported"

# The claims of format 1 that together hold the contrasts of `attack_order`.
_ORDER_CLAIMS = ("p_matches_s", "r_beats_s_and_p", "d_beats_r")
_ORDER_CONTRAST_COUNT = 4
# The degrees of freedom of format 1's intervals for one target.
_SINGLE_TARGET_DF = 255


class _VariantIndex:
    """Selects the rows of a table by the values in its discrepancy columns."""

    def __init__(self, table: pd.DataFrame, discrepancy_ids: list[str]) -> None:
        self._table, self._ids = table, discrepancy_ids
        self._values = table[discrepancy_ids].to_numpy(str)

    def select_rows(self, variant: Variant) -> list[dict]:
        """Return the rows whose discrepancy columns are each empty or equal to `variant`."""
        is_match = (self._values == "") | (self._values == [variant[name] for name in self._ids])
        return self._table[is_match.all(axis=1)].to_dict("records")


def migrate_format_1(results: Results) -> Results:
    """Return `results` with the current format's tables. What format 1 lacks stays empty."""
    facts = results.facts
    tables = {name: _name_lira_variants(table) for name, table in results.tables.items()}
    tables["effects"] = _require_significant_reversals(tables["effects"])
    rows: dict[str, list[Row]] = {name: [] for name in (*_DERIVED_TABLES, "overturn")}
    for setup in facts.setups:
        setup_tables = {name: table[table["setup"] == setup.name] for name, table in tables.items()}
        for auc_rows, order_row in _derive_auc_diff(setup_tables, setup, facts):
            rows["auc_diff"] += auc_rows
            rows["attack_orders"].append(order_row)
        rows["overturn"] += _classify_overturn_rows(setup_tables)
        rows["roc"] += _derive_roc_rows(setup_tables, setup, facts)
    tables |= {name: build_table(name, rows[name], facts) for name in rows}
    return replace(results, tables=tables, stored_tables=results.tables)


def _name_lira_variants(table: pd.DataFrame) -> pd.DataFrame:
    """Every LiRA contrast of format 1 uses the fixed variance, which its label omits."""
    if "contrast" not in table:
        return table
    labels = table["contrast"].str.replace(r"\((o\w+line LiRA)", r"(fixed-variance \1", regex=True)
    return table.assign(contrast=labels)


def _require_significant_reversals(effects: pd.DataFrame) -> pd.DataFrame:
    """Return `effects` with `inconclusive` for each reversal whose stored interval includes 0."""
    is_demoted = (effects["effect"] == "reverses") & (effects["low"] <= 0) & (effects["high"] >= 0)
    effects = effects.assign(effect=effects["effect"].mask(is_demoted, "inconclusive"))
    # Demotion can resolve a conflict between smoothings, and cannot create one.
    key = ["setup", "claim", "reading", "discrepancy", "value"]
    conflicts = effects.groupby(key)["effect"].transform(has_conflict).astype(bool)
    return effects.assign(smoothing_matters=effects["smoothing_matters"] & conflicts)


def _classify_overturn_rows(tables: Mapping[str, pd.DataFrame]) -> Iterator[Row]:
    """Yield one setup's rows of `overturn`, with the column `effect`."""
    single_effects = index_overturn_effects(tables["effects"].to_dict("records"))
    for _, group in tables["overturn"].groupby(["claim", "reading"], sort=False):
        rows: list[dict] = group.to_dict("records")
        for row in rows:
            key = row["claim"], row["reading"], row["flips"]
            row["effect"] = single_effects.get(key, "not_tested" if row["size"] else "")
        yield from [row for row in rows if row["effect"] != "inconclusive"] or rows


def _derive_roc_rows(
    tables: Mapping[str, pd.DataFrame], setup: SetupMetadata, facts: ResultMetadata
) -> Iterator[Row]:
    """Yield the resolvable points of the curves that format 1 stores: the best smoothing's."""
    grid = _VariantIndex(tables["grid_attacks"], list(facts.discrepancies.by_id))
    nonmember_counts = tables["summary"].groupby(["reading", "attack"])["non_members"].min()
    for reading, variant in setup.readings.items():
        for row in grid.select_rows(variant):
            key = select_columns(row, "setup", "attack", "smoothing") | {"reading": reading}
            min_fpr = 1 / nonmember_counts[reading, row["attack"]]
            for fpr, tpr in zip(facts.roc_fprs, row["roc"].split(), strict=True):
                if fpr >= min_fpr:
                    yield key | {"best": True, "fpr": fpr, "tpr": float(tpr)}


def _derive_auc_diff(
    tables: Mapping[str, pd.DataFrame], setup: SetupMetadata, facts: ResultMetadata
) -> Iterator[tuple[list[Row], Row]]:
    """Yield the rows of `auc_diff` and the row of `attack_orders` for each toggle's values."""
    entries = facts.discrepancies.by_id
    deltas = index_auc_deltas(tables["shifts"].to_dict("records"))
    paper_setup = facts.paper.setups.get(setup.paper or "")
    grid, metrics, claims = (
        _VariantIndex(tables[name][tables[name][column].isin(values)], list(entries))
        for name, column, values in (
            ("grid_attacks", "attack", ORDERED_ATTACKS),
            ("metrics", "attack", ORDERED_ATTACKS),
            ("grid_claims", "claim", _ORDER_CLAIMS),
        )
    )
    toggles = [name for name, entry in entries.items() if entry.role == "toggle"]
    toggle_values = [(name, value) for name in toggles for value in setup.values[name]]
    for reading, (name, value) in product(setup.readings, toggle_values):
        variant = setup.readings[reading] | {name: value}
        if not (means := _derive_means(grid, metrics, variant)):
            continue
        key: Row = {"setup": setup.name, "reading": reading, "discrepancy": name, "value": value}
        contrasts = _parse_contrasts(claims.select_rows(variant))
        verdict = _derive_order_verdict(means, contrasts, facts.margins.auc)
        auc_rows = []
        for attack, mean in means.items():
            row = key | select_columns(mean, "smoothing", "auc", "low", "high")
            row |= {"attack": attack, ATTACK_ORDER: verdict}
            row["reported_auc"] = get_reported_auc(paper_setup, attack)
            if value == setup.readings[reading][name] or attack not in entries[name].attacks:
                row |= NO_CHANGE
            auc_rows.append(row | deltas.get((reading, name, value, attack), {}))
        order_row = key | {"order": _derive_order(means, contrasts)}
        yield auc_rows, order_row | {"distilled_targets": means.get("D", {}).get("targets")}


def _derive_means(grid: _VariantIndex, metrics: _VariantIndex, variant: Variant) -> dict[str, Row]:
    """Return each attack's mean AUC in `variant`, under its best smoothing."""
    columns = ("smoothing", "auc", "low", "high", "targets")
    means = {row["attack"]: select_columns(row, *columns) for row in grid.select_rows(variant)}
    # A value that is flipped alone is not in the grid, and so has no stored interval.
    missing = [attack for attack in ORDERED_ATTACKS if attack not in means]
    if missing and (rows := metrics.select_rows(variant)):
        per_target = pd.DataFrame(rows).drop_duplicates(["attack", "smoothing", "target"])
        for attack in set(missing) & set(per_target["attack"]):
            aucs = per_target[per_target["attack"] == attack].groupby("smoothing")["auc"]
            best = aucs.mean()[list(SMOOTHINGS)].idxmax()
            values = best, aucs.mean()[best], np.nan, np.nan, aucs.size()[best]
            means[attack] = dict(zip(columns, values, strict=True))
    return {attack: means[attack] for attack in ORDERED_ATTACKS if attack in means}


def _parse_contrasts(claim_rows: list[dict]) -> PairedDifferences:
    """Return the deciding contrast of each tested claim in `claim_rows`."""
    return {
        (attacks[0], attacks[1]): (row["estimate"], row["estimate"] - row["low"])
        for row in claim_rows
        if (attacks := re.findall(r"AUC\((\w)\)", row["contrast"]))
    }


def _derive_order(means: Mapping[str, Row], contrasts: PairedDifferences) -> str:
    """Return the order. A pair without a stored contrast is resolved by disjoint intervals."""
    aucs = {attack: mean["auc"] for attack, mean in means.items()}
    disjoint = {
        (higher, lower): (aucs[higher] - aucs[lower], 0.0)
        for higher, lower in permutations(means, 2)
        if means[higher]["low"] > means[lower]["high"] and (lower, higher) not in contrasts
    }
    return format_order(aucs, {**disjoint, **contrasts})


def _derive_order_verdict(
    means: Mapping[str, Row], contrasts: PairedDifferences, margin: float
) -> str:
    """Return the verdict on `attack_order`, or "" if `contrasts` lacks one of its claims.

    Support needs the stored lower ends alone. A contradiction needs upper ends that hold jointly,
    and so the degrees of freedom, which format 1 lacks: the fewest that the targets allow give
    the widest interval.
    """
    if len(means) < len(ORDERED_ATTACKS):
        return "not_tested"
    if len(contrasts) < len(_ORDER_CLAIMS):
        return ""
    excesses = [
        (delta + margin * (pair == ("P", "S")), half_width)
        for pair, (delta, half_width) in contrasts.items()
    ]
    if all(excess > half_width for excess, half_width in excesses):
        return "supported"
    target_count = min(mean["targets"] for mean in means.values())
    unit = Estimate(0.0, 1.0, target_count - 1 or _SINGLE_TARGET_DF, target_count)
    widening = unit.get_half_width(TAIL_PROBABILITY / _ORDER_CONTRAST_COUNT) / unit.get_half_width()
    if any(excess < -widening * half_width for excess, half_width in excesses):
        return "contradicted"
    may_be_contradicted = any(excess < -half_width for excess, half_width in excesses)
    return NOT_SUPPORTED if may_be_contradicted else "undecided"
