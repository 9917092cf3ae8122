"""Every backend agrees with the reference loop."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from mia.study.recipe import IMAGE_MODELS
from mia.training import trainer
from mia.training.backends import autograd, matmul, selection
from mia.training.backends.autograd import AutogradBackend
from mia.training.backends.binary_mlp import BinaryMlpBackend
from mia.training.backends.cnn import SmallCnnBackend
from mia.training.backends.mlp import MlpBackend
from mia.training.backends.sparse_conv import SparseConv2d, replace_convolutions
from mia.training.torch_state import configure_torch
from mia.training.trainer import fit_models, train_models
from tests.support.reference_training import (
    COLOUR,
    GREY,
    SAMPLE,
    TABLE,
    make_config,
    make_reference_inputs,
    train_reference_model,
)

GPU = pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))
VARIANTS = {
    "plain": {},
    "soft": {"soft": True, "weight_decay": 0.05},
    "no-momentum": {"momentum": 0, "schedule": "constant"},
    "adam": {"optimiser": "adam", "learning_rate": 0.003, "adam_eps": 1e-4, "weight_decay": 0.05},
    "clip-example": {"clip_norm": 1.2, "soft": True, "weight_decay": 0.05},
    "clip-batch": {"clip_norm": 0.2, "clip_per": "batch"},
}


def fit_backend(config, sample=SAMPLE):
    with configure_torch("cpu"):
        return fit_models(config, [7], [sample])[0]


def build_odd_width_mlp(input_shape, class_count):
    layers = nn.Linear(*input_shape, 37), nn.ReLU(), nn.Linear(37, 9), nn.ReLU()
    return nn.Sequential(*layers, nn.Linear(9, class_count))


def make_binary_config(model, feature_count=23, density=0.4, centered=True, **changes):
    config = make_config(model, (feature_count,), **changes)
    x = (np.random.default_rng(1).random(config.x.shape) < density).astype(np.uint8)
    offset = config.offset / 300 * centered
    return replace(config, x=x, offset=offset, scale=np.ones_like(offset))


def assert_binary_weights_match_reference(config, sample=SAMPLE):
    backend = fit_backend(config, sample)
    expected = train_reference_model(config, 7, sample).float()
    assert type(backend) is BinaryMlpBackend
    tiled = BinaryMlpBackend(config, expected)
    actual = backend.weights + backend.biases
    torch.testing.assert_close(actual, tiled.weights + tiled.biases, atol=1e-5, rtol=0)
    logits = expected(make_reference_inputs(config, config.evaluation_rows).float()).detach()
    actual = backend.compute_logits(torch.from_numpy(config.x))
    torch.testing.assert_close(actual, logits, atol=1e-4, rtol=0)


def assert_weights_match_reference(config, backend_type):
    backend = fit_backend(config)
    assert type(backend) is backend_type
    expected = sorted(
        train_reference_model(config, 7, SAMPLE).parameters(), key=lambda p: p.ndim < 2
    )
    for actual, reference in zip(backend.weights + backend.biases, expected, strict=True):
        np.testing.assert_allclose(actual, reference.detach(), atol=1e-5)


def assert_logits_match_reference(config, results, seeds, samples, tolerance=1e-4):
    for result, seed, sample in zip(results, seeds, samples, strict=True):
        expected = train_reference_model(config, seed, sample)(
            make_reference_inputs(config, config.evaluation_rows)
        )
        np.testing.assert_allclose(result.logits, expected.detach(), atol=tolerance)


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("model", ["small_mlp", "paper_mlp"])
def test_mlp_backend_matches_reference_weights(model, variant):
    assert_weights_match_reference(make_config(model, TABLE, **VARIANTS[variant]), MlpBackend)


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("model", ["small_mlp", "paper_mlp"])
def test_binary_backend_matches_reference_weights(model, variant):
    assert_binary_weights_match_reference(make_binary_config(model, **VARIANTS[variant]))


@pytest.mark.parametrize("seed", range(12))
def test_binary_backend_matches_reference_at_any_size_and_density(seed, monkeypatch):
    monkeypatch.setattr("mia.training.architectures.paper_mlp.build_model", build_odd_width_mlp)
    generator = np.random.default_rng(seed)
    config = make_binary_config(
        "paper_mlp",
        feature_count=int(generator.choice([1, 3, 32, 37, 70, 131])),
        density=(0, 1, 0.05, 0.5)[seed % 4],
        centered=seed % 3 > 0,
        batch_size=int(generator.choice([1, 5, 8, 13, 30])),
        **VARIANTS[generator.choice(list(VARIANTS))],
    )
    assert_binary_weights_match_reference(config)


@pytest.mark.parametrize("max_gram_rows", [0, 128])
@pytest.mark.parametrize("clip_norm", [0.2, 100])
def test_binary_backend_clips_batch_of_several_tiles_as_reference(
    max_gram_rows, clip_norm, monkeypatch
):
    monkeypatch.setattr("mia.training.backends.binary_mlp.MAX_GRAM_ROWS", max_gram_rows)
    config = make_binary_config("paper_mlp", batch_size=45, clip_norm=clip_norm, clip_per="batch")
    assert_binary_weights_match_reference(config, np.arange(60))


def test_binary_backend_is_not_selected_for_other_values():
    config = make_binary_config("small_mlp")
    assert type(fit_backend(replace(config, x=config.x * 2))) is MlpBackend
    assert type(fit_backend(replace(config, scale=config.scale / 2))) is MlpBackend


@pytest.mark.parametrize("variant", ["plain", "soft", "adam", "clip-batch"])
@pytest.mark.parametrize("shape", [GREY, COLOUR])
def test_cnn_backend_matches_reference_weights(shape, variant):
    assert_weights_match_reference(
        make_config("small_cnn", shape, **VARIANTS[variant]), SmallCnnBackend
    )


@pytest.mark.parametrize("density", [1, 0.1, 0])
@pytest.mark.parametrize(
    "height, width, kernel", [(2, 2, 3), (4, 4, 5), (3, 6, 5), (5, 1, 3), (1, 2, 5)]
)
def test_sparse_convolution_matches_conv2d(height, width, kernel, density):
    torch.manual_seed(0)
    layer = nn.Conv2d(3, 4, kernel, padding="same")
    inputs = torch.randn(5, 3, height, width, requires_grad=True)
    grad_output = torch.randn(5, 4, height, width) * (torch.rand(5, 4, height, width) < density)

    def compute_outputs(module):
        output = module(inputs)
        return [
            output,
            *torch.autograd.grad(output, [inputs, module.bias, module.weight], grad_output),
        ]

    *expected, grad_weight = compute_outputs(layer)
    expected.append(grad_weight.flip(2, 3).permute(2, 3, 0, 1).flatten(1, 2))
    torch.testing.assert_close(compute_outputs(SparseConv2d(layer)), expected)


@pytest.mark.parametrize("variant", ["soft", "adam", "clip-batch"])
def test_sparse_alexnet_matches_reference_weights(variant):
    config = make_config("alexnet", (32, 29, 3), **VARIANTS[variant] | {"epochs": 1})
    actual = fit_backend(config, SAMPLE[:24]).module
    assert sum(isinstance(layer, SparseConv2d) for layer in actual) == 4
    expected = replace_convolutions(train_reference_model(config, 7, SAMPLE[:24]).float())
    torch.testing.assert_close(actual.state_dict(), expected.state_dict(), atol=1e-5, rtol=0)


@pytest.mark.parametrize("variant", VARIANTS)
def test_autograd_backend_matches_reference_weights(variant, monkeypatch):
    monkeypatch.setattr(
        trainer, "create_backend", lambda config, modules: AutogradBackend(config, *modules)
    )
    # Small enough that per-example gradients come in several chunks.
    monkeypatch.setitem(autograd.GRADIENT_VALUE_LIMITS, "cpu", 60000)
    assert_weights_match_reference(
        make_config("small_cnn", COLOUR, **VARIANTS[variant]), AutogradBackend
    )


@pytest.mark.parametrize(
    "model, backend_type", [("small_mlp", MlpBackend), ("small_cnn", SmallCnnBackend)]
)
@pytest.mark.parametrize("onednn_dtypes", [set(), {torch.float32}])
def test_onednn_and_mkl_match_reference_weights(model, backend_type, onednn_dtypes, monkeypatch):
    if onednn_dtypes and torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"):
        pytest.skip("the onednn_dtypes product needs an x86 processor")
    monkeypatch.setattr(matmul, "ONEDNN_DTYPES", onednn_dtypes)
    assert_weights_match_reference(make_config(model, COLOUR, augment="weak"), backend_type)


def test_torch_exposes_onednn_linear_operator():
    if torch.backends.cpu.get_cpu_capability() != "AVX512":
        pytest.skip("the public product is used on this processor")
    assert hasattr(torch.ops.mkldnn, "_linear_pointwise")


@pytest.mark.parametrize("device", ["cpu", GPU])
@pytest.mark.parametrize(
    "model, shape, changes",
    [
        *(("paper_mlp", TABLE, changes) for changes in VARIANTS.values()),
        ("small_mlp", COLOUR, {"augment": "weak"}),
        ("small_cnn", GREY, {"augment": "weak"} | VARIANTS["adam"]),
        ("small_cnn", COLOUR, VARIANTS["clip-example"]),
        ("small_cnn", COLOUR, VARIANTS["clip-batch"]),
    ],
)
def test_stacked_training_matches_reference_logits(model, shape, changes, device, monkeypatch):
    config = replace(make_config(model, shape, **changes), device=device)
    seeds, samples = [3, 1, 4, 15], [SAMPLE[::-1] + 3 * i for i in range(4)]
    with monkeypatch.context() as patch:
        # The MLPs then train as a stack of three and a single model.
        patch.setitem(selection.STACK_SIZES, device, 3)
        results = list(train_models(config, seeds, samples))
    assert_logits_match_reference(config, results, seeds, samples)
    single = train_models(replace(config, device="cpu"), seeds, samples)
    for actual, reference in zip(results, single, strict=True):
        np.testing.assert_allclose(actual.margins, reference.margins, atol=1e-4)
        assert actual.train_accuracy == reference.train_accuracy


@pytest.mark.parametrize("device", ["cpu", GPU])
@pytest.mark.parametrize("inference", ["eval", "batch_statistics"])
def test_batch_norm_models_match_reference_logits(inference, device):
    config = make_config("wrn28_2", (10, 6, 3), learning_rate=0.001, epochs=1, inference=inference)
    config = replace(config, device=device, evaluation_rows=np.arange(12))
    seeds, samples = [1, 2], [SAMPLE[:16], SAMPLE[8:24]]
    results = train_models(config, seeds, samples)
    assert_logits_match_reference(config, results, seeds, samples, tolerance=2e-3)


@pytest.mark.parametrize("device", ["cpu", GPU])
@pytest.mark.parametrize("model", [name for name in IMAGE_MODELS if name != "wrn28_2"])
def test_image_models_match_reference_logits(model, device):
    shape = (32, 32, 3) if model == "alexnet" else COLOUR
    config = make_config(model, shape, learning_rate=0.01, batch_size=4, epochs=1)
    config = replace(config, device=device, evaluation_rows=np.arange(6))
    results = train_models(config, [5], [SAMPLE[:12]])
    assert_logits_match_reference(config, results, [5], [SAMPLE[:12]], tolerance=2e-4)


@pytest.mark.parametrize("device", ["cpu", GPU])
@pytest.mark.parametrize("model, shape", [("small_mlp", TABLE), ("small_cnn", GREY)])
def test_bfloat16_margins_differ_slightly_from_float32(model, shape, device):
    config = replace(make_config(model, shape), device=device)
    (full,) = train_models(config, [0], [SAMPLE])
    (half,) = train_models(replace(config, precision="bfloat16"), [0], [SAMPLE])
    assert 1e-5 < np.abs(full.margins - half.margins).max() < 0.05


def build_dropout_mlp(input_shape, class_count):
    return nn.Sequential(nn.Linear(*input_shape, 9), nn.Dropout(), nn.Linear(9, class_count))


@pytest.mark.parametrize("device", ["cpu", GPU])
@pytest.mark.parametrize("clip_norm", [None, 1.0])
def test_user_model_dropout_depends_only_on_seed(clip_norm, device):
    config = replace(
        make_config(f"{__name__}:build_dropout_mlp", TABLE, clip_norm=clip_norm), device=device
    )
    first, other, again = train_models(config, [1, 2, 1], [SAMPLE] * 3)
    assert np.array_equal(first.margins, again.margins)
    assert not np.array_equal(first.margins, other.margins)
