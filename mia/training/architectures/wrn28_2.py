"""WideResNet 28-2 (Zagoruyko and Komodakis 2016), which the authors' scripts select."""

from torch import Tensor, nn

BLOCKS_PER_GROUP = 4


def build_model(input_shape: tuple[int, ...], class_count: int) -> nn.Module:
    layers: list[nn.Module] = [_make_convolution(input_shape[0], 16, 3)]
    for inputs, outputs, stride in ((16, 32, 1), (32, 64, 2), (64, 128, 2)):
        layers.append(_ResidualBlock(inputs, outputs, stride))
        layers += [_ResidualBlock(outputs, outputs, 1) for _ in range(BLOCKS_PER_GROUP - 1)]
    head = nn.Linear(128, class_count)
    nn.init.xavier_normal_(head.weight)
    nn.init.zeros_(head.bias)
    return nn.Sequential(
        *layers, _make_activation(128), nn.AdaptiveAvgPool2d(1), nn.Flatten(), head
    )


class _ResidualBlock(nn.Module):
    """A pre-activation residual block, whose shortcut is projected where the width changes."""

    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.activation = _make_activation(inputs)
        self.residual = nn.Sequential(
            _make_convolution(inputs, outputs, 3, stride),
            _make_activation(outputs),
            _make_convolution(outputs, outputs, 3),
        )
        self.projection = (
            _make_convolution(inputs, outputs, 1, stride) if inputs != outputs else None
        )

    def forward(self, x: Tensor) -> Tensor:
        active = self.activation(x)
        return self.residual(active).add_(self.projection(active) if self.projection else x)


def _make_activation(channels: int) -> nn.Module:
    return nn.Sequential(nn.BatchNorm2d(channels), nn.ReLU(inplace=True))


def _make_convolution(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Module:
    layer = nn.Conv2d(inputs, outputs, size, stride, padding=size // 2, bias=False)
    nn.init.kaiming_normal_(layer.weight, mode="fan_out", nonlinearity="relu")
    return layer
