"""Lazy access to the arrays in .npy and .npz files. Pickled data is never loaded."""

import math
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from mia.data.reading import wrap_read_errors
from mia.errors import InputError


class StoredArray:
    """An array of which only the header has been read. `np.asarray` loads it.

    `open_stream` opens its .npy data of `stored_bytes` bytes. Error messages start with `location`.
    """

    def __init__(self, location: str, open_stream: Callable[[], IO[bytes]], stored_bytes: int):
        self.location = location
        self._open_stream, self._stored_bytes = open_stream, stored_bytes
        with wrap_read_errors(location), open_stream() as stream:
            is_version_1 = npy.read_magic(stream) == (1, 0)
            read_header = npy.read_array_header_1_0 if is_version_1 else npy.read_array_header_2_0
            self._shape, self._is_fortran_order, self.dtype = read_header(stream)
            self._data_offset = stream.tell()

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape. Object arrays raise here, so that an archive may contain unused ones."""
        if self.dtype.hasobject:
            raise InputError(
                f"{self.location}: holds pickled Python objects, which are never loaded "
                "because they can run code. Save it as numbers or text, with .astype(float) or "
                ".astype(str)."
            )
        return self._shape

    def __array__(self, dtype: None = None, copy: None = None) -> np.ndarray:
        with self._open_checked_stream() as stream:
            return npy.read_array(stream, allow_pickle=False)

    def __iter__(self) -> Iterator[np.ndarray]:
        """Yield the slices along the first axis, with one in memory at a time."""
        if self._is_fortran_order:
            # Each slice of an array in Fortran order is not contiguous in the file.
            yield from np.asarray(self)
            return
        size = math.prod(self.shape[1:]) * self.dtype.itemsize
        with self._open_checked_stream() as stream:
            stream.read(self._data_offset)
            for _ in range(self.shape[0]):
                yield np.frombuffer(stream.read(size), self.dtype).reshape(self.shape[1:])

    @contextmanager
    def _open_checked_stream(self) -> Iterator[IO[bytes]]:
        missing_bytes = (
            self._data_offset + math.prod(self.shape) * self.dtype.itemsize - self._stored_bytes
        )
        if missing_bytes > 0:
            raise InputError(
                f"{self.location}: truncated, {missing_bytes:,} bytes short of its shape "
                f"{self.shape}. Copy or save it again."
            )
        with wrap_read_errors(self.location), self._open_stream() as stream:
            yield stream


Array = np.ndarray | StoredArray


def open_npy(path: Path) -> StoredArray:
    """Read the header of the .npy file at `path`."""
    with wrap_read_errors(path):
        return StoredArray(str(path), lambda: path.open("rb"), path.stat().st_size)


@contextmanager
def open_npz(path: Path) -> Iterator[dict[str, StoredArray]]:
    """Yield the arrays of the .npz file at `path` by name, with only their headers read."""
    with wrap_read_errors(path):
        archive = zipfile.ZipFile(path)
    with archive:
        members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
        yield {
            (name := member.filename.removesuffix(".npy")): StoredArray(
                f"{path}, array {name!r}", partial(archive.open, member), member.file_size
            )
            for member in members
        }


def make_missing_arrays_error(
    path: Path, arrays: dict[str, StoredArray], required_names: str
) -> InputError:
    """Return the error for the file `path`, whose `arrays` lack some of `required_names`."""
    present_names = ", ".join(map(repr, arrays)) or "none"
    return InputError(f"{path}: needs the arrays {required_names}, but holds {present_names}.")


def load_numeric_array(array: Array, location: str) -> np.ndarray:
    """Load `array`. Raise `InputError` at `location` unless its dtype is real or boolean."""
    values = np.asarray(array)
    if values.dtype.kind not in "biuf":
        raise InputError(f"{location}: must hold real numbers, but its type is {values.dtype}.")
    return values


def check_size(shape: tuple[int, ...], limit: int, location: str, unit: str) -> None:
    """Raise `InputError` at `location` if `shape` has no elements, or more than `limit`.

    `unit` is the plural noun for the elements in the message.
    """
    size = " by ".join(f"{length:,}" for length in shape)
    if any(length < 1 for length in shape):
        raise InputError(f"{location}: is empty ({size} {unit}).")
    if math.prod(shape) > limit:
        raise InputError(
            f"{location}: {size} {unit} are more than the limit of {limit:,}. Use fewer records."
        )
