"""Copy finished files into a result directory. Imports no third-party library.

A result directory is published from two parts, `results` and `report`. Each part is a directory
with a manifest of its files' SHA-256. The published provenance.json records the directory's
`owner`, the managed `files` of each part, and their `sha256`. Format-1 directories of the first
release have no `owner` and no `sha256`.
"""

import json
import os
import shlex
import shutil
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NamedTuple

from mia.errors import InputError
from mia.files import hash_file, hash_json, write_atomically, write_text_atomically
from mia.results.gitignore import extend_gitignore

FORMAT = 1
PROVENANCE = "provenance.json"
MANIFEST = ".manifest.json"
# The terminal text, stored with the report so that printing it loads no results.
FINDINGS = ".findings.txt"
MAIN_FILES = {
    "results": ("results.json", "metrics.csv", "claims.csv", "effects.csv"),
    "report": ("report.html", "report.md", "report.pdf", "citation.bib"),
}
OVERWRITE_HINT = "or replace it with --overwrite (overwrite=true in Snakemake's --config)"

type Parts = Mapping[str, Path]


class Destination(NamedTuple):
    """A result directory, and who writes to it. `owner` is None for `mia report`."""

    directory: Path
    owner: dict[str, str] | None = None
    overwrite: bool = False


def make_owner(kind: str, source: Path | str, directory: Path) -> dict[str, str]:
    """Identify a `study` or an `audit` by `source`: its file, or a built-in study's name.

    The id hashes the path relative to the result `directory`, so it survives moving or cloning the
    project and reveals no directory name.
    """
    if isinstance(source, str):
        return {"kind": kind, "name": source, "id": "built-in"}
    relative_path = os.path.relpath(source.resolve(), directory.resolve())
    return {"kind": kind, "name": source.resolve().name, "id": hash_json(relative_path)}


def write_manifest(part: Path) -> None:
    paths = sorted(path for path in part.rglob("*") if path.is_file())
    digests = {path.relative_to(part).as_posix(): hash_file(path) for path in paths}
    (part / MANIFEST).write_text(json.dumps(digests), encoding="utf-8")


def is_intact(part: Path) -> bool:
    """Return whether the directory `part` has a manifest, and every file matches it."""
    with suppress(OSError, ValueError):
        digests = json.loads((part / MANIFEST).read_bytes())
        return all(hash_file(part / name) == digest for name, digest in digests.items())
    return False


def is_published(directory: Path, parts: Parts) -> bool:
    """Return whether `directory` already has the files and the provenance of all `parts`."""
    with suppress(OSError, ValueError):
        provenance = json.loads((directory / PROVENANCE).read_bytes())
        return not _find_changed_files(directory, parts) and all(
            json.loads((part / PROVENANCE).read_bytes()).items() <= dict(provenance).items()
            for part in parts.values()
        )
    return False


def check_destination(destination: Destination, parts: Parts) -> None:
    """Raise InputError if publishing `parts`, which need not exist yet, would lose anything."""
    directory, owner, overwrite = destination
    nearest = next(path for path in (directory, *directory.absolute().parents) if path.exists())
    if not nearest.is_dir():
        raise InputError(f"{nearest}: is a file, so the results cannot go to {directory}.")
    provenance = _read_provenance(destination)
    if overwrite or is_published(directory, parts):
        return
    if owner and "results" in provenance["files"] and not _is_owner(owner, provenance):
        previous = provenance.get("owner")
        description = (
            f"another {previous['kind']} ({previous['name']})" if previous else "another run"
        )
        raise InputError(
            f"{directory}: holds the results of {description}. Choose another directory with "
            f"--out (out=DIR in Snakemake's --config), {OVERWRITE_HINT}."
        )
    retained_files = () if "results" in parts else provenance["files"].get("results", ())
    # New results also replace or remove the report.
    for name in _list_managed(provenance) - set(retained_files):
        _check_unedited(directory / name, name, provenance)
    names = {name for part in parts for name in MAIN_FILES[part] if not parts[part].exists()}
    for name in (names | set(_find_changed_files(directory, parts))) - _list_managed(provenance):
        if (directory / name).exists():
            raise _make_unmanaged_error(directory / name)


def publish_parts(destination: Destination, parts: Parts) -> None:
    """Copy the files of `parts` that differ, and remove managed files that they no longer have.

    Without the part `results`, the published results stay. Without `report`, the published report
    stays only if the results are unchanged.
    """
    directory = destination.directory
    for part in parts.values():
        if not is_intact(part):
            raise InputError(f"{part}: a file is corrupt. Run the same command again.")
    check_destination(destination, parts)
    for path in (part / ".gitignore" for part in parts.values()):
        if path.exists():
            extend_gitignore(directory, path.read_bytes().splitlines())
    if is_published(directory, parts) and not destination.overwrite:
        return
    previous, changed = _read_provenance(destination), _find_changed_files(directory, parts)
    keeps_other_part = "results" not in parts or not (changed or "report" in parts)
    provenance = dict(previous) if keeps_other_part else {"format": FORMAT, "files": {}}
    digests = dict(previous.get("sha256", {}))
    for name, part in parts.items():
        provenance |= json.loads((part / PROVENANCE).read_bytes())
        provenance["files"] = provenance["files"] | {name: list(_read_digests(part))}
        digests |= _read_digests(part)
    managed = _list_managed(provenance)
    provenance["sha256"] = {name: digests[name] for name in sorted(managed & digests.keys())}
    provenance |= {"owner": destination.owner} if destination.owner else {}
    provenance.pop("replaced_sha256", None)
    _replace_files(directory, provenance, changed, _list_managed(previous) - managed)


