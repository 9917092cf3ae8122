"""The data set cache: arrays stored by content digest, which training jobs memory-map."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from filelock import FileLock

from mia.data.datasets.registry import get_dataset_spec
from mia.data.datasets.sources import get_record_count, list_input_files, read_source
from mia.data.reading import hash_arrays, hash_input_file, wrap_read_errors
from mia.files import hash_json, list_source_files, write_atomically, write_text_atomically
from mia.study.data_source import DataSource
from mia.study.recipe import InputScaling
from mia.study.validation import Settings

# The digest of a data set that has not been downloaded or generated yet.
PLACEHOLDER_DIGEST = "0" * 64

_ARRAY_NAMES = ("x", "y", "mean", "minimum", "scale")


class DataInfo(Settings):
    """The metadata of a data set. Its field names are stored in plans and results."""

    name: str
    title: str
    stand_in: bool
    credit: str
    records: int
    record_shape: tuple[int, ...]
    classes: int
    # SHA-256 of the records and labels, independent of the source file's format and path.
    digest: str
    # SHA-256 of the one file that was read, if there was one.
    source_sha256: str | None
    # Sentences for the report's limits.
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Dataset:
    """Records and labels, with the statistics of each feature or channel (the last axis)."""

    info: DataInfo
    # Read-only uint8 or float32: (records, features) or (records, height, width, channels).
    x: np.ndarray
    y: np.ndarray
    mean: np.ndarray
    minimum: np.ndarray
    # The inverse of the range; 1 for a constant feature.
    scale: np.ndarray

    def get_scaling(self, input_scaling: InputScaling) -> tuple[np.ndarray, np.ndarray]:
        """Return `(offset, scale)` such that a model's input is `(x - offset) * scale`.

        Both are (features,) or (channels,). `input_scaling` is the recipe's setting.
        """
        if input_scaling == "none":
            return np.zeros_like(self.mean), np.ones_like(self.scale)
        return self.mean if input_scaling == "centered" else self.minimum, self.scale


def prepare_dataset(source: DataSource, cache_directory: Path) -> DataInfo:
    """Download, generate or read `source`, and store it in `cache_directory` unless cached."""
    manifest_path = _get_manifest_path(source, cache_directory)
    if info := _read_manifest(manifest_path, cache_directory):
        return info
    with FileLock(cache_directory / ".lock"):
        return _read_manifest(manifest_path, cache_directory) or _store_dataset(
            source, manifest_path, cache_directory
        )


def describe_dataset(source: DataSource, cache_directory: Path) -> DataInfo:
    """Return the metadata of `source` without downloading or generating it.

    A local file is read and stored in `cache_directory`. A named data set that is not cached gets
    the size in its `DatasetSpec` and `PLACEHOLDER_DIGEST`.
    """
    spec = get_dataset_spec(source.name)
    if source.path is not None or spec is None:
        return prepare_dataset(source, cache_directory)
    if info := _read_manifest(_get_manifest_path(source, cache_directory), cache_directory):
        return info
    return DataInfo(
        name=source.name,
        title=spec.title,
        stand_in=spec.generate is not None,
        credit=spec.credit,
        records=get_record_count(source, spec),
        record_shape=spec.record_shape,
        classes=spec.class_count,
        digest=PLACEHOLDER_DIGEST,
        source_sha256=None,
        notes=(),
    )


def load_dataset(info: DataInfo, cache_directory: Path) -> Dataset:
    """Load the data set `info` from `cache_directory`, with `x` memory-mapped."""
    x_path, *other_paths = _get_array_paths(info, cache_directory)
    with wrap_read_errors(x_path.parent):
        return Dataset(info, np.load(x_path, mmap_mode="r"), *map(np.load, other_paths))


def _get_array_paths(info: DataInfo, cache_directory: Path) -> list[Path]:
    return [cache_directory / info.digest[:16] / f"{name}.npy" for name in _ARRAY_NAMES]


def _get_manifest_path(source: DataSource, cache_directory: Path) -> Path:
    """Return the path of the `DataInfo` of `source`, keyed by settings, input files and code."""
    paths = list_input_files(source) + list_source_files(Path(__file__).parent, ["**/*.py"])
    key = hash_json(
        source.model_dump(exclude={"path"}),
        [(path.name, hash_input_file(path)) for path in paths],
        source.path is None,
    )
    return cache_directory / "sources" / f"{key}.json"


def _read_manifest(manifest_path: Path, cache_directory: Path) -> DataInfo | None:
    """Return the `DataInfo` at `manifest_path`, or None if it or one of its arrays is missing."""
    if not manifest_path.exists():
        return None
    info = DataInfo.model_validate_json(manifest_path.read_bytes())
    return info if all(path.exists() for path in _get_array_paths(info, cache_directory)) else None


def _store_dataset(source: DataSource, manifest_path: Path, cache_directory: Path) -> DataInfo:
    """Write the arrays of `source`, then `manifest_path`. The caller holds the cache's lock."""
    # A killed process leaves its temporary file behind.
    for stale_path in cache_directory.glob("*/*.partial"):
        stale_path.unlink()
    records = read_source(source, cache_directory / "downloads")
    spec = get_dataset_spec(source.name)
    info = DataInfo(
        name=source.name,
        title=spec.title if spec else Path(str(source.path)).name,
        stand_in=bool(spec and spec.generate),
        credit=spec.credit if spec else "The user's own data",
        records=len(records.x),
        record_shape=records.x.shape[1:],
        classes=records.class_count,
        digest=hash_arrays(records.x, records.y),
        source_sha256=records.source_sha256,
        notes=records.notes,
    )
    arrays = (records.x, records.y, *_compute_scaling(records.x))
    for path, array in zip(_get_array_paths(info, cache_directory), arrays, strict=True):
        with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
            np.save(file, array)
    write_text_atomically(manifest_path, info.model_dump_json())
    return info


def _compute_scaling(x: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the mean, minimum and inverse range of each feature or channel of `x`."""
    # Reducing over records first keeps NumPy's inner loops long.
    shape = (-1, x.shape[-1])
    mean = x.mean(axis=0, dtype=np.float64).reshape(shape).mean(axis=0)
    minimum = x.min(axis=0).reshape(shape).min(axis=0)
    value_range = x.max(axis=0).reshape(shape).max(axis=0).astype(np.float64) - minimum
    scale = 1 / np.where(value_range >= np.finfo(np.float32).tiny, value_range, 1)
    return mean.astype(np.float32), minimum.astype(np.float32), scale.astype(np.float32)
