"""`cnn32-3-mean`, the default network of the authors' code."""

from torch import nn


def build_model(input_shape: tuple[int, ...], class_count: int) -> nn.Module:
    layers = [_make_convolution(input_shape[0], 32), nn.LeakyReLU(inplace=True)]
    for width in (32, 64, 128):
        layers += [_make_convolution(width, width), nn.LeakyReLU(inplace=True)]
        layers += [_make_convolution(width, 2 * width), nn.LeakyReLU(inplace=True), nn.AvgPool2d(2)]
    layers += [_make_convolution(256, class_count), nn.AdaptiveAvgPool2d(1), nn.Flatten()]
    return nn.Sequential(*layers)


def _make_convolution(inputs: int, outputs: int) -> nn.Module:
    layer = nn.Conv2d(inputs, outputs, 3, padding=1)
    nn.init.kaiming_normal_(layer.weight, nonlinearity="linear")
    assert layer.bias is not None
    nn.init.zeros_(layer.bias)
    return layer
