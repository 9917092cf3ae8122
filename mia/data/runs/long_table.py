"""Runs as a table with one row per model and record. No order in the file has any effect."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mia.data.formats.cells import NameCollector, NumberParser, parse_booleans
from mia.data.formats.table import RowBatch, Table
from mia.data.labels import normalize_labels, rank_labels
from mia.data.reading import find_first_index, format_nearest_name
from mia.data.runs import margins, signals
from mia.data.runs.container import Runs, build_runs, check_margin_count
from mia.data.runs.names import find_default_target, get_natural_sort_key
from mia.errors import InputError

_REQUIRED = ("model", "record", "member")
# In order of precedence.
_SIGNAL_COLUMNS = ("loss", "probability", "probabilities")


@dataclass(frozen=True)
class _RowLayout:
    """The position of each table row in a (models, records) array."""

    table: Table
    # The keys of the columns that were read.
    columns: list[str]
    models: list[str]
    records: list[str]
    # Per row: the model's index times the number of records, plus the record's index.
    cells: np.ndarray

    def arrange_values(self, values: np.ndarray) -> np.ndarray:
        """Return `values` (rows,) as an array (models, records)."""
        arranged = np.empty_like(values)
        arranged[self.cells] = values
        return arranged.reshape(len(self.models), len(self.records))

    def check_complete(self) -> None:
        """Raise `InputError` unless each (model, record) pair has exactly one row."""
        size = len(self.models) * len(self.records)
        if len(self.cells) == size:
            is_filled = np.zeros(size, bool)
            is_filled[self.cells] = True
            if is_filled.all():
                return
        present, counts = np.unique(self.cells, return_counts=True)
        if counts.max() > 1:
            cell = present[np.argmax(counts > 1)]
            first_row, second_row = self.get_row_numbers(self.cells == cell)[:2]
            raise InputError(
                f"{self.table.path}, rows {first_row} and {second_row}: "
                f"{self.describe_cell(cell)} are repeated. Keep one row for each pair."
            )
        cell = np.count_nonzero(present == np.arange(len(present)))
        raise InputError(
            f"{self.table.path}: has no row for {self.describe_cell(cell)} (missing pairs: "
            f"{size - len(present):,} of {size:,}). Every model needs a row for every record; "
            "check also that the file is not truncated."
        )

    def describe_cell(self, cell: int | np.integer) -> str:
        """Return the names of the model and the record at the flat index `cell`."""
        model, record = divmod(int(cell), len(self.records))
        return f"model {self.models[model]!r} and record {self.records[record]!r}"

    def get_row_numbers(self, row_mask: np.ndarray) -> np.ndarray:
        """Return the file's row numbers of the rows in `row_mask` (rows,)."""
        return self.table.read_row_numbers(self.columns)[row_mask]


def read_long_table(path: Path) -> Runs:
    """Read the table at `path`, which has one row per model and record."""
    table = Table(path, _REQUIRED)
    signal, columns = _select_columns(table)
    names, members, values = _read_columns(table, columns, signal)
    layout = _build_row_layout(table, columns, names)
    labels, label_names = _read_labels(layout, names["label"]) if "label" in names else (None, ())
    values, location = layout.arrange_values(values), f"{path}, column {signal!r}"
    result = margins.read_record_signals(
        values, location, are_losses=signal == "loss", labels=labels, model_names=layout.models
    )
    return build_runs(
        source=str(path),
        margins=result[..., None],
        keep=layout.arrange_values(members),
        model_names=tuple(layout.models),
        default_target=find_default_target(layout.models),
        record_names=np.array(layout.records),
        labels=labels,
        label_names=label_names,
    )


