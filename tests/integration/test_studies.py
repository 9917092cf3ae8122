"""Studies other than the tiny one: at the paper's scale, and on images."""

import json
import re
from contextlib import chdir

import numpy as np
import pandas as pd
import pytest
import yaml

from mia.study.discrepancies import load_discrepancies
from mia.study.loader import Options, list_built_in_studies
from mia.study.recipe import IMAGE_MODELS, TABLE_MODELS
from mia.workflow import planner, torch_process
from mia.workflow.context import COMMITTED_STUDIES
from mia.workflow.requests import write_draft


def draft_plans(checkout, monkeypatch, studies):
    """Return the plans. Their probes run in this process, to avoid a torch import per study."""
    monkeypatch.setattr(
        planner, "call_torch_process", lambda _, *arguments: torch_process.probe_recipes(*arguments)
    )
    with chdir(checkout.path):
        return [planner.draft_plan(Options(study=study, device="cpu")) for study in studies]


def count_jobs(output, rule):
    return int(re.search(rf"^{rule} +(\d+)$", output, re.MULTILINE)[1])


def test_built_in_studies_pass_dry_run_without_downloads(checkout, monkeypatch):
    monkeypatch.chdir(checkout.path)
    for plan in draft_plans(checkout, monkeypatch, list_built_in_studies()):
        assert 1 <= len(write_draft(plan, worker_count=4).jobs) <= 4
    output = checkout.run_snakemake("--dry-run", cores=4, study="purchase100", device="cpu")
    assert count_jobs(output, "train") == 4
    output = checkout.run_snakemake("everything", "--dry-run", study=None, device="cpu")
    assert count_jobs(output, "render") == len(COMMITTED_STUDIES)
    assert not (checkout.path / "work" / "data").exists()
    assert not (checkout.path / "results").exists()


@pytest.mark.parametrize(("resources", "expected"), [((), 1), (("--resources", "gpu=4"), 4)])
def test_gpu_job_count_follows_gpu_resource(completed_checkout, monkeypatch, resources, expected):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    completed_checkout.replace_text("tiny.yaml", "n_models: [16, 8]", "n_models: [50000, 8]")
    output = completed_checkout.run_snakemake("--dry-run", *resources, cores=8, device="cuda")
    assert count_jobs(output, "train") == output.count("gpu=1") == expected


def test_every_architecture_and_training_flip_runs(checkout, monkeypatch):
    generator = np.random.default_rng(0)
    images = generator.integers(256, size=(36, 32, 32, 3), dtype=np.uint8)
    np.savez(checkout.path / "images.npz", x=images, y=np.arange(36) % 2)
    for epochs in ("epochs: 100", "epochs: 501"):
        checkout.replace_text("discrepancies.yaml", epochs, "epochs: 1")
    optional = {
        (entry.id, value)
        for entry in load_discrepancies().discrepancies
        for value in filter(entry.is_optional, entry.values)
    }
    flips = sorted({name for name, _ in optional} - {"inference_mode", "clipping", "adam_epsilon"})
    adam_recipe = {"model": "paper_mlp", "optimiser": "adam", "learning_rate": 0.001}
    special = {
        "small_cnn": {"flips": flips},
        "small_mlp": {"flips": ["clipping"], "recipe": {"model": "small_mlp", "clip_norm": 1}},
        "paper_mlp": {"flips": ["adam_epsilon"], "recipe": adam_recipe},
        "wrn28_2": {"flips": ["inference_mode"], "mirror": False, "population": False},
    }
    # The flip of the recipe brings in the remaining one.
    models = [model for model in TABLE_MODELS + IMAGE_MODELS if model != "cnn32_3_mean"]
    study = {
        **{"data": "images.npz", "device": "cpu", "mirror": True},
        **{"train_sizes": 10, "n_models": 2, "targets": 1},
        "recipe": {"learning_rate": 0.01, "batch_size": 10, "epochs": 1},
        "setups": [{"name": m, "recipe": {"model": m}} | special.get(m, {}) for m in models],
    }
    (checkout.path / "images.yaml").write_text(yaml.safe_dump(study))
    draft_plans(checkout, monkeypatch, ["images.yaml"])
    # The images are noise, so the models are at chance and the published results are invalid.
    assert "are invalid" in checkout.run_snakemake("score", study="images.yaml", succeeds=False)

    directory = checkout.path / "results" / "images"
    banks = json.loads((directory / "provenance.json").read_bytes())["banks"]
    assert {bank["model"] for bank in banks} == {*TABLE_MODELS, *IMAGE_MODELS}
    metrics = pd.read_csv(directory / "metrics.csv", dtype={name: str for name, _ in optional})
    assert set(metrics.setup) == set(models)
    for name, value in optional:
        assert metrics.auc[metrics[name] == value].between(0, 1).any(), (name, value)
