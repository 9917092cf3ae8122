"""Per-record influences in compact form, and their exact inner products.

A record's influence is its first-order contribution to a statistic's error. Within one class
(a target's members or non-members) it is an affine function of a flag or of a small integer, so
one bit or two bytes per record hold it exactly.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

lazy from mia.statistics import kernels


class ClassInfluences(NamedTuple):
    """The influences `scale * (values - mean)` of the records of one class."""

    # (records of the class,): bool, unsigned or float.
    values: np.ndarray
    mean: float
    scale: float

    @classmethod
    def from_values(cls, values: np.ndarray, factor: float = 1) -> ClassInfluences:
        """Return the influences of `values` (records,) on `factor` times their mean."""
        total = np.count_nonzero(values) if values.dtype == bool else values.sum()
        return cls(values, float(total) / len(values), factor / len(values))


# The influences of the members and of the non-members; None for a class that has no influence.
Influences = tuple[ClassInfluences | None, ClassInfluences | None]


class InnerProducts(NamedTuple):
    """Inner products over records of two statistics' influences."""

    # Of each target with itself, summed over targets.
    within_targets: float
    # Of the sums over targets.
    total: float


class InfluenceMatrix:
    """One statistic's influences (targets, records), with flags packed into bits."""

    def __init__(
        self, record_count: int, blocks: Iterable[tuple[np.ndarray, ClassInfluences | None]]
    ) -> None:
        """`blocks` has the record indices and the influences of each class of each target."""
        self._total = np.zeros(record_count)
        self._blocks: dict[int, tuple[int, ClassInfluences]] = {}
        for position, (record_indices, block) in enumerate(blocks):
            if block and block.scale:
                kernels.add_influences(self._total, record_indices, *block)
                values = np.packbits(block.values) if block.values.dtype == bool else block.values
                self._blocks[position] = len(record_indices), block._replace(values=values)
                self._is_packed = values is not block.values
        self.nbytes = self._total.nbytes + sum(b.values.nbytes for _, b in self._blocks.values())

    def compute_inner_products(self, other: InfluenceMatrix) -> InnerProducts:
        """Return the products with `other`: the same metric, on the same targets and records."""
        within_targets = 0.0
        for position, (count, first) in self._blocks.items():
            if position in other._blocks:
                second = other._blocks[position][1]
                product = (
                    np.bitwise_count(first.values & second.values).sum()
                    if self._is_packed
                    else kernels.sum_products(first.values, second.values)
                )
                centered = float(product) - count * (first.mean * second.mean)
                within_targets += first.scale * second.scale * centered
        return InnerProducts(within_targets, float(np.einsum("i,i", self._total, other._total)))
