"""Build a recipe's model from a seed."""

import random

import numpy as np
import torch
from torch import Tensor, nn

from mia.errors import InputError
from mia.study.recipe import BUILT_IN_MODELS, Recipe
from mia.user_code import import_function


def create_model(
    recipe: Recipe, record_shape: tuple[int, ...], class_count: int, seed: int
) -> nn.Module:
    """Seed the global generators with `seed`, and return a new, initialised model on the CPU.

    `record_shape` is (features,) or (height, width, channels); models take channels first.
    """
    is_built_in = recipe.model in BUILT_IN_MODELS
    # An import may draw random numbers, so it precedes the seeding.
    build_module = import_function(
        f"mia.training.architectures.{recipe.model}:build_model" if is_built_in else recipe.model
    )
    seed_global_generators(seed)
    inputs = make_zero_inputs(record_shape)
    module = build_module(tuple(inputs.shape[1:]), class_count, **recipe.model_kwargs)
    if not isinstance(module, nn.Module):
        raise InputError(
            f"Model {recipe.model} must return a torch.nn.Module, not {type(module).__name__}."
        )
    if any(map(nn.parameter.is_lazy, (*module.parameters(), *module.buffers()))):
        with torch.no_grad():
            module.eval()(inputs)
    if recipe.init == "glorot_uniform":
        module.apply(_initialize_glorot_uniform)
    return module.train()


def seed_global_generators(seed: int) -> None:
    """Seed the CPU generators of torch, NumPy and `random`, from which a user's code may draw."""
    torch.default_generator.manual_seed(seed)
    random.seed(seed)
    np.random.seed(seed % 2**32)  # noqa: NPY002


def make_zero_inputs(record_shape: tuple[int, ...]) -> Tensor:
    """Return a batch of two zero records, with channels first."""
    return torch.zeros(2, record_shape[-1], *record_shape[:-1])


def _initialize_glorot_uniform(layer: nn.Module) -> None:
    """Apply Keras's default initialisation to a linear or convolutional `layer`, in place."""
    if isinstance(layer, nn.Linear | nn.Conv1d | nn.Conv2d | nn.Conv3d):
        if layer.weight.requires_grad:
            nn.init.xavier_uniform_(layer.weight)
        if layer.bias is not None and layer.bias.requires_grad:
            nn.init.zeros_(layer.bias)


def has_batch_norm(module: nn.Module) -> bool:
    return any(isinstance(part, nn.modules.batchnorm._BatchNorm) for part in module.modules())


def convert_to_logits(output: Tensor) -> Tensor:
    """Return float32 logits (batch, classes). A binary model's single logit is that of class 1."""
    output = output.float()
    if output.ndim == 1 or output.shape[1:] == (1,):
        return torch.nn.functional.pad(output.reshape(-1, 1), (1, 0))
    return output
