"""The paper's MLP for Purchase100. The widths are the paper's; it does not name the activation."""

import math
from itertools import pairwise

from torch import nn


def build_model(input_shape: tuple[int, ...], class_count: int) -> nn.Module:
    layers: list[nn.Module] = [nn.Flatten()]
    for inputs, outputs in pairwise((math.prod(input_shape), 512, 256, 128, 64, class_count)):
        layers += [_make_linear(inputs, outputs), nn.ReLU()]
    return nn.Sequential(*layers[:-1])


def _make_linear(inputs: int, outputs: int) -> nn.Module:
    """Return a layer with He's uniform initialisation: PyTorch's default times sqrt(6).

    At PyTorch's own scale the signal fades over five layers: test accuracy is some ten points
    lower, and with gradients clipped per example the model fits less than half of its sample.
    """
    layer = nn.Linear(inputs, outputs)
    layer.weight.detach().mul_(math.sqrt(6))
    nn.init.zeros_(layer.bias)
    return layer
