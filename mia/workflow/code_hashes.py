"""Hashes of the source files behind each stage's cache key."""

from collections.abc import Iterable, Mapping

from mia.banks.source_hash import hash_model_source, hash_source_files, list_user_sources
from mia.files import hash_file, hash_json, list_source_files
from mia.study.validation import ROOT
from mia.workflow.environment import PACKAGE_DIRECTORY

# Glob patterns, relative to the package.
SCORING_CODE = (
    *("../reference_code_compat/*.py", "analysis/**/*.py", "attacks/**/*.py", "audit_data.py"),
    *("results/**/*.py", "study/**/*.py", "banks/store.py", "workflow/evaluation.py"),
    *("workflow/plan.py", "workflow/provenance.py", "scoring/**/*.py", "statistics/**/*.py"),
    "user_code.py",
)
DATA_CODE = ("data/**/*.py",)
PROBE_CODE = ("training/fingerprint.py", "training/probe.py")
REPORT_CODE = ("report/**/*", "workflow/outputs.py")


def hash_files(patterns: Iterable[str]) -> str:
    """Hash the bytes of the package's files that match `patterns`."""
    return hash_json(*map(hash_file, list_source_files(PACKAGE_DIRECTORY, patterns)))


def hash_training_code(models: Iterable[str]) -> dict[str, str]:
    """Return a hash for each model name. Comments and layout do not affect it."""
    return {model: hash_model_source(model) for model in models}


def hash_attack_code(attacks: Mapping[str, str]) -> dict[str, str]:
    """Return a hash of the user's source files for each of `attacks`, `module:function` by name."""
    return {
        name: hash_source_files(list_user_sources(function, kind="Attack"))
        for name, function in attacks.items()
    }


def hash_scoring_code() -> str:
    """Hashes bytes: parsing these many files would slow down every run by half a second."""
    definitions = list_source_files(ROOT, ("discrepancies.yaml", "workflow/paper.yaml"))
    return hash_json(hash_files(SCORING_CODE), *map(hash_file, definitions))
