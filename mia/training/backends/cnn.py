"""Manual backpropagation for `small_cnn` on the CPU, in the channels-last memory format."""

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, max_pool2d

from mia.training.backends.matmul import apply_linear, cross_entropy_backward, relu_backward
from mia.training.config import TrainingConfig
from mia.training.optimizer import clip_gradients

# Stride, padding, dilation, transposed, output padding and groups.
CONVOLUTION_ARGUMENTS = ([1, 1], [0, 0], [1, 1], False, [0, 0], 1)
# Kernel size, stride, padding, dilation and ceil mode.
POOLING_ARGUMENTS = ([2, 2], [2, 2], [0, 0], [1, 1], False)


class SmallCnnBackend:
    eval_batch_size = 64

    def __init__(self, config: TrainingConfig, module: nn.Module) -> None:
        self._clip_norm = config.recipe.clip_norm
        parameters = [parameter.detach() for parameter in module.parameters()]
        *kernels, head = parameters[0::2]
        self.weights = [*(kernel.to(memory_format=torch.channels_last) for kernel in kernels), head]
        self.biases = parameters[1::2]

    def compute_gradients(self, inputs: Tensor, targets: Tensor) -> list[Tensor]:
        weights, biases = self.weights, self.biases
        first = _ConvolutionBlock(_crop_inputs(inputs), weights[0], biases[0])
        second = _ConvolutionBlock(first.output, weights[1], biases[1])
        features = second.output.flatten(1)
        grad_logits = cross_entropy_backward(apply_linear(features, weights[2], biases[2]), targets)

        grad_output = apply_linear(grad_logits, weights[2].mT).view(second.output.shape)
        grad_output = grad_output.contiguous(memory_format=torch.channels_last)
        grad_output, grad_second, grad_second_bias = second.backward(grad_output, True)
        _, grad_first, grad_first_bias = first.backward(grad_output, False)
        grad_head = apply_linear(grad_logits.mT, features.mT)
        gradients = [grad_first, grad_second, grad_head]
        gradients += [grad_first_bias, grad_second_bias, grad_logits.sum(0)]
        return gradients if self._clip_norm is None else clip_gradients(gradients, self._clip_norm)

    def compute_logits(self, inputs: Tensor) -> Tensor:
        values = _crop_inputs(inputs)
        for weight, bias in zip(self.weights[:2], self.biases[:2], strict=True):
            values = conv2d(values, weight, bias)
            # `max_pool2d` is slower, because it also finds the index of each maximum.
            values = torch.maximum(values[:, :, 0::2], values[:, :, 1::2])
            values = torch.maximum(values[..., 0::2], values[..., 1::2]).relu_()
        return apply_linear(values.flatten(1), self.weights[2], self.biases[2])


class _ConvolutionBlock:
    """A convolution, max pooling and a ReLU, with the tensors that the backward pass needs."""

    def __init__(self, inputs: Tensor, weight: Tensor, bias: Tensor) -> None:
        self._inputs, self._weight = inputs, weight
        self._convolved = conv2d(inputs, weight, bias)
        pooled, self._max_indices = max_pool2d(self._convolved, 2, return_indices=True)
        self.output = pooled.relu_()

    def backward(self, grad_output: Tensor, needs_input_grad: bool) -> tuple[Tensor, ...]:
        """Return the gradients for the inputs (if `needs_input_grad`), the weight and the bias."""
        grad_pooled, convolved = relu_backward(grad_output, self.output), self._convolved
        grad_convolved = torch.ops.aten.max_pool2d_with_indices_backward.grad_input(
            grad_pooled, convolved, *POOLING_ARGUMENTS, self._max_indices, grad_input=convolved
        )
        output_mask = [needs_input_grad, True, False]
        grad_input, grad_weight, _ = torch.ops.aten.convolution_backward.default(
            grad_convolved, self._inputs, self._weight, None, *CONVOLUTION_ARGUMENTS, output_mask
        )
        grad_bias = grad_pooled.permute(0, 2, 3, 1).flatten(0, 2).sum(0)
        return grad_input, grad_weight.contiguous(memory_format=torch.channels_last), grad_bias


def _crop_inputs(inputs: Tensor) -> Tensor:
    """Return `inputs` with channels first, less the last rows and columns that pooling drops."""
    height, width = (side - (side - 6) % 4 for side in inputs.shape[1:3])
    return inputs[:, :height, :width].contiguous().permute(0, 3, 1, 2)
