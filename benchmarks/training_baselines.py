"""The ways to train and score many models in plain PyTorch, and the machine's peak rate.

Each loop has our recipe, data and precision, and gives one array of margins per sample. All but
the DataLoader loop use the fused optimisers, which are PyTorch's fastest.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call, grad, stack_module_state
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, TensorDataset
from torch.utils.flop_counter import FlopCounterMode

from mia.training.backends.matmul import apply_linear
from mia.training.batches import augment_images
from mia.training.inference import ACCURACY_ROW_COUNT
from mia.training.models import create_model
from mia.training.schedule import MAX_SHIFT_PIXELS, compute_learning_rates
from mia.training.trainer import TrainingConfig

Batches = Iterable[Sequence[Tensor]]
torch.backends.cudnn.conv.fp32_precision = "ieee"
torch.backends.cudnn.benchmark = True


def run_data_loader_loop(config: TrainingConfig, samples: list[np.ndarray]) -> list[np.ndarray]:
    """As Privacy Meter has it: a DataLoader for training, and another for scoring."""
    size = config.recipe.batch_size
    scored = DataLoader(
        TensorDataset(
            _make_inputs(config, config.evaluation_rows),
            _make_labels(config, config.evaluation_rows),
        ),
        size,
    )
    margins = []
    for sample in samples:
        data = TensorDataset(_make_inputs(config, sample), _make_targets(config, sample))
        loader = DataLoader(data, size, shuffle=True)
        model = _build_model(config)
        batches = (batch for _ in range(config.recipe.epochs) for batch in loader)
        _fit_model(
            config,
            model.parameters(),
            batches,
            partial(_backpropagate, config, model),
            len(sample),
            None,
        )
        margins.append(_compute_margins(model.eval(), scored))
        _compute_margins(model, _make_accuracy_batches(config, data.tensors[0]))
    return margins


def run_plain_loop(
    config: TrainingConfig,
    samples: list[np.ndarray],
    layout: torch.memory_format = torch.contiguous_format,
    wrap: Callable[[nn.Module], Any] = lambda model: model,
) -> list[np.ndarray]:
    """One model at a time, on tensors that are already on the device."""
    scored, margins = _make_evaluation_batches(config, layout), []
    for sample in samples:
        x, targets = _make_inputs(config, sample, layout), _make_targets(config, sample)
        model = _build_model(config).to(memory_format=layout)
        batches = (
            (_augment_batch(config, x[i]), targets[i])
            for i in _iter_batch_indices(config, (len(sample),))
        )
        _fit_model(
            config,
            model.parameters(),
            batches,
            partial(_backpropagate, config, wrap(model)),
            len(sample),
        )
        margins.append(_compute_margins(model.eval(), scored))
        _compute_margins(model, _make_accuracy_batches(config, x))
    return margins


def run_compiled_loop(config: TrainingConfig, samples: list[np.ndarray]) -> list[np.ndarray]:
    """The plain loop, compiled. All models share the code, which the warm-up run compiles."""
    return run_plain_loop(config, samples, wrap=torch.compile)


def run_vmap_loop(config: TrainingConfig, samples: list[np.ndarray]) -> list[np.ndarray]:
    """All the models at once, as in PyTorch's tutorial on ensembles."""
    models = [_build_model(config) for _ in samples]
    parameters, _ = stack_module_state(models)
    rows, positions = np.unique(np.stack(samples), return_inverse=True)
    x, targets = _make_inputs(config, rows), _make_targets(config, rows)
    members = torch.as_tensor(positions, device=config.device)

    def forward(weights: dict[str, Tensor], inputs: Tensor) -> Tensor:
        return functional_call(models[0], weights, inputs)

    def backward(inputs: Tensor, batch_targets: Tensor) -> None:
        logits = torch.vmap(forward)(parameters, inputs)
        (len(models) * cross_entropy(logits.flatten(0, 1), batch_targets.flatten(0, 1))).backward()

    batch_indices = (
        members.gather(1, order) for order in _iter_batch_indices(config, members.shape)
    )
    _fit_model(
        config,
        parameters.values(),
        ((x[i], targets[i]) for i in batch_indices),
        backward,
        len(samples[0]),
    )
    stack = partial(torch.vmap(forward, (0, None)), parameters)
    _compute_margins(stack, _make_accuracy_batches(config, x))
    return list(_compute_margins(stack, _make_evaluation_batches(config)))


def count_required_flops(config: TrainingConfig, record_count: int) -> float:
    """Return the operations in the products of training and evaluating one model."""
    model, two = _build_model(config), _make_inputs(config, np.arange(2))
    with FlopCounterMode(display=False) as counter:
        loss = model(two).sum()
        forward = counter.get_total_flops() / 2
        loss.backward()
    both = counter.get_total_flops() / 2
    scored = len(config.evaluation_rows) + min(record_count, ACCURACY_ROW_COUNT)
    return both * record_count * config.recipe.epochs + forward * scored


def measure_peak_rate(device: str, precision: str, clock: Callable[[], float]) -> float:
    """Return the operations per second of a large matrix product in the faster library."""
    size = 1536 if device == "cpu" else 8192
    matrix = torch.randn(size, size, device=device, dtype=getattr(torch, precision))
    best = math.inf
    for product in (torch.mm, apply_linear) * 5:
        start = clock()
        product(matrix, matrix)[0, 0].item()
        best = min(best, clock() - start)
    return 2 * size**3 / best


