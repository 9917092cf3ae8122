"""A data set from an .npz file, and the canonical dtype and axis order of features."""

from pathlib import Path

import numpy as np

from mia.data.formats.npy import (
    StoredArray,
    check_size,
    load_numeric_array,
    make_missing_arrays_error,
    open_npz,
)
from mia.data.labels import normalize_labels
from mia.data.reading import find_first_index
from mia.errors import InputError

MAX_VALUES = 4 * 10**9

_MAX_CHANNEL_COUNT = 4
# The label array of each feature array: of mia-repro, of a common Purchase100 copy, of Keras.
_NPZ_LAYOUTS = (
    {"x": "y"},
    {"features": "labels"},
    {"x_train": "y_train", "x_test": "y_test"},
)


def read_dataset_npz(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Return the features and normalized labels (records,) in the .npz file at `path`.

    Features are (records, features) or (records, height, width, channels).
    """
    with open_npz(path) as arrays:
        layouts = [
            layout for layout in _NPZ_LAYOUTS if arrays.keys() >= {*layout, *layout.values()}
        ]
        if not layouts:
            raise make_missing_arrays_error(path, arrays, "'x' and 'y'")
        parts = [_read_array_pair(arrays, *names, path) for names in layouts[0].items()]
    if len(parts) == 1:
        return parts[0]
    features, labels = zip(*parts, strict=True)
    if features[0].shape[1:] != features[1].shape[1:]:
        raise InputError(f"{path}: the training and the test records differ in shape.")
    return np.concatenate(features), np.concatenate(labels)


def _read_array_pair(
    arrays: dict[str, StoredArray], x_name: str, y_name: str, path: Path
) -> tuple[np.ndarray, np.ndarray]:
    x, y = arrays[x_name], arrays[y_name]
    if not 2 <= len(x.shape) <= 4:
        raise InputError(
            f"{x.location}: has the shape {x.shape}, but must be (records, features), "
            "(records, height, width) or images with channels first or last."
        )
    if x.shape[:1] != y.shape[:1]:
        raise InputError(
            f"{path}: {x_name!r} has the shape {x.shape} and {y_name!r} {y.shape}. "
            "Both need one row per record."
        )
    check_size(x.shape, MAX_VALUES, x.location, "values")
    check_size(y.shape, MAX_VALUES, y.location, "values")
    features = compact_features(move_channels_last(load_numeric_array(x, x.location)), x.location)
    return features, normalize_labels(y, y.location)


def move_channels_last(x: np.ndarray) -> np.ndarray:
    """Return images `x` as (records, height, width, channels), and a 2-D `x` unchanged."""
    if x.ndim == 3:
        return x[..., None]
    if x.ndim == 4 and x.shape[1] <= _MAX_CHANNEL_COUNT < x.shape[3]:
        return x.transpose(0, 2, 3, 1)
    return x


def compact_features(x: np.ndarray, location: str) -> np.ndarray:
    """Return `x` (records, ...) as uint8 if that is exact, else as float32.

    Raises `InputError` at `location` if a value is not finite.
    """
    with np.errstate(invalid="ignore", over="ignore"):
        as_bytes = x.astype(np.uint8, order="C", copy=False)
        if np.array_equal(as_bytes, x):
            return as_bytes
        values = x.astype(np.float32, order="C", copy=False)
    if (is_invalid := ~np.isfinite(values)).any():
        index = find_first_index(is_invalid)
        raise InputError(
            f"{location}: record {index[0]} holds {x[index]}, which is not a finite float32 "
            "number. Impute or remove such values."
        )
    return values
