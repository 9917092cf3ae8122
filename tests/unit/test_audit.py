"""Audits of existing runs, and their agreement with the authors' scripts."""

import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

import mia
from mia import audit
from mia.attacks.loss_attacks import fit_attack_r
from mia.data.runs import read_arrays, read_runs
from mia.results.io import write_results
from mia.scoring.options import get_attack_options
from mia.study.discrepancies import SMOOTHINGS, load_discrepancies
from tests.support import authors_runs

AUTHORS_LIRA_NAMES = {
    "lira_online": "online",
    "lira_online_fixed": "online_fixed_variance",
    "lira_offline": "offline",
    "lira_offline_fixed": "offline_fixed_variance",
    "global": "global_threshold",
}


@pytest.fixture(scope="module")
def digits_directory(tmp_path_factory):
    return authors_runs.extract_runs(tmp_path_factory.mktemp("runs"))


def get_aucs(results, reading):
    metrics = results.tables["metrics"]
    return metrics[metrics.reading == reading].set_index(["attack", "smoothing"]).auc


def make_synthetic_runs(seed=0, model_count=17, record_count=300):
    """Return `keep` and `losses` (models, records), and `labels` (records,)."""
    generator = np.random.default_rng(seed)
    keep = generator.random((model_count, record_count)) < 0.5
    record_effects = 2 * generator.standard_normal(record_count)
    margins = record_effects + keep + generator.standard_normal(keep.shape)
    return keep, np.logaddexp(0, -margins), generator.integers(3, size=record_count)


@pytest.mark.parametrize(
    ("suffix", "tolerance", "lira_tolerance"), [("", 1e-6, 1e-6), ("_x8", 1e-3, 5e-3)]
)
def test_audit_files_matches_authors_aucs_under_code_reading(
    digits_directory, tmp_path, suffix, tolerance, lira_tolerance
):
    expected = json.loads((digits_directory / f"expected{suffix}.json").read_text())
    runs = {name: digits_directory / name for name in expected}
    if suffix:
        runs = {
            name: authors_runs.write_saturated_runs(path, tmp_path / name)
            for name, path in runs.items()
        }
    actual_aucs = get_aucs(mia.audit_files(runs["reference"], distilled=runs["distill"]), "code")
    for attack, name in (("R", "reference"), ("D", "distill")):
        for smoothing in SMOOTHINGS:
            expected_auc = expected[name][smoothing]["auc"]
            assert actual_aucs[attack, smoothing] == pytest.approx(expected_auc, abs=tolerance)
    actual_aucs = get_aucs(mia.audit_files(runs["lira"]), "code")
    for attack, name in AUTHORS_LIRA_NAMES.items():
        assert actual_aucs[attack, ""] == pytest.approx(
            expected["lira"][name]["auc"], abs=lira_tolerance
        )


def test_record_scores_match_authors_scores_under_code_reading(digits_directory):
    expected = np.load(digits_directory / "expected.npz")
    code = {entry.id: entry.readings["code"] for entry in load_discrepancies().discrepancies}
    for attack, name in (("R", "reference"), ("D", "distill")):
        margins = read_runs(digits_directory / name).margins[..., 0]
        test = fit_attack_r(margins[-1], margins[:-1])
        for smoothing in SMOOTHINGS:
            actual = test.compute_alpha(smoothing, get_attack_options(attack, code).threshold)
            assert actual == pytest.approx(expected[f"{name}_{smoothing}"], abs=1e-5)
    records = mia.audit_files(digits_directory / "lira").records()
    assert records.lira_online_code.to_numpy() == pytest.approx(expected["lira_online"], rel=1e-3)


@pytest.mark.parametrize("file_format", authors_runs.FILE_FORMATS[1:])
def test_audit_files_gives_same_aucs_for_every_file_format(digits_directory, tmp_path, file_format):
    directory_results = mia.audit_files(digits_directory / "reference")
    converted_results = mia.audit_files(
        authors_runs.write_runs(file_format, digits_directory / "reference", tmp_path)
    )
    # Privacy Meter stores float32 probabilities, and only a directory has the mirrored image.
    tolerance = 2e-3 if file_format == "privacy_meter" else 1e-6
    for reading, attacks in (
        ("paper", ["R", "rmia", *AUTHORS_LIRA_NAMES]),
        ("code", ["R", "rmia"]),
    ):
        actual, expected = (
            get_aucs(results, reading)[attacks]
            for results in (converted_results, directory_results)
        )
        assert actual.to_numpy() == pytest.approx(expected.to_numpy(), abs=tolerance)


