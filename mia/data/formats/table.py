"""The common interface of all table formats: batches of named text columns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mia.data.formats.delimited import DelimitedReader
from mia.data.formats.header import normalize_column_name
from mia.data.reading import check_byte_count, wrap_read_errors
from mia.errors import InputError
lazy from mia.data.formats.parquet import ParquetReader
lazy from mia.data.formats.spreadsheet import SpreadsheetReader

MAX_BYTES = 50 * 10**9

_BATCH_BYTES = 2**23


# Each reader has a `delimiter` ("," where the format has none), a `header` with one name per column
# ("" for none), the number `header_row`, and `iter_batches`.
type TableReader = DelimitedReader | ParquetReader | SpreadsheetReader


@dataclass(frozen=True)
class RowBatch:
    """Consecutive rows as text. `rows` (rows,) holds their 1-based row numbers in the file."""

    path: Path
    rows: np.ndarray
    cells: dict[str, pa.Array]

    def raise_if_invalid(self, column: str, is_invalid: np.ndarray | pa.Array, cause: str) -> None:
        """Raise `InputError` with `cause` at the first cell of `column` in `is_invalid` (rows,)."""
        if (is_invalid := np.asarray(is_invalid)).any():
            index = int(is_invalid.argmax())
            text = self.cells[column][index].as_py().strip()[:60]
            raise InputError(
                f"{self.path}, row {self.rows[index]}, column {column!r}: "
                f"{repr(text) if text else 'an empty cell'} {cause}."
            )


class Table:
    """The table in the file `path`, whose header has all the `required` column keys."""

    def __init__(self, path: Path, required: Sequence[str]):
        self.path = path
        self._reader = _open_reader(path, required)
        self.delimiter = self._reader.delimiter
        self._indices: dict[str, list[int]] = {}
        for index, name in enumerate(self._reader.header):
            self._indices.setdefault(normalize_column_name(name), []).append(index)
        # The keys of the named columns, in the file's order.
        self.columns = [key for key in self._indices if key]
        # Counted from 1.
        self.unnamed_columns = [index + 1 for index in self._indices.get("", [])]

    def get_name(self, column: str) -> str:
        """Return the name of the column with the key `column`, as the header spells it."""
        return self._reader.header[self._indices[column][0]].strip()

    def iter_batches(self, columns: Sequence[str]) -> Iterator[RowBatch]:
        """Yield the `columns`, without rows in which they are all blank or repeat the header."""
        for column in columns:
            if len(self._indices[column]) > 1:
                raise InputError(
                    f"{self.path}, row {self._reader.header_row}: two columns are named "
                    f"{column!r}. Rename or remove one."
                )
        indices = [self._indices[column][0] for column in columns]
        header = [self.get_name(column) for column in columns]
        row_count = 0
        for rows, cells in self._reader.iter_batches(indices):
            is_data = ~(_match_rows(cells, [""] * len(header)) | _match_rows(cells, header))
            if not is_data.all():
                rows, cells = rows[is_data], [column.filter(is_data) for column in cells]
            if len(rows):
                row_count += len(rows)
                yield RowBatch(self.path, rows, dict(zip(columns, cells, strict=True)))
        if not row_count:
            raise InputError(f"{self.path}: has no rows below its header.")

    def read_row_numbers(self, columns: Sequence[str]) -> np.ndarray:
        """Return the row numbers (rows,) of `iter_batches(columns)`, by reading the file again."""
        return np.concatenate([batch.rows for batch in self.iter_batches(columns)])


def _open_reader(path: Path, required: Sequence[str]) -> TableReader:
    with wrap_read_errors(path):
        check_byte_count(path.stat().st_size, MAX_BYTES, path, "Use an .npz file.")
    match path.suffix.lower():
        case ".parquet" | ".pq":
            return ParquetReader(path, required)
        case ".xlsx" | ".xlsm" | ".xlsb" | ".xls" | ".ods":
            return SpreadsheetReader(path, required)
    return DelimitedReader(path, required, _BATCH_BYTES)


def _match_rows(columns: list[pa.Array], texts: list[str]) -> np.ndarray:
    """Return the mask (rows,) of the rows whose trimmed cells equal `texts`."""
    matches = np.ones(len(columns[0]), bool)
    for column, text in zip(columns, texts, strict=True):
        matches &= np.asarray(pc.equal(pc.ascii_trim_whitespace(column), text))
        if not matches.any():
            break
    return matches
