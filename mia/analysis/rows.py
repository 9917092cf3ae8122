"""The type of a result row, and the column groups that several tables share."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mia.statistics.decisions import Change
from mia.statistics.intervals import Estimate
from mia.study.paper import ReportedValue

# Values by column name. `mia.results.tables.build_table` checks the names against the schema.
Row = dict[str, Any]


def select_columns(row: Mapping[str, Any], *names: str) -> Row:
    """Return the columns `names` of `row`."""
    return {name: row[name] for name in names}


def build_mean_columns(mean: Estimate) -> Row:
    """Return the columns of `mean`. `low` and `high` are clipped to [0, 1]."""
    low, high = np.clip(mean.get_interval(), 0, 1)
    return {"estimate": mean.value, "low": low, "high": high, "targets": mean.target_count}


def build_delta_columns(delta: Estimate, comparison_count: int) -> Row:
    """Return the columns of `delta`, with one of `comparison_count` joint intervals."""
    low, high = delta.get_interval(comparison_count)
    return {"delta": delta.value, "low": low, "high": high}


def build_change_columns(change: Change) -> Row:
    """Return the columns of `change`."""
    return {"delta": change.delta.value, "low": change.low, "high": change.high}


def build_paper_columns(reported: ReportedValue | None) -> Row:
    """Return the columns of the paper's value `reported`; they are empty if it is None."""
    return {
        "paper_value": reported and reported.value,
        "paper_confirmed": reported and reported.confirmed,
    }
