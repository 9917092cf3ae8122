"""A user's training function gets the documented arguments, and its faults get one message."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import logsumexp, softmax

from mia.data.cache import Dataset
from mia.errors import InputError
from mia.study.recipe import Recipe
from mia.training.probe import fingerprint_model, probe_recipe
from mia.training.trainer import train_models
from tests.support.reference_training import CLASS_COUNT, COLOUR, SAMPLE, TABLE, make_config

SETTINGS = {"penalty": 1.0}
FAULTS = {
    "probabilities": lambda logits: softmax(logits, axis=1),
    "sigmoids": lambda logits: 1 / (1 + np.exp(-logits)),
    "narrow": lambda logits: logits[:, :2],
    "infinite": lambda logits: logits - np.inf,
    "exception": lambda logits: logits.missing,
    "random": lambda logits: logits + np.random.default_rng().normal(size=logits.shape),
}


def solve_ridge(inputs, targets, penalty):
    x = inputs.reshape(len(inputs), -1).astype(float)
    return np.linalg.solve(x.T @ x + penalty * np.eye(x.shape[1]), x.T @ (4 * targets - 1))


def train_ridge(*, inputs, targets, seed, fault=None, penalty=None, **unused):
    assert inputs.dtype == targets.dtype == np.float32 and 0 <= seed < 2**31
    weights = solve_ridge(inputs, targets, penalty or SETTINGS["penalty"])
    if fault == "no function":
        return weights
    return lambda x: FAULTS.get(fault, np.asarray)(x.reshape(len(x), -1) @ weights)


def make_recipe(**model_args):
    return Recipe(training_function=f"{__name__}:train_ridge", model_args=model_args)


def make_dataset():
    config = make_config("small_mlp", TABLE)
    statistics = config.offset, config.offset, config.scale
    return Dataset(SimpleNamespace(classes=CLASS_COUNT), config.x, config.y, *statistics)


@pytest.mark.parametrize("shape, soft", [(TABLE, False), (TABLE, True), (COLOUR, False)])
def test_margins_match_direct_computation(shape, soft):
    config = replace(make_config("small_mlp", shape, soft), recipe=make_recipe(penalty=0.5))
    (model,) = train_models(config, [2**63 - 1], [SAMPLE])
    x = np.moveaxis((config.x - config.offset) * config.scale, -1, 1)
    is_true = np.eye(CLASS_COUNT, dtype=bool)[config.y]
    targets = config.soft_labels if soft else is_true.astype(float)
    logits = x.reshape(len(x), -1) @ solve_ridge(x[SAMPLE], targets[SAMPLE], 0.5)
    expected = logits[is_true] - logsumexp(np.where(is_true, -np.inf, logits), axis=1)
    np.testing.assert_allclose(model.margins[:, 0], expected, atol=1e-4)


@pytest.mark.parametrize(
    "fault, message",
    [
        ("probabilities", r"test_user_training.py, line \d+\) gave probabilities"),
        ("sigmoids", "gave probabilities"),
        ("narrow", r"logits of shape \(60, 5\).*gave an array of shape \(60, 2\)"),
        ("infinite", "NaN or infinity"),
        ("exception", r"AttributeError.*line \d+: \"exception\""),
        ("no function", "must return a function.*not ndarray"),
        ("random", "argument `seed`"),
    ],
)
def test_probe_names_function_and_fault(fault, message):
    with pytest.raises(InputError, match=f"train_ridge.*{message}"):
        probe_recipe(make_recipe(fault=fault), make_dataset())


def test_fingerprint_tracks_setting_outside_source(monkeypatch):
    before = probe_recipe(make_recipe(), make_dataset())["fingerprint"]
    assert fingerprint_model(make_recipe(), TABLE, CLASS_COUNT) == before
    monkeypatch.setitem(SETTINGS, "penalty", 2.0)
    assert fingerprint_model(make_recipe(), TABLE, CLASS_COUNT) != before


def test_recipe_with_training_function_round_trips_and_rejects_optimizer_keys():
    recipe = make_recipe(widths=[1, 2])
    assert set(recipe.model_dump()) == {"training_function", "model_args", "input_scaling"}
    assert {Recipe.model_validate_json(recipe.model_dump_json())} == {recipe}
    with pytest.raises(ValueError, match=r"epochs.*model_args"):
        Recipe(training_function="module:function", epochs=3)
