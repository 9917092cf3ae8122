"""A synthetic stand-in for Purchase100: 600 correlated bits, labelled by k-means.

The constants were chosen for the accuracies of an MLP alone: about 100% on 5,000 training
records and 65 to 75% on others.
"""

import numpy as np

FEATURE_COUNT = 600
CLASS_COUNT = 100

_SEED = 211109679
_FACTOR_COUNT = 10
_LOGIT_STD = 2.3
_MEAN_OFFSET = -1.3
_CHUNK_SIZE = 1024
_FITTED_CHUNK_COUNT = 8
_LLOYD_STEP_COUNT = 15
# Centroids are multiples of its inverse. Their products with bits are then exact in float32, so
# that the labels depend neither on the number of threads nor on the matrix library.
_GRID_RESOLUTION = 256


def generate_records(record_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return uint8 bits (`record_count`, 600) and int64 class indices (`record_count`,).

    The result for a smaller `record_count` is a prefix of that for a larger one.
    """
    rng = np.random.default_rng(_SEED)
    weights = np.arange(1, _FACTOR_COUNT + 1) ** -0.5
    weights *= _LOGIT_STD / np.linalg.norm(weights)
    loadings = weights[:, None] * rng.standard_normal((_FACTOR_COUNT, FEATURE_COUNT))
    offsets = rng.normal(_MEAN_OFFSET, 1.0, FEATURE_COUNT)

    def sample_probabilities(row_count: int) -> np.ndarray:
        return 1 / (
            1 + np.exp(-(rng.standard_normal((row_count, _FACTOR_COUNT)) @ loadings + offsets))
        )

    # A centroid initialized to one noisy record tends to retain only that record.
    initial_centroids = sample_probabilities(CLASS_COUNT)
    x = np.empty(
        (max(-(-record_count // _CHUNK_SIZE), _FITTED_CHUNK_COUNT), _CHUNK_SIZE, FEATURE_COUNT),
        np.uint8,
    )
    for chunk in x:
        chunk[:] = sample_probabilities(_CHUNK_SIZE) > rng.random(chunk.shape)
    centroids = _fit_centroids(
        x[:_FITTED_CHUNK_COUNT].reshape(-1, FEATURE_COUNT), initial_centroids
    )
    y = np.concatenate([_assign_clusters(chunk.astype(np.float32), centroids) for chunk in x])
    return x.reshape(-1, FEATURE_COUNT)[:record_count], y[:record_count].astype(np.int64)


def _fit_centroids(bits: np.ndarray, initial_centroids: np.ndarray) -> np.ndarray:
    """Run Lloyd's k-means on `bits`. Return (classes, features), times `_GRID_RESOLUTION`."""
    sample = bits.astype(np.float32)
    centroids = np.rint(initial_centroids * _GRID_RESOLUTION).astype(np.float32)
    for _ in range(_LLOYD_STEP_COUNT):
        labels = _assign_clusters(sample, centroids)
        for label in np.unique(labels):
            members = bits[labels == label]
            centroids[label] = np.rint(members.sum(axis=0) * _GRID_RESOLUTION / len(members))
    return centroids


def _assign_clusters(bits: np.ndarray, centroids: np.ndarray) -> np.ndarray:
    half_norms = np.square(centroids, dtype=np.float64).sum(axis=1) / (2 * _GRID_RESOLUTION)
    return np.argmax(bits @ centroids.T - half_norms, axis=1)
