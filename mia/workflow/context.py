"""The Snakefile's view of the package: the only module that uses Snakemake's objects."""

import logging
import os
import re
import shlex
import shutil
import signal
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from mia.errors import InputError
from mia.files import write_text_atomically
from mia.study.loader import STUDIES_DIRECTORY, Options, parse_options
from mia.study.validation import Settings, read_yaml, validate_settings
from mia.workflow import costs, paths, publish, requests
from mia.workflow.code_hashes import REPORT_CODE, hash_files
from mia.workflow.environment import PYTHON_COMMAND, export_python_path, inspect_gpus
from mia.workflow.partition import list_missing_shards
from mia.workflow.plan import Plan
from mia.workflow.planner import draft_plan
lazy from mia.workflow.progress import ProgressMonitor

# The studies whose results are kept in the repository.
COMMITTED_STUDIES = (
    *("default", "purchase100-laptop", "purchase100-paper"),
    *("mnist-laptop", "cifar100-laptop", "cifar10-laptop"),
)
INTERRUPTED_MESSAGE = "The run was stopped. The same command resumes it.\n"


class PublishOptions(Settings):
    overwrite: bool = False


@contextmanager
def exit_on_input_error() -> Iterator[None]:
    """Print one line and exit: Snakemake would add a traceback, and asyncio one to `sys.exit`."""
    try:
        yield
    except (InputError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr, flush=True)
        os._exit(1)
    except KeyboardInterrupt:
        print(INTERRUPTED_MESSAGE, end="", file=sys.stderr, flush=True)
        os._exit(130)


