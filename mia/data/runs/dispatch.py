"""Selection of the reader for a path of runs."""

from pathlib import Path

from mia.data.reading import get_format_suffix, wrap_read_errors
from mia.data.runs import model_directories, npz, privacy_meter
from mia.data.runs.container import Runs
from mia.errors import InputError
lazy from mia.data.runs.long_table import read_long_table

_FORMATS_HINT = (
    "Give a directory of the authors, LiRA or lira-pytorch (a subdirectory with keep.npy for each "
    "model), a Privacy Meter log directory (with models/ and signals/), an .npz file, or a table "
    "(.csv, .csv.gz, .parquet or .xlsx)."
)
_UNSUPPORTED_SUFFIXES = (".npy", ".pt", ".pth", ".pkl", ".zip", ".tgz", ".tar")


def read_runs(path: Path) -> Runs:
    """Read the runs at `path`, with the reader that its extension or its entries select."""
    with wrap_read_errors(path):
        path.stat()
        if path.is_dir():
            return _read_directory(path)
    if path.name.endswith(privacy_meter.SIGNALS_SUFFIX):
        return privacy_meter.read_log(path)
    if path.suffix.lower() == ".npz":
        return npz.read_npz(path)
    if (suffix := get_format_suffix(path)) in _UNSUPPORTED_SUFFIXES:
        raise InputError(f"{path}: runs are not read from {suffix} files. {_FORMATS_HINT}")
    return read_long_table(path)


def _read_directory(path: Path) -> Runs:
    if privacy_meter.is_log_directory(path):
        return privacy_meter.read_log(path)
    if model_directories.list_model_directories(path):
        return model_directories.read_model_directories(path)
    nested_masks = sorted(path.glob("*/*/keep.npy"))
    hint = f"Did you mean {nested_masks[0].parents[1]}?" if nested_masks else _FORMATS_HINT
    raise InputError(f"{path}: holds no runs. {hint}")
