"""Write results to a directory, and read them back."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype
lazy import pyarrow
lazy import pyarrow.csv

from mia.errors import InputError
from mia.results.gitignore import extend_gitignore
from mia.results.migration import FORMAT_1_TABLES, migrate_format_1
from mia.results.schema import FORMAT, TABLES, ResultMetadata, Results
from mia.results.tables import get_columns
from mia.study.validation import validate_settings

_TOP_LEVEL_TABLES = ("metrics", "claims", "effects", "auc_diff")
_PRIVATE_MODE = 0o600
# With several targets, records.csv is written only if a spreadsheet can hold it.
MAX_RECORD_ROWS = 2**20 - 1
# A spreadsheet runs a cell that starts with one of these, unless an apostrophe comes first.
_FORMULA_PATTERN = r"^(?=['=+\-@\t\r])"


def _get_table_path(directory: Path, name: str) -> Path:
    return directory / ("" if name in _TOP_LEVEL_TABLES else "data") / f"{name}.csv"


def write_results(results: Results, directory: Path) -> None:
    """Write `results` into `directory`, which is created if it is missing."""
    (directory / "data").mkdir(parents=True, exist_ok=True)
    # Results of an earlier format are written as they were read, so that their id stays.
    facts = results.facts.model_dump_json(indent=1, exclude_unset=results.stored_tables is not None)
    (directory / "results.json").write_text(facts + "\n", "utf-8")
    for name, table in (results.stored_tables or results.tables).items():
        escaped = table.assign(setup=table["setup"].str.replace(_FORMULA_PATTERN, "'", regex=True))
        escaped.to_csv(_get_table_path(directory, name), index=False, lineterminator="\n")
    if results.scores:
        _write_private_files(results, results.scores, directory)


def get_private_files(facts: ResultMetadata) -> tuple[str, ...]:
    """Return the names of the files that hold per-record membership, for results of `facts`."""
    target_count = facts.setups[0].targets
    is_small = target_count == 1 or target_count * facts.data.records <= MAX_RECORD_ROWS
    return ("scores.npz", "records.csv") if facts.kind == "audit" and is_small else ("scores.npz",)


def _write_private_files(results: Results, scores: dict[str, np.ndarray], directory: Path) -> None:
    names = get_private_files(results.facts)
    extend_gitignore(directory, [f"/{name}".encode() for name in names])
    for name in names:
        # The mode is set before any content is written, on an existing file too.
        (directory / name).touch(_PRIVATE_MODE)
        (directory / name).chmod(_PRIVATE_MODE)
    np.savez(directory / "scores.npz", allow_pickle=False, **scores)
    if "records.csv" in names:
        _write_records(results, directory / "records.csv")


def _write_records(results: Results, path: Path) -> None:
    """Write one target's rows at a time. With several targets, the first column is `target`."""
    target_count = results.facts.setups[0].targets
    with path.open("wb") as file:
        for target in range(target_count):
            records = results.records(target)
            if target_count > 1:
                records.insert(0, "target", target)
            options = pyarrow.csv.WriteOptions(include_header=not target)
            # Ten times as fast as pandas on these many floats.
            pyarrow.csv.write_csv(_build_escaped_table(records), file, options)


def _build_escaped_table(records: pd.DataFrame) -> pyarrow.Table:
    texts = {
        name: records[name].astype(str).str.replace(_FORMULA_PATTERN, "'", regex=True)
        for name in records
        if name == "record" or not is_numeric_dtype(records[name])
    }
    return pyarrow.Table.from_pandas(records.assign(**texts), preserve_index=False)


def read_results(path: Path | str, *, with_scores: bool = True) -> Results:
    """Read the result directory at `path`. Tables of format 1 are migrated in memory.

    Without `with_scores`, the per-record scores are not loaded. No report needs them.
    """
    directory = Path(path)
    try:
        facts = _read_metadata(directory / "results.json")
        names = FORMAT_1_TABLES if facts.format == 1 else TABLES
        tables = {name: _read_table(directory, name, facts) for name in names}
        scores_path = directory / "scores.npz"
        scores = dict(np.load(scores_path)) if with_scores and scores_path.exists() else None
    except InputError:
        raise
    except (OSError, ValueError, KeyError) as error:
        raise InputError(f"{directory}: incomplete result directory: {error}") from None
    results = Results(facts, tables, scores)
    return migrate_format_1(results) if facts.format == 1 else results


def _read_metadata(path: Path) -> ResultMetadata:
    content = json.loads(path.read_bytes())
    if content["format"] > FORMAT:
        raise InputError(f"{path}: format {content['format']} needs a newer release of mia-repro.")
    return validate_settings(ResultMetadata, content, path)


def _read_table(directory: Path, name: str, facts: ResultMetadata) -> pd.DataFrame:
    columns = get_columns(name, facts)
    dtypes = {
        key: column.dtype for key, column in columns.items() if column.first_format <= facts.format
    }
    na_values = {column: [""] for column, dtype in dtypes.items() if dtype is not str}
    table = pd.read_csv(
        _get_table_path(directory, name),
        dtype=dtypes,
        keep_default_na=False,
        na_values=na_values,
    )[list(dtypes)]
    return table.assign(setup=table["setup"].str.removeprefix("'"))
