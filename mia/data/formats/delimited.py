"""Delimited text, plain or compressed. Arrow parses it, a batch at a time."""

import csv
import io
import lzma
import zipfile
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.csv

from mia.data.formats.header import (
    HEADER_SEARCH_ROWS,
    check_not_data_row,
    is_header,
    make_missing_column_error,
)
from mia.data.reading import check_byte_count, wrap_read_errors
from mia.errors import InputError

# For .zip and .xz files, which are decompressed in memory.
MAX_DECOMPRESSED_BYTES = 4 * 10**9

_DELIMITERS = ",;\t|"
_STREAMED_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}


class DelimitedReader:
    """A text file whose header is its first row with all the `required` column keys."""

    def __init__(self, path: Path, required: Sequence[str], batch_bytes: int):
        self._path, self._batch_bytes = path, batch_bytes
        self._content = (
            _decompress_in_memory(path) if path.suffix.lower() in (".xz", ".zip") else None
        )
        lines = self._read_first_lines()
        self.delimiter, self.header_row = _find_header(lines, required, path)
        header_line, *lines_below = lines[self.header_row - 1 :]
        self._has_rows = bool(lines_below)
        self._data_offset = len("".join(lines[: self.header_row]).encode())
        rows = [_split_line(line, self.delimiter) for line in lines_below]
        rows = [row for row in rows if "".join(row).strip()]
        self.header = _align_header(header_line, rows, self.delimiter)
        check_not_data_row(self.header, rows, required, f"{path}, row {self.header_row}")
        self._blank_rows: list[int] = []
        self._ragged_row: pyarrow.csv.InvalidRow | None = None

    def iter_batches(self, indices: list[int]) -> Iterator[tuple[np.ndarray, list[pa.Array]]]:
        """Yield the row numbers and the text of the columns at `indices`, a batch at a time."""
        self._blank_rows.clear()
        parsed_count = 0
        for batch in self._parse_batches(indices) if self._has_rows else ():
            yield self._get_row_numbers(parsed_count, batch.num_rows), batch.columns
            parsed_count += batch.num_rows

    def _open_stream(self) -> pa.NativeFile:
        if self._content is not None:
            return pa.BufferReader(self._content)
        codec = _STREAMED_CODECS.get(self._path.suffix.lower())
        return pa.input_stream(str(self._path), compression=codec)

    def _read_first_lines(self) -> list[str]:
        """Return the lines that may be the header, and as many again below them."""
        with (
            wrap_read_errors(self._path),
            io.TextIOWrapper(self._open_stream(), "utf-8", newline="") as file,
        ):
            try:
                lines = iter(lambda: file.readline(self._batch_bytes), "")
                return list(islice(lines, 2 * HEADER_SEARCH_ROWS))
            except UnicodeDecodeError as error:
                raise _make_encoding_error(self._path) from error

    def _parse_batches(self, indices: list[int]) -> Iterator[pa.RecordBatch]:
        names = [str(index) for index in range(len(self.header))]
        with wrap_read_errors(self._path), self._open_stream() as file:
            file.read(self._data_offset)
            try:
                # Without threads Arrow knows the number of a ragged row.
                yield from pyarrow.csv.open_csv(
                    file,
                    pyarrow.csv.ReadOptions(
                        column_names=names, block_size=self._batch_bytes, use_threads=False
                    ),
                    pyarrow.csv.ParseOptions(
                        delimiter=self.delimiter,
                        newlines_in_values=True,
                        ignore_empty_lines=False,
                        invalid_row_handler=self._handle_ragged_row,
                    ),
                    pyarrow.csv.ConvertOptions(
                        column_types=dict.fromkeys(names, pa.string()),
                        include_columns=[names[index] for index in indices],
                    ),
                )
            except pa.ArrowInvalid as error:
                raise self._convert_error(error) from error

    def _handle_ragged_row(self, row: pyarrow.csv.InvalidRow) -> str:
        if row.text.replace(self.delimiter, "").strip(" \t\x1a"):
            self._ragged_row = row
            return "error"
        self._blank_rows.append(row.number)
        return "skip"

    def _get_row_numbers(self, parsed_count: int, row_count: int) -> np.ndarray:
        """Return the numbers of a batch's `row_count` rows, counting skipped blank rows."""
        ordinals = np.arange(parsed_count + 1, parsed_count + row_count + 1)
        next_kept = np.array(self._blank_rows, np.int64) - np.arange(len(self._blank_rows))
        return self.header_row + ordinals + np.searchsorted(next_kept, ordinals, side="right")

    def _convert_error(self, error: Exception) -> Exception:
        if row := self._ragged_row:
            return InputError(
                f"{self._path}, row {self.header_row + row.number}: should have "
                f"{row.expected_columns} cells but has {row.actual_columns}: {row.text[:60]!r}. "
                f"The file may be truncated, or a value with {self.delimiter!r} may need quotes."
            )
        return _make_encoding_error(self._path) if "UTF8" in str(error) else ValueError(error)


