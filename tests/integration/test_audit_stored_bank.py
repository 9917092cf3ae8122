"""Auditing a bank of format 1 through the Python API."""

from pathlib import Path

import pytest
from sklearn.metrics import roc_auc_score

import mia
from mia.banks.stored_runs import read_bank


def test_audit_files_accepts_stored_bank():
    path = Path(__file__).parents[1] / "fixtures" / "format-1" / "bank"
    runs, metrics = read_bank(path), mia.audit_files(path, target=0).tables["metrics"]
    (auc,) = set(metrics.auc[metrics.attack == "global"])
    assert auc == pytest.approx(roc_auc_score(runs.keep[0], runs.margins[0, :, 0]), abs=1e-5)
