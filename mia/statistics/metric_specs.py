"""The one definition of each ROC metric. A name is `<kind>` or `<kind>_<level>`.

The sum of a metric's squared influences estimates its variance (for the AUC, DeLong's).
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from mia.statistics.influences import ClassInfluences, Influences
from mia.statistics.roc import RankedClass, Roc


@dataclass(frozen=True)
class MetricSpec:
    name: str
    title: str
    # A contrast is labelled `<symbol>(D) - <symbol>(R)<label_suffix>`.
    symbol: str
    compute_value: Callable[[Roc], float]
    compute_influences: Callable[[Roc], Influences]
    label_suffix: str = ""
    # The FPR, TPR or alpha at which the metric is read; NaN for a metric of the whole curve.
    level: float = np.nan
    # Whether `level` is an FPR, which takes at least 1 / `level` non-members to resolve.
    is_at_fpr: bool = False
    # Whether `level` is an alpha, which only an attack with a threshold has.
    needs_threshold: bool = False
    # Whether the value is a fraction of records, so that the rule of three bounds its interval.
    is_rate: bool = True

    def is_resolvable(self, nonmember_count: int) -> bool:
        """Return False if `level` is an FPR, measured or nominal, below 1 / `nonmember_count`."""
        return not (self.is_at_fpr or self.needs_threshold) or self.level >= 1 / nonmember_count


def _make_auc_spec(name: str, level: float) -> MetricSpec:
    def compute_influences(roc: Roc) -> Influences:
        member_placements = roc.members.compute_placements(roc.nonmembers)
        return (
            ClassInfluences.from_values(member_placements, -0.5 / roc.nonmembers.count),
            ClassInfluences.from_values(roc.nonmember_placements, 0.5 / roc.members.count),
        )

    return MetricSpec(name, "AUC", "AUC", lambda roc: roc.auc, compute_influences, is_rate=False)


def _make_tpr_at_fpr_spec(name: str, level: float) -> MetricSpec:
    def compute_tpr(roc: Roc, fpr: float = level) -> float:
        return roc.members.compute_rate(roc.find_point_at_fpr(fpr))

    def compute_influences(roc: Roc) -> Influences:
        point = roc.find_point_at_fpr(level)
        slope = _estimate_slope(compute_tpr, roc, level, roc.nonmembers.count)
        return _flag_records(roc.members, point), _flag_records(roc.nonmembers, point, -slope)

    title, suffix = f"TPR at FPR {100 * level:g}%", f" at FPR {level:.1%}"
    return MetricSpec(
        name, title, "TPR", compute_tpr, compute_influences, suffix, level, is_at_fpr=True
    )


def _make_fpr_at_tpr_spec(name: str, level: float) -> MetricSpec:
    def compute_fpr(roc: Roc, tpr: float = level) -> float:
        return roc.nonmembers.compute_rate(roc.find_point_at_tpr(tpr))

    def compute_influences(roc: Roc) -> Influences:
        point = roc.find_point_at_tpr(level)
        slope = _estimate_slope(compute_fpr, roc, level, roc.members.count)
        return _flag_records(roc.members, point, -slope), _flag_records(roc.nonmembers, point)

    suffix = f" at TPR {level}"
    return MetricSpec(name, f"FPR{suffix}", "FPR", compute_fpr, compute_influences, suffix, level)


def _make_rate_at_alpha_spec(symbol: str, name: str, level: float) -> MetricSpec:
    """Return the `symbol`, "TPR" or "FPR", of the threshold at the alpha `level`."""

    def select_class(roc: Roc) -> RankedClass:
        return roc.members if symbol == "TPR" else roc.nonmembers

    def compute_rate(roc: Roc) -> float:
        return select_class(roc).compute_rate(roc.ranking.cutoffs[level])

    def compute_influences(roc: Roc) -> Influences:
        influences = _flag_records(select_class(roc), roc.ranking.cutoffs[level])
        return (influences, None) if symbol == "TPR" else (None, influences)

    suffix = f" at alpha {level}"
    return MetricSpec(
        name,
        symbol + suffix,
        symbol,
        compute_rate,
        compute_influences,
        suffix,
        level,
        needs_threshold=True,
    )


def _flag_records(records: RankedClass, point: int, factor: float = 1) -> ClassInfluences:
    """Return the influences on `factor` times the fraction of `records` that `point` flags."""
    return ClassInfluences.from_values(records.ranks < point, factor)


def _estimate_slope(
    compute_rate: Callable[[Roc, float], float], roc: Roc, level: float, record_count: int
) -> float:
    """Return the secant of `compute_rate` over `level` ± 2 standard errors (Woodruff's method).

    An error in a threshold that is set on one class moves the other class's rate by this slope.
    """
    bandwidth = 2 * np.sqrt(level * (1 - level) / record_count)
    low, high = max(level - bandwidth, 0), min(level + bandwidth, 1)
    return (compute_rate(roc, high) - compute_rate(roc, low)) / (high - low)


# By kind: the function from a name and a level to the spec.
METRIC_KINDS: dict[str, Callable[[str, float], MetricSpec]] = {
    "auc": _make_auc_spec,
    "tpr_at_fpr": _make_tpr_at_fpr_spec,
    "fpr_at_tpr": _make_fpr_at_tpr_spec,
    "fpr_at_alpha": partial(_make_rate_at_alpha_spec, "FPR"),
    "tpr_at_alpha": partial(_make_rate_at_alpha_spec, "TPR"),
}
DEFAULT_ALPHAS, DEFAULT_FPRS = (0.001, 0.01, 0.05), (0.001, 0.01)
# The metrics of the table `shifts`. Results of format 1 have no others.
CORE_METRICS = ("auc", "tpr_at_fpr_0.001", "tpr_at_fpr_0.01", "fpr_at_alpha_0.05")


def list_metric_names(alphas: Iterable[float] = (), fprs: Iterable[float] = ()) -> tuple[str, ...]:
    """Return the names of the AUC and of the metrics at the default levels, `alphas` and `fprs`."""
    all_alphas, all_fprs = {*DEFAULT_ALPHAS, *alphas}, {*DEFAULT_FPRS, *fprs}
    levels = {"tpr_at_fpr": all_fprs, "fpr_at_alpha": all_alphas, "tpr_at_alpha": all_alphas}
    return "auc", *(
        f"{kind}_{np.format_float_positional(level, trim='-')}"
        for kind in levels
        for level in sorted(levels[kind])
    )


def parse_metric(name: str) -> tuple[str, float]:
    """Split `name` into its kind and its level, such as ("tpr_at_fpr", 0.01) or ("auc", NaN)."""
    kind, _, level = name.rpartition("_")
    return (kind, float(level)) if level[0].isdigit() else (name, np.nan)


@cache
def get_metric_spec(name: str) -> MetricSpec:
    """Return the metric `name` at any level. Raise KeyError if its kind is unknown."""
    kind, level = parse_metric(name)
    return METRIC_KINDS[kind](name, level)
