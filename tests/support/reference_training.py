"""Small training configurations, and a reference loop in float64 with torch's own optimizers."""

import numpy as np
import torch

from mia.study.recipe import Recipe
from mia.training.models import create_model
from mia.training.schedule import compute_learning_rates, sample_batch_schedule
from mia.training.trainer import TrainingConfig

RECORD_COUNT, CLASS_COUNT = 60, 5
SAMPLE = np.arange(10, 40)
TABLE, GREY, COLOUR = (23,), (13, 12, 1), (11, 16, 3)


def make_config(model, shape, soft=False, **changes):
    rng = np.random.default_rng(0)
    x = rng.integers(256, size=(RECORD_COUNT, *shape), dtype=np.uint8)
    # A flat background, as in MNIST, ties the maxima of pooling.
    x[:, :6] = 0
    labels = rng.dirichlet(np.full(CLASS_COUNT, 0.3), RECORD_COUNT).astype(np.float32)
    labels[::4] = 0
    recipe = {"learning_rate": 0.04, "batch_size": 8, "epochs": 2, "warmup": 0.3} | changes
    return TrainingConfig(
        x,
        rng.integers(CLASS_COUNT, size=RECORD_COUNT),
        CLASS_COUNT,
        offset=rng.uniform(100, 150, shape[-1]).astype(np.float32),
        scale=rng.uniform(0.003, 0.005, shape[-1]).astype(np.float32),
        recipe=Recipe(model=model, **recipe),
        evaluation_rows=np.arange(RECORD_COUNT),
        soft_labels=labels if soft else None,
        keep_logits=True,
    )


def make_reference_inputs(config, rows, augmentations=()):
    x = (config.x[rows] - config.offset.astype(float)) * config.scale
    for image, augmentation in zip(x, augmentations, strict=False):
        if len(augmentation):
            down, right, mirror = augmentation
            padded = np.pad(
                image[:, ::-1] if mirror else image, [(4, 4), (4, 4), (0, 0)], "reflect"
            )
            image[:] = padded[4 - down :, 4 - right :][: len(image), : image.shape[1]]
    return torch.tensor(x).movedim(-1, 1)


def compute_reference_gradients(recipe, model, x, targets):
    losses = -(model(x).log_softmax(1) * targets).sum(1)
    clipped_losses = (
        losses if recipe.clip_norm and recipe.clip_per == "example" else [losses.mean()]
    )
    totals = [torch.zeros_like(p) for p in model.parameters()]
    for loss in clipped_losses:
        gradients = torch.autograd.grad(loss, list(model.parameters()), retain_graph=True)
        norm = torch.cat([g.flatten() for g in gradients]).norm().item()
        factor = recipe.clip_norm / norm if recipe.clip_norm and norm > recipe.clip_norm else 1
        for total, gradient in zip(totals, gradients, strict=True):
            total += gradient * factor / len(clipped_losses)
    return totals


def train_reference_model(config, seed, sample):
    recipe, schedule = config.recipe, sample_batch_schedule(config.recipe, len(sample), seed)
    model = create_model(
        recipe, config.x.shape[1:], config.class_count, schedule.torch_seed
    ).double()
    if recipe.optimiser == "adam":
        optimiser = torch.optim.Adam(model.parameters(), eps=recipe.adam_eps)
    else:
        optimiser = torch.optim.SGD(model.parameters(), momentum=recipe.momentum)
    targets = np.eye(CLASS_COUNT)[config.y] if config.soft_labels is None else config.soft_labels
    rates = compute_learning_rates(recipe, len(sample))
    for rows, augmentations, rate in zip(
        sample[schedule.batches], schedule.augmentations, rates, strict=True
    ):
        x = make_reference_inputs(config, rows, augmentations)
        gradients = compute_reference_gradients(recipe, model, x, torch.tensor(targets[rows]))
        for p, gradient in zip(model.parameters(), gradients, strict=True):
            p.grad = gradient + recipe.weight_decay * p.detach() * (p.ndim > 1)
        optimiser.param_groups[0]["lr"] = rate
        optimiser.step()
    return model.train(recipe.inference == "batch_statistics")
