"""The ROC curve of one score vector.

Members are positive and lower scores mean member. Tied scores form one ROC step, and nothing is
interpolated.
"""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logit

lazy from mia.statistics import kernels

ALPHAS = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5)
ROC_FPRS = (0.0005, *(step / 10**power for power in (3, 2, 1) for step in (1, 1.5, 2, 3, 5, 7)), 1)

# Masks (records,) of unscored records, as packed bits so that they are hashable.
MissingScoreMasks = frozenset[bytes]


@dataclass(frozen=True, eq=False)
class Ranking:
    """Scores reduced to their order, which takes a quarter of the memory."""

    # (records,): dense ranks from 0. Unscored records have the rank `rank_count`.
    ranks: np.ndarray
    rank_count: int
    # By alpha: the number of ranks that are flagged as members.
    cutoffs: dict[float, int]

    @classmethod
    def from_scores(cls, scores: np.ndarray, alphas: tuple[float, ...] = ALPHAS) -> Ranking:
        """Rank `scores` (records,), which are NaN for unscored records.

        A record is flagged at one of `alphas` if its score is at most `logit(alpha)`.
        """
        scores = np.ascontiguousarray(scores, np.float64)
        ranks = np.empty(len(scores), get_unsigned_dtype(len(scores)))
        keys, index_mask = _sort_packed_keys(scores)
        kernels.assign_dense_ranks(scores, keys, index_mask, ranks)
        limits = logit([*alphas, 1.0])
        *cutoffs, count = kernels.count_ranks_at_most(
            scores, keys, index_mask, ranks, limits
        ).tolist()
        return cls(ranks, count, dict(zip(alphas, cutoffs, strict=True)))

    @property
    def is_scored(self) -> np.ndarray:
        """bool, (records,)."""
        return self.ranks < self.rank_count

    @cached_property
    def missing_masks(self) -> MissingScoreMasks:
        """The mask of the unscored records; empty if all records are scored."""
        is_scored = self.is_scored
        return frozenset([] if is_scored.all() else [np.packbits(~is_scored).tobytes()])


def get_unsigned_dtype(maximum: int) -> np.dtype:
    """Return the smallest dtype for `maximum`, but not uint8, which would be compiled too."""
    return np.promote_types(np.min_scalar_type(maximum), np.uint16)


def _sort_packed_keys(scores: np.ndarray) -> tuple[np.ndarray, int]:
    """Return keys (records,) in the order of `scores`, and the mask of their record index bits.

    Sorting these is about three times as fast as `np.argsort(scores)`.
    """
    index_mask = (1 << len(scores).bit_length()) - 1
    keys = kernels.pack_sort_keys(scores, index_mask)
    sorted_keys = np.sort(keys)
    is_ordered = kernels.repair_order(scores, sorted_keys, index_mask)
    return sorted_keys if is_ordered else keys[np.argsort(scores)], index_mask


def count_within_rate(rate: float, total: int) -> int:
    """Return the largest count whose fraction of `total` is at most `rate`."""
    count = round(rate * total)
    return count - (count / total > rate)


class RankedClass:
    """The ranks of one class: a target's members or its non-members."""

    def __init__(self, ranking: Ranking, record_indices: np.ndarray) -> None:
        self._ranking, self._record_indices = ranking, record_indices
        self.count = len(record_indices)

    @cached_property
    def ranks(self) -> np.ndarray:
        """(records of the class,), in the order of their indices."""
        return kernels.gather_ranks(self._ranking.ranks, self._record_indices)

    @cached_property
    def sorted_ranks(self) -> np.ndarray:
        """(records of the class + 1,): ascending, and ending with `rank_count`."""
        # NumPy's sort is vectorized for 32-bit integers on more processors than for 16-bit ones.
        ranks = np.concatenate([self.ranks, [self._ranking.rank_count]], dtype=np.int32)
        ranks.sort()
        return ranks

    def compute_rate(self, point: int) -> float:
        """Return the fraction of the class that `point` flags."""
        return np.count_nonzero(self.ranks < point) / self.count

    def compute_rates(self, points: ArrayLike) -> np.ndarray:
        """Return the fraction of the class that each of `points` flags."""
        return self.sorted_ranks.searchsorted(np.asarray(points, np.int32)) / self.count

    def compute_placements(self, other: RankedClass) -> np.ndarray:
        """Return, for each record, twice the number in `other` that rank lower, plus the ties."""
        placements = np.empty(self.count, get_unsigned_dtype(2 * other.count))
        kernels.count_placements(self.ranks, other.ranks, self._ranking.rank_count, placements)
        return placements


class Roc:
    """A ROC curve, evaluated on demand. Its point `c` flags the ranks below `c`."""

    def __init__(
        self, ranking: Ranking, member_indices: np.ndarray, nonmember_indices: np.ndarray
    ) -> None:
        """Represent the curve of `ranking` on the records in the two index arrays."""
        self.ranking = ranking
        self.members = RankedClass(ranking, member_indices)
        self.nonmembers = RankedClass(ranking, nonmember_indices)

    @cached_property
    def nonmember_placements(self) -> np.ndarray:
        """(non-members,): each one's placement among the members."""
        return self.nonmembers.compute_placements(self.members)

    @property
    def auc(self) -> float:
        pair_count = self.members.count * self.nonmembers.count
        return int(self.nonmember_placements.sum()) / (2 * pair_count)

    def find_point_at_fpr(self, fpr: float) -> int:
        """Return the last point whose FPR is at most `fpr`."""
        return int(self.nonmembers.sorted_ranks[count_within_rate(fpr, self.nonmembers.count)])

    def find_point_at_tpr(self, tpr: float) -> int:
        """Return the first point whose TPR is at least `tpr`."""
        count = count_within_rate(tpr, self.members.count)
        count += count / self.members.count < tpr
        return int(self.members.sorted_ranks[count - 1]) + 1 if count else 0

    def has_tie_at_fpr(self, fpr: float) -> bool:
        """Return whether a tie keeps the point at `fpr` at least one non-member below `fpr`."""
        count, ranks = count_within_rate(fpr, self.nonmembers.count), self.nonmembers.sorted_ranks
        return bool(count and ranks[count - 1] == ranks[count])


@cache
def make_fpr_grid(nonmember_count: int, extra_fprs: tuple[float, ...] = ()) -> np.ndarray:
    """Return ascending FPRs from 1 / `nonmember_count` to 1: ten a decade, and `extra_fprs`."""
    powers, min_fpr = range(1, len(str(nonmember_count)) + 1), 1 / nonmember_count
    steps = [step / (10 * 10**power) for power in powers for step in (15, *range(10, 100, 10))]
    fprs = np.unique([min_fpr, *steps, *extra_fprs, 1])
    return fprs[fprs >= min_fpr]


def compute_auc(scores: np.ndarray, is_member: np.ndarray) -> float:
    """Return the AUC of `scores` (records,) for the mask `is_member` (records,).

    NaN scores are left out. The result is 0.5 if that leaves no member or no non-member.
    """
    ranking = Ranking.from_scores(scores)
    indices = [np.flatnonzero(mask & ranking.is_scored) for mask in (is_member, ~is_member)]
    return Roc(ranking, *indices).auc if all(map(len, indices)) else 0.5
