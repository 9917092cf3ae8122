"""`mia run`: replace this process with Snakemake, using the shipped workflow and profiles."""

import os
import re
import sys
from collections.abc import Mapping, Sequence
from importlib.util import find_spec

from mia.errors import InputError
from mia.study.validation import ROOT


def launch_snakemake(
    config: Mapping[str, str], core_count: int | None, arguments: Sequence[str], *, slurm: bool
) -> None:
    """Run Snakemake with `config` and its own `arguments`. `core_count=None` uses all cores."""
    command = [sys.executable, "-P", "-m", "snakemake", "--snakefile", str(ROOT / "Snakefile")]
    # Otherwise anything named `default` in the working directory would be taken as the profile.
    command += ["--workflow-profile", str(ROOT / "profiles" / "default")]
    if slurm:
        if not find_spec("snakemake_executor_plugin_slurm"):
            raise InputError("--slurm needs a plugin: pip install snakemake-executor-plugin-slurm")
        command += ["--profile", str(ROOT / "profiles" / "slurm")]
    if core_count or not slurm:
        command += ["--cores", str(core_count or "all")]
    settings = [f"{key}={_quote_value(value)}" for key, value in config.items()]
    # Snakemake keeps only the last --config, so the settings join the user's.
    arguments = ["--config" if argument == "-C" else argument for argument in arguments]
    if settings and "--config" not in arguments:
        arguments.append("--config")
    index = arguments.index("--config") + 1 if settings else 0
    os.execv(sys.executable, [*command, *arguments[:index], *settings, *arguments[index:]])


def _quote_value(value: str) -> str:
    """Keep `value` a string: Snakemake strips quotes, parses YAML, and passes it to a shell."""
    escaped = re.sub(r"[^\w./ -]", lambda match: f"\\U{ord(match[0]):08x}", value)
    return f' "{escaped}" '