def _build_model(config: TrainingConfig) -> nn.Module:
    """Return the architecture as it is usually written, with each ReLU before its pooling."""
    layers = list(create_model(config.recipe, config.x.shape[1:], config.class_count, 0).children())
    for i in [i for i, layer in enumerate(layers) if isinstance(layer, nn.MaxPool2d)]:
        layers[i], layers[i + 1] = layers[i + 1], layers[i]
    return nn.Sequential(*layers).to(config.device)


def _fit_model(
    config: TrainingConfig,
    parameters: Iterable[Tensor],
    batches: Batches,
    backward: Callable[[Tensor, Tensor], None],
    record_count: int,
    fused: bool | None = True,
) -> None:
    recipe = config.recipe
    options: dict = {"weight_decay": recipe.weight_decay, "fused": fused}
    optimiser = (
        torch.optim.Adam(parameters, eps=recipe.adam_eps, **options)
        if recipe.optimiser == "adam"
        else torch.optim.SGD(parameters, momentum=recipe.momentum, **options)
    )
    # Short batches at the ends of epochs can add a few steps, which are left out.
    for rate, batch in zip(
        compute_learning_rates(recipe, record_count).tolist(), batches, strict=False
    ):
        optimiser.param_groups[0]["lr"] = rate
        optimiser.zero_grad()
        backward(*batch)
        optimiser.step()


def _backpropagate(
    config: TrainingConfig, model: nn.Module, inputs: Tensor, targets: Tensor
) -> None:
    clip_norm = config.recipe.clip_norm
    if clip_norm and config.recipe.clip_per == "example":
        _backpropagate_per_example(model, inputs, targets, clip_norm)
        return
    with torch.autocast(inputs.device.type, torch.bfloat16, config.precision == "bfloat16"):
        loss = cross_entropy(model(inputs), targets)
    loss.backward()
    if clip_norm:
        nn.utils.clip_grad_norm_(model.parameters(), clip_norm)


def _backpropagate_per_example(
    model: nn.Module, inputs: Tensor, targets: Tensor, clip_norm: float
) -> None:
    """As in PyTorch's tutorial on per-sample gradients."""

    def compute_loss(parameters: dict[str, Tensor], record: Tensor, target: Tensor) -> Tensor:
        return cross_entropy(functional_call(model, parameters, record[None]), target[None])

    detached = {name: parameter.detach() for name, parameter in model.named_parameters()}
    gradients = torch.vmap(grad(compute_loss), (None, 0, 0))(detached, inputs, targets).values()
    norms = torch.stack([gradient.flatten(1).norm(dim=1) for gradient in gradients]).norm(dim=0)
    factors = (clip_norm / norms).clamp(max=1) / len(inputs)
    for parameter, gradient in zip(model.parameters(), gradients, strict=True):
        parameter.grad = torch.tensordot(factors, gradient, 1)


@torch.no_grad()
def _compute_margins(model: Callable[[Tensor], Tensor], batches: Batches) -> np.ndarray:
    parts = []
    for inputs, labels in batches:
        logits = model(inputs)
        index = labels[:, None].expand(*logits.shape[:-1], 1)
        true = logits.gather(-1, index).squeeze(-1)
        parts.append(true - logits.scatter_(-1, index, -math.inf).logsumexp(-1))
    return torch.cat(parts, -1).cpu().numpy()


def _iter_batch_indices(config: TrainingConfig, shape: tuple[int, ...]) -> Iterator[Tensor]:
    for _ in range(config.recipe.epochs):
        if len(shape) == 1:
            order = torch.randperm(shape[0], device=config.device)
        else:
            order = torch.rand(shape, device=config.device).argsort()
        yield from order.split(config.recipe.batch_size, -1)


def _augment_batch(config: TrainingConfig, images: Tensor) -> Tensor:
    if config.recipe.augment == "none":
        return images
    augmentations = torch.randint(
        -MAX_SHIFT_PIXELS, MAX_SHIFT_PIXELS + 1, (len(images), 3), device=config.device
    )
    augmentations[:, 2] %= 2
    return augment_images(images.permute(0, 2, 3, 1), augmentations).permute(0, 3, 1, 2)


def _make_evaluation_batches(
    config: TrainingConfig, layout: torch.memory_format = torch.contiguous_format
) -> Batches:
    return _split_batches(
        config,
        _make_inputs(config, config.evaluation_rows, layout),
        _make_labels(config, config.evaluation_rows),
    )


def _make_accuracy_batches(config: TrainingConfig, inputs: Tensor) -> Batches:
    """Return as many `inputs` as the trainer evaluates for the training accuracy."""
    first = inputs[:ACCURACY_ROW_COUNT]
    return _split_batches(config, first, first.new_zeros(len(first), dtype=torch.int64))


def _split_batches(config: TrainingConfig, inputs: Tensor, labels: Tensor) -> Batches:
    size = 64 if config.x.ndim == 4 and config.device == "cpu" else 1024
    return list(zip(inputs.split(size), labels.split(size), strict=True))


def _make_inputs(
    config: TrainingConfig, rows: np.ndarray, layout: torch.memory_format = torch.contiguous_format
) -> Tensor:
    x, offset, scale = (
        torch.as_tensor(a, device=config.device)
        for a in (config.x[rows], config.offset, config.scale)
    )
    return x.float().sub_(offset).mul_(scale).movedim(-1, 1).contiguous(memory_format=layout)


def _make_labels(config: TrainingConfig, rows: np.ndarray) -> Tensor:
    return torch.as_tensor(config.y[rows], device=config.device)


def _make_targets(config: TrainingConfig, rows: np.ndarray) -> Tensor:
    if config.soft_labels is None:
        return _make_labels(config, rows)
    return torch.as_tensor(config.soft_labels[rows], device=config.device)