class WorkflowContext:
    """Plans the configured studies while the Snakefile is parsed. Input functions only read."""

    def __init__(self, workflow: Any, config: Mapping[str, Any]) -> None:
        export_python_path()
        self.report_hash = hash_files(REPORT_CODE)
        self._workflow = workflow
        # By `Plan.key`.
        self._plans: dict[str, Plan] = {}
        self._destinations: dict[str, publish.Destination] = {}
        self._progress: ProgressMonitor | None = None
        # A cluster job parses the Snakefile again, and only reads the plan of its one rule.
        if workflow.is_main_process:
            with exit_on_input_error():
                self._plan_studies(config)

    @property
    def key_pattern(self) -> str:
        """Matches this context's plans only, so that a workflow can import it once per study."""
        return "|".join(self._plans) or "[0-9a-f]+"

    @property
    def result_file_pattern(self) -> str:
        """Matches the paths of the published files that can be targets."""
        names = [*publish.MAIN_FILES["results"], *publish.MAIN_FILES["report"]]
        names += ["auc_diff.csv", "scores.npz", publish.PROVENANCE]
        files = (d.directory / name for d in self._destinations.values() for name in names)
        pattern = "|".join(re.escape(str(path)) for path in files) or "(?!)"
        # Snakemake would take braces for wildcards.
        return pattern.replace(r"\{", r"\x7b").replace(r"\}", r"\x7d")

    def get_command(self, wildcards: object, threads: int) -> str:
        """Return the start of every rule's command. With `exec`, Snakemake is the job's parent.

        Snakemake does not record a parameter that takes `threads`. Recording would import pandas,
        and a moved interpreter would count as a changed parameter.
        """
        return f"exec {shlex.join(PYTHON_COMMAND)} -m mia.workflow.jobs $PPID"

    def make_input_function(self, name: str) -> Callable[[object], list[str]]:
        """Return an input function that gives the file `name` of each plan."""
        return lambda _: [str(paths.RESULTS_DIRECTORY / key / name) for key in self._plans]

    def list_receipts_of_committed_studies(self, _: object) -> list[str]:
        with exit_on_input_error():
            if len(self._plans) == 1:
                raise InputError(
                    "The target 'everything' must be named on the command line, outside a module."
                )
        return self.make_input_function("published.txt")(None)

    def get_receipt(self, wildcards: Any) -> str:
        directory = Path(wildcards.result_file).parent
        (key,) = (key for key, d in self._destinations.items() if d.directory == directory)
        return str(paths.RESULTS_DIRECTORY / key / "published.txt")

    def get_checked_draft(self, wildcards: Any) -> str:
        """Return the draft's path. If jobs are going to run, first check that they can."""
        # Unlike at parse time, Snakemake now knows whether it executes jobs, and where.
        if self._plans and self._workflow.executor_plugin and not self._workflow.dryrun:
            with exit_on_input_error():
                self._check_can_run(self._plans[wildcards.key])
        return str(paths.RESULTS_DIRECTORY / wildcards.key / "draft.json")

    def list_manifests(self, wildcards: Any) -> list[str]:
        """Return the manifests of all training jobs, or those of the teachers of `{job}`."""
        plan, job_name = self.get_plan(wildcards), wildcards.get("job")
        names = plan.jobs[job_name].teacher_jobs if job_name else plan.jobs
        return [str(plan.directory / "manifests" / f"{name}.json") for name in names]

    def get_plan(self, wildcards: Any) -> Plan:
        path = paths.RESULTS_DIRECTORY / wildcards.key / "plan.json"
        return self._plans.get(wildcards.key) or Plan.read(path)

    def get_training_minutes(self, wildcards: Any) -> int:
        job = self.get_plan(wildcards).jobs[wildcards.job]
        return costs.compute_time_limit(costs.sum_seconds(job.shards))

    def get_scoring_minutes(self, wildcards: Any) -> int:
        return costs.compute_time_limit(costs.estimate_scoring_seconds(self.get_plan(wildcards)))

    def get_scoring_threads(self, wildcards: Any) -> int:
        if self.get_plan(wildcards).is_cluster_run:
            return costs.MAX_SCORING_THREADS
        return self._workflow.resource_settings.cores or 1

    def start_display(self) -> None:
        """Show training progress in place of Snakemake's messages, which stay in its log."""
        self._progress = ProgressMonitor(list(self._plans.values()))
        self._progress.start()
        for handler in logging.getLogger("snakemake.logging").handlers:
            is_terminal = not isinstance(handler, logging.FileHandler)
            if is_terminal and not self._workflow.output_settings.verbose:
                handler.addFilter(_should_display)
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, partial(_stop_jobs, signal.getsignal(number)))

    def stop_display(self) -> None:
        """Close the progress bar, and print the message of the job that failed, if any."""
        if self._progress:
            self._progress.stop_polling()
        if paths.FAILURE_FILE.exists():
            sys.stderr.write(paths.FAILURE_FILE.read_text(encoding="utf-8"))

    def _plan_studies(self, config: Mapping[str, Any]) -> None:
        is_main_snakefile = self._workflow.modifier.is_main_snakefile()
        config = self._resolve_config(config) if is_main_snakefile else dict(config)
        publish_config = {"overwrite": config.pop("overwrite", False)}
        overwrite = validate_settings(PublishOptions, publish_config, "--config").overwrite
        studies = [parse_options(config)]
        # Snakemake gives a Snakefile no access to its targets while it is parsed.
        if is_main_snakefile and "everything" in sys.argv[1:]:
            studies = _list_committed_studies(studies[0])
        plans = list(map(draft_plan, studies))
        lock, is_dry_run = paths.try_lock_work_directory(), self._workflow.output_settings.dryrun
        self._is_locked_out = lock is None
        if lock:
            paths.FAILURE_FILE.unlink(missing_ok=True)
        for plan in plans:
            destination, parts = _make_destination(plan, overwrite), self._get_parts(plan)
            self._destinations[plan.key] = destination
            if lock:
                requests.remove_corrupt_files(plan, parts, verify_shards=not is_dry_run)
            # The files of a run in progress must not change.
            if lock or not (plan.directory / "request.json").exists():
                self._plans[plan.key] = requests.write_draft(plan, self._count_workers(plan))
                requests.write_request(plan, destination, parts)
            else:
                self._plans[plan.key] = Plan.read(plan.directory / "draft.json")
        if lock and is_dry_run:
            lock.release()

    def _resolve_config(self, config: Mapping[str, Any]) -> dict[str, Any]:
        """Treat a `--configfile` with a study's keys as `study=FILE`."""
        for path in self._workflow.config_settings.configfiles:
            if {"extends", "recipe", "setups"} & read_yaml(path).keys():
                command_line = self._workflow.config_settings.config
                if "study" in command_line or len(self._workflow.config_settings.configfiles) > 1:
                    raise InputError(
                        f"--configfile {path.name} is a study file, so it cannot be combined with "
                        "study= or with another --configfile."
                    )
                return {**command_line, "study": str(path)}
        return dict(config)

    def _count_workers(self, plan: Plan) -> int | None:
        """Return the number of concurrent local training jobs, or None on a cluster."""
        # The executor is unknown at parse time. `nodes` is the value of `--jobs`, which a cluster
        # requires, and which a local run keeps only beside `--cores`.
        node_count = self._workflow.resource_settings.nodes
        core_count = self._workflow.resource_settings.cores or 1
        if node_count and (node_count > core_count or plan.study.device == "cuda"):
            return None
        if plan.study.device == "cpu":
            return node_count or core_count
        if "gpu" not in self._workflow.global_resources:
            self._workflow.register_resource("gpu", max(1, inspect_gpus()[0]))
        return max(1, min(core_count, int(self._workflow.global_resources["gpu"].value)))

    def _get_parts(self, plan: Plan) -> publish.Parts:
        report_directory = plan.directory / f"report-{self.report_hash}"
        return {"results": plan.scored_directory, "report": report_directory}

    def _check_can_run(self, plan: Plan) -> None:
        if self._is_locked_out:
            raise paths.make_lock_error()
        publish.check_destination(self._destinations[plan.key], self._get_parts(plan))
        if self._workflow.local_exec:
            check_device(plan)
        check_disk_space(list(self._plans.values()))


