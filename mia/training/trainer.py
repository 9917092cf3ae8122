"""The training loop: fit each model of a bank to its own sample, and evaluate it."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext

import numpy as np
import torch
from torch import Tensor

from mia.errors import InputError
from mia.study.recipe import BUILT_IN_MODELS
from mia.training.backends.protocol import Backend, Predictor
from mia.training.backends.selection import create_backend, get_stack_size
from mia.training.batches import InputRows, augment_images, gather_rows, make_targets
from mia.training.config import TrainedModel, TrainingConfig
from mia.training.inference import ACCURACY_ROW_COUNT, Evaluator, compute_accuracy
from mia.training.models import create_model
from mia.training.optimizer import Optimizer
from mia.training.schedule import compute_learning_rates, sample_batch_schedule
from mia.training.torch_state import configure_torch
from mia.training.user_training import fit_user_model
from mia.user_code import wrap_user_errors

__all__ = ["TrainedModel", "TrainingConfig", "fit_models", "train_models"]


def train_models(
    config: TrainingConfig, seeds: Sequence[int], samples: Sequence[np.ndarray]
) -> Iterator[TrainedModel]:
    """Yield the outputs of one model for each of `seeds`, in order.

    `samples` holds each model's training rows; all have the same length. A model's initial weights
    and batches depend on its seed alone. On the CPU, so do its margins, bit for bit.
    """
    recipe = config.recipe
    if config.x.ndim != 4 and (recipe.augment != "none" or config.views > 1):
        raise InputError("Only images can be shifted or mirrored. Set augment: none for a table.")
    evaluator, stack_size = Evaluator(config), get_stack_size(config)
    action = "be trained" + f" with batch_size={recipe.batch_size}" * (not recipe.training_function)
    for start in range(0, len(seeds), stack_size):
        stack = slice(start, start + stack_size)
        is_built_in = recipe.model in BUILT_IN_MODELS
        with (
            configure_torch(config.device),
            nullcontext() if is_built_in else wrap_user_errors(recipe.model, action),
        ):
            if recipe.training_function:
                fitted: tuple[Predictor, Tensor] = fit_user_model(
                    config, seeds[start], samples[start]
                )
            else:
                fitted = fit_models(config, seeds[stack], samples[stack])
            outputs = evaluator.evaluate_models(*fitted)
            del fitted
        yield from outputs


def fit_models(
    config: TrainingConfig, seeds: Sequence[int], samples: Sequence[np.ndarray]
) -> tuple[Backend, Tensor]:
    """Train one model, or a stack of them, and return the backend and the training accuracy.

    The accuracy has shape (models,) for a stack, and is a scalar for a single model.
    """
    recipe, sample_size = config.recipe, len(samples[0])
    schedules = [sample_batch_schedule(recipe, sample_size, seed) for seed in seeds]
    modules = [
        create_model(recipe, config.x.shape[1:], config.class_count, schedule.torch_seed)
        for schedule in schedules
    ]
    if config.device != "cpu":
        torch.cuda.manual_seed(schedules[0].torch_seed)
    backend = create_backend(config, modules)
    optimizer = Optimizer(recipe, backend.weights, backend.biases)

    def stack_models(arrays: Sequence[np.ndarray], axis: int) -> Tensor:
        array = np.stack(arrays, axis) if len(arrays) > 1 else arrays[0]
        return torch.from_numpy(array).to(config.device)

    rows, row_indices = np.unique(samples, return_inverse=True)
    row_indices = row_indices.astype(np.int32)
    inputs, targets = InputRows(config, rows), make_targets(config, rows)
    pairs = zip(row_indices, schedules, strict=True)
    batches = stack_models([indices[schedule.batches] for indices, schedule in pairs], 1)
    augmentations = stack_models([schedule.augmentations for schedule in schedules], 1)

    for step, learning_rate in enumerate(compute_learning_rates(recipe, sample_size).tolist()):
        batch = batches[step]
        batch_inputs = inputs.gather_batch(batch)
        if recipe.augment != "none":
            batch_inputs = augment_images(batch_inputs, augmentations[step])
        gradients = backend.compute_gradients(batch_inputs, gather_rows(targets, batch))
        optimizer.step(gradients, learning_rate)

    batch = stack_models(list(row_indices[:, :ACCURACY_ROW_COUNT]), 0)
    accuracy = compute_accuracy(backend, inputs.gather_batch(batch), gather_rows(targets, batch))
    return backend, accuracy
