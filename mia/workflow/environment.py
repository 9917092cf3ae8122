"""The machine and the installation, and calls into a subprocess that imports torch."""

import ctypes
import json
import os
import platform
import re
import subprocess
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from mia.errors import InputError
from mia.study.validation import ROOT

PACKAGE_DIRECTORY = Path(__file__).parents[1]
IS_CHECKOUT = PACKAGE_DIRECTORY.parent == ROOT
# Without -P, a user's file in the working directory could shadow a library.
PYTHON_COMMAND = (sys.executable, "-P")
NO_GPU_REASON = "torch finds no GPU on this machine"


def export_python_path() -> None:
    """Let child processes import this checkout, whether or not it is installed."""
    python_path = os.environ.get("PYTHONPATH", "")
    if IS_CHECKOUT and python_path.split(os.pathsep)[0] != str(ROOT):
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(ROOT), python_path]))


def add_import_directory(directory: Path) -> None:
    """Make the modules in `directory`, such as a model beside its study file, importable."""
    if str(directory) not in sys.path:
        sys.path.append(str(directory))


def get_processor_name() -> str:
    """Return the CPU's model name, or its architecture where `lscpu` does not report one."""
    with suppress(OSError):
        environment = os.environ | {"LC_ALL": "C"}
        output = subprocess.run("lscpu", capture_output=True, text=True, env=environment).stdout
        if match := re.search(r"Model name: *(.+)", output):
            return match[1]
    return platform.machine()


@cache
def inspect_gpus() -> tuple[int, str | None]:
    """Return the number of GPUs, and the reason not to train on them (None if they work)."""
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return 0, NO_GPU_REASON
    return tuple(call_torch_process("inspect_gpus"))


def call_torch_process(function_name: str, *arguments: object) -> Any:
    """Call a function of `torch_process` with JSON-serializable `arguments`.

    A subprocess keeps torch and the user's code out of Snakemake's process.
    """
    export_python_path()
    process = subprocess.run(
        [*PYTHON_COMMAND, "-m", "mia.workflow.torch_process"],
        input=json.dumps([function_name, arguments]),
        stdout=subprocess.PIPE,
        text=True,
        # Ctrl-C does not reach it, so it prints no traceback; `subprocess.run` kills it instead.
        process_group=0,
    )
    if process.returncode:
        raise InputError(process.stdout or f"torch exited with status {process.returncode}.")
    return json.loads(process.stdout)
