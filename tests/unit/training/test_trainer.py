"""The trainer's outputs, determinism and schedule."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from scipy.special import logsumexp
from torch import nn

from mia.errors import InputError
from mia.study.recipe import Recipe
from mia.training import batches
from mia.training.inference import compute_margins
from mia.training.schedule import compute_learning_rates, sample_batch_schedule
from mia.training.trainer import train_models
from tests.support.reference_training import (
    CLASS_COUNT,
    COLOUR,
    RECORD_COUNT,
    SAMPLE,
    TABLE,
    make_config,
)

MODELS = [("small_mlp", TABLE), ("paper_mlp", TABLE), ("small_cnn", COLOUR), ("vgg3", COLOUR)]


def build_one_logit_model(input_shape, class_count):
    return nn.Linear(*input_shape, 1)


def build_flat_logit_model(input_shape, class_count):
    return nn.Sequential(nn.Linear(*input_shape, 1), nn.Flatten(0))


class InPlaceModel(nn.Module):
    """Changes its input in place, calls `view`, and has an unused and a frozen parameter."""

    def __init__(self, input_shape, class_count):
        super().__init__()
        self.unused = nn.Parameter(torch.ones(3))
        self.frozen = nn.Parameter(torch.tensor(2.0), requires_grad=False)
        self.head = nn.Linear(int(np.prod(input_shape)), class_count)

    def forward(self, x):
        return self.head(x.mul_(self.frozen).view(len(x), -1))


def train_single_model(config, seed=0, sample=SAMPLE):
    (result,) = train_models(config, [seed], [sample])
    return result


@pytest.mark.parametrize("model, shape", [*MODELS, (f"{__name__}:InPlaceModel", (5, 4, 1))])
def test_margins_invariant_to_shard_size_threads_and_caching(model, shape, monkeypatch):
    config = make_config(model, shape, learning_rate=0.01)
    if model == "paper_mlp":
        config = replace(config, x=config.x % 2, offset=config.offset / 300, scale=np.ones(shape))
    *_, grouped = train_models(config, [5, 6, 2**63], [SAMPLE + 1, SAMPLE + 2, SAMPLE])
    monkeypatch.setattr(batches, "MAX_CACHED_BYTES", 0)
    threads, state = torch.get_num_threads(), torch.get_rng_state()
    torch.set_num_threads(3)
    single = train_single_model(config, 2**63)
    assert torch.get_num_threads() == 3
    torch.set_num_threads(threads)
    assert torch.equal(torch.get_rng_state(), state)
    assert np.array_equal(single.margins, grouped.margins)


def test_outputs_match_logits_across_eval_batches(tmp_path):
    config = make_config("small_cnn", COLOUR, epochs=6)
    np.save(tmp_path / "x.npy", config.x.astype(np.float32))
    rows = np.arange(150) % RECORD_COUNT
    config = replace(config, x=np.load(tmp_path / "x.npy", mmap_mode="r"), evaluation_rows=rows)
    result = train_single_model(config)
    is_true = np.eye(CLASS_COUNT, dtype=bool)[config.y[rows]]
    others = logsumexp(np.where(is_true, -np.inf, result.logits), axis=1)
    assert result.margins.dtype == np.float32
    np.testing.assert_allclose(result.margins[:, 0], result.logits[is_true] - others, atol=1e-5)
    assert np.array_equal(result.correct, result.logits.argmax(1) == config.y[rows])
    assert result.train_accuracy == result.correct[SAMPLE].mean()
    assert train_single_model(replace(config, keep_logits=False)).logits is None


def test_second_view_is_mirrored_image():
    config = make_config("small_cnn", COLOUR)
    config.x[1], config.y[1] = config.x[0, :, ::-1], config.y[0]
    margins = train_single_model(replace(config, views=2)).margins
    np.testing.assert_allclose(margins[0], margins[1, ::-1], atol=1e-6)
    assert abs(margins[0, 0] - margins[0, 1]) > 1e-4


def test_distilled_accuracy_is_agreement_with_the_teacher_on_labelled_rows():
    config = make_config("small_mlp", TABLE, soft=True, epochs=10)
    result = train_single_model(config)
    rows = SAMPLE[config.soft_labels[SAMPLE].any(1)]
    agrees = result.logits[rows].argmax(1) == config.soft_labels[rows].argmax(1)
    assert result.train_accuracy == agrees.mean()


def test_margins_are_finite_for_huge_logits():
    logits = torch.tensor([[1e30, 0, -1e30], [1000, 1000, 1000], [0, 500, 200]])
    margins, correct = compute_margins(logits, torch.tensor([[0], [1], [2]]))
    np.testing.assert_allclose(margins, [1e30, -np.log(2), -300], rtol=1e-6)
    assert correct.tolist() == [True, False, False]


@pytest.mark.parametrize("builder", ["build_one_logit_model", "build_flat_logit_model"])
def test_single_logit_is_logit_of_class_one(builder):
    config = make_config(f"{__name__}:{builder}", TABLE, learning_rate=1, epochs=30)
    config = replace(config, y=(config.x[:, -1] > 127).astype(np.int64), class_count=2)
    result = train_single_model(config)
    assert result.train_accuracy == 1
    np.testing.assert_allclose(result.margins[:, 0], result.logits[:, 1] * (2 * config.y - 1))


@pytest.mark.parametrize(
    "config, message",
    [
        (make_config("paper_mlp", TABLE, learning_rate=1e12), "diverged"),
        (make_config("small_mlp", TABLE, augment="weak"), "Only images"),
        (make_config("wrn28_2", COLOUR, clip_norm=1), "clip_per: batch"),
    ],
)
def test_invalid_recipe_raises_input_error(config, message):
    with pytest.raises(InputError, match=message):
        train_single_model(config)


def test_schedule_reshuffles_whole_sample_each_epoch():
    recipe = Recipe(model="small_cnn", learning_rate=1, batch_size=64, epochs=3, augment="weak")
    schedule = sample_batch_schedule(recipe, 100, seed=0)
    assert schedule.batches.shape == (5, 64)
    epochs = schedule.batches.ravel()[:300].reshape(3, 100)
    assert (np.sort(epochs) == np.arange(100)).all()
    assert (epochs[0] != epochs[1]).mean() > 0.9
    assert [set(schedule.augmentations[..., i].flat) for i in range(3)] == [
        set(range(-4, 5))
    ] * 2 + [{0, 1}]
    assert sample_batch_schedule(recipe, 10, seed=0).batches.shape == (3, 10)


def test_learning_rates_follow_warmup_and_cosine_decay():
    recipe = Recipe(model="small_mlp", learning_rate=2, batch_size=1, epochs=1, warmup=0.4)
    np.testing.assert_allclose(compute_learning_rates(recipe, 5), [1, 2, 2, 1.5, 0.5])
    assert set(compute_learning_rates(recipe.model_copy(update={"schedule": "constant"}), 5)) == {2}


def test_built_in_recipes_validate():
    named = yaml.safe_load((Path(__file__).parents[3] / "workflow/recipes.yaml").read_text())
    assert {Recipe(**fields).model for fields in named.values()} >= {"paper_mlp", "wrn28_2"}