def _decompress_in_memory(path: Path) -> bytes:
    """Return the content of a .zip or .xz file, which Arrow cannot stream."""
    content = io.BytesIO()
    with wrap_read_errors(path), _open_compressed_file(path) as file:
        while chunk := file.read(2**24):
            content.write(chunk)
            check_byte_count(content.tell(), MAX_DECOMPRESSED_BYTES, path, "Decompress it first.")
    return content.getvalue()


def _open_compressed_file(path: Path) -> IO[bytes]:
    if path.suffix.lower() == ".xz":
        return lzma.open(path)
    # An open member keeps the file open after the archive is closed.
    with zipfile.ZipFile(path) as archive:
        names = [n for n in archive.namelist() if not (n.endswith("/") or "__MACOSX/" in n)]
        if len(names) != 1:
            raise InputError(f"{path}: holds {len(names):,} files. Extract the one with the table.")
        return archive.open(names[0])


def _make_encoding_error(path: Path) -> InputError:
    return InputError(f"{path}: is not UTF-8 text. Save it as 'CSV UTF-8'.")


def _split_line(line: str, delimiter: str) -> list[str]:
    try:
        text = io.StringIO(line.lstrip("\ufeff"))
        return next(csv.reader(text, delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:
        # A wide row under the wrong delimiter is one overlong cell.
        return []


def _find_header(lines: list[str], required: Sequence[str], path: Path) -> tuple[str, int]:
    """Return the delimiter and the header's row number."""
    candidates = []
    for row, line in enumerate(lines[:HEADER_SEARCH_ROWS], 1):
        for delimiter in _DELIMITERS:
            candidates.append(cells := _split_line(line, delimiter))
            if is_header(cells, required):
                return delimiter, row
    # Any sentence splits at spaces, so this applies only to row 1, where `write.table` has it.
    if len(lines) > 1:
        cells, first_row = (_split_line(line, " ") for line in lines[:2])
        if abs(len(first_row) - len(cells)) <= 1:
            candidates.append(cells)
            if is_header(cells, required):
                return " ", 1
    raise make_missing_column_error(path, required, candidates)


def _align_header(line: str, rows: list[list[str]], delimiter: str) -> list[str]:
    """Return the names in the header `line`, one for each cell of `rows`; "" for no name."""
    # NumPy's `savetxt` writes its header as a comment.
    header = _split_line(line.removeprefix("# ") if delimiter == " " else line, delimiter)
    if not rows:
        return header
    if (line.lstrip("\ufeff").startswith('"') or delimiter.isspace()) and _has_row_names(
        rows, len(header)
    ):
        return ["", *header]
    # A delimiter may end the header or every row.
    width = len(rows[0])
    if "".join(header[width:] + rows[0][len(header) :]).strip():
        return header
    return (header + [""] * width)[:width]


def _has_row_names(rows: list[list[str]], name_count: int) -> bool:
    """Return whether `rows` start with a unique name that has no header cell, as R writes them."""
    return (
        all(len(row) == name_count + 1 for row in rows)
        and any(row[-1].strip() for row in rows)
        and len({row[0] for row in rows}) == len(rows)
    )
