"""The real workflow, in a checkout whose path holds spaces and quotes."""

import json
import re
import shutil
import subprocess
import time

import numpy as np
import pandas as pd
import pytest
from filelock import FileLock
from sklearn.metrics import roc_auc_score

from mia.banks.stored_runs import read_bank

METRICS = "results/tiny/metrics.csv"


def read_table(checkout, name):
    return pd.read_csv(checkout.path / "results" / "tiny" / f"{name}.csv")


def find_bank(checkout, pattern):
    (directory,) = (checkout.path / "work" / "banks").glob(f"{pattern}-{'?' * 16}")
    return directory


def get_contents(results):
    return {name: data for name, (data, _) in results.items() if "provenance" not in name}


def test_run_prints_findings_and_writes_every_file(session_checkout):
    output = (session_checkout.path / "output.txt").read_text()
    assert "274 of 274 models" in output
    assert output.endswith("The report is results/tiny/report.html\n")
    assert "Stand-in data" in output
    assert "Select jobs" not in output
    written = {name.split("/")[2] for name in session_checkout.read_results()}
    assert written >= {"report.html", "report.md", "report.pdf", "figures", "tables"}
    assert written >= {"metrics.csv", "claims.csv", "effects.csv", "citation.bib"}


def test_aucs_match_scikit_learn_on_stored_margins(session_checkout):
    targets = read_bank(find_bank(session_checkout, "target-300"))
    references = read_bank(find_bank(session_checkout, "keep-mask-300"))
    metrics = read_table(session_checkout, "metrics")
    rows = metrics[(metrics.reading == "paper") & (metrics.attack == "global")]
    expected = [roc_auc_score(targets.keep[i], targets.margins[i, :, 0]) for i in range(3)]
    np.testing.assert_allclose(rows.sort_values("target").auc, expected, atol=1e-5)
    assert min(expected) > 0.9
    assert (targets.keep.sum(axis=1) == 300).all()
    assert references.keep.mean() == pytest.approx(0.5, abs=0.02)
    assert not read_bank(find_bank(session_checkout, "population-300")).keep.any()


def test_tiny_study_gives_known_metrics_and_verdicts(session_checkout):
    metrics = read_table(session_checkout, "metrics")
    means = metrics[metrics.smoothing == "linear"].groupby(["reading", "attack"])
    auc, fpr = means.auc.mean(), means["fpr_at_alpha_0.05"].mean()
    for attack, expected in {"S": 0.982, "P": 0.993, "R": 0.982, "D": 0.997}.items():
        assert auc["paper", attack] == pytest.approx(expected, abs=0.015)
    assert auc["code", "D"] == pytest.approx(0.92, abs=0.04)
    assert fpr["paper", "R"] == pytest.approx(0.05, abs=0.025)
    assert fpr["code", "R"] < 0.01

    claims = read_table(session_checkout, "claims").query("smoothing == 'best'")
    verdicts = claims.set_index(["claim", "reading"]).verdict
    assert verdicts["fpr_is_controlled:D", "paper"] == "contradicted"
    assert verdicts["fpr_is_controlled:R", "code"] == "supported"
    assert verdicts["d_beats_r", "code"] == "contradicted"
    assert verdicts["clipping_keeps_order", "paper"] == "not_tested"
    effects = read_table(session_checkout, "effects").query(
        "smoothing == 'best' and reading == 'paper'"
    )
    effects = effects.query("discrepancy == 'loss'").set_index("claim").effect
    assert effects["fpr_is_controlled:D"] == "reverses"
    assert effects["p_matches_s"] == "not_applicable"


def test_provenance_has_command_and_no_path(session_checkout):
    text = (session_checkout.path / "results/tiny/provenance.json").read_text()
    provenance = json.loads(text, parse_constant=pytest.fail)
    assert provenance["command"] == "snakemake --cores all --config study=tiny.yaml device=cpu"
    assert (provenance["commit"], provenance["dirty"]) == (None, None)
    assert sum(bank["models"] for bank in provenance["banks"]) == 274
    assert {(b["train_size"], b["epochs"]) for b in provenance["banks"]} == {(300, 5), (400, 5)}
    assert provenance["compute_seconds"]["training"] > 0
    assert '"/' not in text
    assert "checkout" not in text