def read_summary(directory: Path, parts: Parts) -> str:
    """Return the terminal text for the `parts` that were published to `directory`."""
    if "report" not in parts:
        return f"The results are in {directory}. `mia report` renders them."
    findings = (parts["report"] / FINDINGS).read_text(encoding="utf-8")
    return f"\n{findings}\n\nThe report is {directory / 'report.html'}"


def list_invalid_notes(directory: Path) -> list[str]:
    """Return the texts of the notes that void the results published in `directory`."""
    notes = json.loads((directory / "results.json").read_bytes())["notes"]
    return [note["text"] for note in notes if note["kind"] == "invalid"]


def _replace_files(
    directory: Path, provenance: dict[str, Any], changed: Mapping[str, Path], stale: set[str]
) -> None:
    """Copy every file before renaming any, so that a full disk leaves `directory` unchanged."""
    existing = (name for name in changed if (directory / name).exists())
    replaced = {"replaced_sha256": {name: hash_file(directory / name) for name in existing}}
    with ExitStack() as renames:
        # The stack renames in reverse order, so the final provenance is last.
        final_path = renames.enter_context(write_atomically(directory / PROVENANCE))
        final_path.write_text(json.dumps(provenance, indent=1, allow_nan=False) + "\n", "utf-8")
        for name, source in changed.items():
            mode = source.stat().st_mode & 0o777
            shutil.copyfile(source, renames.enter_context(write_atomically(directory / name, mode)))
        # Accepts both versions of each file, so that an interrupted copy can be resumed.
        write_text_atomically(directory / PROVENANCE, json.dumps(provenance | replaced))
        for name in stale:
            if (directory / name).resolve().is_relative_to(directory.resolve()):
                (directory / name).unlink(missing_ok=True)


def _read_digests(part: Path) -> dict[str, str]:
    """Return the SHA-256 of each file that `part` publishes, by relative path."""
    digests = json.loads((part / MANIFEST).read_bytes()) if part.exists() else {}
    return {name: digests[name] for name in digests if name != PROVENANCE and name[0] != "."}


def _find_changed_files(directory: Path, parts: Parts) -> dict[str, Path]:
    """Return the source of each file that is missing, differs, or is less private than it."""
    changed = {}
    for part in parts.values():
        for name, digest in _read_digests(part).items():
            source, target = part / name, directory / name
            is_same = target.is_file() and hash_file(target) == digest
            if not is_same or (_is_private(source) and not _is_private(target)):
                changed[name] = source
    return changed


def _is_private(path: Path) -> bool:
    return not path.stat().st_mode & 0o077


def _is_owner(owner: Mapping[str, str], provenance: Mapping[str, Any]) -> bool:
    if "owner" in provenance:
        return provenance["owner"] == owner
    # Without a recorded owner, only the command names the study or the audited input.
    command = shlex.split(provenance.get("command", ""))
    if owner["kind"] == "study":
        return f"study={owner['name']}" in command
    return command[:3] == ["mia", "audit", owner["name"]]


def _check_unedited(path: Path, name: str, provenance: Mapping[str, Any]) -> None:
    expected = [provenance.get(key, {}).get(name) for key in ("sha256", "replaced_sha256")]
    if expected[0] and path.is_file() and hash_file(path) not in expected:
        raise InputError(
            f"{path}: was edited after mia wrote it, and would be overwritten. "
            f"Move or rename it, {OVERWRITE_HINT}."
        )


def _read_provenance(destination: Destination) -> dict[str, Any]:
    path = destination.directory / PROVENANCE
    try:
        provenance = json.loads(path.read_bytes())
        _list_managed(provenance)
        is_newer = provenance["format"] > FORMAT
    except FileNotFoundError, ValueError, KeyError, TypeError, AttributeError:
        if path.exists() and not destination.overwrite:
            raise _make_unmanaged_error(path) from None
        return {"format": FORMAT, "files": {}}
    if is_newer:
        raise InputError(
            f"{path}: format={provenance['format']} is newer than the supported format={FORMAT}. "
            "Upgrade mia-repro to change this directory."
        )
    return provenance


def _list_managed(provenance: Mapping[str, Any]) -> set[str]:
    return {name for names in provenance["files"].values() for name in names}


def _make_unmanaged_error(path: Path) -> InputError:
    return InputError(
        f"{path}: is not one of mia's results, and would be overwritten. "
        f"Move it, choose another directory for the results, {OVERWRITE_HINT}."
    )
