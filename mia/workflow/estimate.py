"""`mia plan`: the models that a study needs, and the time and disk space that they take here."""

import shutil
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
lazy from snakemake.utils import available_cpu_count

from mia.study.loader import Options
from mia.workflow import costs
from mia.workflow.environment import call_torch_process, inspect_gpus
from mia.workflow.partition import STARTUP_SECONDS, list_missing_shards, partition_for_cluster
from mia.workflow.paths import WORK_DIRECTORY
from mia.workflow.plan import Plan, ShardSpec
from mia.workflow.planner import draft_plan

# Cores of one processor slow each other down, so up to this many are timed concurrently.
MAX_TIMED_CORES = 8


def describe_plan(options: Options, core_count: int | None) -> Iterator[str]:
    """Yield the lines of `mia plan`. `core_count=None` stands for all cores."""
    plan, core_count = draft_plan(options), core_count or available_cpu_count()
    shards = list_missing_shards(plan, core_count)
    yield f"{plan.study.name}: {plan.study.title}\n"
    yield from _format_bank_table(plan, shards)
    required, free = costs.estimate_disk_bytes(plan, shards), shutil.disk_usage(WORK_DIRECTORY).free
    sizes = f"about {costs.format_size(required)} more, of {costs.format_size(free)} free"
    yield f"\nDisk: {sizes}{'. It will not fit' * (required > free)}"
    yield f"Time: {_describe_time(plan, shards, core_count)}"
    if shards:
        job_count = len(partition_for_cluster(plan, list_missing_shards(plan)))
        yield f"On a cluster: {job_count} training job{'s' * (job_count > 1)}"


def _format_bank_table(plan: Plan, shards: list[ShardSpec]) -> Iterator[str]:
    kinds = [
        (key.bank.label, key.bank.recipe.model if key.bank.recipe else "", key.bank.train_size)
        for key in plan.banks
    ]
    required, missing = Counter[tuple[str, str, int]](), Counter[tuple[str, str, int]]()
    for kind, model_count in zip(kinds, plan.banks.values(), strict=True):
        required[kind] += model_count
    for shard in shards:
        missing[kinds[shard.bank_index]] += shard.stop - shard.start
    rows = [(*kind, required[kind], missing[kind]) for kind in required]
    rows.append(("all", "", 0, required.total(), missing.total()))
    width = max(len("model"), *(len(model) for _, model, _ in kinds))
    template = f"{{:22}}{{:{width}}}" + "{:>10}" * 4
    yield template.format("banks", "model", "records", "models", "cached", "to train")
    for label, model, train_size, total, missing_count in rows:
        counts = (f"{count:,}" for count in (total, total - missing_count, missing_count))
        yield template.format(label, model, f"{train_size:,}" if train_size else "", *counts)


def _describe_time(plan: Plan, shards: list[ShardSpec], core_count: int) -> str:
    if not shards and plan.scored_directory.exists():
        return "a few seconds, as the results are cached"
    unit, worker_count, process_count = "core", core_count, min(core_count, MAX_TIMED_CORES)
    if plan.study.device == "cuda":
        unit, worker_count, process_count = "GPU", min(core_count, inspect_gpus()[0]), 1
    if not worker_count:
        return "unknown, as this machine has no GPU to time"
    seconds = _measure_shard_seconds(plan, shards, process_count) if shards else [0.0]
    training = max(sum(seconds) / worker_count, max(seconds)) + STARTUP_SECONDS * bool(shards)
    scoring = costs.estimate_scoring_seconds(plan) / min(core_count, costs.MAX_SCORING_THREADS)
    hours = f" ({sum(seconds) / 3600:,.1f} {unit}-hours)" if sum(seconds) >= 360 else ""
    return (
        f"about {_format_duration(training + scoring + costs.REPORT_SECONDS)} on {worker_count} "
        f"{unit}{'s' * (worker_count > 1)}: {_format_duration(training)} to train{hours} "
        f"and {_format_duration(scoring)} to score"
    )


def _measure_shard_seconds(plan: Plan, shards: list[ShardSpec], process_count: int) -> list[float]:
    """Time the costliest bank of each recipe, and rescale that recipe's estimates by the result."""
    banks = [key.bank for key in plan.banks]
    totals = np.bincount([s.bank_index for s in shards], [s.estimated_seconds for s in shards])
    timed = {banks[index].recipe: int(index) for index in totals.argsort() if totals[index]}
    request = ("time_banks", plan.model_dump_json(), list(timed.values()))
    with ThreadPoolExecutor(process_count) as pool:
        samples = list(pool.map(lambda _: call_torch_process(*request), range(process_count)))
    factors = {
        recipe: seconds / costs.estimate_model_cost(plan, banks[index]).seconds
        for (recipe, index), seconds in zip(timed.items(), np.mean(samples, axis=0), strict=True)
    }
    return [shard.estimated_seconds * factors[banks[shard.bank_index].recipe] for shard in shards]


def _format_duration(seconds: float) -> str:
    for unit, unit_seconds in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * unit_seconds:
            return f"{seconds / unit_seconds:.{int(seconds < 10 * unit_seconds)}f} {unit}"
    return f"{seconds:.0f} s"
