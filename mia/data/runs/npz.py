"""Runs as arrays, in an .npz file or in memory."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mia.data.formats.npy import Array, check_size, make_missing_arrays_error, open_npz
from mia.data.labels import normalize_labels, rank_labels
from mia.data.reading import format_nearest_name
from mia.data.runs import margins
from mia.data.runs.container import (
    MAX_MARGINS,
    Runs,
    build_runs,
    check_margin_count,
    make_index_names,
    read_membership_mask,
)
from mia.errors import InputError

ARRAY_NAMES = (
    *("keep", "losses", "logits", "probabilities", "labels"),
    *("population_losses", "population_labels"),
)
_REQUIRED = "'keep', and either 'losses', 'probabilities', or 'logits' with 'labels'"


def read_npz(path: Path) -> Runs:
    """Read the runs in the .npz file at `path`."""
    with open_npz(path) as arrays:
        if not (signal := _select_signal(arrays)):
            raise make_missing_arrays_error(path, arrays, _REQUIRED)
        return _read_named_arrays(arrays, signal, str(path))


def read_arrays(values: Mapping[str, ArrayLike | None], source: str = "The runs given") -> Runs:
    """Read `values`, named and shaped as in an .npz file. `source` names them in messages."""
    for name in values:
        if name not in ARRAY_NAMES:
            raise InputError(
                f"{source}: unknown key {name!r}.{format_nearest_name(str(name), ARRAY_NAMES)} "
                f"The keys are {', '.join(ARRAY_NAMES)}."
            )
    arrays = {
        name: _convert_to_array(value, f"{source}: {name!r}")
        for name, value in values.items()
        if value is not None
    }
    if not (signal := _select_signal(arrays)):
        raise InputError(f"{source}: must include {_REQUIRED}.")
    return _read_named_arrays(arrays, signal, source)


def _convert_to_array(value: ArrayLike, location: str) -> Array:
    if np.ma.is_masked(value):
        raise InputError(f"{location} has masked entries. Every model and record needs a value.")
    try:
        array = np.asarray(value)
        # pandas returns text, and columns of mixed types, as objects.
        return np.array(array.tolist()) if array.dtype.hasobject else array
    # A torch tensor raises the latter two if it is on a GPU or requires a gradient.
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"{location} is not a rectangular array ({error}).") from error


def _select_signal(arrays: Mapping[str, Array]) -> str | None:
    """Return the name of the most precise usable signal, or None if required arrays are missing."""
    names = (
        ("logits", "losses", "probabilities") if "labels" in arrays else ("losses", "probabilities")
    )
    return next((name for name in names if name in arrays and "keep" in arrays), None)


def _read_named_arrays(arrays: Mapping[str, Array], signal: str, source: str) -> Runs:
    _check_shapes(arrays, signal, source)
    fields, model_count = _read_outputs(arrays, signal, source), arrays["keep"].shape[0]
    fields |= _read_population(arrays, fields["label_names"], source)
    if ignored := [name for name in arrays if name not in ARRAY_NAMES]:
        fields["notes"] += (f"These arrays were not read: {', '.join(ignored)}.",)
    return build_runs(
        source=source,
        keep=read_membership_mask(arrays["keep"], f"{source}, array 'keep'"),
        model_names=make_index_names(model_count),
        default_target=model_count - 1,
        **fields,
    )


def _check_shapes(arrays: Mapping[str, Array], signal: str, source: str) -> None:
    keep, shape = arrays["keep"].shape, arrays[signal].shape
    check_margin_count(keep, f"{source}, array 'keep'")
    if len(keep) != 2 or keep != (shape if signal == "losses" else shape[:2]):
        raise InputError(
            f"{source}: 'keep' has the shape {keep} and {signal!r} {shape}. They must agree, "
            "with models on the first axis and records on the second."
        )
    if "labels" in arrays:
        _check_label_count(arrays, "labels", "keep", source)
    elif len(shape) > 2:
        raise InputError(f"{source}: {signal!r} has an axis of classes, so it needs 'labels'.")


def _check_label_count(
    arrays: Mapping[str, Array], name: str, reference_name: str, source: str
) -> None:
    shape, record_count = arrays[name].shape, arrays[reference_name].shape[1]
    if shape[:1] != (record_count,):
        raise InputError(
            f"{source}: {name!r} has the shape {shape}, but {reference_name!r} has "
            f"{record_count:,} records. Give one label per record."
        )
    check_size(shape, MAX_MARGINS, f"{source}, array {name!r}", "values")


def _read_outputs(arrays: Mapping[str, Array], signal: str, source: str) -> dict[str, Any]:
    """Return the fields of `Runs` that follow from the array `signal` and any labels."""
    outputs = arrays[signal]
    location, labels_location = f"{source}, array {signal!r}", f"{source}, array 'labels'"
    if signal == "logits" or len(outputs.shape) > 2:
        shape = (*outputs.shape, 1) if len(outputs.shape) == 2 else outputs.shape
        margins.check_logits_shape(shape, location)
        return margins.read_class_outputs(
            outputs,
            shape,
            normalize_labels(arrays["labels"], labels_location),
            lambda model: f"{location}, model {model}",
            labels_location,
            are_probabilities=signal == "probabilities",
        )
    labels, names = (
        rank_labels(normalize_labels(arrays["labels"], labels_location))
        if "labels" in arrays
        else (None, ())
    )
    result = margins.read_record_signals(
        outputs, location, are_losses=signal == "losses", labels=labels
    )
    return {"margins": result[..., None], "labels": labels, "label_names": names, "notes": ()}


def _read_population(
    arrays: Mapping[str, Array], label_names: tuple[str, ...], source: str
) -> dict[str, Any]:
    """Return the population's fields of `Runs`. `label_names` are the audited records' classes."""
    if "population_labels" in arrays and not ("population_losses" in arrays and label_names):
        raise InputError(f"{source}: 'population_labels' needs 'population_losses' and 'labels'.")
    if "population_losses" not in arrays:
        return {}
    losses, location = arrays["population_losses"], f"{source}, array 'population_losses'"
    model_count = arrays["keep"].shape[0]
    if len(losses.shape) != 2 or losses.shape[0] != model_count:
        raise InputError(
            f"{location}: has the shape {losses.shape}. It must be (models, population records), "
            f"with the {model_count:,} models of 'keep'."
        )
    check_margin_count(losses.shape, location)
    fields: dict[str, Any] = {
        "population_margins": margins.read_record_signals(losses, location, are_losses=True)
    }
    if "population_labels" in arrays:
        _check_label_count(arrays, "population_labels", "population_losses", source)
        fields |= _index_population_labels(
            arrays["population_labels"], label_names, f"{source}, array 'population_labels'"
        )
    return fields


def _index_population_labels(
    stored: Array, label_names: tuple[str, ...], location: str
) -> dict[str, Any]:
    """Index the labels into `label_names`, extended by the classes that only the population has."""
    ranks, names = rank_labels(normalize_labels(stored, location))
    absent = [name for name in names if name not in label_names]
    if absent and (unused := set(label_names) - set(names)):
        raise InputError(
            f"{location}: has the label {absent[0]!r}, which 'labels' lacks, and lacks "
            f"{min(unused)!r}. Encode both arrays in the same way."
        )
    label_names = (*label_names, *absent)
    indices = {name: index for index, name in enumerate(label_names)}
    labels = np.array([indices[name] for name in names], np.int64)[ranks]
    return {"population_labels": labels, "label_names": label_names}
