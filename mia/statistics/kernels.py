"""Numba loops over ranks and influences. They release the GIL, and do not check indices."""

import numba
import numpy as np

_compile = numba.njit(cache=True, nogil=True)


@_compile
def pack_sort_keys(scores: np.ndarray, index_mask: int) -> np.ndarray:
    """Return int64 keys (records,) in the order of the float64 `scores` (records,), NaN last.

    The low bits `index_mask` hold the record's index in place of the score's last digits.
    """
    keys = np.empty(len(scores), np.int64)
    for index in range(len(scores)):
        # Adding zero converts -0.0 to 0.0.
        bits = np.float64(scores[index] + 0.0).view(np.int64)
        key = 2**63 - 1 if np.isnan(scores[index]) else bits ^ ((bits >> 63) & (2**63 - 1))
        keys[index] = (key & ~index_mask) | index
    return keys


@_compile
def repair_order(scores: np.ndarray, keys: np.ndarray, index_mask: int) -> bool:
    """Order the sorted `keys` that tie in their high bits by `scores`, with an insertion sort.

    Returns False, with the order incomplete, if that takes more than 8 moves per key.
    """
    move_count = 0
    for end in range(1, len(keys)):
        position, key = end, keys[end]
        while (
            position
            and keys[position - 1] | index_mask == key | index_mask
            and scores[keys[position - 1] & index_mask] > scores[key & index_mask]
        ):
            keys[position], keys[position - 1] = keys[position - 1], key
            position -= 1
        move_count += end - position
        if move_count > 8 * len(keys):
            return False
    return True


@_compile
def assign_dense_ranks(
    scores: np.ndarray, keys: np.ndarray, index_mask: int, ranks: np.ndarray
) -> None:
    """Fill `ranks` (records,) from the ordered `keys` of `scores`. All NaNs get one rank."""
    rank = 0
    for position in range(len(keys)):
        key, previous = keys[position], keys[max(position - 1, 0)]
        rank += (
            key | index_mask != previous | index_mask
            or scores[key & index_mask] > scores[previous & index_mask]
        )
        ranks[np.uintp(key & index_mask)] = rank


@_compile
def count_ranks_at_most(
    scores: np.ndarray, keys: np.ndarray, index_mask: int, ranks: np.ndarray, limits: np.ndarray
) -> np.ndarray:
    """Return the number of distinct `scores` that are at most each of `limits`, by bisection."""
    counts = np.zeros(len(limits), np.int64)
    for index, limit in enumerate(limits):
        low, high = 0, len(keys)
        while low < high:
            middle = (low + high) // 2
            is_within = scores[keys[middle] & index_mask] <= limit
            low, high = (middle + 1, high) if is_within else (low, middle)
        counts[index] = ranks[keys[low - 1] & index_mask] + 1 if low else 0
    return counts


@_compile
def gather_ranks(ranks: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Return `ranks[indices]`, without converting the unsigned `indices` as NumPy does."""
    selected = np.empty(len(indices), ranks.dtype)
    for position in range(len(indices)):
        selected[position] = ranks[indices[position]]
    return selected


@_compile
def count_placements(
    ranks: np.ndarray, other_ranks: np.ndarray, rank_count: int, output: np.ndarray
) -> None:
    """Fill `output` with twice the count of `other_ranks` below each of `ranks`, plus the ties."""
    table, total = np.zeros(rank_count + 1, output.dtype), np.int64(0)
    for rank in other_ranks:
        table[rank] += 1
    for rank in range(len(table)):
        count = np.int64(table[rank])
        table[rank] = total + count
        total += 2 * count
    for index in range(len(ranks)):
        output[index] = table[ranks[index]]


@_compile
def add_influences(
    total: np.ndarray, indices: np.ndarray, values: np.ndarray, mean: float, scale: float
) -> None:
    """Add `scale * (values - mean)` to `total` at `indices`."""
    for position in range(len(indices)):
        total[indices[position]] += (values[position] - mean) * scale


@numba.njit(cache=True, nogil=True, fastmath={"reassoc"})
def sum_products(first: np.ndarray, second: np.ndarray) -> float:
    """Return the inner product of two 1-D arrays in float64, which is exact below 2**53."""
    total = 0.0
    for index in range(len(first)):
        total += np.float64(first[index]) * np.float64(second[index])
    return total


@_compile
def sum_alternate_trials(alphas: np.ndarray, level: float) -> np.ndarray:
    """Split each row of `alphas` (rows, trials) into its odd and its even trials, skipping NaN.

    Returns:
        (3, 2, rows): the trial count, the count at most `level` and the sum, for each half.
    """
    sums = np.zeros((3, 2, len(alphas)))
    for row in range(len(alphas)):
        half = 0
        for alpha in alphas[row]:
            is_trial = not np.isnan(alpha)
            sums[0, half, row] += is_trial
            sums[1, half, row] += alpha <= level
            sums[2, half, row] += alpha if is_trial else 0.0
            half ^= is_trial
    return sums


@_compile
def count_by_class(mask: np.ndarray, labels: np.ndarray, class_count: int) -> np.ndarray:
    """Return the counts (models, classes) of `mask` (models, records) by `labels` (records,)."""
    counts = np.zeros((len(mask), class_count), np.int64)
    for model in range(len(mask)):
        for record in range(len(labels)):
            counts[model, np.uintp(labels[record])] += mask[model, record]
    return counts
