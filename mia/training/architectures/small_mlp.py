"""One hidden layer of 128 tanh units."""

import math

from torch import nn


def build_model(input_shape: tuple[int, ...], class_count: int) -> nn.Module:
    return nn.Sequential(
        nn.Flatten(),
        nn.Linear(math.prod(input_shape), 128),
        nn.Tanh(),
        nn.Linear(128, class_count),
    )
