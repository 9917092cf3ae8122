"""The layouts of the authors, LiRA and lira-pytorch: a directory with a mask for each model."""

from pathlib import Path
from typing import Any

import numpy as np

from mia.data.formats.npy import StoredArray, check_size, load_numeric_array, open_npy
from mia.data.labels import normalize_labels
from mia.data.runs.container import (
    MAX_MARGINS,
    Runs,
    build_runs,
    check_margin_count,
    read_membership_mask,
)
from mia.data.runs.margins import check_logits_shape, read_class_outputs
from mia.data.runs.names import find_default_target, get_natural_sort_key
from mia.data.runs.signals import MAX_OUTPUT, check_range
from mia.errors import InputError

_MODEL_ENTRIES = ("keep.npy", "logits", "logits.npy", "scores.npy")


def list_model_directories(path: Path) -> list[Path]:
    """Return the model directories in `path`, in the order of the authors' scripts."""
    directories = [
        entry
        for entry in path.iterdir()
        if (entry.name.startswith("experiment") and not entry.is_file())
        or any((entry / name).exists() for name in _MODEL_ENTRIES)
    ]
    get_sort_key = str if _has_epochs(directories) else get_natural_sort_key
    return sorted(directories, key=lambda directory: get_sort_key(directory.name))


def read_model_directories(path: Path) -> Runs:
    """Read the runs in the directory `path`, which has one subdirectory per model."""
    directories = list_model_directories(path)
    if _has_epochs(directories):
        files = [_find_latest_logits(model) for model in directories]
        fields = _read_logits(path, directories, files) | {"warnings": _describe_epochs(files)}
    elif (path / "y_train.npy").exists() and any(path.glob("*/logits.npy")):
        fields = _read_logits(path, directories, [model / "logits.npy" for model in directories])
    else:
        fields = _read_scores(path, directories)
    names = tuple(model.name for model in directories)
    return build_runs(
        source=str(path),
        model_names=names,
        default_target=find_default_target(names),
        **fields,
    )


def _has_epochs(directories: list[Path]) -> bool:
    """Return whether logits are stored per epoch. lira-pytorch stores one file per model."""
    return any((model / "logits").is_dir() for model in directories) or not any(
        (model / name).exists() for model in directories for name in ("logits.npy", "scores.npy")
    )


def _read_logits(path: Path, directories: list[Path], files: list[Path]) -> dict[str, Any]:
    """Return the fields of `Runs`, from one file of logits per model and `y_train.npy`."""
    logits = [open_npy(file) for file in files]
    shape = (len(directories), *_get_common_shape(logits))
    check_logits_shape(shape, str(path))
    record_count = shape[1]
    stored = open_npy(path / "y_train.npy")
    if stored.shape[:1] < (record_count,):
        raise InputError(
            f"{stored.location}: has the shape {stored.shape}, but the logits cover "
            f"{record_count:,} records."
        )
    check_size(stored.shape, MAX_MARGINS, stored.location, "values")
    labels = normalize_labels(stored, stored.location)
    keep = np.array([_read_mask(model, record_count, len(labels)) for model in directories])
    fields = read_class_outputs(
        logits, shape, labels[:record_count], lambda model: logits[model].location, stored.location
    )
    if record_count < len(labels):
        note = f"The logits cover the first {record_count:,} of {len(labels):,} labelled records."
        fields["notes"] += (note,)
    return fields | {"keep": keep}


def _read_scores(path: Path, directories: list[Path]) -> dict[str, Any]:
    """Return the fields of `Runs`, from lira-pytorch's `scores.npy`: margins (records, views)."""
    for model in directories:
        if not (model / "scores.npy").exists():
            raise InputError(
                f"{model}: this model has no scores.npy. Run score.py, or save the labels as "
                f"{path / 'y_train.npy'} so that logits.npy can be read."
            )
    scores = [open_npy(model / "scores.npy") for model in directories]
    record_count, *view_shape = _get_common_shape(scores)
    check_margin_count((len(directories), record_count, *view_shape), str(path))
    margins = np.empty((len(directories), record_count, np.prod(view_shape)), np.float32)
    for index, stored in enumerate(scores):
        values = load_numeric_array(stored, stored.location).reshape(record_count, -1)
        rule = "Scores must be finite; this model may have diverged"
        check_range(values, -MAX_OUTPUT, MAX_OUTPUT, stored.location, rule)
        margins[index] = values
    keep = np.array([_read_mask(model, record_count) for model in directories])
    return {"margins": margins, "keep": keep}


def _find_latest_logits(model: Path) -> Path:
    files = [file for file in model.glob("logits/*.npy") if file.stem.isdecimal()]
    if not files:
        raise InputError(
            f"{model}: this model has no logits/<epoch>.npy. Run the inference script for it, or "
            "move its directory elsewhere."
        )
    return max(files, key=lambda file: int(file.stem))


def _get_common_shape(logits: list[StoredArray]) -> tuple[int, ...]:
    """Return the shape (records, ..., classes) that all arrays in `logits` must have."""
    shape = logits[-1].shape
    for model in logits:
        if model.shape != shape:
            raise InputError(
                f"{model.location}: has the shape {model.shape}, but {logits[-1].location} has "
                f"{shape}. Run inference on the same records for every model."
            )
    if not shape:
        raise InputError(f"{logits[-1].location}: holds one value, not logits for each record.")
    return shape if len(shape) > 1 else (*shape, 1)


def _read_mask(model: Path, record_count: int, label_count: int | None = None) -> np.ndarray:
    """Return the first `record_count` values of a mask that has as many, or `label_count`."""
    stored = open_npy(model / "keep.npy")
    if stored.shape not in ((record_count,), (label_count,)):
        labels = f" and y_train.npy has {label_count:,} labels" if label_count else ""
        raise InputError(
            f"{stored.location}: has the shape {stored.shape}, but the outputs cover "
            f"{record_count:,} records{labels}. A mask has one value per record."
        )
    return read_membership_mask(stored, stored.location)[:record_count]


def _describe_epochs(files: list[Path]) -> tuple[str, ...]:
    epochs = [int(file.stem) for file in files]
    if min(epochs) == max(epochs):
        return ()
    return (
        f"The models' latest logits are from different epochs, {min(epochs)} to {max(epochs)}. "
        "Unless they were stopped early on purpose, some models are unfinished.",
    )
