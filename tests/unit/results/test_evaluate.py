"""Metrics and metadata of `evaluate_designs`, against direct computations."""

import numpy as np
import pytest
from scipy.stats import norm
from sklearn.metrics import roc_auc_score

from tests.support.result_rows import get_single_row
from tests.support.synthetic import (
    evaluate_synthetic_data,
    get_synthetic_results,
    make_synthetic_audit_data,
    make_synthetic_design,
)


def test_metrics_on_each_targets_model_slice_equal_direct_computation(small_study):
    design, audit_data, results = small_study
    bank = design.get_target_bank(design.readings["paper"])
    targets, keep_mask_models = (
        audit_data.banks[bank],
        audit_data.banks[bank.get_sibling("keep_mask")],
    )
    rows = results.tables["metrics"].query(
        "attack == 'R' and smoothing == 'logit' and loss == 'cross_entropy' and tail == 'exact' "
        "and combine == 'min_threshold' and reference_split == 'keep_mask_out' and n_models == '29'"
    )
    assert rows.target.tolist() == [0, 1, 2, 3]
    for target, start in enumerate((0, 29, 0, 29)):
        models = keep_mask_models.select_models(slice(start, start + 29))
        out = np.ma.array(models.margins[..., 0], mask=models.keep, dtype=float)
        z = (targets.margins[target, :, 0] - out.mean(axis=0)) / out.std(axis=0)
        assert rows.auc.iloc[target] == pytest.approx(roc_auc_score(targets.keep[target], z))


def test_code_lira_in_a_study_truncates_samples_to_half_the_models(small_study):
    design, audit_data, results = small_study
    bank = design.get_target_bank(design.readings["paper"])
    target, keep_mask_models = (
        audit_data.banks[bank].margins[0, :, 0],
        audit_data.banks[bank.get_sibling("keep_mask")],
    )
    actual = results.records().lira_offline_code
    for record in range(50):
        out = keep_mask_models.margins[:29, record, 0][~keep_mask_models.keep[:29, record]][
            :14
        ].astype(float)
        assert actual[record] == pytest.approx(
            norm.logpdf(target[record], np.median(out), out.std())
        )


def test_attacks_s_and_p_use_shadow_and_population_losses():
    design = make_synthetic_design(train_sizes=300, n_models=9, targets=2)
    audit_data, bank = (
        make_synthetic_audit_data([design]),
        design.get_target_bank(design.readings["paper"]),
    )
    audit_data.banks[bank].full_dataset_margins[1] -= 1
    results = evaluate_synthetic_data([design], audit_data)
    targets, shadow = audit_data.banks[bank], audit_data.banks[bank.get_sibling("population")]
    records, margins = audit_data.pools[300], targets.margins[1, :, 0]
    by_label = (shadow.held_out[:, records.held_out_labels == label] for label in records.labels)
    population_margins = targets.full_dataset_margins[1, records.population[1000][0]]
    rows = results.tables["metrics"].query("reading == 'paper' and smoothing == 'logit'")
    for attack, out_margins in (("S", by_label), ("P", [population_margins] * 600)):
        z = np.array(
            [(m - out.mean()) / out.std() for m, out in zip(margins, out_margins, strict=True)]
        )
        row = rows[(rows.attack == attack) & (rows.target == 1)].iloc[0]
        assert row.auc == pytest.approx(roc_auc_score(targets.keep[1], z), abs=1e-4)
        assert row["fpr_at_alpha_0.05"] == pytest.approx(
            (z[~targets.keep[1]] > norm.isf(0.05)).mean()
        )


def test_attack_l_scores_as_many_non_members_as_members():
    row = get_single_row(
        get_synthetic_results().tables["metrics"], attack="L", reading="paper", smoothing="logit"
    )
    assert (row.members, row.non_members, row.models) == (200, 200, 10)
    assert (
        row.auc
        > get_single_row(
            get_synthetic_results().tables["metrics"],
            attack="R",
            reading="paper",
            smoothing="logit",
            target=0,
        ).auc
    )


def test_missing_attacks_names_the_reason_of_an_attack_without_scores():
    design = make_synthetic_design(train_sizes=200, n_models=5, targets=1)
    audit_data = make_synthetic_audit_data([design])
    bank = design.get_target_bank(design.readings["paper"]).get_sibling("keep_mask")
    audit_data.banks[bank].keep[:] = False
    (setup,) = evaluate_synthetic_data([design], audit_data).facts.setups
    assert setup.missing_attacks["lira_online"].startswith("lira_online has no IN models")
