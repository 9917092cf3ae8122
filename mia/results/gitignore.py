"""The .gitignore of a result directory. Imports no third-party library."""

from collections.abc import Iterable
from pathlib import Path

from mia.files import write_atomically


def extend_gitignore(directory: Path, patterns: Iterable[bytes]) -> None:
    """Append the `patterns` that the .gitignore of `directory` lacks, and keep its other lines."""
    path = directory / ".gitignore"
    lines = path.read_bytes().splitlines() if path.exists() else []
    if missing := [pattern for pattern in patterns if pattern not in lines]:
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(b"\n".join([*lines, *missing, b""]))
