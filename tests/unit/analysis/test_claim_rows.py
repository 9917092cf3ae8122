"""The tables `claims` and `contrasts`."""

from dataclasses import replace

import pytest

from mia.study.paper import load_paper
from tests.support.result_rows import get_best_rows, get_single_row
from tests.support.synthetic import (
    RECIPE,
    evaluate_synthetic_data,
    get_synthetic_results,
    make_synthetic_audit_data,
    make_synthetic_design,
)


def test_d_contrast_uses_common_targets_and_best_smoothings(small_study):
    metrics = small_study[2].tables["metrics"].query("reading == 'paper'")
    means = metrics.groupby(["attack", "smoothing"]).auc.mean()
    indexed_metrics = metrics.set_index(["attack", "smoothing"]).sort_index()
    d, r = (indexed_metrics.loc[a, means[a].idxmax()].query("target < 2").auc.mean() for a in "DR")
    row = get_single_row(
        get_best_rows("claims", small_study[2]), claim="d_beats_r", reading="paper"
    )
    assert (row.estimate, row.targets) == (pytest.approx(d - r, abs=1e-7), 2)
    assert (
        get_single_row(
            get_best_rows("claims", small_study[2]), claim="d_beats_r", reading="code"
        ).targets
        == 4
    )


def test_claims_table_has_verdict_or_reason_for_every_claim():
    claims = get_best_rows("claims")
    assert len(load_paper().claims) == 15
    assert {claim.id for claim in load_paper().claims} <= set(claims.claim)
    assert set(claims.query("verdict == 'not_tested'").claim) == {"clipping_keeps_order"}
    assert get_single_row(claims, claim="d_beats_r", reading="paper").paper_value == pytest.approx(
        0.023
    )
    assert (
        get_single_row(claims, claim="fpr_is_controlled:R", reading="code").reason == "conservative"
    )
    for claim in ("r_beats_s_and_p", "d_beats_r", "d_is_closest_to_l"):
        assert get_single_row(claims, claim=claim, reading="paper").verdict == "supported"
    # This comparison is unpaired, so three targets do not reliably decide it.
    assert get_single_row(claims, claim="more_data_less_risk", reading="paper").estimate > 0.02


def test_clipping_contrast_compares_with_unclipped_setup():
    settings = {"train_sizes": 300, "n_models": 15}
    recipe = RECIPE.model_copy(update={"clip_norm": 2.0})
    designs = [
        make_synthetic_design(name="plain", paper="purchase100-iii", **settings),
        make_synthetic_design(name="clipped", paper="purchase100-iv", recipe=recipe, **settings),
    ]
    contrasts = evaluate_synthetic_data(designs, make_synthetic_audit_data(designs)).tables[
        "contrasts"
    ]
    row = get_single_row(
        contrasts, setup="clipped", reading="paper", contrast="AUC(R, unclipped) − AUC(R)"
    )
    assert (row.verdict, row.paper_value) == ("supported", pytest.approx(0.054))


def test_claims_give_reason_if_model_counts_are_too_few_or_differ_between_setups():
    designs = [
        make_synthetic_design(name="small", paper="purchase100-ii", train_sizes=100, n_models=20),
        make_synthetic_design(
            name="large", paper="purchase100-iii", train_sizes=200, n_models=19, teachers=1
        ),
    ]
    results = evaluate_synthetic_data(designs, make_synthetic_audit_data(designs))
    claims = get_best_rows("claims", results).query("reading == 'paper'")
    reasons = claims.set_index(["setup", "claim"]).reason
    assert reasons["small", "more_data_less_risk"] == "the setup large has no run with 20 models"
    assert reasons["small", "more_models_help"] == ""
    assert reasons["large", "more_models_help"] == "there are too few models to follow the AUC"
    assert get_single_row(claims, setup="large", claim="d_beats_r").targets == 1
    assert [n.setup for n in results.facts.notes if "D attacks one target" in n.text] == ["large"]


def test_tenfold_contrast_multiplies_lower_tpr_by_ten():
    tprs = get_synthetic_results().tables["summary"].query("best and metric == 'tpr_at_fpr_0.01'")
    r, s = (get_single_row(tprs, attack=attack, reading="paper").estimate for attack in "RS")
    row = get_single_row(
        get_best_rows("contrasts"), reading="paper", contrast="TPR(R) − 10 × TPR(S) at FPR 1.0%"
    )
    assert row.estimate == pytest.approx(r - 10 * s, abs=1e-6)


def test_claim_on_empty_vulnerable_group_is_not_tested_with_reason():
    leave_out = {"members": 40, "group": 20, "models": 4}
    design = make_synthetic_design(train_sizes=300, n_models=15, leave_out=leave_out, reseeded=4)
    audit_data = make_synthetic_audit_data([design])
    # Every attack flags every record of these copies, so no record is flagged by R alone.
    banks = {
        bank: replace(models, margins=models.margins + 100 * (bank.sample == "reseeded"))
        for bank, models in audit_data.banks.items()
    }
    claims = get_best_rows(
        "claims", evaluate_synthetic_data([design], replace(audit_data, banks=banks))
    )
    row = get_single_row(claims, claim="r_finds_the_vulnerable", reading="paper")
    assert (row.verdict, row.reason) == ("not_tested", "no record falls in the group only_r")
