"""Per-record moments of masked arrays (models, records), and the chunks that bound temporaries."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

lazy from mia.attacks import kernels

# Added to a standard deviation before dividing by it, as in the released code.
STD_EPSILON = 1e-30
# Values per chunk. A float64 chunk fits in the L2 cache.
_CHUNK_SIZE = 65_536


class Moments(NamedTuple):
    """Each field is (records,). `mean` and `variance` (ddof=0) are 0 where `counts` is 0."""

    counts: np.ndarray
    mean: np.ndarray
    variance: np.ndarray
    # Whether the record has two distinct values.
    is_varying: np.ndarray


def iter_chunks(row_count: int, row_size: int) -> Iterator[slice]:
    """Yield cache-sized slices that cover `row_count` rows of `row_size` values."""
    step = max(1, _CHUNK_SIZE // max(row_size, 1))
    return (slice(start, start + step) for start in range(0, row_count, step))


def prepare_arrays(
    values: np.ndarray, model_mask: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return `values` and `model_mask` (models, records) in the layout that `kernels` requires."""
    mask = np.ones((1, values.shape[1]), bool) if model_mask is None else model_mask
    if mask.shape not in (values.shape, (1, values.shape[1])):
        raise ValueError(f"model_mask has the shape {mask.shape}, but values has {values.shape}")
    return np.ascontiguousarray(values, np.result_type(values, 1.0)), np.ascontiguousarray(mask)


def count_models(model_mask: np.ndarray) -> np.ndarray:
    """Return the column sums (records,) of `model_mask` (models, records)."""
    dtype = np.min_scalar_type(len(model_mask))
    return model_mask.view(np.uint8).sum(axis=0, dtype=dtype).astype(np.int64)


def find_constant_records(
    values: np.ndarray, model_mask: np.ndarray, is_candidate: np.ndarray
) -> np.ndarray:
    """Return a mask (records,) of the columns of `values` that are constant in `model_mask`.

    Only the records of the mask `is_candidate` (records,) are examined.
    """
    is_constant, indices = is_candidate.copy(), np.flatnonzero(is_candidate)
    is_constant[indices] = ~compute_moments(values[:, indices], model_mask[:, indices]).is_varying
    return is_constant


def compute_moments(values: np.ndarray, model_mask: np.ndarray | None = None) -> Moments:
    """Return the moments of the `values` (models, records) that `model_mask` selects.

    They do not depend on the order of models, so records with equal sets of values stay tied.
    """
    return Moments(*kernels.compute_moments(*prepare_arrays(values, model_mask)))
