"""Sets of OUT losses, with rank queries and cached Gaussian fits.

A group is a set of records with a common threshold, and has one set of losses. Losses are passed
as margins, which have the reverse order of every loss and never saturate.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mia.attacks.losses import CROSS_ENTROPY, Elementwise, Loss
from mia.attacks.moments import STD_EPSILON, compute_moments, iter_chunks, prepare_arrays
lazy from mia.attacks import kernels

# Returns a loss's `logit` of the OUT margins on a slice of records, as (models, records).
LogitGetter = Callable[[Loss, slice], np.ndarray]
# The ratio of standard deviation to mean below which the mean's rounding affects the z-scores.
_SATURATION_LIMIT = 1e-7


class Neighbors(NamedTuple):
    """Each field has the shape of the queries. At either end, `lower` equals `upper`."""

    # The number of OUT losses that are at most the query's.
    ranks: np.ndarray
    # The margins of the largest of those losses, and of the next loss.
    lower: np.ndarray
    upper: np.ndarray


class SortedLosses(NamedTuple):
    """Negated margins (groups, width), ascending, and padded with infinity after `counts`."""

    values: np.ndarray
    counts: np.ndarray

    def get_margins(self, groups: np.ndarray, ranks: np.ndarray) -> np.ndarray:
        """Return the margins at the ascending loss `ranks` in `groups`. Ranks are clipped."""
        counts = self.counts.take(groups)
        ranks = np.maximum(np.minimum(ranks, counts - 1), 0)
        values = self.values.take(groups * self.values.shape[1] + ranks)
        # A finite placeholder prevents floating-point warnings on empty groups.
        return np.where(counts > 0, -values, np.float64(0))

    def find_neighbors(
        self, groups: np.ndarray, margins: np.ndarray, loss: Elementwise | None = None
    ) -> Neighbors:
        """Locate each query among its group's losses, by vectorised binary search.

        Args:
            groups: The group index of each query. It broadcasts to `margins`.
            margins: (..., records), the queries.
            loss: If set, margins are compared after this function, so that rounding creates ties.
        """
        counts, offsets = self.counts.take(groups), groups * self.values.shape[1] - 1
        queries = loss(margins) if loss else -margins
        ranks = np.zeros(margins.shape, np.int64)
        for bit in reversed(range(int(self.counts.max()).bit_length())):
            candidates = np.minimum(ranks + (1 << bit), counts)
            values = self.values.take(offsets + candidates)
            candidates *= (loss(-values.astype(np.float64)) if loss else values) <= queries
            np.maximum(ranks, candidates, out=ranks)
        return Neighbors(ranks, *(self.get_margins(groups, k) for k in (ranks - 1, ranks)))

    def fit_gaussian(self, loss: Loss, width: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean and variance (groups,) of `loss.logit`, from the first `width` columns.

        This is the released code's two-pass algorithm. Where exp(-p) saturates, its scores depend
        on the rounding of the mean of equal values, which another summation would change.
        """
        rows = self.values[:, :width]
        values, padding = loss.logit(np.negative(rows, dtype=np.float64)), np.isinf(rows)
        values[padding] = 0
        mean = values.sum(axis=1) / self.counts
        values -= mean[:, None]
        values[padding] = 0
        return mean, np.vecdot(values, values) / self.counts


