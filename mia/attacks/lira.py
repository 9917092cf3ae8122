"""LiRA (Carlini et al. 2022) and its global threshold baseline. Lower scores mean member.

`margins` is (models, records, views) and `target_margins` is (targets, records, views). Scores are
averaged over the views, which gives (targets, records).
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mia.attacks.moments import STD_EPSILON, compute_moments
from mia.attacks.smoothing import compute_exact_tail

# A standard deviation: (records, views), or one value for all records.
Std = np.ndarray | float
GaussianFitter = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray, float]]
FixedStdSelector = Callable[[float, float], tuple[float, float]]
OfflineTest = Callable[[np.ndarray, Std], np.ndarray]


class Gaussians(NamedTuple):
    """`center` and `std` are (records, views), and NaN for a record with fewer than two samples."""

    center: np.ndarray
    std: np.ndarray
    # One standard deviation for all records, for the fixed-variance attacks.
    fixed_std: float

    def standardize(self, margins: np.ndarray, std: Std) -> np.ndarray:
        """Return the z-scores of `margins` (..., records, views) around `center`, given `std`."""
        return (margins - self.center) / std


def select_first_view(margins: np.ndarray) -> np.ndarray:
    """Return the unaugmented view of `margins` (..., views), as (..., 1)."""
    return margins[..., :1]


def select_all_samples(model_mask: np.ndarray, sample_limit: int) -> np.ndarray:
    """Return `model_mask` (models, records) unchanged: the paper reading has no `sample_limit`."""
    return model_mask


def fit_mean_gaussians(
    margins: np.ndarray, model_mask: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """Fit a Gaussian to each record's `margins` under the models in `model_mask` (models, records).

    Returns:
        The fields of `Gaussians`: the means, the standard deviations, and the standard deviation
        pooled within records.
    """
    by_view = [compute_moments(view, model_mask) for view in np.moveaxis(margins, -1, 0)]
    counts, mean, variance, _ = (np.stack(field, axis=-1) for field in zip(*by_view, strict=True))
    is_valid = counts >= 2
    pooled = np.sqrt(variance[is_valid].mean()) if is_valid.any() else np.nan
    return np.where(is_valid, mean, np.nan), np.where(is_valid, np.sqrt(variance), np.nan), pooled


def get_separate_stds(in_std: float, out_std: float) -> tuple[float, float]:
    """Return `in_std` for the IN Gaussian and `out_std` for the OUT Gaussian."""
    return in_std, out_std


def score_one_sided(z_scores: np.ndarray, std: Std) -> np.ndarray:
    """Return the log-odds that an OUT model's z-score exceeds `z_scores`. `std` is unused."""
    return compute_exact_tail(z_scores)


def score_online(
    target_margins: np.ndarray, in_fit: Gaussians, out_fit: Gaussians, stds: tuple[Std, Std]
) -> np.ndarray:
    """Return the log density of `target_margins` under `out_fit` minus that under `in_fit`.

    `stds` holds the IN and the OUT standard deviation to use.
    """
    in_std, out_std = (std + STD_EPSILON for std in stds)
    squares = (
        in_fit.standardize(target_margins, in_std) ** 2
        - out_fit.standardize(target_margins, out_std) ** 2
    )
    return (squares / 2 + np.log(in_std / out_std)).mean(axis=-1)


def score_offline(
    target_margins: np.ndarray, out_fit: Gaussians, std: Std, test: OfflineTest = score_one_sided
) -> np.ndarray:
    """Return `test` of the z-scores of `target_margins` under `out_fit` with the given `std`."""
    std = std + STD_EPSILON
    return test(out_fit.standardize(target_margins, std), std).mean(axis=-1)


def score_global_threshold(target_margins: np.ndarray) -> np.ndarray:
    """Return the negated `target_margins`, which applies one threshold to all records."""
    return -target_margins.mean(axis=-1, dtype=np.float64)
