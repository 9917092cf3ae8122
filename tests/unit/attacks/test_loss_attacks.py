"""Attacks S, P, R, D and L, and their smoothings."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from mia.attacks.loss_attacks import (
    assign_single_group,
    fit_attack_d,
    fit_attack_l,
    fit_attack_p,
    fit_attack_r,
    fit_attack_s,
)
from mia.attacks.smoothing import ThresholdOptions, combine_max_threshold
from mia.scoring.options import OPTION_OVERRIDES
from mia.statistics.roc import compute_auc
from mia.study.discrepancies import SMOOTHINGS
from reference_code_compat.thresholds import PADDING, assign_logistic_groups
from tests.support.random_arrays import sample_normal

PAPER_OPTIONS = ThresholdOptions(ends=PADDING)


def make_options(**values):
    toggles = {"linear_ends": "padded"} | values
    return ThresholdOptions(
        **{k: v for item in toggles.items() for k, v in OPTION_OVERRIDES[item].items()}
    )


def convert_to_losses(margins):
    return np.logaddexp(0, -np.asarray(margins, float))


def convert_to_margins(losses):
    return -np.log(np.expm1(losses))


def fit_exchangeable_attack(attack):
    """Return a `LossTest` whose target losses and OUT losses have the same distribution."""
    record_count = 6000
    labels = np.arange(record_count) % 3
    if attack == "S":
        shadow = sample_normal(1, 40, record_count) + labels
        return fit_attack_s(sample_normal(0, record_count) + labels, labels, shadow, labels)
    if attack == "P":
        return fit_attack_p(
            sample_normal(0, record_count),
            assign_single_group(labels),
            sample_normal(1, 50_000),
            np.zeros(50_000, int),
        )
    record_effects = sample_normal(2, record_count, scale=3)
    fit_attack = {"R": fit_attack_r, "D": fit_attack_d, "L": fit_attack_l}[attack]
    return fit_attack(
        sample_normal(0, record_count) + record_effects,
        sample_normal(1, 400, record_count) + record_effects,
    )


@pytest.mark.parametrize("attack", "SPRDL")
def test_threshold_gives_nominal_fpr_on_exchangeable_losses(attack):
    test = fit_exchangeable_attack(attack)
    losses = convert_to_losses(test.margins)
    for smoothing in SMOOTHINGS:
        for alpha in (0.05, 0.3):
            flagged = losses <= test.compute_threshold(alpha, smoothing, PAPER_OPTIONS)
            assert np.array_equal(flagged, test.compute_alpha(smoothing, PAPER_OPTIONS) <= alpha)
            tolerance = 3.5 * np.sqrt(alpha * (1 - alpha) / len(losses))
            assert flagged.mean() <= alpha + tolerance
            assert flagged.mean() >= alpha - tolerance * (2 if smoothing == "min" else 1)


def test_linear_smoothing_matches_hand_computed_values():
    out = convert_to_margins(np.array([[1.0], [2], [4]]))

    test = fit_attack_r(convert_to_margins(np.array([[0.5], [1.5], [3], [502]])), out)
    padded, observed = (
        test.compute_alpha("linear", options)[:, 0]
        for options in (PAPER_OPTIONS, ThresholdOptions())
    )
    assert padded == pytest.approx([1 / 8, 3 / 8, 5 / 8, 7 / 8])
    assert observed == pytest.approx([0, 1 / 4, 3 / 4, 1])
    assert test.compute_threshold(0.75, "linear", ThresholdOptions()) == pytest.approx(3)


@pytest.mark.parametrize("loss", ["cross_entropy", "exp_neg_p"])
def test_smoothings_match_per_record_reference_implementation(loss):
    target, reference = sample_normal(0, 60, scale=4), sample_normal(1, 12, 60, scale=2)
    model_mask = np.random.default_rng(2).random(reference.shape) < 0.7
    options, test = make_options(loss=loss), fit_attack_r(target, reference, model_mask)
    compute_loss = (
        convert_to_losses if loss == "cross_entropy" else lambda m: np.exp(-expit(np.float64(m)))
    )
    for record in range(60):
        out = compute_loss(reference[model_mask[:, record], record])
        target_loss = compute_loss(target[record])
        knots = np.sort([0, 1000, *out])
        linear = np.interp(target_loss, knots, np.linspace(0, 1, len(knots)))
        gaussian = stats.norm.sf(
            convert_to_margins(target_loss), *stats.norm.fit(convert_to_margins(out))
        )
        expected = linear, gaussian, max(linear, gaussian), (linear + gaussian) / 2
        actual = [test.compute_alpha(smoothing, options)[record] for smoothing in SMOOTHINGS]
        assert actual == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize("ends", ["padded", "observed_only"])
@pytest.mark.parametrize("tail", ["exact", "rounded"])
@pytest.mark.parametrize("loss", ["cross_entropy", "exp_neg_p"])
def test_min_threshold_and_max_alpha_flag_same_records(loss, tail, ends):
    test = fit_attack_r(sample_normal(0, 3000, scale=12), sample_normal(1, 9, 3000, scale=2))
    toggles = {"loss": loss, "tail": tail, "linear_ends": ends}
    paper, code = (
        make_options(**toggles, combine=combine) for combine in ("min_threshold", "max_alpha")
    )
    assert paper.combine is not code.combine
    assert np.array_equal(test.compute_score("min", paper), test.compute_score("min", code))
    losses = np.exp(test.compute_log_loss(paper.loss))
    for alpha in (0.01, 0.1, 0.5):
        flagged = losses <= test.compute_threshold(alpha, "min", paper)
        assert np.array_equal(flagged, test.compute_alpha("min", code) <= alpha)


def test_max_threshold_flags_more_records_than_min_threshold():
    test = fit_exchangeable_attack("R")
    options = ThresholdOptions(ends=PADDING, combine=combine_max_threshold)
    flagged = convert_to_losses(test.margins) <= test.compute_threshold(0.05, "min", options)
    assert np.array_equal(flagged, test.compute_alpha("min", options) <= 0.05)
    assert flagged.sum() > (test.compute_alpha("min", PAPER_OPTIONS) <= 0.05).sum()


@pytest.mark.parametrize("smoothing", SMOOTHINGS)
@pytest.mark.parametrize("center", [0, 780, -780])
def test_scores_are_finite_and_monotonic_on_saturated_softmax(smoothing, center):
    target = np.linspace(-800, 800, 401, dtype=np.float32)
    reference = np.repeat(sample_normal(0, 9, 1, scale=3) + center, 401, axis=1)
    scores = fit_attack_r(target, reference).compute_score(smoothing, PAPER_OPTIONS)
    assert np.isfinite(scores).all()
    differences = np.diff(scores)
    assert (differences <= 0).all()
    # Near the padding loss of 1000, the linear alpha changes by less than float64 precision.
    if smoothing == "logit" or (smoothing, center) == ("linear", 0):
        assert (differences < 0).all()


def test_rounded_tail_gives_zero_alpha_on_extreme_z_scores():
    reference = np.repeat([[-1.0], [1.0]], 3, axis=1)
    test = fit_attack_r(np.array([8.0, 9, 10]), reference)
    assert test.compute_alpha("logit", PAPER_OPTIONS) == pytest.approx(
        stats.norm.sf([8, 9, 10]), rel=1e-9
    )
    is_zero = test.compute_alpha("logit", make_options(tail="rounded")) == 0
    assert is_zero.tolist() == [False, True, True]


def test_attack_r_returns_nan_without_two_distinct_out_losses():
    reference = np.array([[1.0, 1, 1, 1], [2, 2, 1, 2], [3, 3, 1, 3]])
    model_mask = np.array([[0, 1, 1, 1], [0, 0, 1, 1], [0, 0, 1, 0]], bool)
    for smoothing in SMOOTHINGS:
        scores = fit_attack_r(np.ones(4), reference, model_mask).compute_score(
            smoothing, PAPER_OPTIONS
        )
        assert np.isnan(scores).tolist() == [True, True, True, False]


def test_attack_s_with_logistic_groups_matches_logistic_regression_auc():
    member, labels = np.arange(600) % 2 == 0, np.arange(600) % 3
    target, shadow = sample_normal(0, 600) + member + labels, sample_normal(1, 8, 600) + labels
    fitted = LogisticRegression().fit(
        convert_to_losses([*shadow[0], *shadow[1] + 1])[:, None], np.arange(1200) >= 600
    )
    expected = roc_auc_score(member, fitted.decision_function(convert_to_losses(target)[:, None]))
    groups = assign_logistic_groups(labels)
    scores = fit_attack_s(target, groups, shadow, groups).compute_score("linear", PAPER_OPTIONS)
    assert compute_auc(scores, member) == pytest.approx(expected)
