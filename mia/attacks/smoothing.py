"""The paper's hypothesis test (section 4) and its four smoothings (appendix B.3).

A record is flagged as a member if the target's loss is at most c(alpha), the alpha-percentile of
the OUT losses. Its score is the smallest such alpha, stored as log(alpha / (1 - alpha)) to preserve
the order in both tails. OUT losses that equal the target's loss count as smaller.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import expit, log_ndtr, ndtri

from mia.attacks.losses import CROSS_ENTROPY, Elementwise, Loss, compute_log_probability
from mia.attacks.out_losses import Neighbors, OutLosses

# Computes the scores of the `min` smoothing from those of `linear` and `logit`.
Combiner = Callable[["LossTest", "ThresholdOptions"], np.ndarray]


def compute_exact_tail(z_scores: np.ndarray) -> np.ndarray:
    """Return the log-odds that a standard normal variable exceeds `z_scores`, elementwise."""
    log_tail = log_ndtr(-np.abs(z_scores))
    return np.sign(z_scores) * (log_tail - np.log1p(-np.exp(log_tail)))


def combine_min_threshold(test: LossTest, options: ThresholdOptions) -> np.ndarray:
    """Return the scores of `test` when a loss must be below both the linear and logit threshold.

    The result is the logit score if the loss is below the linear threshold at that alpha, and the
    linear score otherwise. Unlike `max_alpha`, it compares losses with thresholds.
    """
    logit_scores = test.compute_score("logit", options)
    is_flagged = test.is_below_linear_threshold(logit_scores, options)
    return np.where(is_flagged, logit_scores, test.compute_score("linear", options))


def combine_max_threshold(test: LossTest, options: ThresholdOptions) -> np.ndarray:
    """Return the scores of `test` when a loss must be below the linear or the logit threshold."""
    return np.minimum(test.compute_score("linear", options), test.compute_score("logit", options))


@dataclass(frozen=True)
class ThresholdOptions:
    """The steps of the test that differ between readings. The defaults follow the paper's text."""

    loss: Loss = CROSS_ENTROPY
    # Maps z-scores to the log-odds of alpha.
    tail: Elementwise = compute_exact_tail
    # A minimum and a maximum loss to add to the OUT losses before interpolating.
    ends: tuple[float, float] | None = None
    combine: Combiner = combine_min_threshold

    def normalize_for(self, smoothing: str) -> ThresholdOptions:
        """Return a cache key: these options, with defaults in the fields that `smoothing` skips."""
        if smoothing == "linear":
            return ThresholdOptions(self.loss, ends=self.ends)
        if smoothing == "logit":
            return ThresholdOptions(self.loss, self.tail)
        return replace(self, combine=combine_min_threshold) if smoothing == "mean" else self


