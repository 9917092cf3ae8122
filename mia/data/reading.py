"""What all readers use: missing values, read errors, size limits, digests and message parts."""

import difflib
import hashlib
import lzma
import tarfile
import tokenize
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from mia.errors import InputError
from mia.files import hash_file

# Lower-case, stripped texts that are missing values in any column, and never a class.
MISSING_MARKERS = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "\\n", "?")
# Missing only among numbers: "none" and "-" are ordinary categories.
MISSING_NUMBER_MARKERS = (*MISSING_MARKERS, "none", "missing", "-", "--", "–", "—", ".")

_MAX_LISTED_ITEMS = 30
# zipfile raises RuntimeError for corrupt flags; NumPy parses a header as Python source.
_CORRUPT_FILE_ERRORS = (
    ValueError,
    EOFError,
    lzma.LZMAError,
    RuntimeError,
    SyntaxError,
    tokenize.TokenError,
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
)


@contextmanager
def wrap_read_errors(location: Path | str) -> Iterator[None]:
    """Convert I/O and parsing errors to an `InputError` that starts with `location`."""
    try:
        yield
    except InputError:
        raise
    except FileNotFoundError as error:
        raise InputError(f"{location}: no such file or directory.") from error
    except OSError as error:
        raise InputError(f"{location}: cannot be read ({error.strerror or error}).") from error
    except _CORRUPT_FILE_ERRORS as error:
        raise InputError(
            f"{location}: truncated, corrupt or of another format ({error}). Copy or save it again."
        ) from error


def check_byte_count(byte_count: int, limit: int, path: Path, advice: str) -> None:
    """Raise `InputError` with `advice` if the `byte_count` of the file `path` exceeds `limit`."""
    if byte_count > limit:
        raise InputError(f"{path}: holds more than the limit of {limit:,} bytes. {advice}")


def get_format_suffix(path: Path) -> str:
    """Return the extension of `path` in lower case, ignoring a final ".gz"."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def hash_input_file(path: Path) -> str:
    """Return the SHA-256 of the file at `path`. Raise `InputError` if it cannot be read."""
    with wrap_read_errors(path):
        return hash_file(path)


def hash_arrays(*arrays: np.ndarray) -> str:
    """Return the SHA-256 of the dtypes, shapes and values of `arrays`, in C order."""
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(f"{array.dtype.name}{array.shape}".encode())
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def format_nearest_name(name: str, names: Iterable[str]) -> str:
    """Return a space and a sentence with the item of `names` most similar to `name`, or ""."""
    matches = difflib.get_close_matches(name, list(names), n=1, cutoff=0)
    return f" The nearest is {matches[0][:60]!r}." if matches else ""


def format_list(items: Sequence[str]) -> str:
    """Join `items` with commas. A long list shows its first and last ones, and counts the rest."""
    if len(items) > _MAX_LISTED_ITEMS:
        items = [*items[:10], f"… ({len(items) - 15:,} more)", *items[-5:]]
    return ", ".join(items)


def find_first_index(mask: np.ndarray) -> tuple[int, ...]:
    """Return the index of the first true value of `mask`, with one integer per axis."""
    return tuple(int(index) for index in np.unravel_index(mask.argmax(), mask.shape))
