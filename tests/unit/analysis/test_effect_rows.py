"""The table `effects`."""

from dataclasses import replace

import numpy as np
import pytest

from mia.analysis.calculator import MetricCalculator
from mia.analysis.contrasts import ContrastResolver
from mia.analysis.hypotheses import HypothesisTester
from mia.statistics.estimators import estimate_difference
from mia.study.discrepancies import load_discrepancies
from mia.study.settings import EquivalenceMargins
from tests.support.result_rows import get_best_rows, get_single_row
from tests.support.synthetic import (
    evaluate_synthetic_data,
    get_extra_count_results,
    make_synthetic_audit_data,
    make_synthetic_design,
)

ENTRIES = load_discrepancies().by_id


def test_planted_reversal_appears_in_effects_overturn_and_attribution():
    design = make_synthetic_design(targets=5)
    audit_data = make_synthetic_audit_data([design])
    banks, generator = dict(audit_data.banks), np.random.default_rng(0)
    for bank, models in banks.items():
        if bank.distillation and bank.sample == "keep_mask":
            banks[bank] = replace(models, margins=generator.permuted(models.margins, axis=1))
    results = evaluate_synthetic_data([design], replace(audit_data, banks=banks))
    claim = {"claim": "d_beats_r", "reading": "paper"}
    flip = get_single_row(get_best_rows("effects", results), **claim, value="keep_mask_out")
    assert (flip.effect, flip.verdict_before, flip.verdict_after) == (
        "reverses",
        "supported",
        "contradicted",
    )
    assert flip.low < flip.delta < flip.high < 0
    assert (
        get_single_row(get_best_rows("effects", results), **claim, value="max_alpha").effect
        == "identical"
    )
    overturn = results.tables["overturn"].query("claim == 'd_beats_r' and reading == 'paper'")
    assert set(overturn.flips) == {
        "reference_split=keep_mask_out",
        "reference_split=keep_mask_pooled",
    }
    assert set(overturn.effect) == {"reverses"}
    attribution = results.tables["attribution"].query("subject == 'd_beats_r'")
    assert attribution.set_index("discrepancy").share.idxmin() == "reference_split"


def test_effects_of_untested_flips_are_not_identical_and_have_reason():
    effects = get_best_rows("effects").query("reading == 'paper' and claim == 'd_beats_r'")
    assert set(effects.discrepancy) == set(ENTRIES)
    assert (
        get_single_row(effects, value="999").effect
        == get_single_row(effects, value="hard").effect
        == "not_tested"
    )
    assert get_single_row(effects, value="per_class").effect == "not_applicable"
    assert (effects.query("effect in ('not_tested', 'not_applicable')").reason != "").all()


def test_flip_of_n_models_is_not_tested_on_attacks_whose_count_stays_the_same():
    results, flip = get_extra_count_results(), {"reading": "paper", "value": "60"}
    effects = get_best_rows("effects", results)
    assert get_single_row(effects, claim="r_beats_s_and_p", **flip).delta > 0
    for claim, title in {"d_beats_r": "D", "beats_lira:R": "LiRA offline, fixed variance"}.items():
        row = get_single_row(effects, claim=claim, **flip)
        assert (row.effect, row.reason) == ("not_tested", f"{title} has only 15 models")
    assert set(results.tables["shifts"].query("value == '60'").attack) == {"S", "R"}
    deltas = results.tables["auc_diff"].query("value == '60'").set_index("attack").delta
    assert deltas["P"] == 0 < deltas["R"] and np.isnan(deltas["D"])


def test_overturn_omits_a_verdict_that_changes_because_only_r_gains_models():
    design = make_synthetic_design(train_sizes=500, n_models=3, reference_models=60, targets=5)
    audit_data = make_synthetic_audit_data([design])
    # D gets R's models, so the two are equal at equal counts.
    banks = {
        bank: audit_data.banks[bank.model_copy(update={"distillation": None})]
        for bank in audit_data.banks
    }
    tables = evaluate_synthetic_data([design], replace(audit_data, banks=banks)).tables
    trends = tables["auc_diff"].query("reading == 'paper' and discrepancy == 'n_models'")
    assert dict(zip(trends.value, trends.attack_order, strict=True)) == {
        "3": "undecided",
        "60": "contradicted",
    }
    assert not tables["overturn"].query("claim == 'd_beats_r'").flips.str.contains("n_models").any()


def test_effect_margin_of_a_rate_is_relative_to_the_larger_rate():
    flip = {"reading": "paper", "value": "keep_mask_pooled"}
    joint = get_single_row(get_best_rows("effects"), claim="fpr_is_controlled:R", **flip)
    shift = get_single_row(get_best_rows("shifts"), attack="R", metric="fpr_at_alpha_0.05", **flip)
    assert joint.delta == pytest.approx(-shift.delta)
    assert joint.margin == pytest.approx(shift.before - shift.before / 1.5, abs=1e-7)


def test_effect_interval_of_a_rate_is_wider_than_its_unadjusted_interval(small_study):
    design, audit_data, results = small_study
    calculator, paper = MetricCalculator(design, audit_data, {}), design.readings["paper"]
    before, after = (
        (
            (
                1,
                calculator.get_statistic(
                    "fpr_at_alpha_0.05", "R", {**paper, "reference_split": split}
                ),
            ),
        )
        for split in ("disjoint", "keep_mask_pooled")
    )
    low, high = estimate_difference(before, after).get_interval()
    joint = get_single_row(
        get_best_rows("effects", results),
        claim="fpr_is_controlled:R",
        reading="paper",
        value="keep_mask_pooled",
    )
    assert joint.delta == pytest.approx((low + high) / 2, abs=1e-7)
    assert joint.high - joint.low > 1.1 * (high - low)


def test_estimate_changes_counts_only_nonzero_deltas_as_comparisons(small_study):
    design, audit_data, _ = small_study
    calculator = MetricCalculator(design, audit_data, {})
    tester, baseline = (
        HypothesisTester(ContrastResolver(calculator, {}, EquivalenceMargins())),
        design.readings["paper"],
    )
    flips = [("loss", "exp_neg_p"), ("n_models", "29"), ("tail", "exact")]
    before, *afters = (
        ((1, calculator.get_statistic("auc", "R", {**baseline, **dict(flip)})),)
        for flip in ([], *zip(flips))
    )
    flipped_terms = {flip: [after] for flip, after in zip(flips, afters, strict=True)}
    (change,) = tester.estimate_changes([before], flipped_terms)[flips[0]]
    # The third flip changes nothing, and so is not counted as a comparison.
    assert (change.low, change.high) == change.delta.get_interval(2)
