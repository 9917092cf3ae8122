"""A table's feature columns, parsed as numbers or as categories, and encoded for a model."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mia.data.formats.cells import NameCollector, NumberParser
from mia.data.formats.npy import check_size
from mia.data.formats.table import RowBatch, Table
from mia.data.labels import normalize_spelling
from mia.data.reading import MISSING_MARKERS, MISSING_NUMBER_MARKERS
from mia.errors import InputError

MAX_CATEGORIES = 1000
# Up to this many distinct values are categories, whatever the row count and their form.
FEW_CATEGORIES = 20

# Digits with any separators, sign, currency or percent sign; or infinity.
_NUMERIC_TEXT = (
    r"^[-+\x{2212}(\p{Sc}\pZ]*([.,]?\d[\d.,'\x{2019}\pZ]*(e[-+]?\d+)?|inf(inity)?)[%)\p{Sc}]*$"
)


@dataclass(frozen=True)
class NumericColumn:
    # (records,), with NaN in each missing cell.
    values: np.ndarray

    @property
    def missing_count(self) -> int:
        return int(np.isnan(self.values).sum())

    @property
    def width(self) -> int:
        return 2 if self.missing_count else 1

    def encode_features(self) -> np.ndarray:
        """Return (records, width): the values with the median imputed, and a missing indicator."""
        is_missing = np.isnan(self.values)
        if not is_missing.any():
            return self.values[:, None]
        median = np.median(self.values[~is_missing].astype(np.float64))
        return np.column_stack([np.where(is_missing, median, self.values), is_missing])


@dataclass(frozen=True)
class TextColumn:
    # Sorted results of `normalize_spelling`. "" stands for every missing cell.
    categories: np.ndarray
    # (records,): indices into `categories`.
    values: np.ndarray

    @property
    def missing_count(self) -> int:
        return int((self.values == 0).sum()) if self.categories[0] == "" else 0

    @property
    def width(self) -> int:
        return len(self.categories)

    def encode_features(self) -> np.ndarray:
        """Return one-hot rows (records, width)."""
        return self.values[:, None] == np.arange(self.width)


type Column = NumericColumn | TextColumn


def read_columns(
    table: Table, label: str, features: Sequence[str], max_values: int
) -> tuple[np.ndarray, dict[str, Column]]:
    """Return the text of the column `label` (records,), and each column of `features` by key.

    Raises `InputError` if `table` has more than `max_values` feature cells.
    """
    keys = [label, *features]
    parser, labels, row_count = NumberParser(table.delimiter), NameCollector(label), 0
    parts: dict[str, list[np.ndarray]] = {key: [] for key in features}
    for batch in table.iter_batches(keys):
        row_count += len(batch.rows)
        check_size((row_count, len(features)), max_values, str(table.path), "values")
        labels.add_batch(batch)
        for key in list(parts):
            if (values := _parse_numbers(parser, batch, key)) is None:
                parser.discard_column(key)
                del parts[key]
            else:
                parts[key].append(values)
    parser.check_decimal_marks(str(table.path))
    columns: dict[str, Column] = {
        key: NumericColumn(np.concatenate(parts.pop(key))) for key in list(parts)
    }
    columns |= _read_text_columns(table, keys, [key for key in features if key not in columns])
    names, indices = labels.build_index()
    return np.array(names)[indices], {key: columns[key] for key in features}


def check_categories(table: Table, key: str, column: TextColumn, label: str) -> None:
    """Raise `InputError` if `column` holds malformed numbers or free text, not categories.

    `key` and `label` are the keys in `table` of `column` and of the label column.
    """
    texts = pc.utf8_lower(pa.array(column.categories.tolist()))
    counts = np.bincount(column.values)
    is_present = ~np.asarray(pc.is_in(texts, pa.array(MISSING_NUMBER_MARKERS)))
    is_numeric = np.asarray(pc.match_substring_regex(texts, _NUMERIC_TEXT))
    is_word = is_present & ~is_numeric
    present_count = int(counts[is_present].sum())
    has_outlier_word = 2 * counts[is_numeric].sum() > present_count and (counts[is_word] == 1).any()
    if is_numeric.sum() > FEW_CATEGORIES or has_outlier_word or not is_word.any():
        _raise_number_error(table, key, label)
    category_count = int(is_present.sum())
    if category_count > min(MAX_CATEGORIES, max(FEW_CATEGORIES, present_count // 2)):
        example = str(column.categories[is_present][0])[:60]
        raise InputError(
            f"{table.path}, column {table.get_name(key)!r}: has {category_count:,} distinct texts "
            f"in {len(column.values):,} rows, such as {example!r}. Free text, dates and "
            "identifiers cannot be one-hot encoded. List the column in 'drop_columns', or encode "
            "it as numbers."
        )


def _raise_number_error(table: Table, key: str, label: str) -> None:
    """Parse the column `key` again, to name the row of its first cell that is not a number."""
    try:
        for batch in table.iter_batches([label, key]):
            _parse_present_numbers(NumberParser(table.delimiter), batch, key)
    except InputError as error:
        raise InputError(f"{error} 'drop_columns' leaves a column out.") from None


def _parse_numbers(parser: NumberParser, batch: RowBatch, key: str) -> np.ndarray | None:
    """Return the column `key` (rows,) with NaN where missing, or None if it holds other text."""
    with suppress(InputError):
        return _downcast_values(parser.parse_column(batch, key, allow_booleans=True))
    with suppress(InputError):
        return _downcast_values(_parse_present_numbers(parser, batch, key))
    return None


def _parse_present_numbers(parser: NumberParser, batch: RowBatch, key: str) -> np.ndarray:
    cells = batch.cells[key]
    texts = pc.utf8_lower(pc.utf8_trim_whitespace(cells))
    is_present = ~np.asarray(pc.is_in(texts, pa.array(MISSING_NUMBER_MARKERS)))
    values = np.full(len(cells), np.nan)
    if is_present.any():
        present = replace(batch, rows=batch.rows[is_present], cells={key: cells.filter(is_present)})
        values[is_present] = parser.parse_column(present, key, allow_booleans=True)
    return values


def _downcast_values(values: np.ndarray) -> np.ndarray:
    """Return `values` in the smallest type that holds them exactly."""
    with np.errstate(invalid="ignore", over="ignore"):
        for dtype in (np.uint8, np.float32):
            if np.array_equal(converted := values.astype(dtype), values, equal_nan=True):
                return converted
    return values


def _read_text_columns(table: Table, keys: list[str], text_keys: list[str]) -> dict[str, Column]:
    """Read `text_keys` in a second pass. All `keys` are read, so that the same rows are skipped."""
    collectors = {key: NameCollector(key, may_be_empty=True) for key in text_keys}
    for batch in table.iter_batches(keys) if text_keys else ():
        for collector in collectors.values():
            collector.add_batch(batch)
    return {key: _build_text_column(*names.build_index()) for key, names in collectors.items()}


def _build_text_column(texts: list[str], indices: np.ndarray) -> TextColumn:
    texts = ["" if text.lower() in MISSING_MARKERS else normalize_spelling(text) for text in texts]
    categories, ranks = np.unique(np.array(texts, np.dtypes.StringDType()), return_inverse=True)
    return TextColumn(categories, ranks.astype(np.int32)[indices])
