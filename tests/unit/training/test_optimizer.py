"""Updates that torch's optimizers do not offer."""

import numpy as np
import torch

from mia.study.recipe import Recipe
from mia.training.optimizer import Optimizer

ADAM = {"model": "small_mlp", "optimiser": "adam", "learning_rate": 1, "batch_size": 1, "epochs": 1}


def test_adam_with_epsilon_inside_root_matches_formula():
    recipe = Recipe(**ADAM, adam_eps=1e-7, adam_eps_position="inside_root", weight_decay=0.01)
    gradients = 1e-3 * np.random.default_rng(0).normal(size=(5, 2, 4))
    actual = [torch.full((4,), 0.1), torch.full((4,), 0.1)]
    optimizer = Optimizer(recipe, actual[:1], actual[1:])
    expected, first, second = np.full((2, 4), 0.1), 0, 0
    for step, gradient in enumerate(gradients, 1):
        optimizer.step(list(torch.tensor(gradient, dtype=torch.float32)), 0.05)
        total = gradient + np.array([[0.01], [0]]) * expected
        first, second = 0.9 * first + 0.1 * total, 0.999 * second + 0.001 * total**2
        rate = 0.05 * np.sqrt(1 - 0.999**step) / (1 - 0.9**step)
        expected = expected - rate * first / np.sqrt(second + 1e-7)
    np.testing.assert_allclose(torch.stack(actual), expected, atol=1e-6)
