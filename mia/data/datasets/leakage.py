"""Detection of features that invalidate an experiment: identifiers, and copies of the label."""

import re
from typing import Literal

import numpy as np

# With fewer records these patterns arise by chance. No study can run on so few.
MIN_RECORDS = 20

type IdentifierVerdict = Literal["certain", "probable", "no"]

# pandas' and readr's names for an index that was saved without a name.
_UNNAMED_INDEX = re.compile(r"unnamed: \d+(\.\d+)*|\.\.\.\d+", re.IGNORECASE)
_IDENTIFIER_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|guid)(\W|_|$))|[a-z](Id|ID)$")
_INDEX_NAME = re.compile(r"x(\.?\d)?|index|idx|level_0|row.?(names?|num(ber)?)?|n[or]\.?", re.I)
# An identifier-like name with at most this many distinct values is a category, such as `site_id`.
_MAX_CATEGORY_CODES = 20
# Values drawn at random would collide this many times, on average.
_MIN_EXPECTED_COLLISIONS = 10
_MAX_SORTED_VALUES = 120
_CHUNK_RECORDS = 256

# The end of each error message about a table column that may leak the label.
LEAKING_COLUMN_ADVICE = (
    "List it in the study's 'data: {drop_columns: [...]}'. If it is a feature, list all features "
    "in 'feature_columns'."
)


def classify_identifier(name: str, values: np.ndarray, *, is_text: bool) -> IdentifierVerdict:
    """Return whether the column `name` identifies records, or groups of them.

    `values` (records,) are its numbers with NaN where missing, or category indices if `is_text`.
    """
    if _UNNAMED_INDEX.fullmatch(name):
        return "certain"
    values = values[~np.isnan(values)]
    if len(values) < MIN_RECORDS or (values % 1).any():
        return "no"
    distinct_count = len(np.unique(values))
    is_unique = distinct_count == len(values)
    if _IDENTIFIER_NAME.search(name):
        if is_unique:
            return "certain"
        return "probable" if distinct_count > _MAX_CATEGORY_CODES else "no"
    if is_text:
        return "no"
    is_counter = _is_row_counter(values)
    if not (is_counter or _is_serial(values, distinct_count)):
        return "no"
    return "certain" if (is_counter and is_unique) or _INDEX_NAME.fullmatch(name) else "probable"


def find_row_counters(x: np.ndarray) -> list[int]:
    """Return the indices of the features of `x` (records, features) that count its rows."""
    first_steps = np.diff(x[:MIN_RECORDS].astype(np.float64), axis=0)
    candidates = np.flatnonzero((first_steps == 1).sum(axis=0) >= MIN_RECORDS // 2).tolist()
    return [index for index in candidates if _is_row_counter(x[:, index])]


def _is_row_counter(values: np.ndarray) -> bool:
    """Return whether `values` (records,) increase by 1 per row, except at rare restarts or gaps."""
    # A cyclic feature, such as the hour of the day, restarts more often.
    return len(values) >= MIN_RECORDS and (np.diff(values.astype(np.float64)) == 1).mean() > 0.99


def find_label_copies(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the indices of the features that are the label in another encoding, if there are any.

    `x` is (records, features) and `y` (records,) holds class indices from 0. Such features are
    constant within each class, and together tell every class from every other.
    """
    if len(x) < MIN_RECORDS:
        return np.empty(0, np.int64)
    class_rows = x[np.unique(y, return_index=True)[1]]
    indices = np.flatnonzero((class_rows != class_rows[0]).any(axis=0))
    for start in range(0, len(x), _CHUNK_RECORDS):
        rows = slice(start, start + _CHUNK_RECORDS)
        indices = indices[(x[rows, indices] == class_rows[:, indices][y[rows]]).all(axis=0)]
        if not len(indices):
            return indices
    separates_classes = len(np.unique(class_rows[:, indices], axis=0)) == len(class_rows)
    return indices if separates_classes else indices[:0]


def _is_serial(values: np.ndarray, distinct_count: int) -> bool:
    """Return whether the integers `values` are sorted, or too dense to be distinct by chance."""
    is_unique = distinct_count == len(values)
    # A table that is sorted by age has few distinct values in that column.
    if not is_unique and distinct_count <= max(_MAX_SORTED_VALUES, len(values) // 10):
        return False
    steps = np.diff(values.astype(np.float64))
    if (steps >= 0).all() or (steps <= 0).all():
        return True
    expected_collisions = len(values) ** 2 / (2 * (float(values.max()) - float(values.min())))
    return is_unique and expected_collisions >= _MIN_EXPECTED_COLLISIONS
