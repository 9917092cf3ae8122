"""Excel and OpenDocument workbooks, read by Calamine. A formula gives its stored value."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum

from mia.data.formats.header import (
    HEADER_SEARCH_ROWS,
    check_not_data_row,
    is_header,
    make_missing_column_error,
)
from mia.data.reading import check_byte_count, wrap_read_errors
from mia.errors import InputError

# A workbook is held in memory, at many times its compressed size.
MAX_WORKBOOK_BYTES = 500 * 10**6

type Rows = list[list[str]]


class SpreadsheetReader:
    """The one sheet of a workbook that has a header with all the `required` column keys."""

    delimiter = ","

    def __init__(self, path: Path, required: Sequence[str]):
        rows, self.header_row = _select_sheet(_read_sheets(path), required, path)
        self.header, self._rows = rows[self.header_row - 1], rows[self.header_row :]
        location = f"{path}, row {self.header_row}"
        check_not_data_row(self.header, self._rows[:HEADER_SEARCH_ROWS], required, location)

    def iter_batches(self, indices: list[int]) -> Iterator[tuple[np.ndarray, list[pa.Array]]]:
        """Yield the row numbers and the text of the columns at `indices`, as one batch."""
        columns = [pa.array([row[index] for row in self._rows], pa.string()) for index in indices]
        yield np.arange(len(self._rows)) + self.header_row + 1, columns


def _read_sheets(path: Path) -> dict[str, Rows]:
    with wrap_read_errors(path):
        check_byte_count(path.stat().st_size, MAX_WORKBOOK_BYTES, path, "Save it as CSV.")
        try:
            with CalamineWorkbook.from_path(path) as workbook:
                return {
                    sheet.name: _read_rows(workbook, sheet.name, path)
                    for sheet in workbook.sheets_metadata
                    if sheet.typ == SheetTypeEnum.WorkSheet
                }
        except CalamineError as error:
            raise ValueError(error) from error


def _read_rows(workbook: CalamineWorkbook, sheet_name: str, path: Path) -> Rows:
    """Return a sheet's cells as text. A cell that is merged over rows gives its value to each."""
    has_merged_ranges = path.suffix.lower() != ".ods"
    sheet = workbook.get_sheet_by_name(sheet_name, load_merged_cells=has_merged_ranges)
    rows = [list(map(_format_cell, row)) for row in sheet.to_python(skip_empty_area=False)]
    for (top, column), (bottom, _) in sheet.merged_cell_ranges if has_merged_ranges else ():
        for row in rows[top + 1 : bottom + 1]:
            row[column : column + 1] = rows[top][column : column + 1]
    return rows


def _format_cell(value: object) -> str:
    """Return `value` as text. A workbook stores the integer 3 as 3.0, which becomes "3"."""
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def _select_sheet(sheets: dict[str, Rows], required: Sequence[str], path: Path) -> tuple[Rows, int]:
    """Return the rows of the sheet with the table, and its header's row number."""
    header_rows: dict[str, int] = {}
    for name, rows in sheets.items():
        for number, row in enumerate(rows[:HEADER_SEARCH_ROWS], 1):
            if is_header(row, required):
                header_rows.setdefault(name, number)
    if not header_rows:
        candidates = [row for rows in sheets.values() for row in rows[:HEADER_SEARCH_ROWS]]
        raise make_missing_column_error(path, required, candidates)
    if len(header_rows) > 1:
        raise InputError(
            f"{path}: the sheets {', '.join(map(repr, header_rows))} each have a row with "
            f"{', '.join(map(repr, required))}. Save the one with the table as a separate file."
        )
    ((name, header_row),) = header_rows.items()
    return sheets[name], header_row
