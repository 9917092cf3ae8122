"""Import a user's function, and report its exceptions without a traceback."""

import importlib
import sys
import sysconfig
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mia.errors import InputError

_LIBRARY_DIRECTORIES = (
    Path(__file__).parent,
    *(Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")),
)


def import_function(reference: str) -> Callable[..., Any]:
    """Return the function `package.module:function`, also from the working directory."""
    module_name, _, function_name = reference.partition(":")
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    return getattr(importlib.import_module(module_name), function_name)


@contextmanager
def wrap_user_errors(
    reference: str, action: str, *, kind: str = "Model", advice: str = ""
) -> Iterator[None]:
    """Turn an exception into an `InputError` that names the user's last line in its traceback.

    The message starts with "`kind` `reference` cannot `action`", and ends with `advice`.
    """
    try:
        yield
    except InputError, MemoryError:
        raise
    except (Exception, SystemExit) as error:
        locations = [
            f" ({Path(frame.filename).name}, line {frame.lineno}: {frame.line})"
            for frame in traceback.extract_tb(error.__traceback__)
            if frame.line
            and not any(map(Path(frame.filename).is_relative_to, _LIBRARY_DIRECTORIES))
        ]
        raise InputError(
            f"{kind} {reference} cannot {action}: {type(error).__name__}: {error}"
            + "".join(locations[-1:])
            + (advice and f".{advice}")
        ) from error
