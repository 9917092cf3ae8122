"""Partition the models that the store lacks into shards, and the shards into training jobs."""

import math
from collections.abc import Iterator, Sequence

from mia.banks.store import BankKey, CorruptShardError, find_missing_ranges
from mia.files import hash_json
from mia.study.recipe import TABLE_MODELS
from mia.workflow.costs import estimate_model_cost, sum_seconds
from mia.workflow.plan import STORE, Job, Plan, ShardSpec

# An interrupted job loses at most one shard.
MAX_SHARD_SECONDS = 15
MAX_SHARD_MODELS = 256
# A GPU trains this many MLPs at once, and is underused with fewer.
GPU_MLP_COUNT = 64
# The time to import torch. A local job with less work than this is not worth starting.
STARTUP_SECONDS = 3
CLUSTER_JOB_COUNT = 300
MIN_CLUSTER_JOB_SECONDS = 300
MAX_CLUSTER_JOB_SECONDS = 4 * 3600


def list_missing_shards(plan: Plan, worker_count: int = 1) -> list[ShardSpec]:
    """Return targets first and distilled models last, and the slowest first within each group."""
    keys = list(plan.banks)
    ranges = []
    for index, (key, model_count) in enumerate(plan.banks.items()):
        seconds = estimate_model_cost(plan, key.bank).seconds
        order = (key.bank.sample != "target", bool(key.bank.distillation), -seconds)
        ranges += [(order, index, *gap, seconds) for gap in _find_gaps(key, model_count)]
    remaining_seconds = sum((stop - start) * seconds for *_, start, stop, seconds in ranges)
    shards = []
    for _, index, start, stop, seconds in sorted(ranges):
        while start < stop:
            # Shards shrink towards the end, so that all workers finish together.
            shard_seconds = min(MAX_SHARD_SECONDS, max(1, remaining_seconds / (2 * worker_count)))
            size = _choose_shard_size(keys[index], stop - start, shard_seconds / seconds)
            shards.append(ShardSpec(index, start, start + size, size * seconds))
            start, remaining_seconds = start + size, remaining_seconds - size * seconds
    return shards


def partition_locally(shards: Sequence[ShardSpec], worker_count: int) -> dict[str, Job]:
    """Return at most `worker_count` jobs, and at least one, by name.

    Each shard goes to the job with the least work, so every job gets a similar mix of banks and
    errors in the cost estimates cancel. The jobs start together, with the teachers, and have no
    dependencies: a second round of jobs would import torch again.
    """
    job_count = min(worker_count, len(shards), math.ceil(sum_seconds(shards) / STARTUP_SECONDS))
    groups: list[list[ShardSpec]] = [[] for _ in range(max(1, job_count))]
    loads = [0.0] * len(groups)
    for shard in shards:
        index = loads.index(min(loads))
        groups[index].append(shard)
        loads[index] += shard.estimated_seconds
    return {_name_job(group): Job(shards=tuple(group)) for group in groups}


def partition_for_cluster(plan: Plan, shards: Sequence[ShardSpec]) -> dict[str, Job]:
    """Return jobs of consecutive `shards` by name. Each depends on the jobs of its teachers."""
    keys, jobs = list(plan.banks), {}
    job_by_target: dict[tuple[str, int], str] = {}
    for group in list(_group_shards(shards)) or [[]]:
        name, teacher_jobs = _name_job(group), set()
        for bank_index, start, stop, _ in group:
            key = keys[bank_index]
            if key.bank.sample == "target":
                job_by_target |= {(key.name, index): name for index in range(start, stop)}
            if distillation := key.bank.distillation:
                teacher_jobs.add(job_by_target.get((key.teachers.name, distillation.teacher), name))
        jobs[name] = Job(shards=tuple(group), teacher_jobs=tuple(sorted(teacher_jobs - {name})))
    return jobs


def _find_gaps(key: BankKey, model_count: int) -> list[tuple[int, int]]:
    try:
        return find_missing_ranges(STORE.list_valid_shards(key), 0, model_count)
    except CorruptShardError:
        # Only in a dry run: a real run has already removed corrupt shards.
        return [(0, model_count)]


def _choose_shard_size(key: BankKey, model_count: int, preferred_size: float) -> int:
    """Return the size of the next shard of a range of `model_count` models."""
    size = min(MAX_SHARD_MODELS, max(1, preferred_size))
    if key.device == "cuda" and key.bank.recipe and key.bank.recipe.model in TABLE_MODELS:
        return min(model_count, GPU_MLP_COUNT * max(1, int(size / GPU_MLP_COUNT)))
    return math.ceil(model_count / math.ceil(model_count / size))


def _group_shards(shards: Sequence[ShardSpec]) -> Iterator[Sequence[ShardSpec]]:
    job_seconds = max(sum_seconds(shards) / CLUSTER_JOB_COUNT, MIN_CLUSTER_JOB_SECONDS)
    start, seconds = 0, 0.0
    for stop, shard in enumerate(shards, 1):
        seconds += shard.estimated_seconds
        if seconds >= min(job_seconds, MAX_CLUSTER_JOB_SECONDS) or stop == len(shards):
            yield shards[start:stop]
            start, seconds = stop, 0.0


def _name_job(shards: Sequence[ShardSpec]) -> str:
    return hash_json([(shard.bank_index, shard.start, shard.stop) for shard in shards])[:10]
