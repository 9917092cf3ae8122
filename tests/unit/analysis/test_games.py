import numpy as np
import pytest

from mia.analysis.games import estimate_game_fpr, simulate_ideal_fpr
from mia.attacks.smoothing import ThresholdOptions


def test_worst_tenth_on_held_out_trials_has_no_selection_bias():
    alphas = np.random.default_rng(0).random((4000, 10))
    assert estimate_game_fpr(alphas)["worst_tenth"] == pytest.approx(0.05, abs=0.015)
    alphas[:400] = 0
    assert estimate_game_fpr(alphas)["worst_tenth"] == 1


@pytest.mark.parametrize(("model_count", "expected"), [(15, 0.073), (29, 0.063)])
def test_ideal_fpr_with_few_models_equals_student_t_tail(model_count, expected):
    assert simulate_ideal_fpr(model_count, "logit", ThresholdOptions()) == pytest.approx(
        expected, abs=0.002
    )
