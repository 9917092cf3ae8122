"""Numba loops over `values` (models, records), vectorized across records. They release the GIL.

`values` and `mask` are C-contiguous. `mask` selects the values to use, and is (models, records), or
(1, records) for the same row in every model. Indices are not checked.
"""

import numba
import numpy as np

_compile = numba.njit(cache=True, nogil=True, error_model="numpy")
# Records per tile. A tile's accumulators fit in the L1 cache.
_TILE_SIZE = 1024


@_compile
def find_extrema(
    values: np.ndarray, mask: np.ndarray, start: int, stop: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the count, minimum and maximum of each record from `start` to `stop`."""
    record_count, infinity = stop - start, values.dtype.type(np.inf)
    counts = np.zeros(record_count, np.int32)
    minima, maxima = np.full(record_count, infinity), np.full(record_count, -infinity)
    for model in range(len(values)):
        row, is_selected = values[model][start:stop], mask[model % len(mask)][start:stop]
        for i in range(len(row)):
            value, is_used = row[i], is_selected[i]
            counts[i] += is_used
            minima[i] = min(minima[i], value if is_used else infinity)
            maxima[i] = max(maxima[i], value if is_used else -infinity)
    return counts, minima, maxima


@_compile
def compute_moments(
    values: np.ndarray, mask: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return the fields of `moments.Moments`. Each tile is read twice, the second time cached."""
    record_count = values.shape[1]
    counts, is_varying = np.empty(record_count, np.int32), np.empty(record_count, np.bool_)
    means, variances = np.empty(record_count), np.empty(record_count)
    origins, bounds = np.empty(_TILE_SIZE), np.empty((2, _TILE_SIZE))
    for start in range(0, record_count, _TILE_SIZE):
        stop = min(start + _TILE_SIZE, record_count)
        tile_counts, minima, maxima = find_extrema(values, mask, start, stop)
        for i, count in enumerate(tile_counts):
            origins[i] = minima[i] if count else 0.0
            span = maxima[i] - origins[i] if count else 0.0
            bounds[0, i], bounds[1, i] = 2 * count * span, 2 * count * span**2
            counts[start + i], is_varying[start + i] = count, span > 0
        sums, squares = _sum_powers(values, mask, slice(start, stop), origins, bounds)
        for i, count in enumerate(tile_counts):
            mean, mean_square = sums[i] / max(count, 1), squares[i] / max(count, 1)
            means[start + i], variances[start + i] = (
                origins[i] + mean,
                max(mean_square - mean**2, 0),
            )
    return counts, means, variances, is_varying


@_compile
def _sum_powers(
    values: np.ndarray, mask: np.ndarray, tile: slice, origins: np.ndarray, bounds: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the sums (n,) of `values - origins` and of its squares, on the records of `tile`.

    `origins` is (n,). `bounds` (2, n) exceeds each of the two sums. Every term is rounded to a
    multiple of its bound's ulp, so the sums are exact and independent of model order.
    """
    sums, squares = np.zeros(len(origins)), np.zeros(len(origins))
    sum_bounds, square_bounds = bounds[0], bounds[1]
    for model in range(len(values)):
        row, is_selected = values[model][tile], mask[model % len(mask)][tile]
        for i in range(len(row)):
            difference = row[i] - origins[i]
            term = difference if is_selected[i] else 0.0
            sums[i] += (term + sum_bounds[i]) - sum_bounds[i]
            squares[i] += (term * term + square_bounds[i]) - square_bounds[i]
    return sums, squares


@_compile
def find_neighbors(
    values: np.ndarray, mask: np.ndarray, queries: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Locate `queries` (targets, records) among each record's values.

    Returns:
        The count of values that are at least the query, the smallest of them, and the largest other
        value, all (targets, records). A missing neighbor is infinite.
    """
    infinity, counts = values.dtype.type(np.inf), np.zeros(queries.shape, np.int32)
    above, below = np.full(queries.shape, infinity), np.full(queries.shape, -infinity)
    for start in range(0, values.shape[1], _TILE_SIZE):
        tile = slice(start, start + _TILE_SIZE)
        for target in range(len(queries)):
            query, count = queries[target][tile], counts[target][tile]
            high, low = above[target][tile], below[target][tile]
            for model in range(len(values)):
                row, is_selected = values[model][tile], mask[model % len(mask)][tile]
                for i in range(len(row)):
                    value, is_used = row[i], is_selected[i]
                    is_above = value >= query[i]
                    count[i] += is_used & is_above
                    high[i] = min(high[i], value if is_used & is_above else infinity)
                    low[i] = max(low[i], value if is_used & (not is_above) else -infinity)
    return counts, above, below


@_compile
def scatter_negated(
    values: np.ndarray, mask: np.ndarray, groups: np.ndarray, output: np.ndarray
) -> None:
    """Write `-values` to the rows `groups` (records,) of `output`, which are filled with infinity.

    `output` is (groups, width), and wider than the largest count of a group.
    """
    positions = np.zeros(len(output), np.uintp)
    for model in range(len(values)):
        row, is_selected = values[model], mask[model % len(mask)]
        for i in range(len(row)):
            group = np.uintp(groups[i])
            # An unselected value is overwritten, which avoids an unpredictable branch.
            output[group, positions[group]] = -row[i]
            positions[group] += np.uintp(is_selected[i])
    for row_index, position in enumerate(positions):
        output[row_index, position] = np.inf


@_compile
def subtract_from_shifts(values: np.ndarray, start: int, shifts: np.ndarray) -> np.ndarray:
    """Return `shifts` (n,) less the n columns of `values` from `start`, limited to 700."""
    differences = np.empty((len(values), len(shifts)))
    for model in range(len(values)):
        row = values[model][start:]
        for i in range(len(shifts)):
            differences[model, i] = min(shifts[i] - row[i], 700.0)
    return differences


@_compile
def sum_relative_differences(
    odds: np.ndarray, mask: np.ndarray, start: int, min_odds: np.ndarray, unit: np.ndarray
) -> np.ndarray:
    """Return the sums (n,) of p / max(p) - 1, where p = `unit` / (`unit` + `odds`).

    `odds` is (models, n) and belongs to the columns of `mask` from `start`. `min_odds` and `unit`
    are (n,).
    """
    sums = np.zeros(len(unit))
    for model in range(len(odds)):
        row, is_selected = odds[model], mask[model % len(mask)][start:]
        for i in range(len(row)):
            difference = (min_odds[i] - row[i]) / (unit[i] + row[i])
            sums[i] += difference if is_selected[i] else 0.0
    return sums


@_compile
def rank_models(values: np.ndarray) -> np.ndarray:
    """Return each value's rank (models, records) in its column. Ties are ranked by model index."""
    ranks = np.zeros(values.shape, np.int32)
    for start in range(0, values.shape[1], _TILE_SIZE):
        tile = slice(start, start + _TILE_SIZE)
        for model in range(len(values)):
            row, rank = values[model][tile], ranks[model][tile]
            for other_model in range(model):
                other_row, other_rank = values[other_model][tile], ranks[other_model][tile]
                for i in range(len(row)):
                    is_above = row[i] >= other_row[i]
                    rank[i] += is_above
                    other_rank[i] += not is_above
    return ranks


@_compile
def drop_surplus_models(
    is_in: np.ndarray,
    surpluses: np.ndarray,
    ranks: np.ndarray,
    priorities: np.ndarray,
    rows: np.ndarray,
) -> np.ndarray:
    """Return a mask (models, records) without each record's surplus models of highest priority.

    Args:
        is_in: bool, (models, records).
        surpluses: (records,), the number of IN models to drop; if negative, of OUT models.
        ranks: (models, records), each model's index into its record's row of `priorities`.
        priorities: (records, models), in [0, 1).
        rows: (records,), each record's row of `priorities`.
    """
    is_kept, candidates = np.ones_like(is_in), np.empty(len(is_in))
    for record, surplus in enumerate(surpluses):
        row = np.uintp(rows[record])
        for model in range(len(is_in)):
            is_candidate = is_in[model, record] == (surplus > 0)
            candidates[model] = priorities[row, np.uintp(ranks[model, record])] + 2.0 * is_candidate
        for _ in range(abs(surplus)):
            # Unlike `argmax`, this loop has no branches.
            index, maximum = 0, 0.0
            for model in range(len(candidates)):
                index = model if candidates[model] > maximum else index
                maximum = max(maximum, candidates[model])
            is_kept[index, record], candidates[index] = False, 0
    return is_kept
