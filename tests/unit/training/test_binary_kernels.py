"""The elementwise kernels agree with float64, and the products with NumPy's, across blocks."""

import numpy as np
import pytest
import torch

from mia.study.recipe import Recipe
from mia.training.backends import binary_kernels as kernels
from mia.training.backends.matmul import DenseGradient
from mia.training.inference import compute_margins
from mia.training.optimizer import Optimizer

CLASS_COUNTS = [2, 31, 32, 33, 100]


def make_normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def untile_weight(weight):
    return np.hstack(list(weight)).astype(np.float64)


def test_tanh_is_within_three_ulps():
    magnitudes = np.r_[np.geomspace(1e-30, 1e30, 2**12), np.linspace(0, 12, 2**16)]
    values = np.stack([magnitudes, -magnitudes]).astype(np.float32)
    expected = np.tanh(values.astype(np.float64))
    kernels.apply_activation(values, True)
    assert (np.abs(values - expected) <= 3 * np.spacing(np.abs(expected, dtype=np.float32))).all()


@pytest.mark.parametrize("is_tanh, expected", [(True, [-1, 1]), (False, [0, np.inf])])
def test_activation_handles_infinity_and_propagates_nan(is_tanh, expected):
    values = np.tile(np.float32([-np.inf, np.inf, np.nan]), (kernels.VECTOR_LENGTH, 1))
    kernels.apply_activation(values, is_tanh)
    np.testing.assert_array_equal(values, np.broadcast_to([*expected, np.nan], values.shape))


@pytest.mark.parametrize("class_count", CLASS_COUNTS)
def test_loss_gradient_matches_float64_and_is_zero_in_padding(class_count):
    logits = make_normal(8, 144) * np.geomspace(0.01, 1e4, 8, dtype=np.float32)[:, None]
    targets = np.abs(make_normal(7, class_count)) / class_count
    targets[2] = 0
    actual, expected = np.zeros_like(logits), np.zeros(logits.shape)
    kernels.backpropagate_loss(logits, targets, actual)
    reference = torch.tensor(logits[:7, :class_count], dtype=torch.float64, requires_grad=True)
    torch.nn.functional.cross_entropy(reference, torch.tensor(targets).double()).backward()
    expected[:7, :class_count] = reference.grad
    np.testing.assert_allclose(actual, expected, atol=5e-8, rtol=0)
    assert not actual[:, class_count:].any()


@pytest.mark.parametrize("class_count", CLASS_COUNTS)
def test_margins_match_float64(class_count):
    logits = make_normal(50, class_count) * np.geomspace(0.01, 1e4, 50, dtype=np.float32)[:, None]
    logits[0] = 0
    labels = np.where(np.arange(50) % 2, logits.argmax(1), class_count - 1)[:, None]
    expected = compute_margins(torch.tensor(logits).double(), torch.tensor(labels))
    margins, is_correct = kernels.compute_margins(logits, labels)
    np.testing.assert_allclose(margins, expected[0], rtol=2e-7, atol=5e-7)
    np.testing.assert_array_equal(is_correct, expected[1])


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_margins_are_not_finite_if_any_logit_diverged(value):
    logits = np.where(np.eye(40), value, 0).astype(np.float32)
    assert not np.isfinite(kernels.compute_margins(logits, np.zeros((40, 1), np.int64))[0]).any()


@pytest.mark.parametrize("row_count, feature_count", [(8, 8), (136, 72), (264, 32)])
def test_products_match_numpy_with_a_short_last_block(row_count, feature_count):
    bits = (make_normal(row_count, feature_count) > 0).astype(np.uint8)
    offset, bias, dense = make_normal(feature_count), make_normal(64), make_normal(row_count, 80)
    weight, output = make_normal(2, feature_count, 32), np.zeros_like(dense)
    kernels.multiply_bits(bits, offset, weight, bias, output)
    expected = (bits - offset) @ untile_weight(weight) + bias
    np.testing.assert_allclose(output[:, :64], expected, atol=2e-5)

    expected = untile_weight(weight) + (bits - offset).T @ dense[:, :64]
    kernels.add_binary_gradient(bits, offset, dense, 0.25, weight)
    kernels.add_dense_gradient(bits - offset, dense, 0.75, weight)
    np.testing.assert_allclose(untile_weight(weight), expected, atol=1e-4)


@pytest.mark.parametrize("momentum", [1e-20, 0.1, 0.9])
def test_lazy_momentum_matches_formula_across_rescalings(momentum):
    recipe = Recipe(model="small_mlp", learning_rate=1, batch_size=1, epochs=1, momentum=momentum)
    weight, bias = torch.zeros(3, 4), torch.zeros(3, 4)
    optimizer, expected, velocity = Optimizer(recipe, [weight], [bias]), 0, 0
    for gradient in torch.from_numpy(make_normal(150, 3, 4)):
        optimizer.step([DenseGradient(torch.eye(3), gradient), gradient], 0.01)
        velocity = momentum * velocity + gradient.double()
        expected = expected - 0.01 * velocity
    np.testing.assert_allclose(torch.stack([weight, bias]), expected.expand(2, 3, 4), atol=2e-6)
