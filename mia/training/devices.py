"""Find and check the GPUs of this machine."""

from dataclasses import replace

import numpy as np
import torch

from mia.errors import InputError
from mia.study.recipe import Recipe
from mia.training.trainer import TrainingConfig, train_models

CHECK_RECIPE = {"learning_rate": 0.05, "batch_size": 8, "epochs": 1}
MARGIN_TOLERANCE = 1e-3
TORCH_VERSION = str(torch.__version__)


def count_gpus() -> int:
    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def get_gpu_name(device: str) -> str:
    return torch.cuda.get_device_name(device)


def check_gpu(device: str = "cuda") -> str | None:
    """Return why `device` cannot be used, or None if it trains as autograd does on the CPU.

    An MLP and a CNN take a few steps each, which covers both kinds of GPU backend.
    """
    generator = np.random.default_rng(0)
    x, y = generator.random((32, 12, 12, 3), np.float32), generator.integers(4, size=32)
    seeds, rows = [0, 1], np.arange(len(y))
    for model in ("small_mlp", "small_cnn"):
        recipe = Recipe.model_validate({"model": model, **CHECK_RECIPE})
        config = TrainingConfig(
            x, y, 4, np.full(3, 0.5, np.float32), np.ones(3, np.float32), recipe, rows
        )
        # Named as a user's model, a built-in architecture trains by autograd.
        reference = recipe.model_copy(
            update={"model": f"mia.training.architectures.{model}:build_model"}
        )
        expected = list(train_models(replace(config, recipe=reference), seeds, [rows, rows]))
        try:
            actual = list(train_models(replace(config, device=device), seeds, [rows, rows]))
        except (RuntimeError, AssertionError, InputError) as error:
            return f"training {model} on {device} failed: {str(error).splitlines()[0]}"
        difference = max(
            np.abs(one.margins - other.margins).max()
            for one, other in zip(actual, expected, strict=True)
        )
        if difference > MARGIN_TOLERANCE:
            return f"the margins of {model} on {device} differ from the CPU's by {difference:.2g}"
    return None
