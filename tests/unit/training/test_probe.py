"""The probe rejects unusable models, and the fingerprint tracks what a model is."""

import json
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn

from mia.data.cache import Dataset
from mia.errors import InputError
from mia.study.recipe import Recipe
from mia.training import devices
from mia.training.models import create_model
from mia.training.probe import fingerprint_model, probe_recipe

TABLE = (6,)
PREAMBLE = """\
import json, numpy as np, torch
from pathlib import Path
from torch import nn
class Apply(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function
    def forward(self, x):
        return self.function(x)
def read_setting(): return json.loads(Path("net.json").read_text())
SHARED = nn.Linear(6, 3)
def build(shape, classes):
    return """
EMBEDDING = "Apply(lambda x: x.long()), nn.Embedding(10, 2), nn.Flatten(), nn.Linear(12, classes)"


def make_recipe(model, **changes):
    return Recipe(**{"model": model, "learning_rate": 0.1, "batch_size": 4, "epochs": 9} | changes)


def probe_model(model, shape=TABLE, class_count=3, **changes):
    x = np.random.default_rng(0).integers(10, size=(40, *shape), dtype=np.uint8)
    statistics = (np.full(shape[-1], value, np.float32) for value in (4.5, 0, 1 / 9))
    info = SimpleNamespace(classes=class_count)
    dataset = Dataset(info, x, np.arange(40) % class_count, *statistics)
    return probe_recipe(make_recipe(model, **changes), dataset)


