"""The content of provenance.json. It includes no user name and no absolute path."""

import json
import platform
import shlex
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

from mia.banks.store import BankKey, iter_covering_shards
from mia.data.datasets.registry import get_dataset_spec
from mia.study.validation import ROOT
from mia.workflow.environment import IS_CHECKOUT, get_processor_name
from mia.workflow.plan import STORE, Plan
lazy from mia.report.citation import SourceRevision

# The year of this version's release, for an installation without git history.
RELEASE_YEAR = 2027
# The first release recorded no `year`.
_FIRST_RELEASE_YEAR = 2027
SCORING_LIBRARIES = ("mia-repro", "numpy", "pandas", "scipy", "snakemake")
REPORT_LIBRARIES = ("mia-repro", "jinja2", "matplotlib", "typst")
# The command-line flags whose names differ from their keyword arguments.
_AUDIT_FLAGS = {"alphas": "alpha", "fprs": "fpr", "attacks": "attack"}


def describe_study(plan: Plan, scoring_seconds: float, thread_count: int) -> dict[str, Any]:
    banks = [_describe_bank(key, model_count) for key, model_count in plan.banks.items()]
    settings = plan.study.model_dump(mode="json")
    settings["data"]["path"] = plan.study.data.path and plan.study.data.path.name
    return {
        **_describe_software(SCORING_LIBRARIES),
        "command": _format_command(plan),
        "settings": settings,
        "seed": plan.study.seed,
        "data": plan.data.model_dump(mode="json", exclude={"notes", "credit"}),
        "code": {"training": plan.training_code_hashes, "scoring": plan.scoring_code_hash},
        "hardware": {
            "training": sorted({name for bank in banks for name in bank["hardware"]}),
            "scoring": get_processor_name(),
            "scoring_threads": thread_count,
        },
        "compute_seconds": {
            "training": round(sum(bank["seconds"] for bank in banks), 1),
            "scoring": round(scoring_seconds, 1),
        },
        "banks": banks,
    }


def describe_audit(command: list[str], data_digest: str, seconds: float) -> dict[str, Any]:
    return {
        **_describe_software(SCORING_LIBRARIES),
        "command": shlex.join(command),
        "data": {"digest": data_digest},
        "hardware": {"scoring": get_processor_name()},
        "compute_seconds": {"scoring": round(seconds, 1)},
        "banks": [],
    }


def format_audit_options(options: Mapping[str, Any]) -> list[str]:
    """Return the `mia audit` arguments for the keyword arguments `options` of `audit_path`.

    A sequence or mapping repeats its flag, a path is reduced to its name, and None is omitted.
    """
    arguments = []
    for name, option in options.items():
        flag = "--" + _AUDIT_FLAGS.get(name, name).replace("_", "-")
        if isinstance(option, Mapping):
            option = [f"{key}={value}" for key, value in option.items()]
        for value in option if isinstance(option, list | tuple) else [option]:
            if value is not None:
                arguments += [flag, value.resolve().name if isinstance(value, Path) else str(value)]
    return arguments


def describe_report() -> dict[str, Any]:
    """A report has its own entry, since it may be rendered later and on another machine."""
    return {"report": _describe_software(REPORT_LIBRARIES)}


def read_source_revision(path: Path) -> SourceRevision | None:
    """Return the revision that computed the results, or None if `path` does not record one."""
    with suppress(FileNotFoundError, ValueError, KeyError, TypeError):
        provenance = json.loads(path.read_bytes())
        return SourceRevision(
            version=provenance["versions"].get("mia-repro"),
            year=int(provenance.get("year", _FIRST_RELEASE_YEAR)),
            commit=provenance["commit"],
            is_dirty=bool(provenance["dirty"]),
        )
    return None


def _describe_software(libraries: tuple[str, ...]) -> dict[str, Any]:
    commit, is_dirty, year = _get_commit()
    versions = {"python": platform.python_version()}
    for name in libraries:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return {"commit": commit, "dirty": is_dirty, "year": year, "versions": versions}


def _get_commit() -> tuple[str | None, bool | None, int]:
    """Return the commit of the checkout or of a git install, its dirty flag and its year."""
    with suppress(OSError, subprocess.CalledProcessError, KeyError, metadata.PackageNotFoundError):
        if not IS_CHECKOUT:
            source = metadata.distribution("mia-repro").read_text("direct_url.json")
            return json.loads(source or "{}")["vcs_info"]["commit_id"], False, RELEASE_YEAR
        if (ROOT / ".git").exists():
            changes = _run_git("status", "--porcelain", "--untracked-files=no", "--", ":!results")
            commit, date = _run_git("log", "-1", "--no-show-signature", "--format=%H %cs").split()
            return commit, bool(changes), int(date[:4])
    return None, None, RELEASE_YEAR


def _run_git(*arguments: str) -> str:
    command = ["git", "--no-optional-locks", "-C", str(ROOT), *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()


def _matches_official_download(plan: Plan) -> bool:
    """Return whether the data set's download gives the same records as `plan.data`."""
    spec = get_dataset_spec(plan.data.name)
    if not (spec and spec.download):
        return False
    # `digest` covers only the selected records. An unconfirmed copy is identified by its note.
    is_official = plan.data.digest in spec.content_digests or not any(
        note.startswith("The local copy of") for note in plan.data.notes
    )
    download_record_count = min(plan.study.data.records or spec.record_count, spec.record_count)
    # A whole copy has the download's records in some order, and its note says what that implies.
    is_whole = plan.data.records == spec.record_count
    return (is_official or is_whole) and plan.data.records == download_record_count


def _format_command(plan: Plan) -> str:
    excluded_options = {"out", "data"} if _matches_official_download(plan) else {"out"}
    options = plan.options.model_dump(exclude_none=True, exclude=excluded_options)
    options |= {key: Path(options[key]).name for key in ("study", "data") if key in options}
    settings = (f"{k}={value}" for k, value in (options | {"device": plan.study.device}).items())
    return shlex.join(["snakemake", "--cores", "all", "--config", *settings])


def _describe_bank(key: BankKey, model_count: int) -> dict[str, Any]:
    bank, ranges = key.bank, list(iter_covering_shards(STORE.list_valid_shards(key), model_count))
    assert bank.recipe
    seconds = sum(
        shard.header["seconds"] * (stop - start) / (shard.stop - shard.start)
        for shard, start, stop in ranges
    )
    return {
        "key": key.name,
        "models": model_count,
        **bank.model_dump(mode="json", exclude={"recipe"}, exclude_none=True),
        "model": bank.recipe.model,
        **bank.recipe.model_dump(include={"epochs"}),
        "seconds": round(seconds, 2),
        "hardware": sorted({shard.header["hardware"] for shard, _, _ in ranges}),
        "torch": sorted({shard.header["torch"] for shard, _, _ in ranges}),
    }
