"""Rough estimates of time, memory and disk space. They size the jobs and their resources."""

import math
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from mia.banks.evaluation_rows import get_evaluation_rows
from mia.data.splits import split_records
from mia.study.bank import Bank
from mia.study.recipe import TABLE_MODELS
from mia.workflow.plan import Plan, ShardSpec

# On one core of a recent processor.
FLOPS_PER_SECOND = {"mlp": 150e9, "other": 110e9}
SECONDS_PER_STEP = {"mlp": 2e-4, "other": 1e-3}
# One GPU relative to one such core.
GPU_SPEEDUP = 100
# Scoring on one core, per stored margin and per audited record of each target.
SECONDS_PER_MARGIN = 1e-7
SECONDS_PER_TARGET_RECORD = 7e-5
# More threads barely speed up scoring.
MAX_SCORING_THREADS = 4
REPORT_SECONDS = 5
# The size of a result directory.
BYTES_PER_SETUP = 5 * 10**6
BYTES_PER_TARGET_RECORD = 60


class ModelCost(NamedTuple):
    """Estimated training time in seconds and shard size in bytes, per model."""

    seconds: float
    byte_count: int


def estimate_model_cost(plan: Plan, bank: Bank) -> ModelCost:
    recipe = bank.recipe
    assert recipe
    kind = "mlp" if recipe.model in TABLE_MODELS else "other"
    scored_count, audited_count = count_scored_records(plan, bank), 2 * bank.train_size
    # A training step costs about three forward passes.
    pass_count = 3 * recipe.epochs * bank.train_size + scored_count * bank.views
    step_count = recipe.epochs * math.ceil(bank.train_size / recipe.batch_size)
    seconds = pass_count * plan.get_probe(recipe).flops / FLOPS_PER_SECOND[kind]
    seconds += step_count * SECONDS_PER_STEP[kind]
    if seconds_per_record := plan.get_probe(recipe).seconds_per_record:
        seconds = seconds_per_record * bank.train_size
    float_count = audited_count * bank.views + scored_count - audited_count
    if bank.sample == "target":
        float_count += scored_count * plan.data.classes + audited_count
    speedup = GPU_SPEEDUP if plan.study.device == "cuda" and not seconds_per_record else 1
    return ModelCost(seconds / speedup, 4 * float_count + audited_count // 8)


def count_scored_records(plan: Plan, bank: Bank) -> int:
    return len(get_evaluation_rows(bank, _split_records(plan.data.records, bank.train_size, 0)))


def sum_seconds(shards: Iterable[ShardSpec]) -> float:
    return sum(shard.estimated_seconds for shard in shards)


def estimate_scoring_seconds(plan: Plan) -> float:
    margin_count = sum(2 * key.bank.train_size * count for key, count in plan.banks.items())
    record_seconds = _count_target_records(plan) * SECONDS_PER_TARGET_RECORD
    return margin_count * SECONDS_PER_MARGIN + record_seconds


def compute_time_limit(seconds: float) -> int:
    """Return a limit in minutes that allows for a node several times slower than the estimate."""
    return 20 + math.ceil(5 * seconds / 60)


def estimate_training_megabytes(plan: Plan) -> int:
    """Torch, the mapped data, three copies of a teacher's logits, the largest model and a batch."""
    data_bytes = plan.data.records * (
        4 * math.prod(plan.data.record_shape) + 12 * plan.data.classes
    )
    model_bytes = max(40 * probe.parameters + 4 * probe.flops for probe in plan.probes.values())
    return (6000 if plan.study.device == "cuda" else 1000) + (data_bytes + model_bytes) // 10**6


def estimate_scoring_megabytes(plan: Plan) -> int:
    """The libraries, and four float64 copies of the largest bank."""
    margin_counts = (
        count_scored_records(plan, key.bank) * key.bank.views * model_count
        for key, model_count in plan.banks.items()
    )
    return 1500 + 32 * max(margin_counts) // 10**6


def estimate_disk_bytes(plan: Plan, shards: Iterable[ShardSpec]) -> int:
    """The `shards` with their rows and labels, unprepared data, and two copies of the results."""
    banks = [key.bank for key in plan.banks]
    byte_count = sum(
        estimate_model_cost(plan, banks[index]).byte_count * (stop - start)
        + 24 * banks[index].train_size
        for index, start, stop, _ in shards
    )
    if not plan.has_data:
        byte_count += plan.data.records * math.prod(plan.data.record_shape)
    if not plan.scored_directory.exists():
        record_bytes = BYTES_PER_TARGET_RECORD * _count_target_records(plan)
        byte_count += 2 * (BYTES_PER_SETUP * len(plan.designs) + record_bytes)
    return byte_count


def format_size(byte_count: float) -> str:
    return f"{byte_count / 1e9:.1f} GB" if byte_count >= 1e9 else f"{byte_count / 1e6:.1f} MB"


def _count_target_records(plan: Plan) -> int:
    return sum(
        2 * key.bank.train_size * model_count
        for key, model_count in plan.banks.items()
        if key.bank.sample == "target"
    )


_split_records = cache(split_records)
