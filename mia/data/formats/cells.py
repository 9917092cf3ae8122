"""Parsing of text cells as numbers, booleans and names."""

import unicodedata
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mia.data.formats.table import RowBatch
from mia.errors import InputError

_BOOLEAN_DIGITS = {
    **dict.fromkeys(("true", "yes", "t", "y", "in", "member"), "1"),
    **dict.fromkeys(("false", "no", "f", "n", "out", "non-member", "nonmember"), "0"),
}
_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
_GROUPED = r"^[+-]?\d{1,3}(\.\d{3}\.|['\pZ]\d{3})"
_MARKS = {".": "point", ",": "comma"}


@dataclass
class _MarkUsage:
    """How one column uses the point or the comma."""

    # The first cell with the mark, and its row.
    example: str
    # Whether some cell, such as 0.5, shows that the mark cannot separate thousands.
    is_decimal: bool = False
    has_unmarked_cells: bool = False


class NumberParser:
    """Parses the numbers of one file. Call `check_decimal_marks` after the last batch."""

    def __init__(self, delimiter: str):
        self._delimiter = delimiter
        self._usage: dict[str, dict[str, _MarkUsage]] = {mark: {} for mark in _MARKS}

    def parse_column(
        self, batch: RowBatch, column: str, *, allow_booleans: bool = False
    ) -> np.ndarray:
        """Return `column` of `batch` as finite float64 (rows,), or raise `InputError`.

        With `allow_booleans`, true and yes are 1, and false and no are 0.
        """
        cells = batch.cells[column]
        try:
            values = np.asarray(cells.cast(pa.float64()))
        except pa.ArrowInvalid:
            values = _parse_normalized(batch, column, allow_booleans)
            self._record_usage(batch, column, ",")
        self._record_usage(batch, column, ".")
        batch.raise_if_invalid(column, ~np.isfinite(values), "is not a finite number")
        return values

    def discard_column(self, column: str) -> None:
        """Discard the decimal marks recorded for `column`, which holds text."""
        for usage in self._usage.values():
            usage.pop(column, None)

    def check_decimal_marks(self, location: str) -> None:
        """Raise `InputError` at `location` if a point or comma could be a thousands separator."""
        points, commas = (list(self._usage[mark].values()) for mark in _MARKS)
        if points and commas:
            raise InputError(
                f"{location}: numbers have both points ({points[0].example}) and commas "
                f"({commas[0].example}). Use one decimal mark and no thousands separator."
            )
        mark, usages = (".", points) if points else (",", commas)
        if usages and self._is_ambiguous(mark, usages):
            advice = "points" if mark == "," else "commas, or commas between cells,"
            raise InputError(
                f"{location}: the {_MARKS[mark]} in {usages[0].example} could mark decimals or "
                f"thousands. Use decimal {advice} and no thousands separator."
            )

    def _is_ambiguous(self, mark: str, usages: list[_MarkUsage]) -> bool:
        if any(usage.is_decimal for usage in usages):
            return False
        # Semicolons between cells go with decimal commas, and commas with decimal points.
        if self._delimiter == ";":
            return mark == "."
        if mark == ",":
            return True
        return self._delimiter != "," and any(usage.has_unmarked_cells for usage in usages)

    def _record_usage(self, batch: RowBatch, column: str, mark: str) -> None:
        usage = self._usage[mark].get(column)
        if usage and usage.is_decimal:
            return
        has_mark = np.asarray(pc.match_substring(batch.cells[column], mark))
        if not has_mark.any():
            return
        cells = pc.utf8_trim_whitespace(batch.cells[column].filter(has_mark))
        example = f"{cells[0].as_py()!r} in row {batch.rows[has_mark][0]}"
        usage = self._usage[mark].setdefault(column, _MarkUsage(example))
        could_be_grouped = pc.match_substring_regex(
            cells, rf"^[^\d.,]?[1-9]\d{{0,2}}[{mark}]\d{{3}}$"
        )
        usage.is_decimal = not pc.all(could_be_grouped).as_py()
        usage.has_unmarked_cells |= not has_mark.all()


