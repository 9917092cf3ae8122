"""Recognition of a table's header among its first rows."""

import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from mia.data.reading import format_nearest_name
from mia.errors import InputError

# How many rows are searched for the header, so that a title may precede it.
HEADER_SEARCH_ROWS = 100

_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?")


def normalize_column_name(name: str) -> str:
    """Return the key of the column `name`, which ignores case, spacing, quotes and "#"."""
    return " ".join(name.casefold().split()).strip('#" \ufeff')


def is_header(cells: Sequence[str], required: Sequence[str]) -> bool:
    """Return whether `cells` name every key in `required`, and at least two columns."""
    keys = _get_keys(cells)
    return len(keys) > 1 and all(name in keys for name in required)


def check_not_data_row(
    header: Sequence[str],
    rows_below: Sequence[Sequence[str]],
    required: Sequence[str],
    location: str,
) -> None:
    """Raise `InputError` at `location` if `header` is a data row that contains `required`.

    `required` holds column keys. A cell counts as data if it is a number, or if it recurs in its
    column of `rows_below`.
    """
    keys = [normalize_column_name(cell) for cell in header]
    if _has_consecutive_numbers(keys):
        return
    # Joined files repeat the header, perhaps in another case.
    rows = [row for row in rows_below if _join_cells(row) != _join_cells(header)]

    def is_value(index: int) -> bool:
        cells_below = (normalize_column_name(row[index]) for row in rows if index < len(row))
        return bool(_NUMBER.fullmatch(keys[index])) or keys[index] in cells_below

    if not all(is_value(keys.index(name)) for name in required):
        return
    if 2 * sum(map(is_value, range(len(keys)))) > len(keys):
        raise InputError(
            f"{location}: {required[0]!r} is a value in a data row, not a column's name. The table "
            "needs a header row that names each column, and 'label' takes one of those names."
        )


def make_missing_column_error(
    path: Path, required: Sequence[str], candidates: Sequence[Sequence[str]]
) -> InputError:
    """Return the error for a table in which no row of `candidates` names all of `required`."""
    keys = max(
        map(_get_keys, candidates),
        key=lambda keys: (sum(name in keys for name in required), len(keys)),
        default=[],
    )
    if not keys:
        return InputError(f"{path}: is empty.")
    missing = [name for name in required if name not in keys]
    if not missing:
        return InputError(f"{path}: has no column beside {keys[0]!r}.")
    hint = format_nearest_name(missing[0], [key for key in keys if key not in required])
    return InputError(
        f"{path}: the header has no column {' or '.join(map(repr, missing))}.{hint} "
        f"It must name: {', '.join(required)}."
    )


def _join_cells(cells: Sequence[str]) -> str:
    return "".join("".join(cells).casefold().split())


def _get_keys(cells: Sequence[str]) -> list[str]:
    return [key for key in map(normalize_column_name, cells) if key]


def _has_consecutive_numbers(keys: list[str]) -> bool:
    """Return whether the numbers in `keys` are consecutive integers, like pandas' defaults."""
    numbers = [key for key in keys if _NUMBER.fullmatch(key)]
    if len(numbers) < 3 or not all(key.isdecimal() for key in numbers):
        return False
    return all(int(right) == int(left) + 1 for left, right in pairwise(numbers))
