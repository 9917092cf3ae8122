"""A VGG of three blocks, with 32, 64 and 128 filters, and a dense layer of 128."""

from itertools import pairwise

from torch import nn


def build_model(input_shape: tuple[int, ...], class_count: int) -> nn.Module:
    channels, height, width = input_shape
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise((channels, 32, 64, 128)):
        layers += [nn.Conv2d(inputs, outputs, 3, padding=1), nn.ReLU()]
        # ReLU commutes with max pooling, and has a quarter of the work after it.
        layers += [nn.Conv2d(outputs, outputs, 3, padding=1), nn.MaxPool2d(2), nn.ReLU()]
    layers += [nn.Flatten(), nn.Linear(128 * (height // 8) * (width // 8), 128), nn.ReLU()]
    # Without batch norm, PyTorch's default scale fades over seven layers and SGD stalls.
    for layer in layers:
        if isinstance(layer, nn.Conv2d | nn.Linear):
            nn.init.kaiming_uniform_(layer.weight, nonlinearity="relu")
    return nn.Sequential(*layers, nn.Linear(128, class_count))