@pytest.mark.parametrize("seed", range(2))
def test_audit_arrays_is_invariant_to_permutation_under_paper_reading(seed):
    keep, losses, labels = make_synthetic_runs(seed)
    generator = np.random.default_rng(seed)
    models, records = [*generator.permutation(16), 16], generator.permutation(300)
    original = mia.audit_arrays(keep=keep, losses=losses, labels=labels)
    grid = np.ix_(models, records)
    permuted = mia.audit_arrays(keep=keep[grid], losses=losses[grid], labels=labels[records])
    for name in ("metrics", "summary"):
        pd.testing.assert_frame_equal(
            *(results.tables[name].query("reading == 'paper'") for results in (original, permuted))
        )
    assert permuted.records().R_paper.to_numpy() == pytest.approx(
        original.records().R_paper[records], nan_ok=True
    )


def test_audit_arrays_counts_and_excludes_records_with_too_few_out_models():
    keep, losses, _ = make_synthetic_runs(model_count=31)
    keep[:-1, 0], keep[1:-1, 1], losses[:-1, 2] = True, True, 0.5
    results = mia.audit_arrays(keep=keep, losses=losses)
    rows = results.tables["metrics"].query("attack == 'R' and smoothing == 'logit'")
    scored = (rows.members + rows.non_members).groupby(rows.reading).max()
    assert (scored["paper"], scored["code"]) == (297, 299)
    (text,) = (note.text for note in results.facts.notes if "cannot score" in note.text)
    assert re.search(r"^Of a target's 300 records, R\b[^;]* cannot score up to 3\b", text)
    assert text.count("LiRA") == 1 and "_" not in text
    assert not results.tables["metrics"].auc.isna().any()
    trimmed = mia.audit_arrays(keep=keep[:, 3:], losses=losses[:, 3:])
    flip = "reading == 'paper' and attack == 'R' and value == 'keep_mask_pooled'"
    actual, expected = (r.tables["shifts"].query(flip).delta.tolist() for r in (results, trimmed))
    assert actual == expected


def test_attack_s_note_lists_class_without_out_losses():
    keep, losses, labels = make_synthetic_runs()
    labels[:2], keep[:-1, :2] = 7, True
    notes = mia.audit_arrays(keep=keep, losses=losses, labels=labels).facts.notes
    assert any(note.text.endswith("for these classes: 7.") for note in notes)


@pytest.mark.parametrize(
    ("model_count", "attacks"),
    [(1, {"global"}), (2, {"global", "rmia"}), (3, {"R", "global", "rmia"})],
)
def test_audit_arrays_omits_unsupported_attacks_with_few_models(model_count, attacks):
    keep, losses, _ = make_synthetic_runs(model_count=model_count)
    setup = mia.audit_arrays(keep=keep, losses=losses).facts.setups[0]
    assert {name for name in setup.attacks if not name.startswith("lira")} == attacks
    assert len(setup.attacks) + len(setup.missing_attacks) == 11


def test_summary_marks_tpr_not_resolvable_with_too_few_records():
    keep, losses, _ = make_synthetic_runs()
    summary = mia.audit_arrays(keep=keep, losses=losses).tables["summary"].groupby("metric").remark
    assert set(summary.get_group("tpr_at_fpr_0.001")) == {"not resolvable"}
    assert "not resolvable" not in set(summary.get_group("tpr_at_fpr_0.01"))


def test_audit_arrays_warns_on_reference_model_at_chance_accuracy():
    keep, _, labels = make_synthetic_runs()
    logits = np.random.default_rng(0).standard_normal((17, 300, 3))
    logits[1:] += 4 * np.eye(3)[labels]
    with pytest.warns(mia.ResultWarning) as caught:
        mia.audit_arrays(keep=keep, logits=logits, labels=labels)
    assert [str(warning.message)[:11] for warning in caught] == ["1 of the 16"]


def test_audit_runs_passes_balanced_accuracy_and_rmia_a_to_evaluate(monkeypatch):
    keep, _, labels = make_synthetic_runs(model_count=3)
    labels = np.minimum(labels, 1)
    logits = np.random.default_rng(0).standard_normal((3, 300, 2)) + np.eye(2)[labels] + [0, 1]
    runs = read_arrays({"keep": keep, "logits": logits, "labels": labels})
    monkeypatch.setattr(audit, "evaluate_designs", lambda designs, audit_data, **_: audit_data)
    audit_data = audit.audit_runs(replace(runs, rmia_a_by_target={0: 0.1, 2: 0.6}), name="runs")
    expected = [
        balanced_accuracy_score(labels[~mask], outputs[~mask].argmax(axis=1))
        for mask, outputs in zip(keep, logits, strict=True)
    ]
    target, references = (models.balanced_accuracy for models in audit_data.banks.values())
    assert [*references, *target] == pytest.approx(expected)
    assert audit_data.rmia_a == {0: 0.6}


