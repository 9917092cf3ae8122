"""Build data frames that have the schema's columns and dtypes, before storage and after."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from mia.results.schema import DISCREPANCY_COLUMNS, METRIC_COLUMNS, TABLES, Column, ResultMetadata
from mia.statistics.metric_specs import get_metric_spec

# Finer than any interval, and coarse enough to hide floating-point differences between machines.
DECIMALS = 8


def get_columns(table_name: str, facts: ResultMetadata) -> dict[str, Column]:
    """Return the columns of `table_name` by name, with the discrepancies and metrics of `facts`."""
    columns = {"setup": Column(str)}
    for key, column in TABLES[table_name].items():
        if key == METRIC_COLUMNS:
            specs = map(get_metric_spec, facts.metrics)
            columns |= {spec.name: Column(column.dtype, spec.needs_threshold) for spec in specs}
        else:
            names = facts.discrepancies.by_id if key == DISCREPANCY_COLUMNS else [key]
            columns |= dict.fromkeys(names, column)
    return columns


def build_table(
    table_name: str, rows: Sequence[Mapping[str, Any]], facts: ResultMetadata
) -> pd.DataFrame:
    """Return `rows` as the table `table_name` of results with the metadata `facts`.

    Raises ValueError if a row has an unknown column, or lacks one that is not optional.
    """
    columns = get_columns(table_name, facts)
    required_names = {name for name, column in columns.items() if not column.is_optional}
    for names in set(map(frozenset, rows)):
        if not required_names <= names <= columns.keys():
            raise ValueError(
                f"a row of the table {table_name} has the unknown columns "
                f"{sorted(names - columns.keys())}, and lacks {sorted(required_names - names)}."
            )
    return pd.DataFrame(
        {name: _build_series([row.get(name) for row in rows], columns[name]) for name in columns}
    )


def _build_series(values: list[Any], column: Column) -> pd.Series:
    if column.dtype is float:
        # Adding zero turns -0.0 into 0.0.
        return pd.Series(np.array(values, float).round(DECIMALS) + 0.0)
    if column.dtype is str or column.dtype is bool:
        values = [value or column.dtype() for value in values]
    return pd.Series(values, dtype=column.dtype)
