"""A user's own attack: its inputs, its results and its errors."""

import re

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import mia
from mia.scoring.attack_scores import AttackScores
from mia.scoring.user_attacks import UserAttack
from mia.study.discrepancies import get_affecting_discrepancies
from mia.study.loader import Options, load_study
from mia.study.planning import build_design, count_required_models
from mia.study.user_attacks import parse_user_attacks
from tests.support.documented_attack import read_documented_attack
from tests.support.synthetic import make_synthetic_audit_data

GENERATOR = np.random.default_rng(0)
KEEP = GENERATOR.random((17, 300)) < 0.5
MARGINS = GENERATOR.normal(0, 2, 300) + KEEP + GENERATOR.normal(size=KEEP.shape)
LOSSES = np.logaddexp(0, -MARGINS)


def count_models(*, reference_mask, **unused):
    return reference_mask.sum(axis=0)


def test_documented_attack_equals_loop_over_records_under_both_readings():
    namespace = {}
    exec(read_documented_attack(), namespace)
    attacks = {"calibrated": namespace["score_records"]}
    results = mia.audit_arrays(keep=KEEP, losses=LOSSES, attacks=attacks)
    expected = {
        "paper": [LOSSES[-1, i] - LOSSES[:-1, i][~KEEP[:-1, i]].mean() for i in range(300)],
        "code": LOSSES[-1] - LOSSES[:-1].mean(axis=0),
    }
    summary = results.tables["summary"].query("attack == 'calibrated' and metric == 'auc'")
    for reading, scores in expected.items():
        np.testing.assert_allclose(results.records()[f"calibrated_{reading}"], scores, atol=1e-5)
        auc = roc_auc_score(KEEP[-1], -np.array(scores))
        assert summary.estimate[summary.reading == reading].item() == pytest.approx(auc, abs=1e-4)


def test_reference_mask_does_not_reveal_membership_on_balanced_masks():
    keep = GENERATOR.random((16, 300)).argsort(axis=0) < 8
    assert roc_auc_score(keep[-1], (~keep[:-1]).sum(axis=0)) == 1
    losses = np.logaddexp(0, -GENERATOR.normal(size=keep.shape) - keep)
    results = mia.audit_arrays(keep=keep, losses=losses, attacks={"count": count_models})
    assert set(results.records().count_paper) == {7}


def test_user_attack_uses_models_of_attack_r_and_adds_no_bank(tmp_path):
    path = tmp_path / "study.yaml"
    path.write_text("extends: quick\ntrain_sizes: [60, 80]\nn_models: [8, 4]\ntargets: 2")
    (setup,) = load_study(Options(study=str(path))).setups
    plain, design = (
        build_design(setup, images=False, batch_norm=False, user_attacks=attacks)
        for attacks in ({}, {"count": count_models})
    )
    assert count_required_models([design]) == count_required_models([plain])
    assert {"reference_split", "n_models", "train_size"} <= {*get_affecting_discrepancies("count")}
    scores = AttackScores(design, make_synthetic_audit_data([design]))
    runs = [run for run in scores.runs.values() if run.attack == "count"]
    assert len(runs) == 3 * 2 * 2
    assert all(run.model_slices == design.get_model_slices("R", run.variant) for run in runs)


def test_audit_without_references_reports_user_attack_as_missing():
    results = mia.audit_arrays(keep=KEEP[:1], losses=LOSSES[:1], attacks={"count": count_models})
    assert "no reference models" in results.facts.setups[0].missing_attacks["count"]


def modify_input(*, target_margins, **unused):
    target_margins -= 1


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda **unused: 1 / 0, r"ZeroDivisionError.*test_user_attacks\.py, line \d+: .*1 / 0"),
        (lambda **unused: np.zeros((200, 1)), r"shape \(200, 1\) \(test_user_attacks\.py, line"),
        (lambda **unused: None, "returned None"),
        (lambda **unused: ["low"] * 200, "could not convert"),
        (lambda **unused: np.full(200, np.nan), "NaN for every record"),
        (lambda **unused: np.ma.masked_all(200), "NaN for every record"),
        (lambda *, target_margins: target_margins, "unexpected keyword argument"),
        (modify_input, r"read-only \(test_user_attacks\.py, line \d+: target_margins -= 1"),
    ],
)
def test_probe_function_names_function_cause_and_expected_shape(function, message):
    with pytest.raises(mia.InputError, match=message) as captured:
        UserAttack("mine", function).probe_function()
    assert re.match(rf"Attack mine \({__name__}:.*shape \(200,\)", str(captured.value))


@pytest.mark.parametrize("reference", ["absent_module:score", "json:absent_function"])
def test_user_attack_names_function_that_cannot_be_imported(reference):
    with pytest.raises(mia.InputError, match=rf"mine \({reference}\) cannot be imported: .*absent"):
        UserAttack("mine", reference)


@pytest.mark.parametrize(
    ("attacks", "message"),
    [
        *(({name: "a:b"}, "of a:b clashes") for name in ("R", "r", "lira", "member")),
        ({"Mine": "a:b", "mine": "a:c"}, "of a:c clashes"),
        *(({name: "a:b"}, "start with a letter") for name in ("a-b", "=a", "a/b", "", 1, "a" * 31)),
        *(({"mine": text}, "must be module:function") for text in ("a", "a.py:b", "x/a:b", None)),
        (["a:b"], "expected a mapping"),
        ({f"attack{index}": "a:b" for index in range(21)}, "limit of 20"),
    ],
)
def test_parse_user_attacks_refuses_invalid_name_or_function(attacks, message):
    with pytest.raises(mia.InputError, match=message):
        parse_user_attacks(attacks, "attacks")
