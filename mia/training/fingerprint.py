"""Hash what a model is, which its source alone does not tell: it may read files or settings."""

import hashlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from mia.study.recipe import Recipe
from mia.training.config import TrainingConfig
from mia.training.models import create_model, make_zero_inputs
from mia.training.torch_state import configure_torch
from mia.training.trainer import train_models
from mia.user_code import wrap_user_errors

# The sample size on which a training function is tried.
FUNCTION_RECORD_COUNT = 256


class CallRecorder(TorchFunctionMode):
    """Passes the name, the flattened arguments and the result of each torch call to `callback`."""

    def __init__(self, callback: Callable[[str, list[Any], Any], None]) -> None:
        super().__init__()
        self._callback = callback

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        self._callback(getattr(func, "__name__", ""), list(_iter_leaves((args, kwargs))), result)
        return result


def fingerprint_model(recipe: Recipe, record_shape: tuple[int, ...], class_count: int) -> str:
    """Return a SHA-256 of the model that `recipe` builds with seed 0.

    It covers the initial parameters and buffers, and the operations of a forward pass in either
    mode with their constants. Computed values are omitted, as processors round them differently.
    """
    if recipe.training_function:
        return _fingerprint_training_function(recipe, record_shape, class_count)
    digest, inputs = hashlib.sha256(), make_zero_inputs(record_shape)
    # By `id`. Holding the tensors keeps their ids from being reused.
    known_tensors: dict[int, tuple[int, Tensor]] = {}

    def hash_value(value: Any) -> None:
        if isinstance(value, Tensor):
            if id(value) not in known_tensors:
                known_tensors[id(value)] = len(known_tensors), value
                dense = value.detach().to_dense().flatten().contiguous()
                digest.update(repr((value.dtype, value.shape, value.requires_grad)).encode())
                digest.update(dense.view(torch.uint8).numpy())
            value = "tensor", known_tensors[id(value)][0]
        if isinstance(value, str | int | float | tuple | torch.dtype):
            digest.update(repr(value).encode())

    def hash_call(name: str, arguments: list[Any], result: Any) -> None:
        for value in (name, *arguments):
            hash_value(value)
        for tensor in _iter_leaves(result):
            if isinstance(tensor, Tensor):
                known_tensors.setdefault(id(tensor), (len(known_tensors), tensor))

    with (
        configure_torch("cpu"),
        wrap_user_errors(recipe.model, "be built and run"),
        torch.no_grad(),
    ):
        module = create_model(recipe, record_shape, class_count, seed=0)
        for tensor in (inputs, *module.parameters(), *module.buffers()):
            hash_value(tensor)
        for is_training in (False, True):
            module.train(is_training)
            with CallRecorder(hash_call):
                module(inputs)
    return digest.hexdigest()


def _fingerprint_training_function(
    recipe: Recipe, record_shape: tuple[int, ...], class_count: int
) -> str:
    """Hash the margins that the function's model gives after training on fixed random bits."""
    rows = np.arange(max(FUNCTION_RECORD_COUNT, 2 * class_count))
    x = np.random.default_rng(0).integers(2, size=(len(rows), *record_shape), dtype=np.uint8)
    offset = np.zeros(record_shape[-1], np.float32)
    config = TrainingConfig(x, rows % class_count, class_count, offset, offset + 1, recipe, rows)
    (model,) = train_models(config, [0], [rows])
    return hashlib.sha256(model.margins.tobytes()).hexdigest()


def _iter_leaves(value: Any) -> Iterator[Any]:
    """Yield the leaves of nested lists, tuples, dicts and slices."""
    if isinstance(value, slice):
        value = value.start, value.stop, value.step
    if isinstance(value, list | tuple | dict):
        for item in value.items() if isinstance(value, dict) else value:
            yield from _iter_leaves(item)
    else:
        yield value
