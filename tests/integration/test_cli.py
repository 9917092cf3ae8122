import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from snakemake.cli import parse_config

from mia import audit_files
from mia.banks.stored_runs import read_bank
from mia.cli import main
from mia.study.loader import Options, load_study
from mia.workflow import estimate
from tests.support.documented_attack import read_documented_attack

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "format-1"
EXTENDED_STUDY = """\
extends: tiny.yaml
train_sizes: 300
n_models: [30, 8]
targets: 2
leave_out: null
reseeded: 0
attacks: {own: "study_attack:score_records"}
"""


@pytest.fixture
def run_mia(capsys, monkeypatch, tmp_path):
    """A function that runs the command in this process, and returns all that it printed."""
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments, status=0):
        returned = main([str(argument) for argument in arguments])
        output = "".join(capsys.readouterr())
        assert returned == status, output
        return output

    return run_command


def test_help_imports_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "mia", "--help"]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    assert all(name in process.stdout for name in ("run", "plan", "audit", "report", "verify"))
    assert not re.search(r"\| +(numpy|pandas|torch|snakemake|pydantic)$", process.stderr, re.M)


def test_run_works_outside_checkout_and_forwards_arguments(completed_checkout, tmp_path):
    directory = tmp_path / "elsewhere"
    (directory / "default").mkdir(parents=True)
    (directory / "yaml.py").write_text("raise SystemExit('a file here stood in for a library')")
    shutil.move(completed_checkout.path / "work", directory)
    out = "[1, 2]: it's #{1}"
    command = [
        sys.executable,
        "-P",
        "-m",
        "mia",
        "run",
        completed_checkout.path / "tiny.yaml",
        "--out",
        out,
    ]
    environment = os.environ | {"PYTHONPATH": str(completed_checkout.path)}
    arguments = ["--", "score", "--config", "seed=0"]
    subprocess.run([*command, *arguments], cwd=directory, env=environment, check=True)
    expected = completed_checkout.path / "results/tiny/metrics.csv"
    assert (directory / out / "metrics.csv").read_bytes() == expected.read_bytes()
    assert not (directory / out / "report.html").exists()


def test_plan_counts_cached_models_and_times_missing_ones(run_mia, completed_checkout, monkeypatch):
    monkeypatch.chdir(completed_checkout.path)
    assert re.search(r"all +274 +274 +0\n.*results are cached", run_mia("plan", "tiny.yaml"), re.S)
    completed_checkout.replace_text("tiny.yaml", "reseeded: 4", "reseeded: 5004")
    output = run_mia("plan", "tiny.yaml", "--cores", "1")
    assert re.search(r"reseeded +small_mlp +300 +5,004 +4 +5,000\n", output)
    assert re.search(r"Disk: about [34]\d\.\d MB", output)
    assert re.search(r"Time: about \d.* on 1 core", output)

    monkeypatch.setattr(estimate, "call_torch_process", lambda *_: [0.72])
    assert "30 min to train (1.0 core-hours)" in run_mia("plan", "tiny.yaml", "--cores", "2")


def test_further_models_and_user_attack_train_only_new_models(
    run_mia, completed_checkout, monkeypatch
):
    checkout, shards = completed_checkout, completed_checkout.list_shards()
    results = checkout.read_results()
    (checkout.path / "study_attack.py").write_text(read_documented_attack())
    (checkout.path / "more.yaml").write_text(EXTENDED_STUDY)
    assert "mia report" in checkout.run_snakemake("score", study="more.yaml", max_models=20)
    assert shards.items() <= checkout.list_shards().items()
    new_shards = checkout.list_shards().keys() - shards.keys()
    assert {path.name for path in new_shards} == {"000016-000020.npz"}
    assert results.items() <= checkout.read_results().items()
    directory = checkout.path / "results" / "more--models-20"
    metrics = pd.read_csv(directory / "metrics.csv").query("attack == 'own'")
    assert set(metrics.n_models) == {20, 8}
    # Two targets, three reference splits and two counts of models.
    assert len(metrics) == 2 * 3 * 2
    assert "at most 20 auxiliary models" in (directory / "results.json").read_text()
    assert not (directory / "report.html").exists()

    arguments = ("plan", "more.yaml", "--max-models", 20)
    monkeypatch.chdir(checkout.path)
    assert "results are cached" in run_mia(*arguments)
    checkout.replace_text("study_attack.py", ".mean(axis=0)", ".min(axis=0)")
    output = run_mia(*arguments)
    assert re.search(r"all +(\d+) +\1 +0\n", output) and "results are cached" not in output

    checkout.replace_text("study_attack.py", ".min(axis=0)", ".min(axis=1)")
    output = run_mia(*arguments, status=2)
    assert re.search(r"own \(study_attack:score_records\).*study_attack.py, line 6", output)


def test_clean_removes_only_unused_directories(run_mia, completed_checkout, monkeypatch):
    monkeypatch.chdir(completed_checkout.path)
    shards = completed_checkout.list_shards()
    unused = shutil.copytree(min(shards).parent, Path("work/banks/old-300-" + "0" * 16))
    Path("work/banks/notes.txt").touch()
    listing = run_mia("work")
    assert re.search(rf"{unused} +16 models .* unused\n", listing)
    assert re.search(r"work/banks/target-300-\w+ +3 models .* tiny\n", listing)
    assert "Removed 1 unused bank" in run_mia("clean")
    assert completed_checkout.list_shards() == shards
    assert "Did you mean 'tiny'?" in run_mia("clean", "tinny", status=2)
    run_mia("clean", "tiny")
    assert [path.name for path in Path("work/banks").iterdir()] == ["notes.txt"]


