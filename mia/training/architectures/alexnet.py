"""AlexNet as it is usually cut down for 32x32 images."""

from torch import nn


def build_model(input_shape: tuple[int, ...], class_count: int) -> nn.Module:
    channels, *sides = input_shape
    height, width = ((side + 3) // 4 // 8 for side in sides)
    # ReLU commutes with max pooling, and has a quarter of the work after it.
    return nn.Sequential(
        nn.Conv2d(channels, 64, 11, stride=4, padding=5),
        nn.MaxPool2d(2),
        nn.ReLU(),
        nn.Conv2d(64, 192, 5, padding=2),
        nn.MaxPool2d(2),
        nn.ReLU(),
        nn.Conv2d(192, 384, 3, padding=1),
        nn.ReLU(),
        nn.Conv2d(384, 256, 3, padding=1),
        nn.ReLU(),
        nn.Conv2d(256, 256, 3, padding=1),
        nn.MaxPool2d(2),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(256 * height * width, class_count),
    )
