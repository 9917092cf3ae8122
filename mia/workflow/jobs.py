"""The commands of the workflow's rules: `python -m mia.workflow.jobs PARENT_PID RULE PATH...`.

Imports are lazy, since most rules need neither NumPy nor torch.
"""

import errno
import importlib
import json
import os
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from mia.errors import InputError
from mia.files import write_text_atomically
from mia.workflow import publish
from mia.workflow.paths import DATA_DIRECTORY, FAILURE_FILE
lazy from mia.banks.store import CorruptShardError
lazy from mia.data import cache
lazy from mia.workflow import code_hashes, outputs
lazy from mia.workflow.cleanup import record_usage
lazy from mia.workflow.environment import add_import_directory
lazy from mia.workflow.evaluation import evaluate_plan
lazy from mia.workflow.plan import Plan
lazy from mia.workflow.planner import complete_plan
lazy from mia.workflow.worker import Worker

PARENT_POLL_SECONDS = 0.5
# With a shorter interval, hundreds of cluster jobs would keep a shared file system busy.
CLUSTER_POLL_SECONDS = 10


def prepare_data(draft_path: str, output_path: str) -> None:
    data = cache.prepare_dataset(Plan.read(Path(draft_path)).study.data, DATA_DIRECTORY)
    write_text_atomically(Path(output_path), data.model_dump_json())


def write_plan(draft_path: str, data_path: str, output_path: str) -> None:
    # Fails before training if a scoring discrepancy has a value without a function.
    importlib.import_module("mia.scoring.options")
    data = cache.DataInfo.model_validate_json(Path(data_path).read_bytes())
    plan = complete_plan(Plan.read(Path(draft_path)), data)
    record_usage(plan, plan.study_file)
    write_text_atomically(Path(output_path), plan.model_dump_json())


def train_models(plan_path: str, job_name: str, output_path: str) -> None:
    plan = _read_and_watch_plan(Path(plan_path))
    if job_name not in plan.jobs:
        sys.exit(f"Job {job_name} belongs to an earlier run.")
    expected_hashes = plan.training_code_hashes
    _check_code_unchanged(code_hashes.hash_training_code(expected_hashes) == expected_hashes)
    write_text_atomically(Path(output_path), json.dumps(Worker(plan, job_name).run()))


def evaluate_banks(plan_path: str, thread_count: str, output_directory: str) -> None:
    plan = _read_and_watch_plan(Path(plan_path))
    _check_code_unchanged(
        code_hashes.hash_scoring_code() == plan.scoring_code_hash
        and code_hashes.hash_attack_code(plan.study.attacks) == plan.attack_code_hashes
    )
    evaluate_plan(plan, Path(output_directory), int(thread_count))


def render_report(results_directory: str, output_directory: str) -> None:
    outputs.write_report_part(Path(results_directory), Path(output_directory))


def publish_study(request_path: str, plan_path: str, receipt_path: str) -> None:
    destination, parts, study_file = _read_request(request_path)
    _publish_and_validate(destination, parts, study_file, plan_path)
    write_text_atomically(Path(receipt_path), f"{destination.directory}\n")


def publish_scores(request_path: str, plan_path: str) -> None:
    destination, parts, study_file = _read_request(request_path)
    del parts["report"]
    _publish_and_validate(destination, parts, study_file, plan_path)
    print(publish.read_summary(destination.directory, parts))


def print_findings(*request_paths: str) -> None:
    for destination, parts, _ in map(_read_request, request_paths):
        print(publish.read_summary(destination.directory, parts))


def compare_studies(*request_paths: str) -> None:
    print_findings(*request_paths)
    destination = _read_request(request_paths[0])[0]
    outputs.publish_overview(destination.directory.parent, overwrite=destination.overwrite)


COMMANDS: dict[str, Callable[..., None]] = {
    "prepare_data": prepare_data,
    "plan": write_plan,
    "train": train_models,
    "evaluate": evaluate_banks,
    "render": render_report,
    "publish": publish_study,
    "score": publish_scores,
    "all": print_findings,
    "everything": compare_studies,
}


def _read_request(path: str) -> tuple[publish.Destination, dict[str, Path], Path]:
    """Return the destination, the parts to publish and the study file."""
    request = json.loads(Path(path).read_bytes())
    destination = publish.Destination(
        Path(request["directory"]), request["owner"], request["overwrite"]
    )
    parts = {name: Path(directory) for name, directory in request["parts"].items()}
    return destination, parts, Path(request["study_file"])


def _publish_and_validate(
    destination: publish.Destination, parts: publish.Parts, study_file: Path, plan_path: str
) -> None:
    """Publish `parts`, then fail if the results are invalid."""
    publish.publish_parts(destination, parts)
    record_usage(Plan.read(Path(plan_path)), study_file)
    if notes := publish.list_invalid_notes(destination.directory):
        summary = publish.read_summary(destination.directory, parts)
        print(summary if "report" in parts else "\n".join([*notes, summary]))
        raise InputError(
            f"The results in {destination.directory} are invalid. The models are kept."
        )


def _check_code_unchanged(is_unchanged: bool) -> None:
    """A job may be queued for hours, and must not store new code's output under the old key."""
    if not is_unchanged:
        raise InputError("The code was edited during the run. Run the same command again.")


def _read_and_watch_plan(path: Path) -> Plan:
    """Read the plan, and make the modules beside its study file importable.

    The process exits once another job has failed or a new run has replaced the plan.
    """
    modified_at, plan = path.stat().st_mtime_ns, Plan.read(path)
    _exit_when(
        lambda: FAILURE_FILE.exists() or path.stat().st_mtime_ns != modified_at,
        CLUSTER_POLL_SECONDS if plan.is_cluster_run else PARENT_POLL_SECONDS,
    )
    add_import_directory(plan.study_file.parent)
    return plan


def _exit_when(condition: Callable[[], bool], interval_seconds: float) -> None:
    def poll_condition() -> None:
        with suppress(OSError):
            while not condition():
                time.sleep(interval_seconds)
        os._exit(1)

    threading.Thread(target=poll_condition, daemon=True).start()


def _report_failure(message: str) -> int:
    """Write `message` to the job's log, and to the file from which `onerror` prints it."""
    with suppress(OSError):
        print(f"Error: {message}", file=sys.stderr, flush=True)
        write_text_atomically(FAILURE_FILE, f"Error: {message}\n")
    return 1


def main(parent_pid: str, rule_name: str, *arguments: str) -> int:
    # Scoring runs its own threads. A library's would make sums depend on the core count.
    os.environ.update({f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "MKL")})
    _exit_when(lambda: os.getppid() != int(parent_pid), PARENT_POLL_SECONDS)
    try:
        COMMANDS[rule_name](*arguments)
    except InputError as error:
        hint = " Run the same command again to retrain it." * isinstance(error, CorruptShardError)
        return _report_failure(f"{error}{hint}")
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        return _report_failure(f"{error.strerror}. Free some space and run again: models are kept.")
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    status = main(*sys.argv[1:])
    sys.stdout.flush()
    # A normal exit spends most of a second on unloading torch.
    os._exit(status)