def test_second_run_changes_no_file(completed_checkout):
    shards, results = completed_checkout.list_shards(), completed_checkout.read_results()
    output = completed_checkout.run_snakemake(cores=3)
    assert "The report is" in output
    assert not re.search(r"^(train|evaluate|render) ", output, re.MULTILINE)
    assert (completed_checkout.list_shards(), completed_checkout.read_results()) == (
        shards,
        results,
    )


def test_fresh_clone_resumes_after_sigkill_on_more_cores_to_same_results(completed_checkout):
    committed = completed_checkout.read_results()
    for name in ("work/banks", "work/data", "work/results", ".snakemake"):
        shutil.rmtree(completed_checkout.path / name)
    with subprocess.Popen(completed_checkout.build_command(), cwd=completed_checkout.path) as run:
        while len(completed_checkout.list_shards()) < 10 and run.poll() is None:
            time.sleep(0.01)
        run.kill()
    kept = completed_checkout.list_shards()
    assert len(kept) >= 10
    assert completed_checkout.read_results() == committed

    completed_checkout.run_snakemake("--no-hooks", cores=2)
    assert kept.items() <= completed_checkout.list_shards().items()
    assert get_contents(completed_checkout.read_results()) == get_contents(committed)


def test_report_edit_only_renders_and_trainer_edit_retrains(completed_checkout):
    shards, results = completed_checkout.list_shards(), completed_checkout.read_results()
    with (completed_checkout.path / "mia/report/render.py").open("a") as file:
        file.write("\n\ndef format_bibtex(*_):\n    return 'edited'\n")
    with (completed_checkout.path / "mia/training/trainer.py").open("a") as file:
        file.write("# Only a comment.\n")
    completed_checkout.run_snakemake()
    assert completed_checkout.list_shards() == shards
    assert completed_checkout.read_results()[METRICS] == results[METRICS]
    assert completed_checkout.read_results()["results/tiny/citation.bib"][0] == b"edited"

    completed_checkout.replace_text("mia/training/trainer.py", "# Only a comment.", "EDITED = True")
    assert completed_checkout.would_train()


def test_corrupt_shards_are_named_and_retrained(completed_checkout):
    shards = completed_checkout.list_shards()
    banks = [find_bank(completed_checkout, name) for name in ("population-300", "target-400")]
    expected = [read_bank(bank).digest for bank in banks]
    truncated, flipped = (min(bank.iterdir()) for bank in banks)
    truncated.write_bytes(truncated.read_bytes()[:-100])
    damaged = bytearray(flipped.read_bytes())
    damaged[len(damaged) // 2] ^= 1
    flipped.write_bytes(damaged)

    output = completed_checkout.run_snakemake("--until", "train")
    for path in (truncated, flipped):
        assert f"{path.relative_to(completed_checkout.path)}: corrupt shard" in output
    assert {path for path, _ in completed_checkout.list_shards().items() - shards.items()} == {
        truncated,
        flipped,
    }
    assert [read_bank(bank).digest for bank in banks] == expected


def test_failed_run_prints_one_error_and_keeps_results(completed_checkout):
    results = completed_checkout.read_results()
    completed_checkout.replace_text("tiny.yaml", "batch_size: 64", "learning_rate: 1.0e+38")
    output = completed_checkout.run_snakemake(succeeds=False)
    assert output.count("diverged") == 1
    assert "CalledProcessError" not in output
    assert completed_checkout.read_results() == results


def test_concurrent_run_fails_on_work_directory_lock(completed_checkout):
    with FileLock(completed_checkout.path / "work" / ".lock"):
        assert "Another run is using" in completed_checkout.run_snakemake(succeeds=False)
        assert "train" in completed_checkout.run_snakemake("--rulegraph")


def test_unknown_config_key_prints_one_error(checkout):
    output = checkout.run_snakemake(succeeds=False, max_model=3)
    assert output.endswith("unknown key 'max_model'. Did you mean 'max_models'?\n")
    assert not (checkout.path / "work").exists()
