"""Write the two source files of a study's job graph, before Snakemake builds it.

`draft.json` is the input of `prepare_data` and `plan`, and `request.json` that of `publish`. Each
gets a new modification time only if the outputs that depend on it are missing, corrupt or out of
date. Snakemake then reruns those jobs as it would after an edit to any input file.
"""

import json
import os
import shutil
import sys
import time
from contextlib import suppress
from pathlib import Path

from mia.files import write_text_atomically
from mia.workflow import publish
from mia.workflow.partition import list_missing_shards, partition_for_cluster, partition_locally
from mia.workflow.plan import STORE, Plan


def remove_corrupt_files(plan: Plan, parts: publish.Parts, *, verify_shards: bool) -> None:
    """Remove corrupt `parts` and, if `verify_shards`, corrupt shards, and name each on stderr."""
    for part in parts.values():
        if part.exists() and not publish.is_intact(part):
            print(f"{part}: a file is corrupt, so it will be computed again.", file=sys.stderr)
            shutil.rmtree(part)
    # Shards that have not changed since they were scored need not be read again.
    scored_at = plan.scored_directory.stat().st_mtime if plan.scored_directory.exists() else 0
    for key in plan.banks if verify_shards else ():
        for error in STORE.remove_corrupt_shards(key, scored_at):
            print(f"{error} Its models will be trained again.", file=sys.stderr)


def write_draft(plan: Plan, worker_count: int | None) -> Plan:
    """Add the training jobs to `plan`, and write it. `worker_count` is None on a cluster."""
    path, shards = plan.directory / "draft.json", list_missing_shards(plan, worker_count or 1)
    plan = plan.model_copy(update={"is_cluster_run": not worker_count})
    if not shards and plan.scored_directory.exists():
        # If either file is missing or corrupt, a new draft makes the rule `plan` run again.
        with suppress(FileNotFoundError, ValueError):
            finished, status = Plan.read(plan.directory / "plan.json"), path.stat()
            # Keep the jobs and the modification time, but update the paths of a moved study.
            plan = plan.model_copy(update={"jobs": finished.jobs})
            write_text_atomically(path, plan.model_dump_json())
            os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
            return plan
    jobs = (
        partition_locally(shards, worker_count)
        if worker_count
        else partition_for_cluster(plan, shards)
    )
    plan = plan.model_copy(update={"jobs": jobs, "drafted_at": time.time()})
    write_text_atomically(path, plan.model_dump_json())
    return plan


def write_request(plan: Plan, destination: publish.Destination, parts: publish.Parts) -> None:
    """Ask for `parts` to be published to `destination`, unless that has been done."""
    path = plan.directory / "request.json"
    request = {
        "directory": str(destination.directory),
        "owner": destination.owner,
        "overwrite": destination.overwrite,
        "parts": {name: str(directory) for name, directory in parts.items()},
        "study_file": str(plan.study_file),
    }
    with suppress(FileNotFoundError, ValueError):
        is_unchanged = request.items() <= json.loads(path.read_bytes()).items()
        has_receipt = Path(plan.directory, "published.txt").exists()
        if is_unchanged and has_receipt and publish.is_published(destination.directory, parts):
            return
    # The time makes the content differ: Snakemake ignores a newer file with the same checksum.
    write_text_atomically(path, json.dumps(request | {"requested_at": time.time()}))