def _select_columns(table: Table) -> tuple[str, list[str]]:
    """Return the key of the signal's column, and the keys of all columns to read."""
    signal = next((column for column in _SIGNAL_COLUMNS if column in table.columns), None)
    if signal is None:
        hint = format_nearest_name("loss", set(table.columns) - {*_REQUIRED, "label"})
        raise InputError(
            f"{table.path}: the header has no column 'loss'.{hint} Name the column of "
            "cross-entropy losses 'loss', or that of the true label's probabilities 'probability'."
        )
    columns = [*_REQUIRED, signal, *{"label"} & set(table.columns)]
    for column in columns:
        # pandas renames the second of two equal headers in this way.
        if f"{column}.1" in table.columns:
            raise InputError(
                f"{table.path}: has the columns {column!r} and '{column}.1', a renamed duplicate. "
                "Remove one."
            )
    return signal, columns


def _read_columns(
    table: Table, columns: list[str], signal: str
) -> tuple[dict[str, NameCollector], np.ndarray, np.ndarray]:
    """Return the columns of names, and each row's membership and value in the column `signal`."""
    names: dict[str, NameCollector] = {
        column: NameCollector(column, may_be_empty=column == "label")
        for column in ("model", "record", "label")
        if column in columns
    }
    parser, members, values = NumberParser(table.delimiter), [], []
    for batch in table.iter_batches(columns):
        for column in names.values():
            column.add_batch(batch)
        members.append(parse_booleans(batch, "member"))
        values.append(parser.parse_column(batch, signal))
        _check_signal_range(batch, signal, values[-1])
    parser.check_decimal_marks(str(table.path))
    return names, np.concatenate(members), np.concatenate(values)


def _check_signal_range(batch: RowBatch, signal: str, values: np.ndarray) -> None:
    if signal == "loss":
        cause = "is negative, which no cross-entropy loss is. Negate log-probabilities"
        batch.raise_if_invalid(signal, values < 0, cause)
        batch.raise_if_invalid(
            signal, values > signals.MAX_OUTPUT, "is the loss of a diverged model"
        )
    else:
        batch.raise_if_invalid(
            signal, (values < 0) | (values > 1), "is not a probability from 0 to 1"
        )


def _build_row_layout(
    table: Table, columns: list[str], names: dict[str, NameCollector]
) -> _RowLayout:
    models, cells = _sort_names_naturally(names["model"])
    records, record_indices = _sort_names_naturally(names["record"])
    check_margin_count((len(models), len(records)), str(table.path))
    # The limit on the counts keeps this inside int32.
    cells *= len(records)
    cells += record_indices
    layout = _RowLayout(table, columns, models, records, cells)
    layout.check_complete()
    return layout


def _sort_names_naturally(column: NameCollector) -> tuple[list[str], np.ndarray]:
    """Return the distinct names of `column`, "run2" before "run10", and each row's index."""
    names, indices = column.build_index()
    order = sorted(range(len(names)), key=lambda index: get_natural_sort_key(names[index]))
    return [names[index] for index in order], np.argsort(order).astype(np.int32)[indices]


def _read_labels(
    layout: _RowLayout, column: NameCollector
) -> tuple[np.ndarray | None, tuple[str, ...]]:
    texts, indices = column.build_index()
    location = f"{layout.table.path}, column 'label'"

    def describe_first_row(text: int) -> str:
        return f"row {layout.get_row_numbers(indices == text)[0]}"

    if texts == [""]:
        return None, ()
    if "" in texts:
        raise InputError(
            f"{location}, {describe_first_row(texts.index(''))}: an empty cell needs a value."
        )
    classes, names = rank_labels(normalize_labels(np.array(texts), location, describe_first_row))
    labels = layout.arrange_values(classes.astype(np.int32)[indices])
    if (is_different := labels != labels[0]).any():
        model, record = find_first_index(is_different)
        pair = np.isin(layout.cells, (record, model * len(layout.records) + record))
        rows, (first, other) = layout.get_row_numbers(pair), (texts[text] for text in indices[pair])
        raise InputError(
            f"{location}, rows {rows[0]} and {rows[1]}: record {layout.records[record]!r} has the "
            f"labels {first!r} and {other!r}. Give its true class, the same for every model."
        )
    return labels[0].astype(np.int64), names
