"""The paper's CNN for MNIST and CIFAR-100: 32 and 64 filters with max pooling."""

from torch import nn


def build_model(input_shape: tuple[int, ...], class_count: int) -> nn.Module:
    channels, *sides = input_shape
    height, width = (((side - 2) // 2 - 2) // 2 for side in sides)
    # ReLU commutes with max pooling, and has a quarter of the work after it.
    return nn.Sequential(
        nn.Conv2d(channels, 32, 3),
        nn.MaxPool2d(2),
        nn.ReLU(),
        nn.Conv2d(32, 64, 3),
        nn.MaxPool2d(2),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(64 * height * width, class_count),
    )
