import numpy as np

from mia.scoring.attack_scores import AttackScores
from tests.support.synthetic import make_synthetic_audit_data, make_synthetic_design


def test_lira_models_limits_lira_to_fifteen_models_and_leaves_attack_r():
    design = make_synthetic_design(n_models=(29, 15), train_sizes=(60,), targets=1)
    scores = AttackScores(design, make_synthetic_audit_data([design]))
    code = design.readings["code"]
    flipped = design.get_flips("code")["lira_models", "fifteen"]
    base, actual, expected = (
        scores.get_run("lira_online_fixed", variant)
        for variant in (code, flipped, {**code, "n_models": "15"})
    )
    assert (base.model_count, actual.model_count) == (29, 15)
    np.testing.assert_array_equal(actual.rankings[""][0].ranks, expected.rankings[""][0].ranks)
    assert (actual.rankings[""][0].ranks != base.rankings[""][0].ranks).any()
    assert scores.get_run("R", flipped) is scores.get_run("R", code)