class LossTest:
    """Compares a target's `margins` (..., records) with the `out_losses` of `groups` (records,).

    In all methods, `smoothing` is `linear`, `logit`, `min` or `mean`.
    """

    def __init__(self, margins: np.ndarray, out_losses: OutLosses, groups: np.ndarray) -> None:
        self.margins, self._queries = margins.astype(np.float64), margins
        self.out_losses, self.groups = out_losses, groups
        self._scores: dict[tuple[str, ThresholdOptions], np.ndarray] = {}
        self._log_losses: dict[Loss, np.ndarray] = {}
        self._log_neighbors: dict[Loss, Neighbors] = {}

    def compute_alpha(self, smoothing: str, options: ThresholdOptions) -> np.ndarray:
        """Return the smallest alpha (..., records) at which `smoothing` flags each record."""
        return expit(self.compute_score(smoothing, options))

    def compute_score(self, smoothing: str, options: ThresholdOptions) -> np.ndarray:
        """Return the log-odds of `compute_alpha`; NaN without two distinct OUT losses. Cached."""
        key = smoothing, options.normalize_for(smoothing)
        if key not in self._scores:
            with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
                scores = _SCORE_FUNCTIONS[smoothing](self, options)
            self._scores[key] = np.where(self.out_losses.has_threshold[self.groups], scores, np.nan)
        return self._scores[key]

    def compute_threshold(
        self, alpha: float, smoothing: str, options: ThresholdOptions
    ) -> np.ndarray:
        """Return c(`alpha`) under `smoothing`, as losses (records,)."""
        log_odds = np.full(self.groups.shape, np.log(alpha) - np.log1p(-alpha))
        mean, std = self.out_losses.get_gaussian(options.loss)
        logit = -compute_log_probability(mean - std * ndtri(alpha))[self.groups]
        linear = np.exp(self._compute_log_linear_threshold(log_odds, options))
        combine = np.maximum if options.combine is combine_max_threshold else np.minimum
        thresholds = (
            self._invert_score(log_odds, smoothing, options)
            if smoothing == "mean"
            else {"linear": linear, "logit": logit, "min": combine(linear, logit)}[smoothing]
        )
        return np.where(self.out_losses.has_threshold[self.groups], thresholds, np.nan)

    def compute_log_loss(self, loss: Loss) -> np.ndarray:
        """Return the logarithm of the target's `loss`, as (..., records). Cached."""
        if loss not in self._log_losses:
            self._log_losses[loss] = loss.log(self.margins)
        return self._log_losses[loss]

    def is_below_linear_threshold(
        self, log_odds: np.ndarray, options: ThresholdOptions
    ) -> np.ndarray:
        """Return whether each loss is below the linear threshold at `log_odds` (..., records)."""
        k, log_fraction = self._locate_alpha(log_odds, options)
        loss_k, lower, upper = self._locate_loss(options)
        # A threshold between other knots than the loss's needs no interpolation.
        is_below, is_near = k > loss_k, np.nonzero(k == loss_k)
        thresholds = _interpolate_logs(lower[is_near], upper[is_near], log_fraction[is_near])
        is_below[is_near] = self.compute_log_loss(options.loss)[is_near] < thresholds
        return is_below

    def _compute_log_linear_threshold(
        self, log_odds: np.ndarray, options: ThresholdOptions
    ) -> np.ndarray:
        """Return log(l_k (k + 1 - alpha N) + (alpha N - k) l_(k+1)) at `log_odds` (records,)."""
        sorted_losses, rows = self.out_losses.sort_groups(self.groups)
        with np.errstate(divide="ignore", invalid="ignore"):
            k, log_fraction = self._locate_alpha(log_odds, options)
            ranks = k + (options.ends is None)
            knots = (options.loss.log(sorted_losses.get_margins(rows, ranks + i)) for i in (-1, 0))
            _, lower, upper = self._add_ends(Neighbors(ranks, *knots), options)
            return _interpolate_logs(lower, upper, log_fraction)

    def _locate_alpha(
        self, log_odds: np.ndarray, options: ThresholdOptions
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return k = floor(alpha N) and log(alpha N - k), for the `log_odds` of alpha."""
        interval_counts = self._count_intervals(options)
        log_position = compute_log_probability(np.nan_to_num(log_odds)) + np.log(interval_counts)
        position = np.minimum(np.exp(log_position), interval_counts)
        k = np.minimum(position.astype(np.int64), interval_counts - 1)
        return k, np.where(k == 0, log_position, np.log(position - k))

    def _score_linear(self, options: ThresholdOptions) -> np.ndarray:
        """alpha = (k + (l - l_k) / (l_(k+1) - l_k)) / N, where l_k <= l < l_(k+1)."""
        log_loss, count = self.compute_log_loss(options.loss), self._count_intervals(options)
        k, lower, upper = self._locate_loss(options)
        log_fraction = _subtract_in_log_space(log_loss, lower) - _subtract_in_log_space(
            upper, lower
        )
        position = k + np.exp(log_fraction)
        scores = np.where(k == 0, log_fraction, np.log(position)) - np.log(count - position)
        is_above_maximum = (k >= count) | (log_loss >= upper) | (position >= count)
        return np.where(k < 0, -np.inf, np.where(is_above_maximum, np.inf, scores))

    def _score_logit(self, options: ThresholdOptions) -> np.ndarray:
        """alpha = 1 - Phi((logit(e^-l) - mean) / std)."""
        mean, std = self.out_losses.get_gaussian(options.loss)
        return options.tail(
            (options.loss.logit(self.margins) - mean[self.groups]) / std[self.groups]
        )

    def _score_mean(self, options: ThresholdOptions) -> np.ndarray:
        """alpha = (linear alpha + logit alpha) / 2."""
        linear, logit = self.compute_score("linear", options), self.compute_score("logit", options)
        low, high = np.minimum(linear, logit), np.maximum(linear, logit)
        alphas, complements = (
            1 / (1 + np.exp(sign * low)) + 1 / (1 + np.exp(sign * high)) for sign in (-1, 1)
        )
        scores = np.log(alphas) - np.log(complements)
        # Where both alphas, or both complements, may underflow, average the odds instead.
        near_zero, near_one = high < -600, low > 600
        scores[near_zero] = np.logaddexp(low[near_zero], high[near_zero]) - np.log(2)
        scores[near_one] = np.log(2) - np.logaddexp(-low[near_one], -high[near_one])
        return scores

    @cached_property
    def _neighbors(self) -> Neighbors:
        return self.out_losses.find_neighbors(self.groups, self._queries)

    def _locate_loss(self, options: ThresholdOptions) -> tuple[np.ndarray, ...]:
        """Return k, log l_k and log l_(k+1), where l_k <= l < l_(k+1) for the target's loss l."""
        if options.loss not in self._log_neighbors:
            self._log_neighbors[options.loss] = self._find_log_neighbors(options.loss)
        return self._add_ends(self._log_neighbors[options.loss], options)

    def _find_log_neighbors(self, loss: Loss) -> Neighbors:
        """Return `_neighbors` as log losses, after counting those that `loss` rounds to a tie."""
        ranks, lower, upper = self._neighbors
        ranks, lower, upper = ranks.copy(), loss.log(lower), loss.log(upper)
        is_tied = upper <= self.compute_log_loss(loss)
        is_tied &= ranks < self.out_losses.counts[self.groups]
        if is_tied.any():
            groups = np.broadcast_to(self.groups, is_tied.shape)[is_tied]
            sorted_losses, rows = self.out_losses.sort_groups(groups)
            ranks[is_tied], *margins = sorted_losses.find_neighbors(
                rows, self.margins[is_tied], loss.log
            )
            lower[is_tied], upper[is_tied] = map(loss.log, margins)
        return Neighbors(ranks, lower, upper)

    def _count_intervals(self, options: ThresholdOptions) -> np.ndarray:
        """Return the paper's N: the number of losses, including `options.ends`, minus one."""
        return np.maximum(self.out_losses.counts[self.groups] + (1 if options.ends else -1), 1)

    def _add_ends(self, neighbors: Neighbors, options: ThresholdOptions) -> tuple[np.ndarray, ...]:
        """Return k, log l_k and log l_(k+1) for `neighbors`, which hold log losses.

        The knots l_0 <= ... <= l_N are the OUT losses and `options.ends`.
        """
        ranks, lower, upper = neighbors
        if not options.ends:
            return ranks - 1, lower, upper
        minimum, maximum = np.log(options.ends)
        is_last = ranks >= self.out_losses.counts[self.groups]
        return (
            ranks,
            np.where(ranks == 0, minimum, lower),
            np.where(is_last, np.maximum(maximum, upper), upper),
        )

    def _invert_score(
        self, log_odds: np.ndarray, smoothing: str, options: ThresholdOptions
    ) -> np.ndarray:
        """Return the losses whose scores are `log_odds`, by bisection on the margin."""
        margins, step = np.zeros(log_odds.shape), 2.0**14
        for _ in range(64):
            test = LossTest(margins, self.out_losses, self.groups)
            is_flagged = test.compute_score(smoothing, options) <= log_odds
            margins, step = margins + np.where(is_flagged, -step, step), step / 2
        return np.exp(options.loss.log(margins))


_SCORE_FUNCTIONS: dict[str, Combiner] = {
    "linear": LossTest._score_linear,
    "logit": LossTest._score_logit,
    "min": lambda test, options: options.combine(test, options),
    "mean": LossTest._score_mean,
}


def _interpolate_logs(lower: np.ndarray, upper: np.ndarray, log_fraction: np.ndarray) -> np.ndarray:
    """Return the log of the point at exp(`log_fraction`) from exp(`lower`) to exp(`upper`)."""
    return np.logaddexp(lower, log_fraction + _subtract_in_log_space(upper, lower))


def _subtract_in_log_space(high: np.ndarray, low: np.ndarray) -> np.ndarray:
    """Return log(exp(`high`) - exp(`low`)) without underflow."""
    return high + np.log(-np.expm1(low - high))
