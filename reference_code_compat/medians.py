"""Per-record medians, by a sorting network that Numba vectorizes across records."""

import numba
import numpy as np

_TILE_SIZE = 128


@numba.njit(cache=True, nogil=True)
def compute_medians(values: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """`lira_fit`: return the medians (records,) of the `values` (models, records) in `mask`.

    The median of no values is infinite.
    """
    model_count, record_count = values.shape
    medians, infinity = np.empty(record_count), values.dtype.type(np.inf)
    tile, pairs = np.zeros((model_count, _TILE_SIZE), values.dtype), _list_comparators(model_count)
    for start in range(0, record_count, _TILE_SIZE):
        records, counts = slice(start, start + _TILE_SIZE), np.zeros(_TILE_SIZE, np.int32)
        for model in range(model_count):
            row, is_selected = values[model][records], mask[model][records]
            for i in range(len(row)):
                value = row[i]
                tile[model, i] = value if is_selected[i] else infinity
                counts[i] += is_selected[i]
        for first, second in pairs:
            low, high = tile[first], tile[second]
            for i in range(len(low)):
                low[i], high[i] = min(low[i], high[i]), max(low[i], high[i])
        for i, count in enumerate(counts[: record_count - start]):
            medians[start + i] = (np.float64(tile[(count - 1) // 2, i]) + tile[count // 2, i]) / 2
    return medians


@numba.njit(cache=True)
def _list_comparators(size: int) -> list[tuple[int, int]]:
    """Return the index pairs of Batcher's odd-even mergesort for `size` values."""
    pairs, run_length = [], 1
    while run_length < size:
        gap = run_length
        while gap:
            for start in range(gap % run_length, size - gap, 2 * gap):
                for index in range(start, min(start + gap, size - gap)):
                    if index // (2 * run_length) == (index + gap) // (2 * run_length):
                        pairs.append((index, index + gap))
            gap //= 2
        run_length *= 2
    return pairs
