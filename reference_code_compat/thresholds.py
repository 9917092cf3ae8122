"""The released code's steps in Attacks S, P, R and D."""

import numpy as np
from scipy.special import ndtr

# `linear_ends`: the minimum and maximum loss that are added before interpolating.
PADDING = (0.0, 1000.0)


def compute_exp_neg_p(margins: np.ndarray) -> np.ndarray:
    """`loss`: convert `margins` to exp(-p) in [0.37, 1], with p the true label's probability."""
    # SciPy's `expit` is not vectorized, and takes four times as long.
    with np.errstate(over="ignore"):
        return np.exp(-1 / (1 + np.exp(-margins)))


def compute_rounded_tail(z_scores: np.ndarray) -> np.ndarray:
    """`tail`: return alpha = 1 - cdf(`z_scores`), which rounds to 0 above about 8.3."""
    return 1 - ndtr(z_scores)


def combine_max_alpha(linear_scores: np.ndarray, logit_scores: np.ndarray) -> np.ndarray:
    """`combine`: return the maximum of two arrays of alphas, or of their log-odds."""
    return np.maximum(linear_scores, logit_scores)


def select_all_models(membership_mask: np.ndarray) -> np.ndarray:
    """`reference_split`: select every model, regardless of `membership_mask` (models, records)."""
    return np.ones_like(membership_mask)


def assign_class_groups(labels: np.ndarray) -> np.ndarray:
    """`p_threshold`: use `labels` (records,) as groups. The 2021 code has a threshold per class."""
    return labels


def assign_logistic_groups(labels: np.ndarray) -> np.ndarray:
    """`s_rule`: return group index 0 for all `labels` (records,), so that they have one threshold.

    A logistic regression on the loss alone is monotone, and decreasing whenever members have the
    lower mean loss. It therefore ranks records as a single threshold does, and needs no fit.
    """
    return np.zeros_like(labels)
