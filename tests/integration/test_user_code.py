"""One study with a user's data, model, training function, attack and levels."""

import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp
from sklearn.linear_model import Ridge
from sklearn.metrics import roc_auc_score, roc_curve

import mia
from mia.banks.stored_runs import read_bank
from mia.study.loader import Options
from mia.workflow import planner, torch_process
from mia.workflow.partition import list_missing_shards
from tests.support.checkout import create_checkout_once

NETWORK = """\
from pathlib import Path

from torch import nn

def build(shape, classes, *, activation):
    print("A model's output on stdout must not corrupt the probe's response.")
    width = int(Path(__file__).with_name("width.txt").read_text())
    layers = nn.Linear(shape[0], width), getattr(nn, activation)(), nn.Linear(width, classes)
    return nn.Sequential(*layers)
"""
RIDGE = """\
import numpy as np

def train_ridge(*, inputs, targets, penalty, **unused):
    x = inputs.astype(float)
    weights = np.linalg.solve(x.T @ x + penalty * np.eye(x.shape[1]), x.T @ targets)
    return lambda batch: 5 * batch @ weights
"""
ATTACK = """\
def negate_margins(*, target_margins, **unused):
    return -target_margins
"""
STUDY = """\
data: {path: records.csv, label: kind}
device: cpu
train_sizes: 60
n_models: 6
targets: 2
alphas: [30%]
fprs: 0.25
attacks: {own: "my_attack:negate_margins"}
setups:
  - name: network
    recipe:
      model: my_network:build
      model_args: {activation: ReLU}
      optimiser: adam
      learning_rate: 0.1
      batch_size: 60
      epochs: 30
  - name: ridge
    recipe:
      training_function: my_ridge:train_ridge
      model_args: {penalty: 7}
      input_scaling: none
"""
FEATURES = np.random.default_rng(0).normal(size=(300, 40)).astype(np.float32)
LABELS = np.random.default_rng(1).integers(3, size=300)


def run_user_study(checkout):
    directory = checkout.path / "my study"
    directory.mkdir()
    records = pd.DataFrame(FEATURES).add_prefix("x")
    records["kind"] = np.array(["cat", "dog", "eel"])[LABELS]
    records.to_csv(directory / "records.csv", index=False)
    files = {"my_network.py": NETWORK, "my_ridge.py": RIDGE, "my_attack.py": ATTACK}
    for name, text in (files | {"width.txt": "32", "mine.yaml": STUDY}).items():
        (directory / name).write_text(text)
    return checkout.run_snakemake("score", study="my study/mine.yaml")


@pytest.fixture(scope="module")
def user_checkout(tmp_path_factory):
    return create_checkout_once(tmp_path_factory, "user", run_user_study)


@pytest.fixture(scope="module")
def paper_metrics(user_checkout):
    with pytest.warns(mia.ResultWarning):
        results = mia.open_results(user_checkout.path / "results/mine")
    return results.tables["metrics"].query("reading == 'paper'")


def compute_ridge_margins(training_rows, rows):
    ridge = Ridge(7, fit_intercept=False)
    ridge.fit(FEATURES[training_rows].astype(float), np.eye(3)[LABELS[training_rows]])
    logits, is_label = 5 * ridge.predict(FEATURES[rows]), np.eye(3, dtype=bool)[LABELS[rows]]
    return logits[is_label] - logsumexp(logits, axis=1, b=~is_label)


def test_user_model_fits_its_members_alone_on_random_labels(paper_metrics):
    aucs = paper_metrics.query("setup == 'network' and attack == 'global'").auc
    assert len(aucs) == 2
    assert aucs.min() > 0.7


def test_training_function_attack_and_fpr_match_scikit_learn(user_checkout, paper_metrics):
    targets = read_bank(min(user_checkout.path.glob("work/banks/target-*")))
    metrics = paper_metrics.query("setup == 'ridge' and attack == 'own'").set_index("target")
    for target, is_member in enumerate(targets.keep):
        margins = compute_ridge_margins(targets.record_names[is_member], targets.record_names)
        fprs, tprs, _ = roc_curve(is_member, margins)
        assert metrics.auc[target] == pytest.approx(roc_auc_score(is_member, margins))
        assert metrics["tpr_at_fpr_0.25"][target] == pytest.approx(tprs[fprs <= 0.25].max())


def test_training_function_gets_every_threshold_attack_at_further_alpha(paper_metrics):
    metrics = paper_metrics.query("setup == 'ridge'").dropna(subset="fpr_at_alpha_0.3")
    assert set(metrics.attack) == set("SPRD")
    assert (metrics["fpr_at_alpha_0.3"] >= metrics["fpr_at_alpha_0.05"]).all()
    assert metrics["fpr_at_alpha_0.3"].mean() > metrics["fpr_at_alpha_0.05"].mean()


def test_mia_run_of_moved_study_neither_trains_nor_scores(user_checkout, tmp_path):
    checkout = user_checkout.copy_to(tmp_path)
    (scored,) = checkout.path.glob("work/results/*/scored/metrics.csv")
    shards, scored_at = checkout.list_shards(), scored.stat().st_mtime_ns
    (checkout.path / "my study").rename(checkout.path / "moved")
    command = [sys.executable, "-P", "-m", "mia", "run", "moved/mine.yaml", "--out", "copy"]
    environment = os.environ | {"PYTHONPATH": str(checkout.path)}
    subprocess.run([*command, "--", "score"], cwd=checkout.path, env=environment, check=True)
    assert (checkout.list_shards(), scored.stat().st_mtime_ns) == (shards, scored_at)
    assert (checkout.path / "copy/metrics.csv").read_bytes() == scored.read_bytes()


@pytest.mark.parametrize(
    ("name", "old", "new", "expected"),
    [
        ("width.txt", "32", "64", "my_network:build"),
        ("mine.yaml", "ReLU", "Tanh", "my_network:build"),
        ("mine.yaml", "penalty: 7", "penalty: 8", "my_ridge:train_ridge"),
    ],
)
def test_edit_to_model_args_or_to_read_file_retrains_only_that_setup(
    user_checkout, tmp_path, monkeypatch, name, old, new, expected
):
    checkout = user_checkout.copy_to(tmp_path)
    checkout.replace_text(f"my study/{name}", old, new)
    monkeypatch.chdir(checkout.path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    # The probes run in this process, which would keep another test's modules.
    for module in ("my_network", "my_ridge", "my_attack"):
        sys.modules.pop(module, None)
    monkeypatch.setattr(
        planner,
        "call_torch_process",
        lambda function, *arguments: torch_process.FUNCTIONS[function](*arguments),
    )
    plan = planner.draft_plan(Options(study="my study/mine.yaml"))
    keys = list(plan.banks)
    models = {keys[shard.bank_index].bank.recipe.model for shard in list_missing_shards(plan)}
    assert models == {expected}