def check_device(plan: Plan) -> None:
    """Require a working GPU if `plan` has models to train on one. Scoring never needs it."""
    if plan.study.device == "cuda" and list_missing_shards(plan) and (reason := inspect_gpus()[1]):
        raise InputError(f"device=cuda: {reason.rstrip('.')}. Use device=cpu or auto.")


def check_disk_space(plans: list[Plan]) -> None:
    required = sum(costs.estimate_disk_bytes(plan, list_missing_shards(plan)) for plan in plans)
    if required > (free := shutil.disk_usage(paths.WORK_DIRECTORY).free):
        raise InputError(
            f"This run needs {costs.format_size(required)} more in "
            f"{paths.WORK_DIRECTORY.absolute()}, but {costs.format_size(free)} is free. "
            "Free some (see `mia clean`), run from another disk, or lower max_models."
        )


def _list_committed_studies(options: Options) -> list[Options]:
    if options.model_fields_set & {"study", "data", "out"}:
        raise InputError("The target 'everything' takes no study=, data= or out=.")
    return [options.model_copy(update={"study": study}) for study in COMMITTED_STUDIES]


def _make_destination(plan: Plan, overwrite: bool) -> publish.Destination:
    directory = plan.options.out or Path("results") / plan.study.name
    is_built_in = plan.study_file.resolve().parent == STUDIES_DIRECTORY.resolve()
    source = plan.study_file.stem if is_built_in else plan.study_file
    return publish.Destination(directory, publish.make_owner("study", source, directory), overwrite)


def _stop_jobs(previous_handler: Any, *arguments: Any) -> None:
    """On SIGTERM Snakemake would wait for its jobs, and on SIGINT report them as failed."""
    write_text_atomically(paths.FAILURE_FILE, INTERRUPTED_MESSAGE)
    if callable(previous_handler):
        previous_handler(*arguments)


def _should_display(record: logging.LogRecord) -> bool:
    """Show warnings and errors, unless a job has already explained the failure."""
    return record.levelno > logging.INFO and not paths.FAILURE_FILE.exists()
