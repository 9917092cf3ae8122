"""The metrics of one attack under one smoothing, from a single pass over its ROC curves."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from mia.statistics.estimators import PairedSample
from mia.statistics.metric_specs import get_metric_spec
from mia.statistics.roc import ALPHAS, ROC_FPRS, Ranking, count_within_rate, make_fpr_grid


@dataclass(frozen=True)
class CurveSummary:
    # By metric name: the values (targets,).
    metric_values: dict[str, np.ndarray]
    # (FPRs,): ascending from the smallest resolvable FPR, with the mean TPR at each.
    fprs: np.ndarray
    tprs: np.ndarray
    # The mean TPR at each of `ROC_FPRS`, and the mean FPR at each of `ALPHAS`.
    coarse_tprs: np.ndarray
    realized_fprs: np.ndarray
    # The metrics whose FPR lies within a tie on some target.
    tied_metrics: frozenset[str]


@lru_cache(1024)
def _count_false_positives(fprs: tuple[float, ...], nonmember_count: int) -> np.ndarray:
    return np.array([count_within_rate(fpr, nonmember_count) for fpr in fprs])


def summarize_curves(
    sample: PairedSample, rankings: Mapping[int, Ranking], metrics: Sequence[str]
) -> CurveSummary:
    """Measure `metrics` and the mean ROC curve of `rankings`, keyed by target of `sample`."""
    specs = [get_metric_spec(name) for name in metrics]
    fpr_specs = [spec for spec in specs if spec.is_at_fpr]
    rocs = [sample.get_roc(r, (target, r.missing_masks)) for target, r in rankings.items()]
    nonmember_count = min(roc.nonmembers.count for roc in rocs)
    fprs = make_fpr_grid(nonmember_count, tuple(spec.level for spec in fpr_specs))
    all_fprs = (*fprs.tolist(), *ROC_FPRS)
    values, tprs, realized_fprs, tied_metrics = [], [], [], set()
    for roc in rocs:
        values.append([spec.compute_value(roc) for spec in specs])
        points = roc.nonmembers.sorted_ranks[_count_false_positives(all_fprs, roc.nonmembers.count)]
        tprs.append(roc.members.compute_rates(points))
        realized_fprs.append(roc.nonmembers.compute_rates([roc.ranking.cutoffs[a] for a in ALPHAS]))
        tied_metrics |= {spec.name for spec in fpr_specs if roc.has_tie_at_fpr(spec.level)}
    mean_tprs = np.mean(tprs, axis=0)
    return CurveSummary(
        dict(zip(metrics, np.transpose(values), strict=True)),
        fprs,
        mean_tprs[: len(fprs)],
        mean_tprs[len(fprs) :],
        np.mean(realized_fprs, axis=0),
        frozenset(tied_metrics),
    )
