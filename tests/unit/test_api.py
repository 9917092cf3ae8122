"""Errors and warnings of the Python API."""

import copy
import warnings
from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import mia
from mia.results.io import write_results
from mia.results.schema import Note

GENERATOR = np.random.default_rng(0)


KEEP = GENERATOR.random((5, 200)) < 0.5


LOSSES = np.logaddexp(0, -KEEP.astype(float) - GENERATOR.normal(size=KEEP.shape))


@pytest.fixture(scope="module")
def valid_results():
    with warnings.catch_warnings(action="error"):
        return mia.audit_arrays(keep=KEEP, losses=LOSSES)


def add_note(results, kind):
    notes = (*results.facts.notes, Note(kind=kind, text=f"A note of kind {kind}."))
    return replace(results, facts=results.facts.model_copy(update={"notes": notes}))


def test_audit_files_raises_with_results_on_inverted_masks(tmp_path):
    np.savez(tmp_path / "runs.npz", keep=~KEEP, losses=LOSSES)
    with pytest.raises(mia.InvalidResultsError, match="inverted") as captured:
        mia.audit_files(tmp_path / "runs.npz")
    assert isinstance(captured.value, mia.InputError)
    metrics = copy.copy(captured.value).results.tables["metrics"]
    (auc,) = set(metrics.auc[metrics.attack == "global"])
    assert auc == pytest.approx(roc_auc_score(~KEEP[-1], -LOSSES[-1]), abs=1e-4)


def test_audit_arrays_warns_at_call_site_on_warning_note():
    probabilities = np.exp(-(LOSSES**20)).astype(np.float32)
    with pytest.warns(mia.ResultWarning, match="Rounding has lost") as captured:
        mia.audit_arrays(keep=KEEP, probabilities=probabilities)
    assert captured[0].filename == __file__


def test_open_results_only_warns_on_invalid_note(valid_results, tmp_path):
    write_results(add_note(valid_results, "invalid"), tmp_path)
    with pytest.warns(mia.ResultWarning, match="of kind invalid"):
        assert mia.open_results(tmp_path).facts.notes[-1].kind == "invalid"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"losses": [[1.0], [1.0, 2.0]]}, "'losses' is not a rectangular array"),
        ({"keep": [[1], [1, 0]]}, "'keep' is not a rectangular array"),
        ({"losses": np.ma.masked_greater(LOSSES, 1)}, "'losses' has masked entries"),
        ({"losses": None}, "must include 'keep', and either"),
        ({"labels": [None] + [1] * 199}, "'labels'"),
        ({"labels": ["cat", np.nan] * 100}, "'labels', record 1: .*missing value"),
        ({"distilled": {"keep": KEEP, "loss": LOSSES}}, "distilled: .*'loss'.*nearest is 'losses'"),
        ({"distilled": {"losses": LOSSES}}, "distilled: must include 'keep'"),
        ({"distilled": {"keep": KEEP, "losses": [[1], []]}}, "distilled: 'losses' is not a rect"),
        ({"distilled": LOSSES}, "distilled must be a dict"),
        ({"target": 1.5}, "has no model '1.5'"),
        ({"population_losses": LOSSES[0]}, r"must be \(models, population records\)"),
        ({"population_labels": [0, 1]}, "needs 'population_losses' and 'labels'"),
        (
            {
                "labels": [0, 1] * 100,
                "population_losses": LOSSES,
                "population_labels": [1, 2] * 100,
            },
            "has the label '2', which 'labels' lacks",
        ),
    ],
)
def test_audit_arrays_raises_input_error_on_malformed_argument(arguments, message):
    with pytest.raises(mia.InputError, match=message):
        mia.audit_arrays(**{"keep": KEEP, "losses": LOSSES} | arguments)
