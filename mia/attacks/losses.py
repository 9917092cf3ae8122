"""Losses as functions of the logit margin, in the two forms that the smoothings use."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

Elementwise = Callable[[np.ndarray], np.ndarray]


class Loss(NamedTuple):
    """A loss l that decreases with the margin. Both functions take float64 margins."""

    # log l, which preserves the order where l underflows to 0.
    log: Elementwise
    # log(e^-l / (1 - e^-l)), the quantity to which appendix B.3 fits a Gaussian.
    logit: Elementwise


def compute_log_probability(log_odds: np.ndarray) -> np.ndarray:
    """Return SciPy's `log_expit` of `log_odds`, which is not vectorized and so is slower."""
    return np.minimum(log_odds, 0) - np.log1p(np.exp(-np.abs(log_odds)))


def _compute_log_cross_entropy(margins: np.ndarray) -> np.ndarray:
    # In float64, log(1 + e^-m) equals e^-m for m > 40, and -m for m < -40.
    clipped = np.clip(margins, -40, 40)
    if np.array_equal(clipped, margins):
        return np.log(np.log1p(np.exp(-margins)))
    losses = np.log1p(np.exp(-clipped)) + np.maximum(clipped - margins, 0)
    return np.log(losses) - np.maximum(margins - clipped, 0)


# For l = -log p, `logit` is the identity on margins.
CROSS_ENTROPY = Loss(log=_compute_log_cross_entropy, logit=np.asarray)


def make_loss(compute_loss: Elementwise) -> Loss:
    """Return the `Loss` for `compute_loss`, which maps margins to losses that do not underflow."""

    def compute_logit(margins: np.ndarray) -> np.ndarray:
        probability = np.exp(-compute_loss(margins))
        return np.log(probability / (1 - probability))

    return Loss(log=lambda margins: np.log(compute_loss(margins)), logit=compute_logit)
