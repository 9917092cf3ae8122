"""Reading of a study's `DataSource` into validated records and report notes."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mia.data.datasets.custom_arrays import MAX_VALUES, read_dataset_npz
from mia.data.datasets.leakage import LEAKING_COLUMN_ADVICE, find_label_copies, find_row_counters
from mia.data.datasets.registry import DatasetSpec, get_dataset_spec
from mia.data.datasets.subset import select_records
from mia.data.formats.npy import check_size
from mia.data.labels import rank_labels
from mia.data.reading import format_list, get_format_suffix, hash_arrays, hash_input_file
from mia.errors import InputError
from mia.study.data_source import DataSource
lazy from mia.data.datasets.custom_table import read_table

_UNSUPPORTED_SUFFIXES = (".npy", ".pt", ".pth", ".pkl", ".h5", ".json", ".rds", ".tar", ".tgz")


@dataclass(frozen=True)
class LabeledRecords:
    """Features `x` (records, *record_shape) and class indices `y` (records,)."""

    x: np.ndarray
    y: np.ndarray
    class_count: int
    source_sha256: str | None = None
    notes: tuple[str, ...] = ()


def list_input_files(source: DataSource) -> list[Path]:
    """Return the user's files that `source` reads. Reject incompatible settings."""
    spec, path = get_dataset_spec(source.name), source.path
    for setting in ("label", "drop_columns", "feature_columns"):
        if spec and getattr(source, setting):
            raise InputError(
                f"'{setting}' names columns of your own table; {source.name} has none."
            )
    if path is None:
        if spec is None:
            raise InputError("The data set 'file' needs a 'path' to an .npz file or a table.")
        return []
    if spec and spec.generate:
        raise InputError(
            f"{path}: this study generates a stand-in and reads no data. Choose a study on "
            "real data, or name the data set 'file' in your study file."
        )
    if not path.is_dir():
        return [path]
    if not (spec and spec.list_files):
        raise InputError(f"{path}: is a directory. Give the data file in it.")
    return spec.list_files(path)


def read_source(source: DataSource, download_directory: Path) -> LabeledRecords:
    """Generate, download or read the records of `source`, after `list_input_files` accepts it.

    Downloads are stored in `download_directory`.
    """
    spec = get_dataset_spec(source.name)
    if spec is None:
        return _read_custom_file(source, Path(str(source.path)))
    if spec.generate:
        x, y = spec.generate(get_record_count(source, spec))
        return LabeledRecords(x, y, spec.class_count, notes=spec.notes)
    return _read_named_dataset(source, spec, download_directory)


def get_record_count(source: DataSource, spec: DatasetSpec) -> int:
    """Return how many records `source` uses of the whole data set that `spec` describes."""
    if spec.generate is None:
        return _limit_record_count(source, spec.record_count)
    record_count = source.records or spec.record_count
    check_size((record_count, *spec.record_shape), MAX_VALUES, spec.title, "values")
    return record_count


def _limit_record_count(source: DataSource, available_count: int) -> int:
    if source.records and source.records > available_count:
        raise InputError(
            f"{source.path or source.name}: has {available_count:,} records, but the study asks "
            f"for {source.records:,}. Lower 'records' or give more data."
        )
    return source.records or available_count


def _read_custom_file(source: DataSource, path: Path) -> LabeledRecords:
    notes: tuple[str, ...] = ()
    feature_names = None
    if path.suffix.lower() == ".npz":
        x, labels = _read_custom_arrays(source, path)
    elif (suffix := get_format_suffix(path)) in _UNSUPPORTED_SUFFIXES:
        raise InputError(
            f"{path}: data is not read from {suffix} files. Give an .npz file with 'x' and 'y' or "
            "a table, or set the data's 'name' if this is a copy of a named data set."
        )
    else:
        x, labels, feature_names, notes = read_table(path, source)
    record_count = _limit_record_count(source, len(x))
    rows, selection = select_records(rank_labels(labels)[0], record_count)
    if record_count < len(x):
        notes += (f"Only {selection} of the file's {len(x):,} records were used.",)
    x, (y, class_names) = x[rows], rank_labels(labels[rows])
    if not 2 <= len(class_names) <= max(2, record_count // 2):
        raise InputError(
            f"{path}: the {record_count:,} records used have {len(class_names):,} distinct labels. "
            "A study needs at least two classes, and several records for a class. Check the labels."
        )
    if x.ndim == 2 and not source.feature_columns and len(copies := find_label_copies(x, y)):
        raise _make_label_copy_error(copies.tolist(), feature_names, path)
    if singletons := [repr(class_names[index]) for index in np.flatnonzero(np.bincount(y) == 1)]:
        notes = (f"Classes with a single record: {format_list(singletons)}.", *notes)
    return LabeledRecords(x, y, len(class_names), hash_input_file(path), notes)


def _read_custom_arrays(source: DataSource, path: Path) -> tuple[np.ndarray, np.ndarray]:
    if source.drop_columns or source.feature_columns:
        raise InputError(
            f"{path}: an .npz file has no named columns for 'drop_columns' or 'feature_columns'. "
            "Remove the setting, and save 'x' with only the features to use."
        )
    x, labels = read_dataset_npz(path)
    if x.ndim == 2 and (counters := find_row_counters(x)):
        raise InputError(
            f"{path}: feature {counters[0]} counts the rows, so a model would learn their order. "
            "Save 'x' without it."
        )
    return x, labels


def _make_label_copy_error(
    indices: list[int], feature_names: list[str] | None, path: Path
) -> InputError:
    """`feature_names` has the column of each feature, or is None for an .npz file."""
    if feature_names is None:
        subject, advice = f"feature {format_list(list(map(str, indices)))}", "Save 'x' without it."
    else:
        names = dict.fromkeys(repr(feature_names[index]) for index in indices)
        subject, advice = f"column {format_list(list(names))}", LEAKING_COLUMN_ADVICE
    return InputError(
        f"{path}, {subject}: is a copy of the label, so a model would have nothing to learn or "
        f"memorise. {advice}"
    )


def _read_named_dataset(
    source: DataSource, spec: DatasetSpec, download_directory: Path
) -> LabeledRecords:
    path = source.path or (spec.download(download_directory) if spec.download else None)
    if path is None:
        raise InputError(f"{spec.title} has no download. Pass a copy with data=PATH.")
    read = spec.read if spec.read and path.suffix.lower() != ".npz" else read_dataset_npz
    x, labels = read(path)
    y = spec.check_copy(x, labels, str(path))
    is_checksummed = spec.verifies_checksums and read is spec.read
    is_official = is_checksummed or hash_arrays(x, y) in spec.content_digests
    record_count = _limit_record_count(source, len(x))
    # The official order is part of a published data set, and none is sorted by label.
    rows, selection = (
        (slice(record_count), f"the first {record_count:,}")
        if is_official
        else select_records(y, record_count)
    )
    notes = list(spec.notes)
    if record_count < spec.record_count:
        # The first records of an unconfirmed copy need not be the first official ones.
        is_unconfirmed_prefix = isinstance(rows, slice) and not is_official
        notes.append(
            "The audited records and the population came from "
            f"{f'{record_count:,}' if is_unconfirmed_prefix else selection} of {spec.title}'s "
            f"{spec.record_count:,} records."
        )
    if not is_official:
        notes.append(
            f"The local copy of {spec.title} was checked for its shape and labels only. If it "
            "has other records than the download, or another order, a rebuild from the download "
            "agrees only within the intervals."
        )
    sha256 = hash_input_file(path) if path.is_file() else None
    return LabeledRecords(x[rows], y[rows], spec.class_count, sha256, tuple(notes))