def test_report_reproduces_files_without_models(run_mia, completed_checkout):
    shutil.rmtree(completed_checkout.path / "work")
    expected = {name: data for name, (data, _) in completed_checkout.read_results().items()}
    shutil.rmtree(completed_checkout.path / "results/tiny/figures")
    assert "The report is" in run_mia("report", completed_checkout.path / "results/tiny")
    for name, (data, _) in completed_checkout.read_results().items():
        assert data == expected.pop(name) or name.endswith("provenance.json")
    assert not expected

    page = completed_checkout.path / "results" / "README.md"
    run_mia("report", page.parent)
    assert "tiny/report" in page.read_text()
    run_mia("report", page.parent)
    page.write_text(page.read_text() + "My notes")
    assert "would be overwritten" in run_mia("report", page.parent, status=2)


def test_verify_exit_status_reflects_agreement(run_mia, session_checkout):
    directory = session_checkout.path / "results" / "tiny"
    other = shutil.copytree(directory, Path("other"))
    assert "agree" in run_mia("verify", directory, other)
    claims = other / "claims.csv"
    claims.write_text(claims.read_text().replace("contradicted", "supported"))
    assert "contradicted" in run_mia("verify", directory, other, status=1)


@pytest.mark.parametrize(
    "arguments",
    [
        ("plan", "absent.yaml"),
        ("plan", "quick", "--targets", "absent"),
        ("plan", "quick", "--setup", "absent"),
        ("audit", "absent", "--out", "out"),
        ("audit", FORMAT_1 / "bank", "--out", "out", "--fpr", "absent"),
        ("audit", FORMAT_1 / "bank", "--out", "out", "--attack", "absent"),
        ("audit", FORMAT_1 / "bank", "--out", "out", "--attack", "mine=absent:score"),
        ("audit", FORMAT_1 / "bank", "--out", "out", "--target", "0", "--target", "absent"),
        ("report", "absent"),
        ("verify", "absent", "absent"),
    ],
)
def test_bad_input_prints_one_line_and_creates_nothing(run_mia, arguments):
    output = run_mia(*arguments, status=2)
    assert re.fullmatch(r"Error: .*(absent|targets).*\n", output)
    assert not list(Path().iterdir())


def test_audit_reads_format_1_bank_and_keeps_records_private(run_mia):
    Path("audit_attack.py").write_text(read_documented_attack())
    options = (
        "--target 0 --target 2 --alpha 0.03 --fpr 0.25 --attack own=audit_attack:score_records"
    )
    run_mia("audit", FORMAT_1 / "bank", *options.split(), "--out", "out")
    runs, metrics = read_bank(FORMAT_1 / "bank"), pd.read_csv("out/metrics.csv")
    assert metrics.query("attack == 'R'")["fpr_at_alpha_0.03"].notna().all()
    assert metrics.query("attack == 'own'")["tpr_at_fpr_0.25"].count() >= 4
    (auc,) = set(metrics.query("attack == 'global' and target == 0").auc)
    assert auc == pytest.approx(roc_auc_score(runs.keep[0], runs.margins[0, :, 0]), abs=1e-5)
    assert auc > 0.9
    records = pd.read_csv("out/records.csv").pivot(index="target", columns="record")
    assert records.member.to_numpy().sum(axis=1).tolist() == runs.keep[[0, 2]].sum(axis=1).tolist()
    assert records.own_code.shape == (2, 200)
    assert records.member.iloc[0].tolist() != records.member.iloc[1].tolist()
    provenance = json.loads(Path("out/provenance.json").read_bytes())
    assert provenance["command"] == f"mia audit bank {options} --out out"
    assert Path("out/report.html").exists()
    for name in ("records.csv", "scores.npz"):
        assert Path("out", name).stat().st_mode & 0o777 == 0o600
        assert name in Path("out/.gitignore").read_text()
    settings = {"alphas": [0.03], "fprs": [0.25], "attacks": {"own": "audit_attack:score_records"}}
    from_api = audit_files(FORMAT_1 / "bank", target=[0, 2], **settings).tables["metrics"]
    for column in ("auc", "fpr_at_alpha_0.03", "tpr_at_fpr_0.25"):
        pd.testing.assert_series_equal(from_api[column], metrics[column])
    other_bank = shutil.copytree(FORMAT_1 / "bank", "bank")
    assert "another audit (bank)" in run_mia("audit", other_bank, "--out", "out", status=2)


def test_format_1_study_and_results_open(run_mia):
    (setup,) = load_study(Options(study=str(FORMAT_1 / "study.yaml"))).setups
    assert (setup.train_sizes, setup.n_models, setup.recipe.epochs) == ((100,), (8,), 5)
    with tarfile.open(FORMAT_1 / "results.tar.xz") as archive:
        archive.extractall(filter="data")
    run_mia("report", "study")
    assert "The first format" in Path("study/report.md").read_text()


def test_audit_refuses_directory_of_a_study(run_mia, completed_checkout):
    results = completed_checkout.read_results()
    directory = completed_checkout.path / "results/tiny"
    output = run_mia("audit", FORMAT_1 / "bank", "--out", directory, status=2)
    assert "another study (tiny.yaml)" in output
    assert completed_checkout.read_results() == results


@pytest.mark.parametrize("out", ["2027_01_08", "007", "1e3", "True", "a #b"])
def test_run_passes_output_directory_as_typed(run_mia, monkeypatch, out):
    commands = []
    monkeypatch.setattr(os, "execv", lambda _, command: commands.append(command))
    run_mia("run", "quick", "--out", out, "--overwrite")
    settings = commands[0][commands[0].index("--config") + 1 :]
    assert parse_config(settings) == {"study": "quick", "out": out, "overwrite": "true"}