@pytest.fixture
def define_model(tmp_path, monkeypatch):
    """Write a user's module whose function returns the given layers in sequence."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)

    def write_module(layers):
        (tmp_path / "user_net.py").write_text(f"{PREAMBLE}nn.Sequential({layers})\n")
        return "user_net:build"

    yield write_module
    sys.modules.pop("user_net", None)


def test_probe_returns_known_sizes():
    mlp = probe_model("small_mlp", (600,), 100)
    assert mlp["flops"] == 2 * (600 * 128 + 128 * 100)
    assert (mlp["parameters"], mlp["batch_norm"]) == (601 * 128 + 129 * 100, False)
    wide_resnet = probe_model("wrn28_2", (8, 8, 3), 10)
    assert (wide_resnet["parameters"], wide_resnet["batch_norm"]) == (1_467_610, True)


@pytest.mark.parametrize(
    "model, shape, changes, message",
    [
        ("resnet", TABLE, {}, "Unknown model"),
        ("no_such_module:build", TABLE, {}, "no module no_such_module"),
        ("json:missing", TABLE, {}, "has no attribute 'missing'"),
        ("posixpath:samestat", TABLE, {}, "cannot be built and run"),
        ("alexnet", TABLE, {}, "needs images"),
        ("alexnet", (8, 8, 3), {}, "cannot be built and run"),
        ("small_mlp", TABLE, {"augment": "weak"}, "Only images"),
        ("wrn28_2", (8, 8, 3), {"clip_norm": 1}, "clip_per: batch"),
    ],
)
@pytest.mark.filterwarnings("ignore:Initializing zero-element")
def test_probe_rejects_unusable_recipe(model, shape, changes, message):
    with pytest.raises(InputError, match=message):
        probe_model(model, shape, **changes)


@pytest.mark.parametrize(
    "layers, changes, message",
    [
        ("nn.Linear(6, 3), nn.Softmax(1)", {}, "returns probabilities"),
        ("nn.Linear(6, 3), nn.Sigmoid()", {}, "returns probabilities"),
        ("nn.Linear(6, 1), nn.Sigmoid()", {"class_count": 2}, "returns probabilities"),
        ("nn.Linear(6, 1), nn.LogSigmoid()", {"class_count": 2}, "returns log p"),
        ("nn.Linear(6, 3), Apply(lambda z: 1 / (1 + (-z).exp()))", {}, "returns probabilities"),
        ("nn.Linear(6, 1)", {}, r"each of the 3 classes.*shape \(16, 1\)"),
        ("nn.Linear(6, 3), Apply(lambda z: (z, z))", {}, "but gave <class 'tuple'>"),
        ("nn.Linear(6, 3).requires_grad_(False)", {}, "no parameters to train"),
        ("SHARED", {}, "same parameters from each call"),
        ("nn.Linear(6, 3), nn.Dropout(np.random.default_rng().random())", {}, "same seed"),
        ("nn.Linear(6, 3), nn.BatchNorm1d(3)", {"batch_size": 1}, "batch_size=1"),
        ("nn.Linear(6, 3), Apply(torch.Tensor.detach)", {}, "cannot be trained"),
        ("nn.Linear(6, 3), Apply(lambda z: 1 / 0)", {}, r"ZeroDivisionError.*user_net.py, line 13"),
        (EMBEDDING, {}, "input_scaling: none"),
        (EMBEDDING, {"input_scaling": "unit_range"}, "input_scaling: none"),
    ],
)
def test_probe_rejects_invalid_user_model(define_model, layers, changes, message):
    with pytest.raises(InputError, match=message):
        probe_model(define_model(layers), **changes)


@pytest.mark.parametrize(
    "layers, changes, parameter_count",
    [
        ("nn.Linear(6, 3), nn.LogSoftmax(1)", {}, 21),
        ("nn.Linear(6, 1)", {"class_count": 2}, 7),
        ("nn.Linear(6, 4), nn.Sigmoid(), nn.Linear(4, 1)", {"class_count": 2}, 33),
        ("nn.LazyLinear(4), nn.LazyBatchNorm1d(), nn.LazyLinear(3)", {}, 51),
        ("nn.Linear(6, 3), nn.Dropout(np.random.rand())", {}, 21),
        (EMBEDDING, {"input_scaling": "none"}, 59),
    ],
)
def test_probe_accepts_sound_user_model(define_model, layers, changes, parameter_count):
    assert probe_model(define_model(layers), **changes)["parameters"] == parameter_count


@pytest.mark.parametrize(
    "layers",
    [
        "nn.Linear(6, read_setting()), nn.Linear(read_setting(), 3)",
        "nn.Linear(6, 3), nn.Dropout(read_setting() / 10)",
        "nn.Linear(6, 3), Apply(lambda z: z / read_setting())",
        "nn.Linear(6, 3), [nn.ReLU(), nn.Tanh()][read_setting() % 2]",
        "nn.Linear(6, 3), nn.PReLU(init=read_setting())",
        "nn.Linear(6, 3), Apply(torch.full((3,), read_setting()).mul)",
    ],
)
def test_fingerprint_tracks_file_that_model_reads(define_model, tmp_path, layers):
    recipe, fingerprints = make_recipe(define_model(layers)), []
    for value in (4, 5, 4):
        (tmp_path / "net.json").write_text(json.dumps(value))
        fingerprints.append(fingerprint_model(recipe, TABLE, 3))
    assert fingerprints[0] == fingerprints[2] != fingerprints[1]


def test_glorot_uniform_has_keras_limits_and_zero_biases():
    module = create_model(make_recipe("paper_mlp", init="glorot_uniform"), (600,), 100, seed=0)
    for layer in (layer for layer in module if isinstance(layer, nn.Linear)):
        limit = np.sqrt(6 / (layer.in_features + layer.out_features))
        assert 0.99 * limit < layer.weight.abs().max() <= limit
        assert not layer.bias.any()


def test_check_gpu_accepts_correct_device_and_names_wrong_margins(monkeypatch):
    assert devices.check_gpu("cuda" if torch.cuda.is_available() else "cpu") is None
    monkeypatch.setattr(
        "mia.training.backends.mlp.tanh_backward", lambda grad_output, output: grad_output * 2
    )
    assert "small_mlp on cpu differ" in devices.check_gpu("cpu")


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_check_gpu_names_failure_without_gpu():
    assert "on cuda failed" in devices.check_gpu()


def test_probe_rejects_module_with_its_own_training_step(define_model, tmp_path):
    model = define_model("nn.Linear(6, 3)")
    with (tmp_path / "user_net.py").open("a") as file:
        file.write("class Lit(nn.Linear):\n    def training_step(self, batch): ...\n")
        file.write("def build(shape, classes): return Lit(6, classes)\n")
    with pytest.raises(InputError, match=r"defines training_step.*training_function"):
        probe_model(model)


def test_model_args_reach_model_function(define_model, tmp_path):
    model = define_model("nn.Linear(6, sum(widths)), nn.Linear(sum(widths), 3)")
    path = tmp_path / "user_net.py"
    path.write_text(path.read_text().replace("(shape, classes)", "(shape, classes, *, widths)"))
    assert probe_model(model, model_args={"widths": [2, 3]})["parameters"] == 7 * 5 + 6 * 3
    with pytest.raises(InputError, match="unexpected keyword argument 'width'"):
        probe_model(model, model_args={"width": 3})
