"""Dense products through the fastest library, and the backward steps between them."""

from typing import NamedTuple

import torch
from torch import Tensor

# `torch.mm` calls MKL, which is half as fast as oneDNN on AMD processors with AVX-512, and slightly
# faster on others. Torch exposes oneDNN's float32 product only as a private operator.
ONEDNN_DTYPES: set[torch.dtype] = set()
if torch.backends.cpu.get_cpu_capability() == "AVX512" and hasattr(
    torch.ops.mkldnn, "_linear_pointwise"
):
    if "AMD" in torch.cpu.get_capabilities()["cpu_name"]:
        ONEDNN_DTYPES.add(torch.float32)
    if torch.ops.mkldnn._is_mkldnn_bf16_supported():
        ONEDNN_DTYPES.add(torch.bfloat16)

ACTIVATIONS = {"relu": torch.relu_, "tanh": torch.tanh_}


def apply_linear(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, activation: str = "none"
) -> Tensor:
    """Return `activation` of `x @ weight.mT + bias`. A stack has a leading model axis."""
    if _uses_onednn(x):
        return torch.ops.mkldnn._linear_pointwise.default(x, weight, bias, activation, [], "")
    product = x @ weight.mT
    if bias is not None:
        product += bias.unsqueeze(-2)
    return product if activation == "none" else ACTIVATIONS[activation](product)


def _uses_onednn(x: Tensor) -> bool:
    return x.ndim == 2 and x.is_cpu and x.dtype in ONEDNN_DTYPES


class DenseGradient(NamedTuple):
    """The gradient `grad_output.mT @ inputs` of a linear layer's weight."""

    grad_output: Tensor
    inputs: Tensor

    def materialize(self) -> Tensor:
        return apply_linear(self.grad_output.mT, self.inputs.mT).float()

    def add_to(self, parameter: Tensor, factor: float) -> None:
        if self.inputs.dtype != torch.float32 or _uses_onednn(self.inputs):
            parameter.add_(self.materialize(), alpha=factor)
        else:
            add_product = parameter.addmm_ if parameter.ndim == 2 else parameter.baddbmm_
            add_product((self.grad_output * factor).mT, self.inputs)


def cross_entropy_backward(logits: Tensor, targets: Tensor) -> Tensor:
    """Return the gradient of the batch's mean cross-entropy for `logits` (..., batch, classes).

    A row of `targets` need not sum to 1.
    """
    probabilities = logits.softmax(-1, dtype=torch.float32)
    gradient = probabilities.mul_(targets.sum(-1, keepdim=True)).sub_(targets)
    return gradient.mul_(1 / targets.shape[-2])


def relu_backward(grad_output: Tensor, output: Tensor) -> Tensor:
    """Backpropagate `grad_output`, in place, through a ReLU whose result was `output`."""
    return torch.ops.aten.threshold_backward.grad_input(
        grad_output, output, 0, grad_input=grad_output
    )


def tanh_backward(grad_output: Tensor, output: Tensor) -> Tensor:
    """Backpropagate `grad_output`, in place, through a tanh whose result was `output`."""
    return torch.ops.aten.tanh_backward.grad_input(grad_output, output, grad_input=grad_output)
