"""Purchase100: rows of a label from 1 to 100 and 600 bits, with no header."""

import tarfile
import urllib.request
from http.client import HTTPException
from pathlib import Path, PurePosixPath
from typing import IO

import numpy as np
lazy import pyarrow.csv

from mia.data.reading import check_byte_count, find_first_index, wrap_read_errors
from mia.errors import InputError
from mia.files import write_atomically

URLS = (
    "https://github.com/privacytrustlab/datasets/raw/master/dataset_purchase.tgz",
    "https://www.comp.nus.edu.sg/~reza/files/dataset_purchase.tgz",
)
FEATURE_COUNT = 600
CLASS_COUNT = 100

_MEMBER = "dataset_purchase"
_MAX_BYTES = 10**9
_TIMEOUT_SECONDS = 30


def download_archive(directory: Path) -> Path:
    """Return the archive's path in `directory`. If absent, download and validate it first."""
    archive = directory / f"{_MEMBER}.tgz"
    if archive.exists():
        return archive
    failures = []
    for url in URLS:
        try:
            with write_atomically(archive) as temporary_path:
                _download_file(url, temporary_path)
            return archive
        except (OSError, HTTPException, InputError) as error:
            failures.append(f"{url} ({error})")
    raise InputError(
        f"Purchase100 could not be downloaded from {' or '.join(failures)}. Fetch {archive.name} "
        "from one of these URLs and pass it with data=PATH."
    )


def _download_file(url: str, path: Path) -> None:
    """Write the content of `url` to `path`. Raise `InputError` if it is not Purchase100."""
    with urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
        path.write_bytes(response.read())
    try:
        read_dataset(path)
    except InputError as error:
        raise InputError(str(error).removeprefix(f"{path}: ")) from error


def read_dataset(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Return bits (records, 600) and class indices (records,) from `path`.

    `path` is the published archive, or the file extracted from it.
    """
    with wrap_read_errors(path):
        if not tarfile.is_tarfile(path):
            with path.open("rb") as file:
                return _parse_rows(file, path.stat().st_size, path)
        with tarfile.open(path) as archive:
            for member in archive:
                is_match = member.isfile() and PurePosixPath(member.name).name == _MEMBER
                if is_match and (stream := archive.extractfile(member)):
                    return _parse_rows(stream, member.size, path)
    raise InputError(f"{path}: the archive holds no file named {_MEMBER}.")


def _parse_rows(file: IO[bytes], byte_count: int, path: Path) -> tuple[np.ndarray, np.ndarray]:
    names = [str(column) for column in range(1 + FEATURE_COUNT)]
    check_byte_count(byte_count, _MAX_BYTES, path, "It cannot be Purchase100.")
    try:
        table = pyarrow.csv.read_csv(
            pyarrow.BufferReader(file.read()),
            pyarrow.csv.ReadOptions(column_names=names, block_size=2**23, use_threads=False),
            convert_options=pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pyarrow.uint8()), null_values=[]
            ),
        )
    except pyarrow.ArrowInvalid as error:
        raise InputError(
            f"{path}: is not Purchase100, whose rows are a label and 600 bits, or is truncated "
            f"({str(error)[:100]!r})."
        ) from error
    columns = np.array([column.to_numpy() for column in table.columns])
    if (is_invalid := (columns[0] < 1) | (columns[0] > CLASS_COUNT)).any():
        (row,) = find_first_index(is_invalid)
        raise InputError(f"{path}: row {row + 1} has the label {columns[0, row]}, not 1 to 100.")
    return np.ascontiguousarray(columns[1:].T), columns[0].astype(np.int64) - 1