class OutLosses:
    """One group per record. Scoring sorts only the records whose losses tie or saturate."""

    def __init__(
        self,
        margins: np.ndarray,
        model_mask: np.ndarray | None = None,
        get_logits: LogitGetter | None = None,
    ) -> None:
        """`margins` and `model_mask` are (models, records). `get_logits` may serve from a cache."""
        self._margins, self._mask = prepare_arrays(margins, model_mask)
        self._get_logits = get_logits
        self._moments = compute_moments(self._margins, self._mask)
        self._gaussians: dict[Loss, tuple[np.ndarray, np.ndarray]] = {}
        # Both are (groups,). A threshold requires at least two distinct losses.
        self.counts, self.has_threshold = self._moments.counts, self._moments.is_varying
        self._width = len(margins)

    def sort_groups(self, groups: np.ndarray) -> tuple[SortedLosses, np.ndarray]:
        """Return sorted losses that include those of `groups` (n,), and each one's row in them."""
        indices, rows = np.unique(groups, return_inverse=True)
        values = np.where(self._mask[:, indices], -self._margins[:, indices], np.inf)
        return SortedLosses(np.sort(np.ascontiguousarray(values.T)), self.counts[indices]), rows

    def find_neighbors(self, groups: np.ndarray, margins: np.ndarray) -> Neighbors:
        """Locate `margins` (..., records) among the losses of their `groups` (records,)."""
        queries = prepare_arrays(margins.reshape(-1, len(groups)), None)[0]
        ranks, lower, upper = (
            array.reshape(margins.shape)
            for array in kernels.find_neighbors(self._margins, self._mask, queries)
        )
        upper = np.where(ranks < self.counts, upper, np.where(ranks > 0, lower, np.float64(0)))
        return Neighbors(ranks, np.where(ranks > 0, lower, upper), upper)

    def get_gaussian(self, loss: Loss) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean and standard deviation (ddof=0) of `loss.logit`, both (groups,)."""
        if loss not in self._gaussians:
            mean, variance = self._compute_logit_moments(loss)
            is_saturated = self.has_threshold & (variance <= (_SATURATION_LIMIT * mean) ** 2)
            for chunk in iter_chunks(len(mean), self._width) if is_saturated.any() else ():
                if len(groups := chunk.start + np.flatnonzero(is_saturated[chunk])):
                    (values, counts), rows = self.sort_groups(groups)
                    mean[groups], variance[groups] = SortedLosses(
                        values[rows], counts[rows]
                    ).fit_gaussian(loss, self.counts[chunk].max())
            self._gaussians[loss] = mean, np.sqrt(variance) + STD_EPSILON
        return self._gaussians[loss]

    def _compute_logit_moments(self, loss: Loss) -> np.ndarray:
        """Return the mean and the variance of `loss.logit`, as (2, groups)."""
        moments = np.array([self._moments.mean, self._moments.variance])
        for chunk in iter_chunks(*self._margins.T.shape) if loss != CROSS_ENTROPY else ():
            logits = (
                self._get_logits(loss, chunk)
                if self._get_logits
                else loss.logit(self._margins[:, chunk].astype(np.float64))
            )
            moments[:, chunk] = compute_moments(logits, self._mask[:, chunk])[1:3]
        return moments


class PooledOutLosses(OutLosses):
    """The losses of all models on each group's records, sorted once."""

    def __init__(
        self,
        margins: np.ndarray,
        groups: np.ndarray,
        group_count: int,
        model_mask: np.ndarray | None = None,
        get_logits: LogitGetter | None = None,
    ) -> None:
        """`groups` (records,) holds group indices. There are at least `group_count` groups."""
        super().__init__(margins, model_mask, get_logits)
        self._groups = groups
        self.counts = np.bincount(groups, self.counts, group_count).astype(np.int64)
        self._width = int(self.counts.max(initial=1))
        values = np.full((len(self.counts), self._width + 1), np.inf, self._margins.dtype)
        kernels.scatter_negated(self._margins, self._mask, groups.astype(np.intp), values)
        for row, count in zip(values, self.counts, strict=True):
            row[:count].sort()
        self._sorted = SortedLosses(values, self.counts)
        self.has_threshold = (
            values[:, 0] < values[np.arange(len(values)), np.maximum(self.counts - 1, 0)]
        )

    def sort_groups(self, groups: np.ndarray) -> tuple[SortedLosses, np.ndarray]:
        return self._sorted, groups

    def find_neighbors(self, groups: np.ndarray, margins: np.ndarray) -> Neighbors:
        return self._sorted.find_neighbors(groups, margins)

    def _compute_logit_moments(self, loss: Loss) -> np.ndarray:
        def average_records(values: np.ndarray) -> np.ndarray:
            sums = np.bincount(self._groups, self._moments.counts * values, len(self.counts))
            return sums / np.maximum(self.counts, 1)

        record_mean, record_variance = super()._compute_logit_moments(loss)
        mean = average_records(record_mean)
        deviations = record_mean - mean[self._groups]
        return np.array([mean, average_records(record_variance + deviations**2)])