def test_audit_arrays_gives_same_metrics_with_copy_of_target_among_references():
    keep, losses, _ = make_synthetic_runs(model_count=9)
    expected, actual = (
        mia.audit_arrays(keep=keep[models], losses=losses[models]).tables["metrics"]
        for models in (slice(None), [8, *range(9)])
    )
    pd.testing.assert_frame_equal(actual, expected)


def test_attack_p_without_reference_models_thresholds_at_population_quantiles():
    generator = np.random.default_rng(0)
    member, labels, population_labels = np.arange(600) < 300, np.arange(600) % 2, np.arange(999) % 2
    losses = generator.exponential(1 + 3 * labels) / (1 + member)
    population = generator.exponential(1 + 3 * population_labels)
    results = mia.audit_arrays(
        keep=[member],
        losses=[losses],
        labels=np.array(["cat", "dog"])[labels],
        population_losses=[population],
        population_labels=np.array(["cat", "dog"])[population_labels],
    )
    assert set(results.facts.setups[0].attacks) == {"P", "global"}
    is_lower, is_same_class = population <= losses[:, None], population_labels == labels[:, None]
    p_values = {
        "per_model": is_lower.mean(axis=1),
        "per_class": is_lower.mean(axis=1, where=is_same_class),
    }
    rows = results.tables["metrics"].query("attack == 'P' and smoothing == 'linear'")
    for threshold, p_value in p_values.items():
        row = rows[rows.p_threshold == threshold].iloc[0]
        assert row.auc == pytest.approx(roc_auc_score(member, -p_value), abs=1e-3)
        expected_fpr = (p_value[~member] <= 0.05).mean()
        assert row["fpr_at_alpha_0.05"] == pytest.approx(expected_fpr, abs=1.01 / 300)


def test_attack_p_uses_privacy_meter_population_signals_of_target(tmp_path):
    keep, losses, _ = make_synthetic_runs(model_count=2)
    keep[1] = ~keep[0]
    population = np.random.default_rng(1).exponential([1, 0.01], (2000, 2))
    for name in ("models", "signals"):
        (tmp_path / name).mkdir()
    np.save(tmp_path / "models/memberships.npy", keep)
    np.save(tmp_path / "signals/rmia_signals.npy", np.exp(-losses).T)
    np.save(tmp_path / "signals/rmia_signals_pop.npy", np.exp(-population))
    rows = mia.audit_files(tmp_path).tables["metrics"]
    rows = rows.query("attack == 'P' and smoothing == 'linear' and reading in ('paper', 'code')")
    expected_fpr = (losses[0, ~keep[0]] <= np.quantile(population[:, 0], 0.05)).mean()
    assert rows["fpr_at_alpha_0.05"].tolist() == pytest.approx([expected_fpr] * 2, abs=0.007)


def test_records_csv_holds_each_score_and_keeps_names_as_text(tmp_path):
    keep, losses, _ = make_synthetic_runs(record_count=40)
    names = ["=1+1", "Zoë", *(f"r{index}" for index in range(38))]
    rows = [(m, name, keep[m, r], losses[m, r]) for m in range(17) for r, name in enumerate(names)]
    pd.DataFrame(rows, columns=["model", "record", "member", "loss"]).to_csv(
        tmp_path / "runs.csv", index=False
    )
    write_results(mia.audit_files(tmp_path / "runs.csv"), tmp_path / "out")
    records = pd.read_csv(tmp_path / "out" / "records.csv", index_col="record")
    assert records.member["'=1+1"] == keep[-1, 0]
    assert expit(-records.global_paper["Zoë"]) == pytest.approx(np.exp(-losses[-1, 1]))
    assert mia.open_results(tmp_path / "out").records().record.isin(["=1+1"]).any()


@pytest.mark.parametrize(
    ("target", "row_limit", "has_csv"), [([0, 1], 80, True), ([0, 1], 79, False), (0, 1, True)]
)
def test_records_csv_of_several_targets_is_omitted_above_row_limit(
    tmp_path, monkeypatch, target, row_limit, has_csv
):
    monkeypatch.setattr("mia.results.io.MAX_RECORD_ROWS", row_limit)
    keep, losses, _ = make_synthetic_runs(record_count=40)
    write_results(mia.audit_arrays(keep=keep, losses=losses, target=target), tmp_path)
    assert (tmp_path / "records.csv").exists() == has_csv
    assert mia.open_results(tmp_path).records().member.tolist() == keep[0].tolist()
