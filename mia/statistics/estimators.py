"""Statistics that are measured per target, and estimates of their weighted sums.

A sum is measured on the targets and records that all of its terms have, so a record that one term
cannot score is left out of all.
"""

import itertools
import math
import threading
from abc import ABC, abstractmethod
from collections import OrderedDict, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from mia.statistics.influences import ClassInfluences, InfluenceMatrix, Influences, InnerProducts
from mia.statistics.intervals import Estimate, estimate_two_way_mean, sum_independent_estimates
from mia.statistics.metric_specs import MetricSpec
from mia.statistics.roc import MissingScoreMasks, Ranking, Roc, get_unsigned_dtype

# A target's index, and the records that are left out for it.
Observation = tuple[int, MissingScoreMasks]
Observations = tuple[Observation, ...]
# A statistic's value on one target, and its influences.
Measurement = tuple[float, Influences]
# Per sample, the larger of a minimum and an amount per target and record that holds the readings'
# matrices. An evicted matrix is computed again from its rankings, so these affect time alone.
MIN_INFLUENCE_CACHE_BYTES, INFLUENCE_CACHE_BYTES_PER_SCORE = 40 * 2**20, 100
# Per sample. The metrics of one ranking are measured in a row, and share its ROC curves.
_ROC_CACHE_SIZE = 256


class NotEstimableError(Exception):
    """The data cannot give an estimate. The message is stored as a table's `reason`."""


class MembershipIndices(NamedTuple):
    member_indices: np.ndarray
    nonmember_indices: np.ndarray


class PairedSample:
    """The audited records of one training size. Statistics on one sample are paired."""

    def __init__(self, is_member: np.ndarray) -> None:
        """`is_member` is bool, (targets, records)."""
        self.is_member = is_member
        self._indices: dict[Observation, MembershipIndices] = {}
        self._products: dict[tuple[frozenset[Statistic], Observations], InnerProducts] = {}
        # The least recently used first.
        self._matrices: OrderedDict[tuple[Statistic, Observations], InfluenceMatrix] = OrderedDict()
        self._cached_bytes, self._matrix_lock = 0, threading.Lock()
        self.get_roc = lru_cache(_ROC_CACHE_SIZE)(self._build_roc)

    def _build_roc(self, ranking: Ranking, observation: Observation) -> Roc:
        return Roc(ranking, *self.get_indices(*observation))

    def get_indices(self, target: int, missing_masks: MissingScoreMasks) -> MembershipIndices:
        """Return the members and non-members of `target` that are in none of `missing_masks`."""
        if (target, missing_masks) not in self._indices:
            is_member = self.is_member[target]
            is_scored = np.ones_like(is_member)
            for mask in missing_masks:
                is_scored &= np.unpackbits(np.frombuffer(mask, np.uint8), count=len(is_scored)) == 0
            dtype = get_unsigned_dtype(len(is_member))
            self._indices[target, missing_masks] = MembershipIndices(
                *(np.flatnonzero(m & is_scored).astype(dtype) for m in (is_member, ~is_member))
            )
        indices = self._indices[target, missing_masks]
        if not all(map(len, indices)):
            raise NotEstimableError("too few records have enough OUT models on both sides")
        return indices

    def get_inner_products(
        self, first: Statistic, second: Statistic, observations: Observations
    ) -> InnerProducts:
        """Return the inner products of the influences of `first` and `second` on `observations`."""
        if (key := (frozenset((first, second)), observations)) not in self._products:
            matrices = {s: self._get_matrix(s, observations) for s in {first, second}}
            self._products[key] = matrices[first].compute_inner_products(matrices[second])
        return self._products[key]

    def _get_matrix(self, statistic: Statistic, observations: Observations) -> InfluenceMatrix:
        with self._matrix_lock:
            if (key := (statistic, observations)) in self._matrices:
                self._matrices.move_to_end(key)
                return self._matrices[key]
        matrix = InfluenceMatrix(self.is_member.shape[1], statistic.iter_influences(observations))
        limit = max(
            MIN_INFLUENCE_CACHE_BYTES, INFLUENCE_CACHE_BYTES_PER_SCORE * self.is_member.size
        )
        with self._matrix_lock:
            while self._cached_bytes > limit:
                self._cached_bytes -= self._matrices.popitem(last=False)[1].nbytes
            # Another thread may have stored it meanwhile.
            if self._matrices.setdefault(key, matrix) is matrix:
                self._cached_bytes += matrix.nbytes
        return matrix


class Statistic(ABC):
    # Whether the value is a fraction of records, so that the rule of three bounds its interval.
    is_rate = True

    def __init__(self, sample: PairedSample, missing_masks: dict[int, MissingScoreMasks]) -> None:
        """The keys of `missing_masks` are the targets of `sample` that have a value."""
        self.sample, self.missing_masks = sample, missing_masks
        self.is_complete = not any(missing_masks.values())
        self._values: dict[Observations, np.ndarray] = {}

    @abstractmethod
    def measure_target(self, observation: Observation) -> Measurement:
        """Return the value and the influences on `observation`."""

    def iter_influences(
        self, observations: Observations
    ) -> Iterator[tuple[np.ndarray, ClassInfluences | None]]:
        """Yield the record indices and the influences of each class of each of `observations`."""
        values = []
        for observation in observations:
            value, influences = self.measure_target(observation)
            values.append(value)
            yield from zip(self.sample.get_indices(*observation), influences, strict=True)
        self._values[observations] = np.array(values)

    def get_values(self, observations: Observations) -> np.ndarray:
        """Return the value (observations,) on each of `observations`."""
        # One pass measures the values and the influences, which an interval needs next.
        self.sample.get_inner_products(self, self, observations)
        return self._values[observations]

    @cached_property
    def mean(self) -> float:
        return float(self.get_values(tuple(self.missing_masks.items())).mean())


