"""Conversion of stored labels to class indices."""

import unicodedata
from collections.abc import Callable

import numpy as np

from mia.data.formats.npy import Array
from mia.data.reading import MISSING_MARKERS, MISSING_NUMBER_MARKERS, find_first_index
from mia.errors import InputError


def normalize_labels(
    stored: Array, location: str, describe_record: Callable[[int], str] = "record {}".format
) -> np.ndarray:
    """Return one integer or string per record, (records,).

    `stored` is (records,), (records, 1) or one-hot (records, classes). Error messages start with
    `location`, followed by `describe_record` of the record's index.
    """
    labels = np.asarray(stored)
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    elif labels.ndim == 2 and labels.dtype.kind in "biuf" and _is_one_hot(labels):
        labels = labels.argmax(axis=1)
    if labels.ndim != 1 or labels.dtype.kind not in "biufSU":
        raise InputError(
            f"{location}: must hold one number, name or one-hot row per record, but has the shape "
            f"{labels.shape} and the type {labels.dtype}."
        )
    if labels.dtype.kind == "S":
        labels = np.strings.decode(labels, "utf-8", "replace")
    if labels.dtype.kind == "U":
        labels = _parse_label_texts(labels, location, describe_record)
    return (
        labels if labels.dtype.kind == "U" else _cast_to_integers(labels, location, describe_record)
    )


def rank_labels(labels: np.ndarray) -> tuple[np.ndarray, tuple[str, ...]]:
    """Return the ranks (records,) of normalized `labels` (records,), and the sorted class names."""
    names, indices = np.unique(labels, return_inverse=True)
    return indices.astype(np.int64), tuple(map(str, names.tolist()))


def index_labels(
    labels: np.ndarray, class_count: int, location: str
) -> tuple[np.ndarray, tuple[str, ...]]:
    """Return the class indices (records,) of normalized `labels` (records,), and the class names.

    Integers may count from 0 or 1. Other labels must have exactly `class_count` distinct values.
    Error messages start with `location`.
    """
    if labels.dtype.kind != "U":
        for start in (0, 1):
            if start <= labels.min() and labels.max() < class_count + start:
                return labels - start, tuple(map(str, range(start, class_count + start)))
    indices, names = rank_labels(labels)
    if len(names) != class_count:
        raise InputError(
            f"{location}: {len(names):,} distinct labels, from {names[0]!r} to {names[-1]!r}, "
            f"cannot be matched to {class_count:,} classes. "
            f"Number them from 0 to {class_count - 1}."
        )
    return indices, names


def _is_one_hot(rows: np.ndarray) -> bool:
    return bool(((rows == 1).any(axis=1) & (np.count_nonzero(rows, axis=1) == 1)).all())


def _parse_label_texts(
    labels: np.ndarray, location: str, describe_record: Callable[[int], str]
) -> np.ndarray:
    """Return text `labels` (records,) as numbers if all are, so that "2" and "2.0" are one class.

    Missing labels and names that differ only in case are refused.
    """
    names, first_records, indices = np.unique(labels, return_index=True, return_inverse=True)
    keys = np.strings.lower(np.strings.strip(names))
    numbers = np.array([_parse_number(key) for key in keys.tolist()])
    # "none" and "-" are classes among names, but missing values among numbers.
    is_marker = np.isin(keys, MISSING_NUMBER_MARKERS)
    is_numeric = not np.isnan(numbers[~is_marker]).any() and (~is_marker).sum() > 1
    is_missing = is_marker if is_numeric else np.isin(keys, MISSING_MARKERS)
    if is_missing.any():
        record = int(first_records[is_missing].min())
        raise InputError(
            f"{location}, {describe_record(record)}: the label {str(labels[record])!r} is a "
            "missing value, not a class. Remove the records without a label, "
            "or rename the class if it is one."
        )
    if not np.isnan(numbers).any():
        return numbers[indices]
    spellings: dict[str, str] = {}
    for name, first_record in zip(names.tolist(), first_records.tolist(), strict=True):
        if (other := spellings.setdefault(normalize_spelling(name), name)) != name:
            raise InputError(
                f"{location}, {describe_record(first_record)}: the labels {name!r} and {other!r} "
                "differ only in case, spacing or punctuation. Spell each class in one way."
            )
    return labels


def _parse_number(text: str) -> float:
    try:
        return np.nan if "_" in text else float(text.replace(",", "."))
    except ValueError:
        return np.nan


def normalize_spelling(name: str) -> str:
    """Return a key that is equal for names that differ in case, spacing, width or a last period.

    Symbols of up to two characters are kept as they are, since "Aa" and "AA" can differ.
    """
    key = " ".join(unicodedata.normalize("NFKC", name).casefold().split()).removesuffix(".")
    return key if len(key) > 2 or key == "no" else name.strip()


def _cast_to_integers(
    labels: np.ndarray, location: str, describe_record: Callable[[int], str]
) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        integers = labels.astype(np.int64)
    if (is_invalid := integers != labels).any():
        (record,) = find_first_index(is_invalid)
        raise InputError(
            f"{location}, {describe_record(record)}: the label {labels[record]} is not a class. "
            "Labels are integers or names."
        )
    return integers


def compute_balanced_accuracy(correct: np.ndarray, labels: np.ndarray) -> float:
    """Return the mean of `correct` (records,) within each class of `labels`, averaged over classes.

    Classes without a record are omitted. The result is NaN if there is no record.
    """
    counts, correct_counts = np.bincount(labels), np.bincount(labels, correct)
    return (
        float(np.mean(correct_counts[counts > 0] / counts[counts > 0])) if len(labels) else np.nan
    )
