"""A copy of the checkout, in which the real workflow runs."""

import compileall
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

ROOT = Path(__file__).parents[2]
SOURCES = ("mia", "reference_code_compat", "workflow", "profiles")
SHELL_METACHARACTER_NAME = """it's a "checkout" $HOME"""
TINY_STUDY = """\
extends: default
title: A tiny trial
device: cpu
data: {records: 3000}
recipe: {batch_size: 64}
train_sizes: [300, 400]
n_models: [16, 8]
targets: 3
distilled_targets: 3
leave_out: {members: 20, group: 10, models: 4}
reseeded: 4
"""


@dataclass
class Checkout:
    path: Path

    @classmethod
    def copy_sources(cls, parent):
        path = parent / SHELL_METACHARACTER_NAME
        for name in SOURCES:
            shutil.copytree(ROOT / name, path / name)
        for name in ("Snakefile", "discrepancies.yaml"):
            shutil.copy(ROOT / name, path)
        (path / "tiny.yaml").write_text(TINY_STUDY)
        # Numba then compiles each kernel once, for all copies and for the unit tests.
        for cache in {file.parent / "__pycache__" for file in path.rglob("*kernels.py")}:
            shutil.rmtree(cache, ignore_errors=True)
            (shared_cache := ROOT / cache.relative_to(path)).mkdir(exist_ok=True)
            cache.symlink_to(shared_cache)
        # With PYTHONDONTWRITEBYTECODE set, every job would compile the package again.
        compileall.compile_dir(path / "mia", quiet=1)
        return cls(path)

    def copy_to(self, parent):
        return Checkout(shutil.copytree(self.path, parent / self.path.name, symlinks=True))

    def build_command(self, *arguments, cores=1, **config):
        config = {"study": "tiny.yaml"} | config
        settings = [f"{key}={value}" for key, value in config.items() if value]
        command = [sys.executable, "-P", "-m", "snakemake", "--cores", str(cores), *arguments]
        return [*command, "--config", *settings] if settings else command

    def run_snakemake(self, *arguments, succeeds=True, **config):
        """Run Snakemake, and return its stdout and stderr."""
        process = subprocess.run(
            self.build_command(*arguments, **config),
            cwd=self.path,
            env=os.environ | {"PYTHONPATH": str(self.path)},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert (process.returncode == 0) == succeeds, process.stdout
        assert "Traceback" not in process.stdout, process.stdout
        return process.stdout

    def would_train(self, **config):
        return "rule train:" in self.run_snakemake("--dry-run", **config)

    def replace_text(self, name, old, new):
        text = (self.path / name).read_text()
        assert old in text
        (self.path / name).write_text(text.replace(old, new))

    def list_shards(self):
        return {path: path.stat().st_mtime_ns for path in self.path.glob("work/banks/*/*.npz")}

    def read_results(self):
        """Return the content and the modification time of each published file."""
        files = (path for path in (self.path / "results").rglob("*") if path.is_file())
        return {
            path.relative_to(self.path).as_posix(): (path.read_bytes(), path.stat().st_mtime_ns)
            for path in files
        }


def create_checkout_once(tmp_path_factory, name, run_study):
    """Return the checkout `name` of all test processes, of which one calls `run_study(checkout)`.

    The output that `run_study` returns is stored as output.txt.
    """
    parent = tmp_path_factory.getbasetemp()
    parent = (parent.parent if "PYTEST_XDIST_WORKER" in os.environ else parent) / name
    path = parent / SHELL_METACHARACTER_NAME
    with FileLock(parent.with_suffix(".lock")):
        if not (path / "output.txt").exists():
            shutil.rmtree(path, ignore_errors=True)
            (path / "output.txt").write_text(run_study(Checkout.copy_sources(parent)))
    return Checkout(path)
