"""The tables `auc_diff` and `attack_orders`, computed and migrated from format 1."""

import tarfile
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from mia.analysis.auc_diff import format_order
from mia.report.citation import compute_content_id
from mia.results.io import read_results
from mia.results.migration import FORMAT_1_TABLES, NOT_SUPPORTED, migrate_format_1
from tests.support.format_1 import PUBLISHED_CONTENT_ID, read_published_format_1_results
from tests.support.synthetic import (
    evaluate_synthetic_data,
    get_synthetic_results,
    make_synthetic_audit_data,
    make_synthetic_design,
)

KEY = ["reading", "discrepancy", "value"]
TOGGLES = {"loss", "combine", "reference_split", "n_models", "train_size"}


@cache
def evaluate_planted_order():
    """D's models inform under `disjoint`, and are shuffled under the keep-mask splits.

    With 50 models D has four targets; with 15 it has all five.
    """
    design = make_synthetic_design(
        train_sizes=500, n_models=(50, 15), targets=5, distilled_targets=4
    )
    audit_data, generator = make_synthetic_audit_data([design]), np.random.default_rng(0)
    banks = {
        bank: replace(models, margins=generator.permuted(models.margins, axis=1))
        for bank, models in audit_data.banks.items()
        if bank.distillation and bank.sample == "keep_mask"
    }
    return evaluate_synthetic_data([design], replace(audit_data, banks=audit_data.banks | banks))


@pytest.fixture(scope="module")
def format_1_results(tmp_path_factory):
    directory = tmp_path_factory.mktemp("format-1")
    with tarfile.open(Path(__file__).parents[2] / "fixtures/format-1/results.tar.xz") as archive:
        archive.extractall(directory)
    return read_results(next(directory.rglob("results.json")).parent)


def assert_aucs_equal_metric_means(results):
    (setup,) = results.facts.setups
    metrics = results.tables["metrics"].groupby(["attack", "smoothing"])
    table = results.tables["auc_diff"]
    assert set(table.discrepancy) >= TOGGLES
    for row in table.itertuples():
        variant = setup.readings[row.reading] | {row.discrepancy: row.value}
        rows = metrics.get_group((row.attack, row.smoothing))
        values = rows[list(variant)].to_numpy()
        rows = rows[((values == "") | (values == list(variant.values()))).all(axis=1)]
        assert row.auc == pytest.approx(rows.drop_duplicates("target").auc.mean(), abs=1e-7), row


def test_auc_diff_cells_equal_the_means_of_their_metrics_rows():
    assert_aucs_equal_metric_means(get_synthetic_results())


def test_auc_diff_has_every_toggle_value_and_zero_delta_at_the_baseline():
    results = get_synthetic_results()
    (setup,), table = results.facts.setups, results.tables["auc_diff"]
    rows = table.query("discrepancy == 'reference_split' and reading == 'paper' and attack == 'R'")
    assert tuple(rows.value) == setup.values["reference_split"]
    assert rows.delta.tolist() == pytest.approx(rows.auc - rows.auc.iloc[0], abs=1e-3)
    assert rows.iloc[0][["delta", "delta_low", "delta_high"]].tolist() == [0, 0, 0]
    assert set(rows.reported_auc) == {0.808}
    assert table.delta.notna().all()


def test_attack_order_verdict_follows_the_planted_order():
    table = evaluate_planted_order().tables["auc_diff"].query("reading == 'paper'")
    verdicts = table.groupby("value").attack_order.first()
    assert (verdicts["disjoint"], verdicts["keep_mask_out"]) == ("supported", "contradicted")
    effects = evaluate_planted_order().tables["effects"]
    effects = effects.query(
        "claim == 'attack_order' and smoothing == 'best' and verdict_after != ''"
    )
    joined = effects.merge(evaluate_planted_order().tables["auc_diff"], on=KEY)
    assert set(joined.reading) == {"paper", "code"}
    assert joined.verdict_after.tolist() == joined.attack_order.tolist()


def test_attack_order_is_undecided_when_d_has_the_models_of_r():
    design = make_synthetic_design(train_sizes=1000, n_models=15, targets=1)
    audit_data = make_synthetic_audit_data([design])
    banks = {
        bank: audit_data.banks[bank.model_copy(update={"distillation": None})]
        for bank in audit_data.banks
    }
    tables = evaluate_synthetic_data([design], replace(audit_data, banks=banks)).tables
    selection = "reading == 'paper' and value == 'disjoint'"
    assert set(tables["auc_diff"].query(selection).attack_order) == {"undecided"}
    assert tables["attack_orders"].query(selection).order.item().endswith("< R ≈ D")


def test_attack_orders_count_the_targets_of_d():
    table = evaluate_planted_order().tables["attack_orders"]
    rows = table.query("reading == 'paper' and discrepancy == 'n_models'")
    assert dict(zip(rows.value, rows.distilled_targets, strict=True)) == {"50": 4, "15": 5}


def test_format_order_prefers_paired_differences_to_means():
    aucs = {"S": 0.70, "P": 0.71, "R": 0.80, "D": 0.79}
    differences = {("P", "S"): (0.01, 0.02), ("D", "R"): (0.02, 0.01)}
    assert format_order(aucs, differences) == "S ≈ P, R < D"


@pytest.mark.parametrize("get_results", [get_synthetic_results, evaluate_planted_order])
def test_migration_derives_the_same_values_as_evaluate(get_results):
    results = get_results()
    stored = replace(results, tables={name: results.tables[name] for name in FORMAT_1_TABLES})
    derived = migrate_format_1(stored).tables["auc_diff"].set_index([*KEY, "attack"])
    expected = results.tables["auc_diff"].query("discrepancy in @TOGGLES")
    expected = expected.set_index([*KEY, "attack"]).loc[derived.index]
    is_known = derived.notna() & ~derived.isin(["", NOT_SUPPORTED])
    assert is_known.loc["paper"][["auc", "low", "delta"]].all(axis=None)
    assert is_known.attack_order.mean() > 0.8
    pd.testing.assert_frame_equal(derived[is_known], expected[is_known], atol=1e-7)


def test_format_1_directory_gets_the_auc_diff_and_lira_variant_names(format_1_results):
    assert_aucs_equal_metric_means(format_1_results)
    labels = format_1_results.tables["contrasts"].contrast
    assert set(labels.str.extract(r"\(([^(]*LiRA)\)")[0].dropna()) == {
        "fixed-variance online LiRA",
        "fixed-variance offline LiRA",
    }


def test_format_1_results_keep_their_published_content_id():
    assert compute_content_id(read_published_format_1_results()) == PUBLISHED_CONTENT_ID