def _parse_normalized(batch: RowBatch, column: str, allow_booleans: bool) -> np.ndarray:
    """Parse `column` of `batch`, allowing spaces, decimal commas and typographic minus signs."""
    cells = pc.utf8_trim_whitespace(batch.cells[column])
    if allow_booleans and pc.any(pc.ascii_is_alpha(cells)).as_py():
        cells = _normalize_booleans(cells, ("true", "false", "yes", "no"))
    cells = pc.replace_substring(pc.replace_substring(cells, ",", "."), "\u2212", "-")
    try:
        return np.asarray(cells.cast(pa.float64()))
    except pa.ArrowInvalid:
        is_grouped = pc.match_substring_regex(cells, _GROUPED)
        batch.raise_if_invalid(
            column, is_grouped, "has a thousands separator. Save numbers without one"
        )
        is_invalid = pc.invert(pc.match_substring_regex(cells, _NUMBER))
        batch.raise_if_invalid(column, is_invalid, "is not a number. Correct the cell")
        raise


def parse_booleans(batch: RowBatch, column: str) -> np.ndarray:
    """Return `column` of `batch` as booleans (rows,), or raise `InputError`."""
    encoded = batch.cells[column].dictionary_encode()
    words = _normalize_booleans(pc.utf8_trim_whitespace(encoded.dictionary), tuple(_BOOLEAN_DIGITS))
    is_true, is_false = (
        np.asarray(pc.match_substring_regex(words, rf"^{digit}([.,]0*)?([eE][+-]?0+)?$"))
        for digit in "10"
    )
    indices = np.asarray(encoded.indices)
    batch.raise_if_invalid(
        column, ~(is_true | is_false)[indices], "is not 1 or 0, true or false, yes or no"
    )
    return is_true[indices]


def _normalize_booleans(cells: pa.Array, words: tuple[str, ...]) -> pa.Array:
    word_indices = pc.index_in(pc.utf8_lower(cells), pa.array(words))
    return pc.coalesce(
        pa.array([_BOOLEAN_DIGITS[word] for word in words]).take(word_indices), cells
    )


class NameCollector:
    """Dictionary-encodes one text column across batches."""

    def __init__(self, column: str, *, may_be_empty: bool = False):
        self._column = column
        self._may_be_empty = may_be_empty
        self._batches: list[pa.DictionaryArray] = []

    def add_batch(self, batch: RowBatch) -> None:
        """Append the column's cells in `batch`, with surrounding whitespace removed."""
        encoded = batch.cells[self._column].dictionary_encode()
        names = pc.utf8_trim_whitespace(encoded.dictionary)
        is_empty = np.asarray(pc.equal(names, ""))
        if is_empty.any() and not self._may_be_empty:
            batch.raise_if_invalid(
                self._column, is_empty[np.asarray(encoded.indices)], "needs a value"
            )
        self._batches.append(pa.DictionaryArray.from_arrays(encoded.indices, names))

    def build_index(self) -> tuple[list[str], np.ndarray]:
        """Return the distinct names, and the index (rows,) of each row's name."""
        merged = pa.chunked_array(batch.dictionary for batch in self._batches).dictionary_encode()
        # Accents may be composed or decomposed. Arrow's NFC is incorrect in older releases.
        texts = merged.chunks[-1].dictionary.to_pylist()
        names = pa.array([unicodedata.normalize("NFC", text) for text in texts]).dictionary_encode()
        indices = [
            np.asarray(names.indices.take(distinct.indices).take(batch.indices))
            for distinct, batch in zip(merged.chunks, self._batches, strict=True)
        ]
        result = names.dictionary.to_pylist(), np.concatenate(indices)
        # Arrow's memory pool retains freed memory, so NumPy cannot reuse it.
        del self._batches[:], indices
        pa.default_memory_pool().release_unused()
        return result
