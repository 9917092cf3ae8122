"""Intervals that cover targets and records together (Obuchowski-Rockette, with Hillis's df)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from mia.statistics.influences import InnerProducts

# The error probability on each side of a 95% interval.
TAIL_PROBABILITY = 0.025


class Estimate(NamedTuple):
    value: float
    variance: float
    df: float
    target_count: int
    # Whether the value is exactly zero on every target.
    is_zero: bool = False

    def get_half_width(self, tail_probability: float = TAIL_PROBABILITY) -> float:
        """Return the distance from `value` to a bound that errs with `tail_probability`."""
        return -float(stdtrit(self.df, tail_probability)) * self.variance**0.5

    def get_interval(self, comparison_count: int = 1) -> tuple[float, float]:
        """Return one of `comparison_count` intervals that hold jointly at 95% (Bonferroni)."""
        half_width = self.get_half_width(TAIL_PROBABILITY / comparison_count)
        return self.value - half_width, self.value + half_width


def estimate_two_way_mean(values: np.ndarray, squared_norms: InnerProducts) -> Estimate:
    """Estimate the mean of `values` (targets,), given the `squared_norms` of their influences.

    Its variance is the variance between targets over their count, plus the covariance that shared
    records cause. With one target, only records vary.
    """
    count, mean, is_zero = len(values), float(values.sum()) / len(values), not values.any()
    # Rounding can take the squared norm of a difference below zero.
    record_variance = max(squared_norms.within_targets, 0) / count
    if count == 1:
        return Estimate(mean, record_variance, np.inf, 1, is_zero)
    covariance = max((squared_norms.total / count - record_variance) / (count - 1), 0)
    deviations = values - mean
    # Records alone cause the second variance, so a smaller sample variance is sampling error.
    target_variance = max(
        float(deviations @ deviations) / (count - 1), record_variance - covariance
    )
    variance = target_variance / count + covariance
    df = (count - 1) * (variance * count / target_variance) ** 2 if target_variance else np.inf
    return Estimate(mean, variance, df, count, is_zero)


def sum_independent_estimates(estimates: Sequence[Estimate]) -> Estimate:
    """Return the sum of the unpaired `estimates`, with Satterthwaite's df."""
    if len(estimates) == 1:
        return estimates[0]
    value = sum(estimate.value for estimate in estimates)
    variance = sum(estimate.variance for estimate in estimates)
    denominator = sum(estimate.variance**2 / estimate.df for estimate in estimates)
    return Estimate(
        value,
        variance,
        df=variance**2 / denominator if denominator else np.inf,
        target_count=min(estimate.target_count for estimate in estimates),
        is_zero=not value and not variance,
    )
