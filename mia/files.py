"""Atomic writes and hashes. Imports the standard library only."""

import hashlib
import json
import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

# A smaller file can be written, hashed and written again within the resolution of its timestamps.
MIN_CACHED_BYTES = 2**26
_digests: dict[tuple[int, ...], str] = {}


@contextmanager
def write_atomically(path: Path, mode: int = 0o666) -> Iterator[Path]:
    """Yield an empty temporary file that replaces `path` if the block raises no exception.

    The file has the permissions `mode`, less the umask, before any content is written.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f"{uuid.uuid4().hex}.partial")
    try:
        temporary_path.touch(mode)
        yield temporary_path
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_text_atomically(path: Path, text: str) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8")


def hash_file(path: Path) -> str:
    """Return the SHA-256 of the file's content, in hexadecimal.

    A large file is hashed once per process, until its size or one of its timestamps changes.
    """
    with path.open("rb") as file:
        status = os.fstat(file.fileno())
        key = status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
        if status.st_size < MIN_CACHED_BYTES:
            return hashlib.file_digest(file, "sha256").hexdigest()
        if key not in _digests:
            _digests[key] = hashlib.file_digest(file, "sha256").hexdigest()
        return _digests[key]


def hash_json(*values: object) -> str:
    """Return 16 hexadecimal digits of the SHA-256 of the JSON-serializable `values`."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:16]


def list_source_files(root: Path, patterns: Iterable[str]) -> list[Path]:
    """Return the files under `root` that match the glob `patterns`, without bytecode caches.

    Raises FileNotFoundError if a pattern matches nothing: a cache key would silently omit it.
    """
    paths = []
    for pattern in patterns:
        matches = [path for path in sorted(root.glob(pattern)) if path.is_file()]
        if not matches:
            raise FileNotFoundError(f"{root}: no source file matches '{pattern}'.")
        paths += [path for path in matches if "__pycache__" not in path.parts]
    return paths
