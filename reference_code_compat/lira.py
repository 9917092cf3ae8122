"""The released code's steps in the LiRA baseline. `margins` is (models, records, views)."""

import numpy as np
from scipy.special import log_expit

lazy from reference_code_compat.medians import compute_medians

# `lira_models`: the README trains 16 models, one of which is the target.
MODEL_COUNT = 15

_LOG_FLOOR = np.log(1e-45)


def floor_margins(margins: np.ndarray) -> np.ndarray:
    """`lira_fit`: convert `margins` to log(p + 1e-45) - log(1 - p + 1e-45), at most 103.6."""
    # Within [-60, 60], the floor's effect is below float32 precision.
    if margins.min() >= -60 and margins.max() <= 60:
        return margins
    is_extreme = (margins > 60) | (margins < -60)
    # Near the floor, distinct margins would be equal in float32.
    floored, values = margins.astype(np.float64), margins[is_extreme].astype(np.float64)
    log_p, log_complement = (np.logaddexp(log_expit(x), _LOG_FLOOR) for x in (values, -values))
    floored[is_extreme] = log_p - log_complement
    return floored


def select_first_samples(model_mask: np.ndarray, sample_limit: int) -> np.ndarray:
    """`lira_fit`: limit `model_mask` (models, records) to each record's first `sample_limit`."""
    selected = np.empty_like(model_mask)
    counts = np.zeros(model_mask.shape[1], np.min_scalar_type(len(model_mask)))
    for model_index, row in enumerate(model_mask):
        counts += row.view(np.uint8)
        selected[model_index] = row & (counts <= sample_limit)
    return selected


def center_on_medians(
    margins: np.ndarray, model_mask: np.ndarray, mean: np.ndarray, std: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """`lira_fit`: center the Gaussians on the medians of `margins` under `model_mask`.

    `model_mask` is (models, records). The samples' `mean` and `std` are (records, views), and NaN
    for a record with fewer than two samples.

    Returns:
        The medians (records, views), `std`, and the total standard deviation, within and between
        records.
    """
    views, mask = np.moveaxis(margins, -1, 0), np.ascontiguousarray(model_mask)
    medians = np.stack([compute_medians(np.ascontiguousarray(view), mask) for view in views], -1)
    is_valid = ~np.isnan(mean)
    variance = np.mean(std[is_valid] ** 2) + np.var(mean[is_valid]) if is_valid.any() else np.nan
    return np.where(is_valid, medians, np.nan), std, float(np.sqrt(variance))


def duplicate_in_std(in_std: float, out_std: float) -> tuple[float, float]:
    """`lira_fit`: the fixed-variance online attack uses `in_std` in place of `out_std` too."""
    return in_std, in_std


def score_two_sided(z_scores: np.ndarray, std: np.ndarray | float) -> np.ndarray:
    """`lira_offline`: return the log density at `z_scores` for `std`. It is low in both tails."""
    return -(z_scores**2) / 2 - np.log(std * np.sqrt(2 * np.pi))
