"""Manual backpropagation for a built-in MLP on 0/1 inputs, with compiled kernels."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from mia.training.backends import binary_kernels as kernels
from mia.training.backends.binary_kernels import ROW_MULTIPLE, VECTOR_LENGTH
from mia.training.backends.mlp import clip_per_example
from mia.training.config import TrainingConfig
from mia.training.optimizer import Gradient, clip_gradients, materialize_gradients

# Unused columns in each buffer. With a power-of-two stride, the rows would share few cache sets.
STRIDE_PADDING = 16
# The cost of a batch's Gram matrices is quadratic in its rows. Above this, its gradients cost less.
MAX_GRAM_ROWS = 128


class KernelGradient(NamedTuple):
    """A weight's gradient, as a kernel that adds a multiple of it to an array of `shape`."""

    add_gradient: Callable[[float, np.ndarray], None]
    shape: tuple[int, ...]

    def materialize(self) -> Tensor:
        gradient = torch.zeros(self.shape)
        self.add_to(gradient, 1.0)
        return gradient

    def add_to(self, parameter: Tensor, factor: float) -> None:
        self.add_gradient(factor, parameter.numpy())


class _Buffers:
    """The padded inputs of one batch size, with each layer's outputs and their gradients."""

    def __init__(self, row_count: int, feature_count: int, widths: list[int]) -> None:
        row_count += -row_count % ROW_MULTIPLE
        self.bits = np.zeros((row_count, feature_count), np.uint8)
        # Torch aligns its allocations to cache lines, and NumPy does not.
        self.outputs = [torch.zeros(row_count, width + STRIDE_PADDING).numpy() for width in widths]

    @cached_property
    def gradients(self) -> list[np.ndarray]:
        return [torch.zeros(output.shape).numpy() for output in self.outputs]


