"""Selection of a subset for the setting `records`."""

import numpy as np
lazy from scipy.special import chdtrc

# A false positive is harmless, since a random sample is always valid.
_SIGNIFICANCE_LEVEL = 0.01
_SEED = 0


def select_records(y: np.ndarray, count: int) -> tuple[slice | np.ndarray, str]:
    """Return an index of `count` records, in their original order, and a phrase that describes it.

    `y` (records,) holds class indices. The first records are selected unless their classes are
    unrepresentative, as in a file that is sorted by label. Then a stratified random sample is.
    """
    if count == len(y) or _is_prefix_representative(y, count):
        return slice(count), f"the first {count:,}"
    order = np.random.default_rng(_SEED).permutation(len(y))
    order = order[np.argsort(y[order], kind="stable")]
    evenly_spaced = (2 * np.arange(count) + 1) * len(y) // (2 * count)
    return np.sort(order[evenly_spaced]), f"a class-stratified random sample of {count:,}"


def _is_prefix_representative(y: np.ndarray, count: int) -> bool:
    """Test the class counts of `y[:count]` against sampling without replacement (chi-squared)."""
    totals, fraction = np.bincount(y), count / len(y)
    observed = np.bincount(y[:count], minlength=len(totals))[totals > 0]
    expected = totals[totals > 0] * fraction
    if ((observed == 0) & (expected >= 1)).any():
        return False
    statistic = ((observed - expected) ** 2 / expected).sum() / (1 - fraction)
    return len(expected) == 1 or bool(chdtrc(len(expected) - 1, statistic) > _SIGNIFICANCE_LEVEL)
