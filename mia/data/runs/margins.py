"""Margins from logits, losses and probabilities, computed in float64 and stored as float32.

A margin is the true logit less the log-sum-exp of the others, which is log(p / (1 - p)). It is
infinite where p is 0 or 1, until `build_runs` clips it.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from mia.data.formats.npy import Array, check_size, load_numeric_array
from mia.data.labels import index_labels
from mia.data.runs import signals
from mia.data.runs.container import check_margin_count

# Records times views times classes.
MAX_LOGITS_PER_MODEL = 10**9

_CHUNK_VALUE_COUNT = 2**16


def convert_losses(losses: np.ndarray) -> np.ndarray:
    """Return the margins of cross-entropy `losses`, in the same shape."""
    losses = losses.astype(np.float64)
    with np.errstate(divide="ignore"):
        return (-losses - np.log(-np.expm1(-losses))).astype(np.float32)


def convert_probabilities(probabilities: np.ndarray) -> np.ndarray:
    """Return the log-odds of `probabilities`, in the same shape."""
    probabilities = probabilities.astype(np.float64)
    with np.errstate(divide="ignore"):
        return (np.log(probabilities) - np.log1p(-probabilities)).astype(np.float32)


def convert_logits(logits: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return margins (records, views) and whether view 0 is classified correctly (records,).

    `logits` is (records, views, classes), and may hold -inf. A single logit is that of class 1
    against class 0. Of tied classes the first is predicted.
    """
    if logits.shape[2] == 1:
        logits = np.concatenate([np.zeros_like(logits), logits], axis=2)
    # Classes first: NumPy reduces a short last axis slowly.
    other_logits = logits.T.astype(np.float64, order="C")
    label_index = (labels, slice(None), np.arange(len(labels)))
    true_logits = other_logits[label_index].T
    other_logits[label_index] = -np.inf
    max_other_logits = other_logits.max(axis=0)
    shift = np.where(np.isfinite(max_other_logits), max_other_logits, 0)
    other_logits -= shift
    with np.errstate(divide="ignore"):
        margins = true_logits - shift - np.log(np.exp(other_logits, out=other_logits).sum(axis=0))
    correct = true_logits[0] > max_other_logits[0]
    tied = np.flatnonzero(true_logits[0] == max_other_logits[0])
    correct[tied] = logits[tied, 0].argmax(axis=1) == labels[tied]
    return margins.T, correct


def read_record_signals(
    values: Array,
    location: str,
    *,
    are_losses: bool,
    labels: np.ndarray | None = None,
    model_names: Sequence[str] = (),
) -> np.ndarray:
    """Return margins (models, records) from `values` of that shape, read one model at a time.

    `values` are cross-entropy losses if `are_losses`. Otherwise they are the true label's
    probabilities or, if `labels` (records,) has two classes, possibly the second class's. Error
    messages start with `location`, and name a model by `model_names`, or else by its index.
    """
    check = signals.check_losses if are_losses else signals.check_probabilities
    convert = convert_losses if are_losses else convert_probabilities
    margins, total = np.empty(values.shape, np.float32), np.zeros(values.shape[1])
    for model, stored in enumerate(values):
        row = load_numeric_array(stored, location)
        check(row, f"{location}, model {repr(model_names[model]) if model_names else model}")
        margins[model] = convert(row)
        total += row
    means = total / len(margins)
    if not are_losses and signals.is_second_class_probability(means, labels, location):
        margins[:, labels == 0] *= -1
    return margins


def check_logits_shape(shape: tuple[int, ...], location: str) -> None:
    """Raise `InputError` at `location` if `shape` (models, records, ..., classes) is too large."""
    check_margin_count(shape[:-1], location)
    check_size(shape[1:], MAX_LOGITS_PER_MODEL, location, "logits of one model")


def read_class_outputs(
    models: Iterable[Any],
    shape: tuple[int, ...],
    labels: np.ndarray,
    get_location: Callable[[int], str],
    labels_location: str,
    *,
    are_probabilities: bool = False,
) -> dict[str, Any]:
    """Return the fields of `Runs` that follow from each model's logits or class probabilities.

    `models` yields one array per model; `shape` is (models, records, any axes of views, classes).
    `labels` (records,) are normalized. `are_probabilities` is false for logits. Error messages
    start with `get_location` of a model's index, or with `labels_location`.
    """
    model_count, record_count, *view_shape, class_count = shape
    view_count = math.prod(view_shape)
    margins = np.empty((model_count, record_count, view_count), np.float32)
    correct = np.empty((model_count, record_count), bool)
    chunk_size = max(1, _CHUNK_VALUE_COUNT // (view_count * class_count))
    check = signals.check_probabilities if are_probabilities else signals.check_logits
    for model, stored in enumerate(models):
        outputs = load_numeric_array(stored, get_location(model)).reshape(
            record_count, view_count, class_count
        )
        check(outputs, get_location(model))
        if model == 0:
            # After the check, since outputs of the wrong kind also fail to match the labels.
            indices, names = index_labels(labels, max(class_count, 2), labels_location)
        for start in range(0, record_count, chunk_size):
            chunk = slice(start, start + chunk_size)
            logits = _compute_logits(outputs[chunk]) if are_probabilities else outputs[chunk]
            margins[model, chunk], correct[model, chunk] = convert_logits(logits, indices[chunk])
    return {
        "margins": margins,
        "correct": correct,
        "labels": indices,
        "label_names": names,
        "notes": _describe_label_matching(indices, names),
    }


def _compute_logits(probabilities: np.ndarray) -> np.ndarray:
    """Return log-probabilities. A single probability is that of class 1 against class 0."""
    probabilities = probabilities.astype(np.float64)
    if probabilities.shape[2] == 1:
        probabilities = np.concatenate([1 - probabilities, probabilities], axis=2)
    with np.errstate(divide="ignore"):
        return np.log(probabilities)


def _describe_label_matching(labels: np.ndarray, names: tuple[str, ...]) -> tuple[str, ...]:
    if names != tuple(map(str, range(len(names)))):
        return (
            f"The labels, in sorted order from {names[0]} to {names[-1]}, were matched to the "
            "models' outputs.",
        )
    if labels.min() > 0:
        return ("No record has the label 0. The labels were still taken to count from 0.",)
    return ()
