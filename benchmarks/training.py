"""Cases for the trainer. A model's time includes drawing its sample's inputs and scoring it.

The CPU cases use one thread, as a job of the workflow does. Long recipes are cut to a few epochs,
for every contender alike, and their scored rows are cut too, so that training keeps its share.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

lazy import numpy as np
lazy import torch
lazy import yaml

from benchmarks.harness import Benchmark, Implementation
lazy from benchmarks import training_baselines as plain
lazy from mia.study.recipe import Recipe
lazy from mia.training.trainer import TrainingConfig, train_models

RECIPES = Path(__file__).parents[1] / "workflow" / "recipes.yaml"
MNIST, CIFAR = (28, 28, 1), (32, 32, 3)
LOADER, PLAIN, VMAP, LAST = "DataLoader loop", "plain loop", "torch.vmap", "channels-last loop"
COMPILED = "torch.compile"


@dataclass(frozen=True)
class Workload:
    recipe: str
    changes: dict[str, Any] = field(default_factory=dict)
    shape: tuple[int, ...] = (600,)
    classes: int = 100
    records: int = 5000
    scored: int = 15000
    soft: bool = False
    models: int = 1
    baselines: tuple[str, ...] = (PLAIN,)
    # How many models a baseline trains in one run, if not as many as we do.
    baseline_models: int | None = None
    precision: str = "float32"
    device: str = "cpu"
    repeats: int = 5

    def change_recipe(self, **changes: Any) -> Workload:
        return replace(self, changes=self.changes | changes)


def build_benchmark(workload: Workload) -> Benchmark:
    torch.set_num_threads(1)
    config = _make_config(workload)
    rng = np.random.default_rng(0)
    samples = [
        rng.choice(len(config.x), workload.records, replace=False) for _ in range(workload.models)
    ]
    ours = Implementation(
        "ours", lambda: list(train_models(config, range(len(samples)), samples)), len(samples)
    )
    loops: dict[str, Callable[..., object]] = {
        LOADER: plain.run_data_loader_loop,
        PLAIN: plain.run_plain_loop,
        COMPILED: plain.run_compiled_loop,
        VMAP: plain.run_vmap_loop,
        LAST: partial(plain.run_plain_loop, layout=torch.channels_last),
    }
    baseline_samples = samples[: workload.baseline_models]
    baselines = []
    for name in workload.baselines:
        selected_samples = samples if name == VMAP else baseline_samples
        baselines.append(
            Implementation(
                name, partial(loops[name], config, selected_samples), len(selected_samples)
            )
        )
    return Benchmark(
        _format_title(workload, config),
        ours,
        tuple(baselines),
        unit="model",
        repeats=workload.repeats,
        flops=plain.count_required_flops(config, workload.records),
        peak=partial(plain.measure_peak_rate, workload.device, workload.precision),
        accelerator=None if workload.device == "cpu" else torch.cuda.get_device_name(),
    )


def _make_config(workload: Workload) -> TrainingConfig:
    """Return random records, labelled by a random linear rule so that a model can learn."""
    rng = np.random.default_rng(0)
    count, max_value = (
        max(2 * workload.records, workload.scored),
        1 if len(workload.shape) == 1 else 255,
    )
    x = rng.integers(max_value, size=(count, *workload.shape), dtype=np.uint8, endpoint=True)
    rule = rng.standard_normal((20, workload.classes), np.float32)
    logits = (x.reshape(count, -1)[:, :20] / np.float32(max_value) - 0.5) @ rule
    odds = np.exp(logits) if workload.soft else None
    return TrainingConfig(
        x,
        logits.argmax(1),
        workload.classes,
        offset=np.full(workload.shape[-1], max_value / 2, np.float32),
        scale=np.full(workload.shape[-1], 1 / max_value, np.float32),
        recipe=Recipe(**yaml.safe_load(RECIPES.read_text())[workload.recipe] | workload.changes),
        evaluation_rows=np.arange(workload.scored),
        soft_labels=None if odds is None else odds / odds.sum(1, keepdims=True),
        device=workload.device,
        precision=workload.precision,
    )


def _format_title(workload: Workload, config: TrainingConfig) -> str:
    recipe = config.recipe
    parts = [
        f"{recipe.model} from {'x'.join(map(str, workload.shape))} to {workload.classes}",
        f"{workload.records:,} records" + " with soft labels" * workload.soft,
        f"{recipe.optimiser}, epochs {recipe.epochs}, batch {recipe.batch_size}",
        *([f"clipped per {recipe.clip_per}"] if recipe.clip_norm else []),
        f"{workload.scored:,} scored",
        workload.precision,
    ]
    return ", ".join(parts)


SMALL = Workload("standin-small-mlp", models=4, baselines=(PLAIN, VMAP, LOADER))
PAPER = replace(SMALL, recipe="purchase100-mlp", scored=1500, models=2, repeats=3).change_recipe(
    epochs=5
)
KERAS = replace(PAPER, recipe="purchase100-keras", scored=300).change_recipe(epochs=2)
ONE_PAPER = replace(PAPER, models=1, baselines=(PLAIN,))
CNN = Workload("mnist-cnn", {"epochs": 2}, MNIST, 10, 2500, 2000, baselines=(LAST, PLAIN))
DEEP = Workload("cifar10-alexnet", {"epochs": 1}, CIFAR, 10, 1280, 256, baselines=(LAST,))
GPU_MLP = Workload("purchase100-mlp", models=64, baseline_models=1, device="cuda", repeats=3)
GPU_CNN = replace(GPU_MLP, classes=10, records=2500, scored=10000, models=16, repeats=2)

WORKLOADS = {
    "small-mlp": SMALL,
    # With next to nothing scored, to scale the plain loop's training up to a whole study.
    "small-mlp-training-alone": replace(SMALL, soft=True, scored=16, baselines=(PLAIN, COMPILED)),
    "small-mlp-soft": replace(SMALL, soft=True, repeats=3),
    "small-mlp-bfloat16": replace(SMALL, precision="bfloat16", baselines=(PLAIN,)),
    "small-mlp-tenfold-records": replace(
        SMALL, records=50000, scored=105000, models=1, baselines=(PLAIN,), repeats=3
    ),
    "small-mlp-tenfold-models": replace(
        SMALL, models=40, baselines=(PLAIN,), baseline_models=4, repeats=2
    ),
    "paper-mlp": PAPER,
    "paper-mlp-keras": KERAS,
    "untuned-wide-small": replace(
        SMALL, shape=(6169,), records=2000, scored=4000, models=1, baselines=(PLAIN,), repeats=3
    ),
    "paper-mlp-bfloat16": replace(ONE_PAPER, precision="bfloat16"),
    "paper-mlp-adam": ONE_PAPER.change_recipe(
        optimiser="adam", learning_rate=0.001, batch_size=32, epochs=1
    ),
    "paper-mlp-clip-batch": ONE_PAPER.change_recipe(clip_norm=2, clip_per="batch"),
    "paper-mlp-keras-clip": replace(KERAS, baselines=(PLAIN,)).change_recipe(clip_norm=2),
    "paper-mlp-clip-example": replace(ONE_PAPER, records=1024, scored=64).change_recipe(
        clip_norm=2, epochs=1
    ),
    "untuned-narrow": replace(
        SMALL, shape=(446,), classes=30, records=2000, scored=5000, repeats=3
    ).change_recipe(batch_size=100, learning_rate=0.3),
    "untuned-wide": replace(PAPER, shape=(2000,), classes=7, records=3000).change_recipe(
        batch_size=500, epochs=2
    ),
    "small-cnn": replace(CNN, repeats=3),
    "small-cnn-cifar": replace(
        CNN, recipe="cifar100-cnn", shape=CIFAR, classes=100, scored=1300, repeats=3
    ),
    "small-cnn-clip-example": replace(
        CNN, records=1280, scored=256, baselines=(PLAIN,)
    ).change_recipe(clip_norm=2, epochs=1),
    "alexnet": DEEP,
    "vgg3": replace(DEEP, recipe="cifar10-vgg", records=384, scored=128),
    "wrn28-2": replace(DEEP, recipe="cifar10-wrn", records=96, scored=32),
    "cnn32-3-mean": replace(DEEP, recipe="cifar10-wrn", records=192, scored=64).change_recipe(
        model="cnn32_3_mean", augment="weak"
    ),
    "gpu-paper-mlp": replace(GPU_MLP, baselines=(PLAIN, VMAP)),
    "gpu-small-cnn": replace(GPU_CNN, recipe="mnist-cnn", shape=MNIST, models=32),
    "gpu-alexnet": replace(
        GPU_CNN, recipe="cifar10-alexnet", shape=CIFAR, scored=3000
    ).change_recipe(epochs=10),
}
CASES = {name: partial(build_benchmark, workload) for name, workload in WORKLOADS.items()}
