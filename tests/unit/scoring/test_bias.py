"""Scores depend on the target's outputs alone, whatever the design of the membership masks."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import log_expit, logsumexp
from scipy.stats import norm

from mia.analysis.calculator import MetricCalculator
from mia.attacks import rmia
from mia.attacks.masks import equalize_counts, is_count_dependent
from mia.audit_data import AuditData, AuditRecords, ModelOutputs
from mia.errors import InputError
from mia.results.notes import build_setup_notes
from mia.scoring.attack_scores import get_smoothings
from mia.scoring.options import OPTION_OVERRIDES, validate_overrides
from mia.statistics.estimators import NotEstimableError, estimate_mean
from mia.statistics.roc import compute_auc
from mia.study.attack_specs import ATTACK_SPECS
from mia.study.design import ProvidedModelCounts
from mia.study.discrepancies import load_discrepancies
from mia.study.planning import count_required_models
from tests.support.synthetic import make_synthetic_audit_data, make_synthetic_design


def make_masks(kind, model_count=8, record_count=4000):
    """Membership masks (models, records) with the target first."""
    generator = np.random.default_rng(0)
    uniform = generator.random((model_count, record_count))
    if kind == "balanced":
        return uniform.argsort(axis=0) < model_count // 2
    if kind == "balanced_subset":
        return make_masks("balanced", model_count + 2, record_count)[:model_count]
    keep = uniform < 0.5
    if kind == "complementary":
        keep[1::2] = ~keep[::2]
    elif kind == "disjoint":
        keep[1:] = False
    return keep


def make_margins(keep, target_gain=0.0, model_std=0.0):
    """Margins with a record effect, a model effect, noise, and a gain on training records."""
    generator = np.random.default_rng(1)
    gains = np.array([target_gain, *[4.0] * (len(keep) - 1)])[:, None]
    effects = generator.normal(size=keep.shape[1]) + generator.normal(0, model_std, (len(keep), 1))
    return (effects + gains * keep + generator.normal(0, 0.5, keep.shape)).astype(np.float32)


def score_audit(keep, margins, *, has_labels=True, rmia_a=None):
    """Score model 0. The others serve as reference and as distilled models."""
    reference_count, record_count = len(keep) - 1, keep.shape[1]
    design = make_synthetic_design(n_models=max(reference_count, 2), targets=1, population=False)
    missing = {"L": "none"} | ({} if has_labels else {"S": "none"})
    design = replace(
        design,
        provided_counts=ProvidedModelCounts(reference_count, reference_count),
        attacks=tuple(attack for attack in ATTACK_SPECS if attack not in missing),
        missing_attacks=missing,
    )
    population = np.random.default_rng(2).normal(size=(1, 500)).astype(np.float32)
    target = ModelOutputs(margins[:1, :, None], keep[:1], held_out=population)
    references = ModelOutputs(margins[1:, :, None], keep[1:])
    banks = {
        b: target if b.sample == "target" else references for b in count_required_models([design])
    }
    labels = [np.arange(count) % 50 if has_labels else None for count in (record_count, 500)]
    pools = {1000: AuditRecords(np.arange(record_count), *labels)}
    return MetricCalculator(
        design, AuditData(banks, pools, {} if rmia_a is None else {0: rmia_a}), {}
    )


def estimate_aucs(calculator):
    """The AUC of each attack that has scores, by attack, reading and smoothing."""
    aucs = {}
    for reading, variant in calculator.design.readings.items():
        for attack in calculator.design.attacks:
            for smoothing in calculator.scores.get_run(attack, variant).rankings:
                statistic = calculator.get_statistic(
                    "auc", attack, {**variant, "smoothing_choice": smoothing}
                )
                aucs[attack, reading, smoothing] = estimate_mean(statistic)
    return aucs


def assert_aucs_cover_half(aucs, attacks):
    assert set(aucs) == {
        (attack, reading, smoothing)
        for attack in attacks
        for reading in ("paper", "code")
        for smoothing in get_smoothings(attack)
    }
    for key, auc_estimate in aucs.items():
        low, high = auc_estimate.get_interval(len(aucs))
        assert low <= 0.5 <= high, key


@pytest.mark.parametrize(
    "kind", ["balanced", "balanced_subset", "independent", "complementary", "disjoint"]
)
def test_audit_of_target_without_leakage_gives_auc_half(kind):
    keep = make_masks(kind)
    unscored = {"L", *(["lira_online", "lira_online_fixed"] if kind == "disjoint" else [])}
    aucs = estimate_aucs(score_audit(keep, make_margins(keep)))
    assert_aucs_cover_half(aucs, set(ATTACK_SPECS) - unscored)


@pytest.mark.parametrize("kind", ["balanced", "complementary"])
def test_audit_with_unequal_references_and_no_leakage_gives_auc_half(kind):
    keep = make_masks(kind)
    aucs = estimate_aucs(score_audit(keep, make_margins(keep, model_std=0.5)))
    for (attack, reading, _), auc_estimate in aucs.items():
        # On balanced masks the authors' LiRA takes the first models, which are not a random sample.
        if not (kind == "balanced" and reading == "code" and attack.startswith("lira")):
            low, high = auc_estimate.get_interval(len(aucs))
            assert low <= 0.5 <= high, (attack, reading)


def test_study_of_target_without_leakage_gives_auc_half():
    leave_out = {"members": 200, "group": 50, "models": 5}
    design = make_synthetic_design(train_sizes=500, n_models=9, targets=1, leave_out=leave_out)
    audit_data = make_synthetic_audit_data([design])
    bank = design.get_target_bank(design.readings["paper"])
    # The last population model has seen no audited record, and no attack uses it as a reference.
    larger = make_synthetic_audit_data(
        [make_synthetic_design(train_sizes=500, n_models=10, targets=1)]
    )
    audit_data.banks[bank].margins[0] = larger.banks[bank.get_sibling("population")].margins[-1]
    assert_aucs_cover_half(estimate_aucs(MetricCalculator(design, audit_data, {})), ATTACK_SPECS)


def test_equalize_counts_on_balanced_masks_keeps_seven_in_and_seven_out_in_any_order():
    keep = make_masks("balanced", 16, 300)
    margins, references, member = make_margins(keep)[1:], keep[1:], keep[0]
    assert is_count_dependent(references, member)
    mask = equalize_counts(margins, references, member)
    assert set((mask & references).sum(axis=0)) == set((mask & ~references).sum(axis=0)) == {7}
    reversed_mask = equalize_counts(margins[::-1, ::-1], references[::-1, ::-1], member[::-1])
    assert np.array_equal(reversed_mask[::-1, ::-1], mask)


@pytest.mark.parametrize("kind", ["independent", "disjoint"])
def test_is_count_dependent_on_independent_masks_is_false(kind):
    keep = make_masks(kind)
    assert not is_count_dependent(keep[1:], keep[0])


def test_code_lira_on_independent_masks_fits_half_the_models():
    keep = make_masks("independent", 17, 300)
    margins = make_margins(keep, 4)
    calculator = score_audit(keep, margins)
    scores = calculator.get_scored_run("lira_offline", calculator.design.readings["code"]).scores[
        ""
    ][0]
    for record in range(30):
        out = margins[1:, record][~keep[1:, record]][:8].astype(float)
        expected = norm.logpdf(margins[0, record], np.median(out), out.std())
        assert scores[record] == pytest.approx(expected)


def test_online_lira_on_disjoint_masks_reports_missing_in_models():
    keep = make_masks("disjoint", record_count=100)
    calculator = score_audit(keep, make_margins(keep))
    with pytest.raises(NotEstimableError, match="lira_online has no IN models"):
        calculator.get_scored_run("lira_online", calculator.design.readings["paper"])


@pytest.mark.parametrize("kind", ["balanced", "independent"])
def test_rmia_on_constant_losses_gives_auc_half(kind):
    keep = make_masks(kind, 16, 200)
    aucs = estimate_aucs(score_audit(keep, np.full(keep.shape, -np.log(9), np.float32)))
    assert aucs["rmia", "paper", ""].value == 0.5


@pytest.mark.parametrize("offset", [-2000, -800, 0, 60])
def test_rmia_log_ratio_at_extreme_margins_equals_logsumexp(offset):
    margins = np.random.default_rng(0).normal(offset, 3, (6, 50))
    log_p = log_expit(margins)
    expected = log_p[0] - logsumexp(log_p[1:], axis=0, b=1 / 5)
    if offset == 60:
        expected = log_p[0] - log_p[1:].mean(axis=0)
    actual = rmia.compute_log_ratio(margins[0], rmia.compute_log_out_probability(margins[1:]), 1)
    assert actual == pytest.approx(expected, rel=1e-9, abs=0)


@pytest.mark.parametrize(
    ("configured_a", "expected_a", "source"),
    [(None, 0.3, "Privacy Meter's default"), (0.0, 0, "the configured value")],
)
def test_rmia_with_tied_candidates_uses_and_reports_default_a(configured_a, expected_a, source):
    keep = make_masks("complementary", 4, 200)[[0, 2, 3]]
    margins = make_margins(keep, 4)
    assert rmia.select_a(margins[1:], keep[1:], compute_auc) is None
    calculator = score_audit(keep, margins, rmia_a=configured_a)
    p = np.exp(log_expit(margins.astype(float)))
    marginal = (1 + expected_a) / 2 * np.where(keep[1], p[2], p[1]) + (1 - expected_a) / 2
    scores = calculator.get_scored_run("rmia", calculator.design.readings["paper"]).scores[""][0]
    assert scores == pytest.approx(-np.log(p[0] / marginal))
    notes = build_setup_notes(calculator)
    assert any(f"RMIA uses a = {expected_a}, {source}" in note.text for note in notes)


def test_attack_p_without_labels_scores_per_model_and_not_per_class():
    keep = make_masks("independent", record_count=200)
    margins = make_margins(keep, 1)
    calculator = score_audit(keep, margins, has_labels=False)
    aucs = estimate_aucs(calculator)
    assert aucs["P", "paper", "logit"].value == pytest.approx(compute_auc(-margins[0], keep[0]))
    with pytest.raises(NotEstimableError, match="needs labels"):
        calculator.get_scored_run(
            "P", {**calculator.design.readings["paper"], "p_threshold": "per_class"}
        )


@pytest.mark.parametrize(
    ("key", "overrides", "message"),
    [
        (("loss", "exp_negp"), {"loss": None}, "Did you mean 'exp_neg_p'"),
        (("los", "exp_neg_p"), {"loss": None}, "Did you mean 'loss'"),
        (("loss", "exp_neg_p"), {"los": None}, "unknown field 'los'"),
        (("loss", "exp_neg_p"), {}, "loss=exp_neg_p has no function"),
    ],
)
def test_validate_overrides_with_misspelt_or_missing_entry_raises(key, overrides, message):
    with pytest.raises(InputError, match=message):
        validate_overrides(OPTION_OVERRIDES | {key: overrides}, load_discrepancies())
