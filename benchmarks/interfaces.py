"""Whole commands, start-up included, as a user waits for them."""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.harness import Benchmark, Implementation
from benchmarks.scoring import make_synthetic_margins

ROOT = Path(__file__).parents[1]
SNAKEMAKE = ("snakemake", "--snakefile", ROOT / "Snakefile", "--cores", "all")
QUICK = (*SNAKEMAKE, "--config", "study=quick")
API = "import mia, numpy; mia.audit_arrays(**numpy.load('runs.npz'))"


def make_command_benchmark(
    title: str,
    *arguments: object,
    prepare: Callable[[Path], object] | None = None,
    output_name: str | None = None,
    repeats: int = 3,
) -> Benchmark:
    """Time `python ARGUMENTS` in a new directory. An untimed first run fills the caches.

    The subdirectory `output_name` is removed before each run.
    """
    directory = tempfile.TemporaryDirectory()
    if prepare:
        prepare(Path(directory.name))

    def run() -> None:
        if output_name:
            shutil.rmtree(Path(directory.name, output_name), ignore_errors=True)
        command = [sys.executable, *map(str, arguments)]
        subprocess.run(command, cwd=directory.name, check=True, capture_output=True)

    return Benchmark(title, Implementation("mia-repro", run), repeats=repeats)


def write_runs(model_count: int, record_count: int, directory: Path) -> None:
    margins, keep = make_synthetic_margins(model_count, record_count)
    losses = np.logaddexp(0, -margins, out=margins)
    np.savez(directory / "runs.npz", keep=keep, losses=losses, labels=np.arange(record_count) % 10)


def make_audit_benchmark(
    model_count: int, record_count: int, repeats: int, *options: str
) -> Benchmark:
    command = " ".join(("mia audit", *options))
    title = f"{command}, {model_count} models by {record_count:,} records, with its report"
    arguments = ("-m", "mia", "audit", "runs.npz", "--out", "audit", *options)
    prepare = partial(write_runs, model_count, record_count)
    return make_command_benchmark(
        title, *arguments, prepare=prepare, output_name="audit", repeats=repeats
    )


def copy_default(directory: Path) -> None:
    shutil.copytree(ROOT / "results" / "default", directory / "default")


CASES = {
    "run-help": partial(make_command_benchmark, "mia --help", "-m", "mia", "--help", repeats=9),
    "run-quick": partial(
        make_command_benchmark, "quick, from nothing", "-m", *QUICK, output_name="work"
    ),
    "run-again": partial(make_command_benchmark, "quick, with nothing to do", "-m", *QUICK),
    "run-graph": partial(
        make_command_benchmark,
        "The job graph of purchase100, at the paper's scale",
        *("-m", *SNAKEMAKE, "--dry-run", "--config", "study=purchase100"),
    ),
    "run-report": partial(
        make_command_benchmark,
        "mia report, on default",
        "-m",
        "mia",
        "report",
        "default",
        prepare=copy_default,
    ),
    "run-audit": partial(make_audit_benchmark, 256, 50_000, 3),
    "run-audit-10x": partial(make_audit_benchmark, 256, 500_000, 1),
    "run-audit-all-targets": partial(make_audit_benchmark, 64, 50_000, 1, "--target", "all"),
    "run-api": partial(
        make_command_benchmark,
        "mia.audit_arrays, 256 models by 50,000 records",
        *("-c", API),
        prepare=partial(write_runs, 256, 50_000),
    ),
}
