"""Each value that changes training gives other margins, from the same records and seed."""

import numpy as np
import pytest

from mia.banks.sampling import compute_soft_labels
from mia.study.discrepancies import load_discrepancies
from mia.study.planning import build_design
from mia.study.settings import Setup
from mia.training.trainer import TrainingConfig, train_models
from tests.support.synthetic import RECIPE

RANDOM = np.random.default_rng(0)
X, Y = RANDOM.integers(256, size=(40, 8, 8, 3), dtype=np.uint8), np.arange(40) % 4
TEACHER = RANDOM.standard_normal((40, 4), np.float32)
FLIPS = [
    (entry.id, value)
    for entry in load_discrepancies().discrepancies
    for value, patch in entry.sets.items()
    if patch.distilled_surplus == 1
]


def train_margins(name, value, model, clip_per="example"):
    changes = {
        "model": model,
        "learning_rate": 0.05,
        "optimiser": "adam" if name == "adam_epsilon" else "sgd",
        "clip_norm": 0.5 if name == "clipping" else None,
        "clip_per": clip_per,
    }
    setup = Setup(name="flip", recipe=RECIPE.model_copy(update=changes), train_sizes=20, flips=name)
    design = build_design(setup, images=True, batch_norm=True)
    variant = design.readings["paper"] | ({name: value} if value else {})
    bank = design.get_model_slices("D", variant)[0].bank
    config = TrainingConfig(
        x=X,
        y=Y,
        class_count=4,
        offset=np.full(3, 128, np.float32),
        scale=np.full(3, 1 / 255, np.float32),
        recipe=bank.recipe.model_copy(update={"epochs": 2}),
        evaluation_rows=np.arange(40),
        soft_labels=compute_soft_labels(TEACHER, bank.distillation, seed=0),
    )
    (trained,) = train_models(config, [0], [np.arange(20)])
    return trained.margins


@pytest.mark.parametrize(("name", "value"), FLIPS)
def test_training_flip_changes_margins(name, value):
    model = "wrn28_2" if name == "inference_mode" else "small_mlp"
    clip_per = "batch" if value == "per_example" else "example"
    flipped, baseline = (train_margins(name, v, model, clip_per) for v in (value, None))
    assert np.abs(flipped - baseline).max() > 1e-4


def test_inference_mode_has_no_effect_without_batch_norm():
    both = (
        train_margins("inference_mode", value, "small_mlp") for value in (None, "batch_statistics")
    )
    assert np.array_equal(*both)
