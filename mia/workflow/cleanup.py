"""`mia work` and `mia clean`: list the work directory, and remove what no study uses."""

import json
import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from mia.banks.store import list_shards
from mia.errors import InputError
from mia.files import hash_json, write_text_atomically
from mia.study.loader import STUDIES_DIRECTORY
from mia.study.validation import format_unknown_name
from mia.workflow import paths
from mia.workflow.costs import format_size
from mia.workflow.plan import STORE, Plan


def record_usage(plan: Plan, study_file: Path) -> None:
    """Record the directories that `plan` uses, as those of the study in `study_file`."""
    data_directory = paths.DATA_DIRECTORY / plan.data.digest[:16]
    used = [*map(STORE.get_directory, plan.banks), plan.directory, data_directory]
    path = _get_usage_directory(study_file) / f"{plan.study.name}.json"
    write_text_atomically(path, json.dumps([str(directory) for directory in used]))


def describe_work_directory() -> Iterator[str]:
    """Yield a line per directory, with the studies that used it in their latest run."""
    users, sizes = _read_usage(), {path: _measure_size(path) for path in _list_directories()}
    width = max((len(str(directory)) for directory in sizes), default=0)
    for directory, size in sizes.items():
        models = f"{_count_models(directory):,} models" if directory.parent == STORE.root else ""
        names = ", ".join(users.get(directory, ["unused"]))
        yield f"{directory!s:{width}}  {models:>13}  {format_size(size):>9}  {names}"
    unused = format_size(sum(size for directory, size in sizes.items() if directory not in users))
    total = format_size(_measure_size(paths.WORK_DIRECTORY))
    yield f"{paths.WORK_DIRECTORY}/ holds {total}. `mia clean` would free {unused}."


def clean_work_directory(studies: Sequence[str]) -> str:
    """Forget `studies` (names or files), and remove what no study uses. Downloads are kept."""
    if not (lock := paths.try_lock_work_directory()):
        raise paths.make_lock_error()
    try:
        for record in {record for study in studies for record in _find_usage_records(study)}:
            record.unlink()
        unused = set(_list_directories()) - set(_read_usage())
        freed = format_size(sum(map(_measure_size, unused)))
        for directory in unused:
            shutil.rmtree(directory)
    finally:
        lock.release()
    bank_count = sum(directory.parent == STORE.root for directory in unused)
    return f"Removed {bank_count} unused banks, and unused data and results: {freed}."


def _get_usage_directory(study_file: Path) -> Path:
    """Return one directory per study file, since two files may have the same stem."""
    path = study_file.resolve()
    identity = path.stem if path.parent == STUDIES_DIRECTORY.resolve() else os.path.relpath(path)
    return paths.STUDIES_DIRECTORY / hash_json(identity)


def _find_usage_records(study: str) -> list[Path]:
    if records := list(_get_usage_directory(Path(study)).glob("*.json")):
        return records
    all_records = list(paths.STUDIES_DIRECTORY.rglob("*.json"))
    records = [record for record in all_records if record.stem == study]
    if not records:
        names = sorted({record.stem for record in all_records}) or ["(none)"]
        raise InputError(f"{paths.WORK_DIRECTORY}: {format_unknown_name('study', study, names)}")
    if len({record.parent for record in records} - {paths.STUDIES_DIRECTORY}) > 1:
        raise InputError(f"Several studies are named '{study}'. Give the path of the study file.")
    return records


def _read_usage() -> dict[Path, list[str]]:
    users: dict[Path, list[str]] = {}
    for record in sorted(paths.STUDIES_DIRECTORY.rglob("*.json")):
        for directory in json.loads(record.read_bytes()):
            users.setdefault(Path(directory), []).append(record.stem)
    return users


def _list_directories() -> list[Path]:
    roots = {paths.DATA_DIRECTORY: "", STORE.root: "*-", paths.RESULTS_DIRECTORY: ""}
    matches = (path for root in roots for path in root.glob(roots[root] + "[0-9a-f]" * 16))
    return sorted(path for path in matches if path.is_dir())


def _count_models(bank_directory: Path) -> int:
    shards = list_shards(bank_directory)
    return len({index for shard in shards for index in range(shard.start, shard.stop)})


def _measure_size(directory: Path) -> int:
    return sum(path.stat().st_size for path in directory.rglob("*") if path.is_file())
