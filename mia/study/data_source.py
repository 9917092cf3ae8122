"""The `data` settings of a study."""

from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator, Field

from mia.study.validation import Settings, convert_to_list

MAX_RECORDS = 10**9


ColumnNames = Annotated[tuple[str, ...], BeforeValidator(convert_to_list)]


class DataSource(Settings):
    """A named data set, downloaded unless `path` holds a copy, or a user-supplied `file`."""

    # `file`, or a key of `mia.data.datasets.registry.DATASETS`.
    name: str
    path: Path | None = None
    # The label column of a table.
    label: str | None = None
    # Columns of a table that are not features.
    drop_columns: ColumnNames = ()
    # The only features of a table, used even if they look like identifiers or copy the label.
    feature_columns: ColumnNames = ()
    # Use only this many records: the first ones, unless their classes are unrepresentative.
    records: int | None = Field(None, ge=1, le=MAX_RECORDS)
