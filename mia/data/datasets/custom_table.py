"""A custom data set from a table: column selection, encoding, and notes on both."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from mia.data.datasets.columns import Column, TextColumn, check_categories, read_columns
from mia.data.datasets.custom_arrays import MAX_VALUES, compact_features
from mia.data.datasets.leakage import LEAKING_COLUMN_ADVICE, classify_identifier
from mia.data.formats.header import normalize_column_name
from mia.data.formats.npy import check_size
from mia.data.formats.table import Table
from mia.data.labels import normalize_labels
from mia.data.reading import format_list, format_nearest_name
from mia.errors import InputError
from mia.study.data_source import DataSource

_SUMMARY_LABELS = ("total", "totals", "grand total", "sum", "mean", "average")


def read_table(
    path: Path, source: DataSource
) -> tuple[np.ndarray, np.ndarray, list[str], tuple[str, ...]]:
    """Read and encode the columns of the table at `path` that `source` selects.

    Returns the features (records, features) as uint8 or float32, the normalized labels (records,),
    the name of the column that each feature encodes, and notes for the report.
    """
    if source.label is None:
        raise InputError(f"{path}: name its label column with 'label' in the study's 'data'.")
    label = normalize_column_name(source.label)
    table = Table(path, [label])
    selected, exclusions = _select_columns(table, label, source)
    label_texts, columns = read_columns(table, label, selected, MAX_VALUES)
    labels = normalize_labels(
        label_texts,
        f"{path}, column {label!r}",
        lambda record: f"row {table.read_row_numbers([label, *selected])[record]}",
    )
    _check_no_total_row(label_texts, path)
    for key in selected:
        if reason := _get_exclusion_reason(table, key, columns[key], source):
            exclusions[key] = reason
            del columns[key]
        elif isinstance(column := columns[key], TextColumn):
            check_categories(table, key, column, label)
    _check_has_features(table, list(columns))
    named_columns = {table.get_name(key): column for key, column in columns.items()}
    return (
        _encode_columns(list(columns.values()), str(path)),
        labels,
        [name for name, column in named_columns.items() for _ in range(column.width)],
        (
            _describe_selection(table, label, named_columns, exclusions),
            *_describe_encoding(named_columns),
        ),
    )


def _select_columns(
    table: Table, label: str, source: DataSource
) -> tuple[list[str], dict[str, str]]:
    """Return the keys of the columns to read, in the file's order, and why others are excluded."""
    dropped = _get_keys(table, source.drop_columns, "drop_columns")
    features = _get_keys(table, source.feature_columns, "feature_columns")
    if conflicts := features & (dropped | {label}):
        raise InputError(
            f"{table.path}: 'feature_columns' lists {table.get_name(min(conflicts))!r}, which is "
            "the label or is in 'drop_columns'. Remove it from one of them."
        )
    keys = [key for key in table.columns if key != label]
    exclusions = {
        key: "in drop_columns" if key in dropped else "not in feature_columns"
        for key in keys
        if key in dropped or (features and key not in features)
    }
    selected = [key for key in keys if key not in exclusions]
    _check_has_features(table, selected)
    return selected, exclusions


def _get_keys(table: Table, names: Sequence[str], setting: str) -> set[str]:
    for name in names:
        if normalize_column_name(name) not in table.columns:
            raise InputError(
                f"{table.path}: '{setting}' lists {name!r}, but the header has no such column."
                + format_nearest_name(name, [table.get_name(key) for key in table.columns])
            )
    return {normalize_column_name(name) for name in names}


def _check_no_total_row(label_texts: np.ndarray, path: Path) -> None:
    last_label = str(label_texts[-1])
    if last_label.lower().rstrip(":") in _SUMMARY_LABELS and (label_texts == last_label).sum() == 1:
        raise InputError(f"{path}: the last row, {last_label!r}, is not a record. Remove it.")


def _check_has_features(table: Table, keys: list[str]) -> None:
    if not keys:
        raise InputError(
            f"{table.path}: has no feature: every column but the label is empty, an identifier "
            "or in 'drop_columns'."
        )


def _get_exclusion_reason(table: Table, key: str, column: Column, source: DataSource) -> str | None:
    """Return why the column `key` is excluded, or None. Raise for a probable identifier."""
    if column.missing_count == len(column.values):
        return "empty"
    if source.feature_columns:
        return None
    name = table.get_name(key)
    verdict = classify_identifier(name, column.values, is_text=isinstance(column, TextColumn))
    if verdict == "probable":
        raise InputError(
            f"{table.path}, column {name!r}: looks like an identifier, from which a model would "
            f"learn the row order or the identity of a record. {LEAKING_COLUMN_ADVICE}"
        )
    return "an index or identifier" if verdict == "certain" else None


def _encode_columns(columns: list[Column], location: str) -> np.ndarray:
    shape = (len(columns[0].values), sum(column.width for column in columns))
    check_size(shape, MAX_VALUES, location, "values after one-hot encoding")
    parts = [compact_features(column.encode_features(), location).T for column in columns]
    return np.ascontiguousarray(np.concatenate(parts).T)


def _describe_selection(
    table: Table, label: str, columns: dict[str, Column], exclusions: dict[str, str]
) -> str:
    names_by_reason: dict[str, list[str]] = {}
    for key, reason in exclusions.items():
        names_by_reason.setdefault(reason, []).append(repr(table.get_name(key)))
    if table.unnamed_columns:
        names_by_reason["no name"] = [f"column {number}" for number in table.unnamed_columns]
    excluded = [f"{format_list(names)} ({reason})" for reason, names in names_by_reason.items()]
    return (
        f"The label is the column {table.get_name(label)!r}. Columns used as features "
        f"({len(columns):,}): {format_list([repr(name) for name in columns])}. "
        f"Columns left out: {'; '.join(excluded) or 'none'}."
    )


def _describe_encoding(columns: dict[str, Column]) -> Iterator[str]:
    encoded, imputed = [], []
    for name, column in columns.items():
        if isinstance(column, TextColumn):
            missing = ", one for missing cells" if column.missing_count else ""
            encoded.append(f"{name!r} ({column.width:,}{missing})")
        elif column.missing_count:
            imputed.append(f"{name!r} ({column.missing_count:,})")
    if encoded:
        yield f"Text columns were one-hot encoded (category counts): {format_list(encoded)}."
    if imputed:
        yield (
            "Missing numbers were imputed with their column's median and marked by an indicator "
            f"feature (row counts): {format_list(imputed)}."
        )
