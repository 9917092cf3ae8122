"""The batch and the learning rate of each training step, for every backend.

A model reads its sample as one stream, reshuffled each epoch and cut into batches of equal size.
A batch may therefore span two epochs, and the last is completed from one further epoch.
"""

import math
from dataclasses import dataclass

import numpy as np

from mia.study.recipe import Recipe

MAX_SHIFT_PIXELS = 4


@dataclass(frozen=True)
class BatchSchedule:
    """All random choices in the training of one model."""

    # Seeds torch, for the initial weights and for layers such as dropout.
    torch_seed: int
    # (steps, batch): indices into the model's sample.
    batches: np.ndarray
    # (steps, batch, 3): the shift down, the shift right, and 1 to mirror. The last axis is empty
    # without augmentation.
    augmentations: np.ndarray


def sample_batch_schedule(recipe: Recipe, sample_size: int, seed: int) -> BatchSchedule:
    """Draw the schedule of a model that trains on `sample_size` records, from `seed` alone."""
    generator = np.random.default_rng(seed)
    torch_seed = int(generator.integers(2**63))
    shape = compute_schedule_shape(recipe, sample_size)
    stream = np.empty((math.ceil(math.prod(shape) / sample_size), sample_size), np.int32)
    for epoch in stream:
        epoch[:] = generator.permutation(sample_size)
    batches = stream.ravel()[: math.prod(shape)].reshape(shape)
    if recipe.augment == "none":
        return BatchSchedule(torch_seed, batches, np.empty((*shape, 0), np.int8))
    low, high = (-MAX_SHIFT_PIXELS, -MAX_SHIFT_PIXELS, 0), (MAX_SHIFT_PIXELS, MAX_SHIFT_PIXELS, 1)
    augmentations = generator.integers(low, high, (*shape, 3), dtype=np.int8, endpoint=True)
    return BatchSchedule(torch_seed, batches, augmentations)


def compute_schedule_shape(recipe: Recipe, sample_size: int) -> tuple[int, int]:
    """Return the step count and the batch size for `sample_size` training records."""
    batch_size = min(recipe.batch_size, sample_size)
    return math.ceil(recipe.epochs * sample_size / batch_size), batch_size


def compute_learning_rates(recipe: Recipe, sample_size: int) -> np.ndarray:
    """Return one learning rate per step: constant, or a linear warm-up and then cosine decay."""
    step_count, _ = compute_schedule_shape(recipe, sample_size)
    if recipe.schedule == "constant":
        return np.full(step_count, recipe.learning_rate)
    warmup_steps = int(recipe.warmup * step_count)
    warmup = np.arange(1, warmup_steps + 1) / max(warmup_steps, 1)
    decay = (1 + np.cos(np.linspace(0, np.pi, step_count - warmup_steps, endpoint=False))) / 2
    return recipe.learning_rate * np.concatenate([warmup, decay])
