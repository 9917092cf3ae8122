"""Manual backpropagation for the built-in MLPs: one model, or a stack of them."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from mia.training.backends.matmul import (
    DenseGradient,
    apply_linear,
    cross_entropy_backward,
    relu_backward,
    tanh_backward,
)
from mia.training.config import TrainingConfig
from mia.training.optimizer import (
    Gradient,
    clip_gradients,
    compute_clip_factor,
    materialize_gradients,
)


class MlpBackend:
    def __init__(self, config: TrainingConfig, modules: Sequence[nn.Module]) -> None:
        self._config, self._dtype = config, getattr(torch, config.precision)
        self.eval_batch_size = 1024 if config.device == "cpu" else 4096
        parameters = [
            (torch.stack(copies) if len(copies) > 1 else copies[0]).detach().to(config.device)
            for copies in zip(*(module.parameters() for module in modules), strict=True)
        ]
        self.weights, self.biases = parameters[0::2], parameters[1::2]
        has_tanh = any(isinstance(layer, nn.Tanh) for layer in modules[0].children())
        self._activation = "tanh" if has_tanh else "relu"
        self._activation_backward = tanh_backward if has_tanh else relu_backward

    def compute_gradients(self, inputs: Tensor, targets: Tensor) -> Sequence[Gradient]:
        clip_norm = self._config.recipe.clip_norm
        weights, biases = (
            _cast_tensors(tensors, self._dtype) for tensors in (self.weights, self.biases)
        )
        *layer_inputs, logits = self._forward(inputs, weights, biases)
        # Per layer: the gradient of the mean loss for its output, before the activation.
        grad_outputs = [cross_entropy_backward(logits, targets).to(self._dtype)]
        for weight, activations in zip(weights[:0:-1], layer_inputs[:0:-1], strict=True):
            grad_input = apply_linear(grad_outputs[0], weight.mT)
            grad_outputs.insert(0, self._activation_backward(grad_input, activations))
        if clip_norm and self._config.clips_per_example:
            clip_per_example(grad_outputs, layer_inputs, clip_norm)
        gradients: list[Gradient] = [
            *map(DenseGradient, grad_outputs, layer_inputs, strict=True),
            *(grad_output.sum(-2, dtype=torch.float32) for grad_output in grad_outputs),
        ]
        if clip_norm and not self._config.clips_per_example:
            return clip_gradients(materialize_gradients(gradients), clip_norm, targets.shape[:-2])
        return gradients

    def compute_logits(self, inputs: Tensor) -> Tensor:
        return self._forward(inputs, self.weights, self.biases)[-1]

    def _forward(self, inputs: Tensor, weights: list[Tensor], biases: list[Tensor]) -> list[Tensor]:
        """Return each layer's input, then the logits."""
        if self._config.x.ndim == 4:
            inputs = inputs.movedim(-1, -3).flatten(-3)
        values = [inputs.to(weights[0].dtype)]
        for weight, bias in zip(weights[:-1], biases[:-1], strict=True):
            values.append(apply_linear(values[-1], weight, bias, self._activation))
        return [*values, apply_linear(values[-1], weights[-1], biases[-1])]


def clip_per_example(grad_outputs: list[Tensor], inputs: list[Tensor], clip_norm: float) -> None:
    """Scale each record's `grad_outputs` in place, without forming its gradient (Goodfellow 2015).

    In a linear layer, a record's gradient is the outer product of its output gradient and its
    input, with a 1 appended for the bias. Its norm is therefore the product of their norms.
    """
    output_norms, input_norms = (
        torch.stack([torch.linalg.vector_norm(t, dim=-1, dtype=torch.float32) for t in tensors])
        for tensors in (grad_outputs, inputs)
    )
    squared_norms = output_norms.square_().mul_(input_norms.square_().add_(1)).sum(0)
    # `grad_outputs` are already divided by the batch size.
    factors = compute_clip_factor(squared_norms, clip_norm / squared_norms.shape[-1]).unsqueeze(-1)
    for grad_output in grad_outputs:
        grad_output.mul_(factors)


def _cast_tensors(tensors: list[Tensor], dtype: torch.dtype) -> list[Tensor]:
    return tensors if tensors[0].dtype == dtype else [tensor.to(dtype) for tensor in tensors]
