"""Seeded random arrays for the attack tests."""

import numpy as np


def sample_normal(seed, *shape, scale=1.0):
    """Return float32 samples of N(0, `scale`^2) with the given `shape`."""
    return (scale * np.random.default_rng(seed).standard_normal(shape)).astype(np.float32)
