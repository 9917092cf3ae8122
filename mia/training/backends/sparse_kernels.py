"""Correlate a map that is mostly zeros with a dense one, in loops that Numba compiles."""

import numba
import numpy as np

# Nonzeros are processed four at a time, so that a sum is loaded and stored a quarter as often.
_GROUP_SIZE = 4


@numba.njit(cache=True, fastmath={"contract"})
def correlate_sparse(sparse: np.ndarray, dense: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """result[y, x, m] is the sum of sparse[i, j, m, k] * dense[i - y, j - x, k] over i, j and k.

    Coordinates are relative to the centre of each map, and `dense` is 0 beyond its own.
    """
    height, width, count, _ = sparse.shape
    indices, values, counts = _find_nonzeros(sparse)
    result = np.zeros((rows, columns, count, dense.shape[3]), np.float32)
    above = (dense.shape[0] + rows - height - 1) // 2
    left = (dense.shape[1] + columns - width - 1) // 2
    for y, x, i, j in np.ndindex(rows, columns, height, width):
        a, b = i - y + above, j - x + left
        if 0 <= a < dense.shape[0] and 0 <= b < dense.shape[1]:
            _add_product(indices[i, j], values[i, j], counts[i, j], dense[a, b], result[y, x])
    return result


@numba.njit(cache=True)
def _find_nonzeros(sparse: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the indices, values and count of each row's nonzeros. Zeros pad the last group."""
    height, width, count, depth = sparse.shape
    indices = np.empty((height, width, count, depth + _GROUP_SIZE), np.uint32)
    values = np.empty(indices.shape, np.float32)
    counts = np.empty(indices.shape[:3], np.uint32)
    for i, j, m in np.ndindex(counts.shape):
        n = np.uint64(0)
        # Writing every value, and advancing only after a nonzero, leaves no branch to mispredict.
        for k in range(depth):
            indices[i, j, m, n], values[i, j, m, n] = k, sparse[i, j, m, k]
            n += np.uint64(sparse[i, j, m, k] != 0)
        counts[i, j, m] = n
        for k in range(n, n + np.uint64(_GROUP_SIZE)):
            indices[i, j, m, k] = values[i, j, m, k] = 0
    return indices, values, counts


@numba.njit(cache=True, fastmath={"contract"})
def _add_product(
    indices: np.ndarray,
    values: np.ndarray,
    counts: np.ndarray,
    dense: np.ndarray,
    total: np.ndarray,
) -> None:
    for m in range(len(counts)):
        for n in range(0, counts[m], _GROUP_SIZE):
            p, q, r, s = indices[m, n], indices[m, n + 1], indices[m, n + 2], indices[m, n + 3]
            t, u, v, w = values[m, n], values[m, n + 1], values[m, n + 2], values[m, n + 3]
            for c in range(dense.shape[1]):
                partial = total[m, c] + t * dense[p, c] + u * dense[q, c]
                total[m, c] = partial + v * dense[r, c] + w * dense[s, c]
