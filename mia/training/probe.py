"""Reject a recipe that cannot train on a data set, and measure its model."""

import time
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from mia.banks.source_hash import list_user_sources
from mia.data.cache import Dataset
from mia.errors import InputError
from mia.study.recipe import BUILT_IN_MODELS, IMAGE_MODELS, Recipe
from mia.training.batches import InputRows
from mia.training.config import TrainingConfig
from mia.training.fingerprint import FUNCTION_RECORD_COUNT, CallRecorder, fingerprint_model
from mia.training.models import convert_to_logits, create_model, has_batch_norm
from mia.training.torch_state import configure_torch
from mia.training.trainer import train_models
from mia.user_code import wrap_user_errors

__all__ = ["fingerprint_model", "probe_recipe"]

RECORD_COUNT = 16
# Standard deviations of the noise that is added to the parameters to find the range of the outputs.
NOISE_SCALES = (0.0, *(0.1, 0.3, 1.0, 3.0) * 6)


def probe_recipe(recipe: Recipe, dataset: Dataset) -> dict[str, Any]:
    """Take one training step of `recipe` on records of `dataset`, or raise `InputError`.

    Returns `flops` of one record's forward pass, the count of `parameters`, whether the model has
    `batch_norm`, and its `fingerprint`.
    """
    record_shape, class_count = dataset.x.shape[1:], dataset.info.classes
    if recipe.model not in BUILT_IN_MODELS:
        list_user_sources(recipe.model)
    if recipe.model in IMAGE_MODELS and len(record_shape) != 3:
        raise InputError(
            f"Model {recipe.model} needs images, but the data is a table. Choose an MLP."
        )
    if recipe.training_function:
        return _probe_training_function(recipe, dataset)
    rows = np.linspace(0, len(dataset.y) - 1, RECORD_COUNT).astype(np.intp)
    scaling = dataset.get_scaling(recipe.input_scaling)
    x = dataset.x[rows].astype(np.float32)
    config = TrainingConfig(
        x, dataset.y[rows], class_count, *scaling, recipe, np.arange(RECORD_COUNT)
    )
    inputs = (
        InputRows(config, config.evaluation_rows)
        .slice_batch(slice(None))
        .movedim(-1, 1)
        .contiguous()
    )
    action = f"be built and run on records of shape {record_shape} with {class_count} classes"
    with configure_torch("cpu"), wrap_user_errors(recipe.model, action):
        module, duplicate = (create_model(recipe, record_shape, class_count, 0) for _ in range(2))
        _check_training_hooks(recipe, module)
        _check_parameters(recipe, module, duplicate)
        _check_integer_casts(recipe, module, inputs)
        flops = _check_output_shape(recipe, module, inputs, class_count)
        if recipe.model not in BUILT_IN_MODELS:
            _check_output_range(recipe, duplicate, inputs)
    fingerprint = _compute_stable_fingerprint(recipe, dataset)
    one_step = replace(config, recipe=recipe.model_copy(update={"epochs": 1}))
    list(train_models(one_step, [0], [config.evaluation_rows[: recipe.batch_size]]))
    return {
        "flops": flops // RECORD_COUNT,
        "parameters": sum(parameter.numel() for parameter in module.parameters()),
        "batch_norm": has_batch_norm(module),
        "fingerprint": fingerprint,
    }


def _probe_training_function(recipe: Recipe, dataset: Dataset) -> dict[str, Any]:
    """Train once on a sample that holds every class, and once on soft labels, as D needs."""
    class_count = dataset.info.classes
    spaced_rows = np.linspace(0, len(dataset.y) - 1, FUNCTION_RECORD_COUNT).astype(np.intp)
    rows = np.union1d(spaced_rows, np.unique(dataset.y, return_index=True)[1])
    scaling, sample = dataset.get_scaling(recipe.input_scaling), np.arange(len(rows))
    config = TrainingConfig(dataset.x[rows], dataset.y[rows], class_count, *scaling, recipe, sample)
    list(train_models(config, [0], [sample]))
    soft_labels = 0.9 * np.eye(class_count, dtype=np.float32)[config.y] + 0.1 / class_count
    start = time.perf_counter()
    list(train_models(replace(config, soft_labels=soft_labels), [0], [sample]))
    seconds_per_record = (time.perf_counter() - start) / len(rows)
    fingerprint = _compute_stable_fingerprint(recipe, dataset)
    sizes = {"flops": 0, "parameters": 0, "batch_norm": False}
    return sizes | {"fingerprint": fingerprint, "seconds_per_record": seconds_per_record}


