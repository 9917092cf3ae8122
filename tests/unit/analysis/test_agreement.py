import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score

from mia.analysis.agreement import compute_kappa


def test_compute_kappa_on_noisy_copy_equals_scikit_learn():
    flags, noise = np.random.default_rng(0).random((2, 200)) < [[0.4], [0.2]]
    assert compute_kappa(flags, flags ^ noise) == pytest.approx(
        cohen_kappa_score(flags, flags ^ noise)
    )
