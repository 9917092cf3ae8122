"""The layout of the work directory, and its lock. Imports no third-party library until locking."""

from functools import cache
from pathlib import Path

lazy from filelock import FileLock, Timeout

from mia.errors import InputError

WORK_DIRECTORY = Path("work")
DATA_DIRECTORY = WORK_DIRECTORY / "data"
BANKS_DIRECTORY = WORK_DIRECTORY / "banks"
# Cached probes of built-in models, so that a run with nothing to do never imports torch.
PROBES_DIRECTORY = WORK_DIRECTORY / "probes"
# One subdirectory per `Plan.key`, with the inputs, outputs and logs of that plan's jobs.
RESULTS_DIRECTORY = WORK_DIRECTORY / "results"
# The directories that each study used in its latest run.
STUDIES_DIRECTORY = WORK_DIRECTORY / "studies"
# The error message of the job that failed first. Other jobs exit when it exists.
FAILURE_FILE = WORK_DIRECTORY / ".failure.txt"


def create_work_directory() -> None:
    """Create `work/`. Refuse a user's own subdirectories, since runs delete files in them."""
    marker = WORK_DIRECTORY / ".mia"
    if marker.exists():
        return
    for name in ("data", "banks", "probes", "results", "studies"):
        if (path := WORK_DIRECTORY / name).exists():
            raise InputError(
                f"{path.absolute()}: was not created by mia. Run from another directory."
            )
    WORK_DIRECTORY.mkdir(exist_ok=True)
    marker.touch()


@cache
def _get_lock(path: Path) -> FileLock:
    """Return one reentrant lock per process: a workflow may import the Snakefile twice."""
    return FileLock(path)


def try_lock_work_directory() -> FileLock | None:
    """Return the acquired lock, or None if another process holds it. Process exit releases it."""
    create_work_directory()
    lock = _get_lock(WORK_DIRECTORY.absolute() / ".lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        return None
    return lock


def make_lock_error() -> InputError:
    return InputError(
        f"Another run is using {WORK_DIRECTORY.absolute()}. "
        "Wait for it, stop it, or use another directory."
    )
