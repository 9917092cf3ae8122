"""Convolutions for AlexNet on the CPU that skip products with zero.

On a 2x2 map, more than half of a 3x3 kernel's products are with padding, and the library's kernels
compute them all. In the backward pass, ReLU and max pooling leave most gradients at zero too.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from mia.training.backends.matmul import apply_linear
from mia.training.backends.sparse_kernels import correlate_sparse


def replace_convolutions(module: nn.Module) -> nn.Module:
    """Return `module` with each convolution of stride 1, which must pad to "same", replaced."""
    return nn.Sequential(
        *(
            SparseConv2d(layer) if getattr(layer, "stride", None) == (1, 1) else layer
            for layer in module.children()
        )
    )


class SparseConv2d(nn.Module):
    def __init__(self, layer: Any) -> None:
        super().__init__()
        # (kernel rows, kernel columns x outputs, inputs), so that a run of columns is one matrix.
        # The flipped kernel is indexed by the output coordinate less the input coordinate.
        rows = layer.weight.detach().flip(2, 3).permute(2, 3, 0, 1).flatten(1, 2)
        self.weight = nn.Parameter(rows.contiguous())
        self.bias = layer.bias

    def forward(self, inputs: Tensor) -> Tensor:
        return _SparseConvolution.apply(inputs, self.weight, self.bias)


class _SparseConvolution(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        """Multiply each kernel row with each input column, restricted to the feature map."""
        context.save_for_backward(inputs, weight)
        batch, _, height, width = inputs.shape
        columns = inputs.permute(3, 2, 0, 1).contiguous()
        output = bias.repeat(height, batch, width)
        for column, (output_columns, taps) in zip(
            columns, _iter_column_slices(width, len(weight), len(bias)), strict=True
        ):
            for kernel_row, (input_rows, output_rows) in zip(
                weight, _iter_row_slices(height, len(weight)), strict=True
            ):
                output_view = output[output_rows, :, output_columns]
                output_view += apply_linear(
                    column[input_rows].flatten(0, 1), kernel_row[taps]
                ).view_as(output_view)
        output = output.unflatten(2, (width, -1)).permute(1, 3, 0, 2)
        return output.contiguous(memory_format=torch.channels_last)

    @staticmethod
    def backward(context: Any, *grad_outputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        inputs, weight = (saved.detach() for saved in context.saved_tensors)
        grad_output = grad_outputs[0].permute(2, 3, 0, 1).numpy()
        maps = inputs.permute(2, 3, 0, 1).contiguous().numpy()
        kernel = weight.unflatten(1, (len(weight), -1)).numpy()
        grad_maps = torch.from_numpy(correlate_sparse(grad_output, kernel, *maps.shape[:2]))
        grad_kernel = torch.from_numpy(
            correlate_sparse(grad_output.swapaxes(2, 3), maps, *kernel.shape[:2])
        )
        grad_inputs = grad_maps.permute(2, 3, 0, 1).contiguous(memory_format=torch.channels_last)
        return grad_inputs, grad_kernel.flatten(1, 2), grad_outputs[0].sum((0, 2, 3))


def _iter_row_slices(height: int, kernel: int) -> Iterator[tuple[slice, slice]]:
    """Yield, for each kernel row, the input rows that it reads and the output rows it writes."""
    for shift in range(-(kernel // 2), kernel // 2 + 1):
        above, below = max(0, -shift), max(0, shift)
        yield slice(above, height - below), slice(below, height - above)


def _iter_column_slices(width: int, kernel: int, channels: int) -> Iterator[tuple[slice, slice]]:
    """Yield, for each input column, the slice of an output row and that of a kernel row."""
    for left in range(-(kernel // 2), width - kernel // 2):
        start, stop = max(0, left) * channels, min(width, left + kernel) * channels
        yield slice(start, stop), slice(start - left * channels, stop - left * channels)
