"""Probabilities: read under their own name, and refused under any other."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, log_softmax, logit, softmax

from mia.data.runs import read_arrays, read_runs
from mia.errors import InputError

GENERATOR = np.random.default_rng(0)
KEEP = GENERATOR.random((4, 300)) < 0.5
LABELS, BINARY_LABELS = np.arange(300) % 3, np.arange(300) % 2
LOGITS = GENERATOR.normal(size=(4, 300, 3)) + (2 + KEEP[..., None]) * np.eye(3)[LABELS]
PROBABILITIES = softmax(LOGITS, axis=-1)
TRUE_PROBABILITIES = PROBABILITIES[:, np.arange(300), LABELS]
MARGINS = logit(TRUE_PROBABILITIES)


def read_keyword_arrays(**arrays):
    return read_arrays({"keep": KEEP, **arrays})


def compute_second_class_probabilities(labels):
    return np.where(labels == 1, TRUE_PROBABILITIES, 1 - TRUE_PROBABILITIES)


def write_table(path, column, values):
    model, record = np.indices(KEEP.shape).reshape(2, -1)
    columns = {"model": model, "record": record, "member": KEEP.ravel(), column: values.ravel()}
    pd.DataFrame(columns).to_csv(path, index=False)
    return path


SECOND_CLASS = compute_second_class_probabilities(BINARY_LABELS)
RARE_LABELS = (np.arange(300) < 6).astype(int)


@pytest.mark.parametrize(
    "arrays",
    [
        {"probabilities": PROBABILITIES, "labels": LABELS},
        {"probabilities": TRUE_PROBABILITIES},
        {"probabilities": TRUE_PROBABILITIES, "labels": LABELS},
        {"probabilities": TRUE_PROBABILITIES, "labels": BINARY_LABELS},
        {"probabilities": TRUE_PROBABILITIES, "labels": RARE_LABELS},
        {"probabilities": SECOND_CLASS, "labels": BINARY_LABELS},
        {"probabilities": SECOND_CLASS[..., None], "labels": BINARY_LABELS},
        {"probabilities": compute_second_class_probabilities(RARE_LABELS), "labels": RARE_LABELS},
        {"logits": log_softmax(LOGITS, axis=-1), "labels": LABELS},
    ],
)
def test_read_arrays_converts_probabilities_to_true_label_log_odds(arrays):
    np.testing.assert_allclose(read_keyword_arrays(**arrays).margins[..., 0], MARGINS, atol=1e-5)


@pytest.mark.parametrize("column", ["probability", "Probabilities"])
def test_read_runs_converts_probability_column_to_log_odds(tmp_path, column):
    runs = read_runs(write_table(tmp_path / "runs.csv", column, TRUE_PROBABILITIES))
    np.testing.assert_allclose(runs.margins[..., 0], MARGINS, atol=1e-5)


@pytest.mark.parametrize("name", ["probabilities", "logits"])
def test_read_arrays_orders_zero_and_one_probabilities_beyond_the_rest(name):
    values = np.array([[[0, 1, 0], [0.25, 0.75, 0], [0.5, 0, 0.5], [1, 0, 0]]])
    with np.errstate(divide="ignore"):
        values = np.log(values) if name == "logits" else values
    runs = read_arrays({"keep": [[0, 0, 1, 1]], name: values, "labels": [0, 0, 0, 0]})
    expected = [-1.001 * np.log(3) - 1, -np.log(3), 0, 1]
    np.testing.assert_allclose(runs.margins.ravel(), expected, atol=1e-6)
    assert runs.correct.tolist() == [[False, False, True, True]]
    assert not runs.warnings


def test_read_arrays_warns_when_rounding_saturates_many_probabilities():
    runs = read_keyword_arrays(probabilities=expit(8 * MARGINS).astype(np.float32))
    assert "Rounding has lost their order" in runs.warnings[0]


ONE_SOFTMAX_MODEL = np.concatenate([LOGITS[:3], PROBABILITIES[3:]])
MISNAMED = {
    "softmax": {"logits": PROBABILITIES, "labels": LABELS},
    "rounded softmax": {"logits": PROBABILITIES.round(2).astype(np.float16), "labels": LABELS},
    "percentages": {"logits": 100 * PROBABILITIES, "labels": LABELS},
    "softmax in one model": {"logits": ONE_SOFTMAX_MODEL, "labels": LABELS},
    "sigmoid per class": {"logits": expit(LOGITS), "labels": LABELS},
    "one sigmoid": {"logits": SECOND_CLASS, "labels": BINARY_LABELS},
    "one sigmoid of a rare class": {"logits": SECOND_CLASS / 10, "labels": RARE_LABELS},
    "true label as logit": {"logits": TRUE_PROBABILITIES, "labels": LABELS},
    "one log-probability": {"logits": np.log(SECOND_CLASS), "labels": BINARY_LABELS},
    "true label as loss": {"losses": TRUE_PROBABILITIES},
    "second class as loss": {"losses": SECOND_CLASS},
    "vote fractions as loss": {"losses": TRUE_PROBABILITIES.round(1)},
    "log-probability as loss": {"losses": np.log(TRUE_PROBABILITIES)},
    "population": {"losses": -np.log(TRUE_PROBABILITIES), "population_losses": TRUE_PROBABILITIES},
}


@pytest.mark.parametrize("arrays", MISNAMED.values(), ids=MISNAMED)
def test_read_arrays_refuses_probabilities_under_another_name(arrays):
    with pytest.raises(InputError, match="probabilities"):
        read_keyword_arrays(**arrays)


def test_read_runs_refuses_probabilities_in_loss_column(tmp_path):
    with pytest.raises(InputError, match=r"runs\.csv, column 'loss', model '0'.*'probabilities'"):
        read_runs(write_table(tmp_path / "runs.csv", "loss", TRUE_PROBABILITIES))


@pytest.mark.parametrize(
    "losses",
    [
        GENERATOR.exponential(0.05, KEEP.shape),
        GENERATOR.normal(np.log(2), 0.06, KEEP.shape),
        np.ones(KEEP.shape),
    ],
    ids=["easy task", "weak binary model", "constant"],
)
def test_read_arrays_accepts_losses_that_never_exceed_one(losses):
    assert losses.max() <= 1
    np.testing.assert_allclose(
        read_keyword_arrays(losses=losses).margins[..., 0], logit(np.exp(-losses)), 1e-5
    )


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"probabilities": PROBABILITIES}, "needs 'labels'"),
        ({"probabilities": PROBABILITIES / 2, "labels": LABELS}, "record 0: .* sum to 0.5"),
        ({"probabilities": LOGITS, "labels": LABELS}, "between 0 and 1"),
        ({"probabilities": TRUE_PROBABILITIES, "labels": 1 - RARE_LABELS}, "or the second class"),
        ({"logits": np.full(LOGITS.shape, -np.inf), "labels": LABELS}, "record 0: holds -inf"),
    ],
)
def test_read_arrays_refuses_invalid_or_ambiguous_probabilities(arrays, message):
    with pytest.raises(InputError, match=message):
        read_keyword_arrays(**arrays)
