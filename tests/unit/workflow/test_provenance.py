"""The revision that a citation names, and the command that rebuilds a result directory."""

import json
import os
import subprocess
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from mia.data import cache
from mia.data.datasets.registry import DATASETS
from mia.data.reading import hash_arrays
from mia.report.citation import SourceRevision, format_bibtex
from mia.results.io import read_results
from mia.study.data_source import DataSource
from mia.study.loader import Options
from mia.study.validation import ROOT
from mia.workflow import provenance


def test_citation_has_year_of_commit_version_and_commit(tmp_path, monkeypatch):
    environment = os.environ | {"GIT_COMMITTER_DATE": "2019-12-31T23:30:00-05:00"}
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.org"]
    for arguments in (["init"], [*identity, "commit", "--allow-empty", "-m", "Start"]):
        subprocess.run(["git", *arguments], cwd=tmp_path, env=environment, check=True)
    commit = next((tmp_path / ".git/refs/heads").iterdir()).read_text().strip()
    monkeypatch.setattr(provenance, "ROOT", tmp_path)
    monkeypatch.setattr(provenance.metadata, "version", lambda _: "1.2.3")
    path = tmp_path / "provenance.json"
    path.write_text(json.dumps(provenance.describe_audit([], "", 0)))

    revision = provenance.read_source_revision(path)
    assert revision == SourceRevision("1.2.3", 2019, commit, is_dirty=False)
    facts = read_results(ROOT / "results/mnist-laptop").facts
    entry = format_bibtex(facts, "0" * 12, revision).split("@inproceedings")[0]
    for expected in ("year = {2019}", "mia-repro 1.2.3,", f"commit {commit[:12]}}}"):
        assert expected in entry
    assert "uncommitted changes" in format_bibtex(facts, "", replace(revision, is_dirty=True))


def test_read_source_revision_of_first_release_gives_its_year(tmp_path):
    path = tmp_path / "provenance.json"
    assert provenance.read_source_revision(path) is None
    path.write_text('{"commit": null, "dirty": null, "versions": {"mia-repro": "0.1.0"}}')
    assert provenance.read_source_revision(path) == SourceRevision("0.1.0", 2027)


@pytest.mark.parametrize(
    ("is_official", "record_limit", "needs_copy"),
    # Without a limit, the download has more records than the copy.
    [(True, 200, False), (True, 100, False), (True, None, True), (False, 200, True)],
)
def test_command_names_data_only_if_download_differs(
    tmp_path, monkeypatch, is_official, record_limit, needs_copy
):
    x = np.random.default_rng(0).integers(256, size=(200, 28, 28, 1), dtype=np.uint8)
    y = np.arange(200) % 10
    np.savez(path := tmp_path / "copy.npz", x=x, y=y)
    if is_official:
        spec = replace(DATASETS["mnist"], content_digests=(hash_arrays(x, y.astype(np.int64)),))
        monkeypatch.setitem(DATASETS, "mnist", spec)
    source = DataSource(name="mnist", path=path, records=record_limit)
    plan = SimpleNamespace(
        options=Options(study="mnist", data=path),
        study=SimpleNamespace(data=source, device="cpu"),
        data=cache.prepare_dataset(source, tmp_path / "cache"),
    )
    settings = f"study=mnist{' data=copy.npz' * needs_copy} device=cpu"
    assert provenance._format_command(plan) == f"snakemake --cores all --config {settings}"


def test_command_uses_the_download_for_a_whole_copy_in_another_order(tmp_path, monkeypatch):
    x = np.random.default_rng(0).integers(256, size=(200, 28, 28, 1), dtype=np.uint8)
    np.savez(path := tmp_path / "copy.npz", x=x, y=np.arange(200) % 10)
    monkeypatch.setitem(DATASETS, "mnist", replace(DATASETS["mnist"], record_count=200))
    source = DataSource(name="mnist", path=path)
    plan = SimpleNamespace(
        options=Options(study="mnist", data=path),
        study=SimpleNamespace(data=source, device="cpu"),
        data=cache.prepare_dataset(source, tmp_path / "cache"),
    )
    assert "data=" not in provenance._format_command(plan)
    assert "agrees only within the intervals" in plan.data.notes[-1]


def test_format_audit_options_repeats_flags_and_omits_directories():
    options = {"distilled": Path("/runs/students"), "target": None, "alphas": (0.1, 0.2)}
    arguments = provenance.format_audit_options(options | {"attacks": {"own": "module:score"}})
    expected = "--distilled students --alpha 0.1 --alpha 0.2 --attack own=module:score"
    assert arguments == expected.split()