def _compute_stable_fingerprint(recipe: Recipe, dataset: Dataset) -> str:
    """Return the model's fingerprint, or raise `InputError` if two computations differ."""
    first, second = (
        fingerprint_model(recipe, dataset.x.shape[1:], dataset.info.classes) for _ in range(2)
    )
    if first != second:
        raise InputError(
            f"Model {recipe.model} differs between two calls with the same seed. Draw its random "
            "numbers from the global generator of torch, NumPy or `random`, which are seeded"
            + ", or from the argument `seed`" * bool(recipe.training_function)
            + "."
        )
    return first


def _check_training_hooks(recipe: Recipe, module: nn.Module) -> None:
    """Reject a module that defines its own training, as in Lightning, which would be ignored."""
    for name in ("training_step", "configure_optimizers"):
        if hasattr(module, name):
            raise InputError(
                f"Model {recipe.model} defines {name}, which the built-in training loop would "
                "ignore. Train it in a training_function, or return the plain torch.nn.Module."
            )


def _check_parameters(recipe: Recipe, module: nn.Module, duplicate: nn.Module) -> None:
    """Require trainable parameters that `duplicate`, from another call, does not share."""
    addresses, duplicate_addresses = (
        {p.data_ptr() for p in model.parameters() if p.requires_grad and p.numel()}
        for model in (module, duplicate)
    )
    if not addresses:
        raise InputError(f"Model {recipe.model} has no parameters to train.")
    if addresses & duplicate_addresses:
        raise InputError(
            f"Model {recipe.model} returns the same parameters from each call, so every model "
            "would continue the training of the last. Create the layers inside the function, or "
            "return a copy.deepcopy."
        )


def _check_integer_casts(recipe: Recipe, module: nn.Module, inputs: Tensor) -> None:
    """Reject a model that truncates rescaled `inputs` to integers, as for an embedding."""
    if recipe.input_scaling == "none":
        return

    def check_call(name: str, arguments: list[Any], result: Any) -> None:
        is_cast = name in ("long", "int", "short", "byte", "to", "type", "type_as")
        if not (is_cast and isinstance(result, Tensor) and arguments[0].is_floating_point()):
            return
        is_integer = not result.is_floating_point() and result.dtype != torch.bool
        if is_integer and (result != arguments[0]).any() and torch.isin(arguments[0], inputs).all():
            raise InputError(
                f"Model {recipe.model} casts its inputs to integers, as for nn.Embedding, but "
                f"input_scaling={recipe.input_scaling} has turned the codes into fractions. Set "
                "input_scaling: none in the recipe."
            )

    with torch.no_grad(), CallRecorder(check_call):
        module.eval()(inputs.clone())


def _check_output_shape(recipe: Recipe, module: nn.Module, inputs: Tensor, class_count: int) -> int:
    """Require one logit per class, and return the floating-point operations for `inputs`."""
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        output = module.eval()(inputs.clone())
    if not isinstance(output, Tensor) or convert_to_logits(output).shape != (
        len(inputs),
        class_count,
    ):
        actual = f"shape {tuple(output.shape)}" if isinstance(output, Tensor) else type(output)
        raise InputError(
            f"Model {recipe.model} must give one logit for each of the {class_count} classes, as a "
            f"tensor of shape {(len(inputs), class_count)} for {len(inputs)} records, but gave "
            f"{actual}. Size its last layer by the class count."
        )
    return counter.get_total_flops()


@torch.no_grad()
def _check_output_range(recipe: Recipe, module: nn.Module, inputs: Tensor) -> None:
    """Reject a model whose outputs are probabilities whatever its parameters. Modifies `module`."""
    initial = [(p, p.clone()) for p in module.parameters() if p.is_floating_point()]
    for is_training in (False, True):
        is_probability = is_log_probability = True
        for noise_scale in NOISE_SCALES:
            for parameter, value in initial:
                parameter.copy_(value + noise_scale * torch.randn_like(value))
            output = module.train(is_training)(inputs.clone())
            is_probability &= not ((output < 0) | (output > 1.001)).any()
            # A log-softmax leaves margins unchanged, but the log-sigmoid of one logit does not.
            is_log_probability &= output.numel() == len(inputs) and not (output > 0).any()
            if not (is_probability or is_log_probability):
                break
        else:
            raise InputError(
                f"Model {recipe.model} returns {'probabilities' if is_probability else 'log p'} "
                "where logits are expected. Remove its final softmax or sigmoid."
            )
