"""Snakemake's own features, and the checks before and after a run, on the finished tiny study."""

import json
import re
import shutil
from pathlib import Path

import pytest

from mia.cli import main
from mia.workflow import outputs
from mia.workflow.publish import MANIFEST, write_manifest

ROOT = Path(__file__).parents[2]
STAGES = {"prepare_data", "plan", "train", "evaluate", "render", "publish"}
PARENT_SNAKEFILE = """\
module mia:
    snakefile: "Snakefile"
    config: {"study": "tiny.yaml"}

use rule * from mia as mia_*

rule count_lines:
    input: "results/tiny/metrics.csv"
    output: "line_count.txt"
    shell: "wc -l < {input} > {output}"
"""


def parse_mermaid_edges(text):
    labels = dict(re.findall(r"(id\d+)\[(\w+)", text))
    edges = re.findall(r"(\w+) --> (\w+)", text)
    return {(labels.get(source, source), labels.get(target, target)) for source, target in edges}


@pytest.mark.parametrize("has_run", [False, True])
def test_graphs_contain_every_stage_and_match_docs(completed_checkout, has_run):
    for name in () if has_run else ("work/banks", "work/data", "work/results", "results"):
        shutil.rmtree(completed_checkout.path / name)
    assert set(re.findall(r'label = "(\w+)', completed_checkout.run_snakemake("--dag"))) == {
        *STAGES,
        "all",
    }
    edges = parse_mermaid_edges(completed_checkout.run_snakemake("--rulegraph", "mermaid-js"))
    assert {("plan", "train"), ("train", "evaluate")} <= edges
    assert edges == parse_mermaid_edges((ROOT / "docs/clusters.md").read_text())


def test_result_file_target_restores_it_without_hooks(completed_checkout):
    path = completed_checkout.path / "results/tiny/report.html"
    expected = path.read_bytes()
    path.unlink()
    completed_checkout.run_snakemake("results/tiny/report.html", "--no-hooks")
    assert path.read_bytes() == expected


def test_module_feeds_rule_downstream_of_metrics(completed_checkout):
    expected = (completed_checkout.path / "results/tiny/metrics.csv").read_text().count("\n")
    shutil.rmtree(completed_checkout.path / "results")
    (completed_checkout.path / "parent.smk").write_text(PARENT_SNAKEFILE)
    arguments = ("line_count.txt", "--snakefile", "parent.smk", "--workflow-profile", "none")
    completed_checkout.run_snakemake(*arguments, study=None)
    assert int((completed_checkout.path / "line_count.txt").read_text()) == expected
    assert "Nothing to be done" in completed_checkout.run_snakemake(*arguments, study=None)


def test_configfile_accepts_study_file(completed_checkout):
    completed_checkout.run_snakemake("--configfile", "tiny.yaml", study=None, out="copy")
    expected = (completed_checkout.path / "results/tiny/metrics.csv").read_bytes()
    assert (completed_checkout.path / "copy/metrics.csv").read_bytes() == expected


def test_snakemake_report_includes_stages_and_rendered_report(completed_checkout):
    output = completed_checkout.run_snakemake("--report", "run.html")
    assert "Missing metadata" not in output
    text = (completed_checkout.path / "run.html").read_text()
    assert all(f'"{name}"' in text for name in (*STAGES, "report.html"))


def test_lint_reports_only_missing_conda_environments(completed_checkout):
    output = completed_checkout.run_snakemake("--lint", succeeds=False)
    titles = set(re.findall(r"^ +\* (.+):$", output, re.MULTILINE))
    assert titles == {"Specify a conda environment or container for each rule."}


def test_truncated_intermediate_is_scored_again(completed_checkout):
    results = completed_checkout.read_results()
    (path,) = completed_checkout.path.glob("work/results/*/scored/metrics.csv")
    path.write_bytes(path.read_bytes()[:1000])
    output = completed_checkout.run_snakemake("--dry-run")
    assert "a file is corrupt" in output
    assert "rule evaluate:" in output
    assert completed_checkout.read_results() == results


def test_other_study_with_same_stem_is_refused_before_training(completed_checkout):
    shards, results = completed_checkout.list_shards(), completed_checkout.read_results()
    (completed_checkout.path / "other").mkdir()
    (completed_checkout.path / "other/tiny.yaml").write_text("extends: ../tiny.yaml\nseed: 1")
    output = completed_checkout.run_snakemake(succeeds=False, study="other/tiny.yaml")
    assert "results/tiny: holds the results of another study" in output
    assert completed_checkout.list_shards() == shards
    assert completed_checkout.read_results() == results


def test_edited_report_is_kept_unless_overwrite(completed_checkout):
    path = completed_checkout.path / "results/tiny/report.md"
    expected = path.read_text()
    path.write_text("My edit")
    assert "report.md: was edited" in completed_checkout.run_snakemake(succeeds=False)
    assert path.read_text() == "My edit"
    completed_checkout.run_snakemake(overwrite="true")
    assert path.read_text() == expected


def test_cuda_without_working_gpu_is_refused(completed_checkout, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert "finds no GPU" in completed_checkout.run_snakemake(succeeds=False, device="cuda")


def test_invalid_results_are_published_and_every_command_fails(
    completed_checkout, capsys, monkeypatch
):
    (path,) = completed_checkout.path.glob("work/results/*/scored/results.json")
    facts = json.loads(path.read_bytes())
    facts["notes"].append({"kind": "invalid", "text": "The targets are at chance."})
    path.write_text(json.dumps(facts))
    (path.parent / MANIFEST).unlink()
    write_manifest(path.parent)
    shards = completed_checkout.list_shards()

    for targets in ((), ("results/tiny/report.html",), ("score",)):
        output = completed_checkout.run_snakemake(*targets, succeeds=False)
        assert "The results in results/tiny are invalid" in output
    directory = completed_checkout.path / "results/tiny"
    assert "at chance" in (directory / "results.json").read_text()
    assert completed_checkout.list_shards() == shards
    # The terminal text does not depend on the rendered files.
    monkeypatch.setattr(outputs, "render_report", lambda *_: None)
    assert main(["report", str(directory)]) == 1
    assert "The targets are at chance." in capsys.readouterr().out