class BinaryMlpBackend:
    """Takes uint8 bits (batch, features), and subtracts `config.offset` inside the products.

    `weights` are zero-padded and tiled, and `biases` holds one concatenation. Padding has no
    gradient and the optimizer is elementwise, so padding stays zero.
    """

    eval_batch_size = 1024

    def __init__(self, config: TrainingConfig, module: nn.Module) -> None:
        self._config = config
        self._has_tanh = any(isinstance(layer, nn.Tanh) for layer in module.children())
        parameters = [parameter.detach() for parameter in module.parameters()]
        self.weights: list[Tensor] = []
        for weight in parameters[0::2]:
            padded = _pad_tensor(weight, VECTOR_LENGTH if self.weights else ROW_MULTIPLE).T
            tiles = _pad_tensor(padded, VECTOR_LENGTH).unflatten(1, (-1, VECTOR_LENGTH))
            self.weights.append(tiles.transpose(0, 1).contiguous())
        self._weight_arrays = [weight.numpy() for weight in self.weights]
        self._output_counts = [len(bias) for bias in parameters[1::2]]
        self._widths = [len(weight) * VECTOR_LENGTH for weight in self.weights]
        self.biases = [torch.cat([_pad_tensor(bias, VECTOR_LENGTH) for bias in parameters[1::2]])]
        self._grad_biases = torch.zeros_like(self.biases[0])
        self._bias_arrays, self._grad_bias_arrays = (
            [part.numpy() for part in tensor.split(self._widths)]
            for tensor in (self.biases[0], self._grad_biases)
        )
        offset = torch.tensor(config.offset, dtype=torch.float32).expand(config.x.shape[1])
        self._padded_offset = padded_offset = _pad_tensor(offset, ROW_MULTIPLE).numpy()
        self._offset_array = padded_offset if padded_offset.any() else padded_offset[:0]
        self._buffers: dict[int, _Buffers] = {}

    def compute_gradients(self, inputs: Tensor, targets: Tensor) -> Sequence[Gradient]:
        buffers, weights = self._forward(inputs), self._weight_arrays
        outputs, grad_outputs, counts = buffers.outputs, buffers.gradients, self._output_counts
        kernels.backpropagate_loss(outputs[-1], targets.numpy(), grad_outputs[-1])
        for layer in reversed(range(len(weights) - 1)):
            gradient = grad_outputs[layer]
            kernels.multiply_transposed(
                grad_outputs[layer + 1], weights[layer + 1], counts[layer + 1], gradient
            )
            kernels.backpropagate_activation(gradient, outputs[layer], self._has_tanh)
        clip_norm = self._config.recipe.clip_norm
        clips_outputs = self._config.clips_per_example or len(inputs) <= MAX_GRAM_ROWS
        if clip_norm and clips_outputs:
            self._clip_output_gradients(buffers, len(inputs), clip_norm)

        input_kernels = [
            partial(kernels.add_binary_gradient, buffers.bits, self._offset_array),
            *(partial(kernels.add_dense_gradient, output) for output in outputs[:-1]),
        ]
        gradients: list[Gradient] = []
        for layer, kernel in enumerate(input_kernels):
            kernels.sum_rows(grad_outputs[layer], self._grad_bias_arrays[layer])
            add_gradient = partial(kernel, grad_outputs[layer])
            gradients.append(KernelGradient(add_gradient, weights[layer].shape))
        gradients.append(self._grad_biases)
        if clip_norm and not clips_outputs:
            return clip_gradients(materialize_gradients(gradients), clip_norm)
        return gradients

    def compute_logits(self, inputs: Tensor) -> Tensor:
        logits = self._forward(inputs).outputs[-1]
        return torch.from_numpy(logits[: len(inputs), : self._config.class_count].copy())

    def _clip_output_gradients(self, buffers: _Buffers, row_count: int, clip_norm: float) -> None:
        """Clip to `clip_norm` by scaling `buffers.gradients`, which have `row_count` records."""
        inputs = [buffers.bits - self._padded_offset, *buffers.outputs[:-1]]
        if self._config.clips_per_example:
            gradient_tensors, input_tensors = (
                [torch.from_numpy(array[:row_count]) for array in arrays]
                for arrays in (buffers.gradients, inputs)
            )
            clip_per_example(gradient_tensors, input_tensors, clip_norm)
            return
        # The squared norm sums the inner products of all pairs of records' gradients. In a layer,
        # each is that of their output gradients times that of their inputs, with a 1 for the bias.
        squared_norm = sum(
            float(np.vdot(kernels.compute_gram(gradient), kernels.compute_gram(layer_input) + 1))
            for gradient, layer_input in zip(buffers.gradients, inputs, strict=True)
        )
        if squared_norm > clip_norm**2:
            for gradient in buffers.gradients:
                gradient *= clip_norm / squared_norm**0.5

    def _forward(self, inputs: Tensor) -> _Buffers:
        """Return the buffers of the batch size of `inputs`, with each layer's outputs set."""
        weights, biases = self._weight_arrays, self._bias_arrays
        row_count, feature_count = inputs.shape
        if row_count not in self._buffers:
            self._buffers[row_count] = _Buffers(row_count, weights[0].shape[1], self._widths)
        buffers = self._buffers[row_count]
        outputs = buffers.outputs
        if inputs.shape == buffers.bits.shape:
            # Without padding there is nothing to copy, and the kernels only read the bits.
            buffers.bits = inputs.contiguous().numpy()
        else:
            buffers.bits[:row_count, :feature_count] = inputs.numpy()
        kernels.multiply_bits(buffers.bits, self._offset_array, weights[0], biases[0], outputs[0])
        for layer in range(1, len(weights)):
            kernels.apply_activation(outputs[layer - 1], self._has_tanh)
            kernels.multiply_dense(
                outputs[layer - 1], weights[layer], biases[layer], outputs[layer]
            )
        return buffers


def _pad_tensor(tensor: Tensor, multiple: int) -> Tensor:
    """Return a copy of `tensor` whose last axis is extended with zeros to a `multiple`."""
    return nn.functional.pad(tensor, (0, -tensor.shape[-1] % multiple)).contiguous()
