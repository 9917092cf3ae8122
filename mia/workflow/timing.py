"""Run the real trainer briefly, to measure the training time per model on this machine."""

import math
import time
from dataclasses import replace

import numpy as np

from mia.data.cache import Dataset
from mia.study.bank import Bank
from mia.training.backends.selection import get_stack_size
from mia.training.shards import build_training_config
from mia.training.trainer import TrainingConfig, train_models
from mia.workflow import costs
from mia.workflow.partition import MAX_SHARD_MODELS
from mia.workflow.plan import Plan

BUDGET_SECONDS = 2


def measure_seconds_per_model(plan: Plan, bank: Bank, dataset: Dataset) -> float:
    """Time whole models if they fit in the budget, and otherwise extrapolate from a fraction."""
    rows, study = np.arange(costs.count_scored_records(plan, bank)), plan.study
    config = build_training_config(
        bank, dataset, rows, device=study.device, precision=study.precision
    )
    if config.recipe.training_function:
        return _time_fraction(config, bank.train_size, 1, model_count=1)[0]
    affordable = BUDGET_SECONDS / costs.estimate_model_cost(plan, bank).seconds
    count = int(np.clip(affordable, get_stack_size(config), MAX_SHARD_MODELS))
    _time_fraction(config, bank.train_size, 0, model_count=1)  # Warm-up.
    if affordable >= count:
        return _time_fraction(config, bank.train_size, 1, count)[0]
    base_seconds, base_fraction = _time_fraction(config, bank.train_size, 0, count)
    requested_fraction = max(affordable / count, 4 * base_fraction)
    seconds, fraction = _time_fraction(config, bank.train_size, requested_fraction, count)
    slope = max(0, seconds - base_seconds) / max(fraction - base_fraction, 1e-9)
    return seconds + slope * (1 - fraction)


def _time_fraction(
    config: TrainingConfig, train_size: int, fraction: float, model_count: int
) -> tuple[float, float]:
    """Return the seconds per model, and the fraction of the work done: at least one step."""
    recipe, row_count = config.recipe, train_size
    requested_epochs = min(fraction, 1) * recipe.epochs
    epochs = max(1, round(requested_epochs))
    if requested_epochs < 1:
        batch_count = max(1, round(requested_epochs * train_size / recipe.batch_size))
        row_count = min(train_size, recipe.batch_size * batch_count)
    fraction = epochs * row_count / (recipe.epochs * train_size)
    config = replace(
        config,
        recipe=recipe.model_copy(update={"epochs": epochs}),
        evaluation_rows=config.evaluation_rows[: math.ceil(fraction * len(config.evaluation_rows))],
    )
    start, generator = time.perf_counter(), np.random.default_rng(0)
    samples = [
        generator.choice(len(config.y), row_count, replace=False) for _ in range(model_count)
    ]
    list(train_models(config, range(model_count), samples))
    return (time.perf_counter() - start) / model_count, fraction
