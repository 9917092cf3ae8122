"""Custom levels, ROC curves and user-defined attacks, against scikit-learn on the stored scores."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_curve

from mia.results.io import read_results, write_results
from mia.results.verify import list_differences
from mia.statistics.metric_specs import list_metric_names
from tests.support.synthetic import (
    evaluate_synthetic_data,
    make_synthetic_audit_data,
    make_synthetic_design,
)

TARGETS, TRAIN_SIZE = range(3), 300
LABEL_NAMES = ("=cat", "dog", "eel", "fox", "gnu")


@pytest.fixture(scope="module")
def study():
    design = make_synthetic_design(train_sizes=TRAIN_SIZE, n_models=12, targets=len(TARGETS))
    audit_data = make_synthetic_audit_data([design])
    pools = {TRAIN_SIZE: replace(audit_data.pools[TRAIN_SIZE], label_names=LABEL_NAMES)}
    return [design], replace(audit_data, pools=pools)


@pytest.fixture(scope="module")
def results(study):
    return evaluate_synthetic_data(*study, alphas=[0.07], fprs=[0.035, 0.00001])


def compute_tpr(records, column, fpr):
    fprs, tprs, _ = roc_curve(records.member, -records[column], drop_intermediate=False)
    return tprs[fprs <= fpr].max()


def test_list_metric_names_sorts_and_deduplicates_levels():
    assert list_metric_names([0.05, 0.2], [1e-5])[:8] == (
        "auc",
        *(f"tpr_at_fpr_{level}" for level in ("0.00001", "0.001", "0.01")),
        *(f"fpr_at_alpha_{level}" for level in ("0.001", "0.01", "0.05", "0.2")),
    )


@pytest.mark.parametrize(
    ("metric", "compute_expected"),
    [
        ("fpr_at_alpha_0.07", lambda r: (r.R_paper[~r.member] <= 0.07).mean()),
        ("fpr_at_alpha_0.01", lambda r: (r.R_paper[~r.member] <= 0.01).mean()),
        ("tpr_at_alpha_0.05", lambda r: (r.R_paper[r.member] <= 0.05).mean()),
        ("tpr_at_fpr_0.035", lambda r: compute_tpr(r, "R_paper", 0.035)),
    ],
)
def test_metric_at_any_level_equals_direct_computation(results, metric, compute_expected):
    expected = [compute_expected(results.records(target)) for target in TARGETS]
    paper_r = "reading == 'paper' and attack == 'R'"
    (row,) = results.tables["summary"].query(f"{paper_r} and best and metric == @metric").iloc
    assert row.low < row.estimate == pytest.approx(np.mean(expected), abs=1e-8)
    assert row.high > row.estimate
    per_target = results.tables["metrics"].query(f"{paper_r} and smoothing == @row.smoothing")
    assert per_target[metric].tolist() == pytest.approx(expected, abs=1e-8)
    grid = results.tables["grid_attacks"].query("attack == 'R'")
    for name, value in results.facts.setups[0].readings["paper"].items():
        grid = grid[grid[name].isin(["", value])]
    assert grid[metric].item() == pytest.approx(row.estimate)


def test_summary_marks_levels_below_one_nonmember_as_not_resolvable(results):
    rows = results.tables["summary"].query("remark == 'not resolvable'")
    assert set(rows.metric) == {
        "tpr_at_fpr_0.00001",
        "tpr_at_fpr_0.001",
        "fpr_at_alpha_0.001",
        "tpr_at_alpha_0.001",
    }


@pytest.mark.parametrize("attack", ["D", "global"])
def test_roc_table_equals_mean_of_scikit_learn_curves(results, attack):
    curve = results.tables["roc"].query("reading == 'paper' and attack == @attack and best")
    assert curve.fpr.is_monotonic_increasing
    assert curve.fpr.iloc[[0, -1]].tolist() == pytest.approx([1 / TRAIN_SIZE, 1], abs=1e-8)
    assert 0.035 in curve.fpr.tolist()
    expected = [
        [compute_tpr(records, f"{attack}_paper", fpr + 1e-8) for fpr in curve.fpr]
        for records in map(results.records, TARGETS)
    ]
    assert curve.tpr.to_numpy() == pytest.approx(np.mean(expected, axis=0), abs=1e-8)


def test_records_has_label_names_that_stay_text_in_csv(study, results, tmp_path):
    expected = pd.Series([LABEL_NAMES[label] for label in study[1].pools[TRAIN_SIZE].labels])
    write_results(
        replace(results, facts=results.facts.model_copy(update={"kind": "audit"})), tmp_path
    )
    assert read_results(tmp_path).records(1).label.equals(expected)
    labels = pd.read_csv(tmp_path / "records.csv").query("target == 0").label
    assert labels.equals(expected.replace("=cat", "'=cat"))


def test_verify_with_differing_levels_compares_the_common_ones(study, results, tmp_path):
    write_results(results, tmp_path / "custom")
    write_results(evaluate_synthetic_data(*study), tmp_path / "default")
    assert list_differences(tmp_path / "custom", tmp_path / "default") == []
    path = tmp_path / "default" / "metrics.csv"
    pd.read_csv(path, dtype=str).assign(**{"fpr_at_alpha_0.01": 0.5}).to_csv(path, index=False)
    differences = list_differences(tmp_path / "custom", tmp_path / "default")
    assert any("fpr_at_alpha_0.01: " in line and "chance allows" in line for line in differences)