class RocStatistic(Statistic):
    """The ROC metric `metric` of `rankings`, which are keyed by target."""

    def __init__(
        self, sample: PairedSample, rankings: dict[int, Ranking], metric: MetricSpec
    ) -> None:
        super().__init__(sample, {target: r.missing_masks for target, r in rankings.items()})
        self.rankings, self.metric, self.is_rate = rankings, metric, metric.is_rate

    def measure_target(self, observation: Observation) -> Measurement:
        roc = self.sample.get_roc(self.rankings[observation[0]], observation)
        return self.metric.compute_value(roc), self.metric.compute_influences(roc)


class AgreementStatistic(Statistic):
    """The fraction of members on which the rankings `first` and `second` agree at `alpha`."""

    def __init__(
        self,
        sample: PairedSample,
        first: dict[int, Ranking],
        second: dict[int, Ranking],
        alpha: float,
    ) -> None:
        masks = {t: first[t].missing_masks | second[t].missing_masks for t in first if t in second}
        super().__init__(sample, masks)
        self.rankings, self.alpha = (first, second), alpha

    def measure_target(self, observation: Observation) -> Measurement:
        rocs = (self.sample.get_roc(r[observation[0]], observation) for r in self.rankings)
        first, second = (roc.members.ranks < roc.ranking.cutoffs[self.alpha] for roc in rocs)
        influences = ClassInfluences.from_values(first == second)
        return influences.mean, (influences, None)


class RecordMeanStatistic(Statistic):
    """The mean of `values`, which belong to the first target's members `record_indices`."""

    def __init__(
        self, sample: PairedSample, record_indices: np.ndarray, values: np.ndarray
    ) -> None:
        super().__init__(sample, {0: frozenset()})
        self.record_indices, self.values, self.is_rate = record_indices, values, False

    def measure_target(self, observation: Observation) -> Measurement:
        mean, influences = float(self.values.mean()), np.zeros(self.sample.is_member.shape[1])
        influences[self.record_indices] = (self.values - mean) / len(self.values)
        member_indices = self.sample.get_indices(*observation).member_indices
        return mean, (ClassInfluences(influences[member_indices], 0.0, 1.0), None)


# A weighted sum, as (weight, statistic) pairs.
Terms = tuple[tuple[float, Statistic], ...]


def estimate_mean(statistic: Statistic, aligned_with: Sequence[Statistic] = ()) -> Estimate:
    """Estimate `statistic` on the targets and records that all of `aligned_with` have too."""
    return estimate_difference(((1, statistic), *((0.0, other) for other in aligned_with)))


def estimate_difference(plus: Terms, minus: Terms = ()) -> Estimate:
    """Estimate the sum `plus` less the sum `minus`. Terms on different samples are unpaired."""
    estimates = []
    for sample in dict.fromkeys(statistic.sample for _, statistic in (*plus, *minus)):
        weights: dict[Statistic, float] = defaultdict(float)
        for sign, terms in ((1, plus), (-1, minus)):
            for weight, statistic in terms:
                if statistic.sample is sample:
                    weights[statistic] += sign * weight
        statistics = list(weights)
        observations = get_common_observations(statistics)
        estimate = _estimate_paired_sum(sample, weights, observations)
        if not (minus and estimate.is_zero) and any(s.is_rate for s in statistics):
            # No event in n trials has no variance, yet allows a rate of 3 / n, which is two
            # standard errors of 1.5 / n.
            trial_count = sum(min(map(len, sample.get_indices(*o))) for o in observations)
            estimate = estimate._replace(variance=max(estimate.variance, (1.5 / trial_count) ** 2))
        estimates.append(estimate)
    return sum_independent_estimates(estimates)


def _estimate_paired_sum(
    sample: PairedSample, weights: Mapping[Statistic, float], observations: Observations
) -> Estimate:
    """Estimate the sum of the statistics of `sample` with `weights`, on `observations`.

    Sums are correctly rounded, so equal terms cancel exactly and their order has no effect.
    """
    for observation in observations:
        # Raises if a class is empty, even if all weights are 0.
        sample.get_indices(*observation)
    terms = [(weight, statistic) for statistic, weight in weights.items() if weight]
    if not terms:
        return estimate_two_way_mean(np.zeros(len(observations)), InnerProducts(0, 0))
    rows = [(weight * statistic.get_values(observations)).tolist() for weight, statistic in terms]
    products = [
        [a * b * value for value in sample.get_inner_products(first, second, observations)]
        for (a, first), (b, second) in itertools.product(terms, repeat=2)
    ]
    values, squared_norms = (map(math.fsum, zip(*table, strict=True)) for table in (rows, products))
    return estimate_two_way_mean(np.fromiter(values, float), InnerProducts(*squared_norms))


def get_common_observations(statistics: Sequence[Statistic]) -> Observations:
    """Return the targets that all `statistics` have, each with the union of their missing masks."""
    first, *rest = sorted((statistic.missing_masks for statistic in statistics), key=len)
    if all(s.is_complete for s in statistics) and all(first.keys() <= m.keys() for m in rest):
        observations = tuple(first.items())
    else:
        targets = (target for target in first if all(target in masks for masks in rest))
        observations = tuple((t, first[t].union(*(masks[t] for masks in rest))) for t in targets)
    if not observations:
        raise NotEstimableError("no target is scored on both sides")
    return observations
