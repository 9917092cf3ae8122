"""Parquet files. Arrow reads them, and converts their values to text without loss."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from mia.data.formats.header import is_header, make_missing_column_error
from mia.data.reading import wrap_read_errors
from mia.errors import InputError

_BATCH_CELLS = 2**22
_PANDAS_INDEX = re.compile(r"__index_level_\d+__")


class ParquetReader:
    """A Parquet file that has all the `required` column keys. Its rows count from 1."""

    delimiter = ","
    header_row = 0

    def __init__(self, path: Path, required: Sequence[str]):
        self._path = path
        with wrap_read_errors(path):
            self._names = pyarrow.parquet.read_schema(path).names
        self.header = ["" if _PANDAS_INDEX.fullmatch(name) else name for name in self._names]
        if not is_header(self.header, required):
            raise make_missing_column_error(path, required, [self.header])

    def iter_batches(self, indices: list[int]) -> Iterator[tuple[np.ndarray, list[pa.Array]]]:
        """Yield the row numbers and the text of the columns at `indices`, a batch at a time."""
        names, start = [self._names[index] for index in indices], 1
        with wrap_read_errors(self._path), pyarrow.parquet.ParquetFile(self._path) as file:
            for batch in file.iter_batches(max(1, _BATCH_CELLS // len(names)), columns=names):
                columns = [self._convert_to_text(batch[name], name) for name in names]
                yield np.arange(start, start + batch.num_rows), columns
                start += batch.num_rows

    def _convert_to_text(self, values: pa.Array, name: str) -> pa.Array:
        if pa.types.is_float32(values.type) or pa.types.is_float16(values.type):
            # The shortest text of a float32 denotes a different float64.
            values = values.cast(pa.float64())
        try:
            return values.cast(pa.string()).fill_null("")
        except (pa.ArrowNotImplementedError, pa.ArrowInvalid) as error:
            raise InputError(
                f"{self._path}, column {name!r}: has the type {values.type}, but a cell must be "
                "one number or text. Split the column, or list it in 'drop_columns'."
            ) from error
