"""The parameter update and gradient clipping, for every backend.

The updates call torch's fused kernels through their functional interface, because constructing a
`torch.optim.Optimizer` imports the compiler, which takes longer than training ten small models.
"""

from collections.abc import Sequence
from typing import Any, Protocol

import torch
from torch import Tensor
from torch.optim.adam import adam
from torch.optim.sgd import sgd

from mia.study.recipe import Recipe

ADAM_BETA1, ADAM_BETA2 = 0.9, 0.999
MIN_VELOCITY_SCALE = 1e-3


class LazyGradient(Protocol):
    """A gradient that is an unevaluated matrix product, so that an update can be fused with it."""

    def materialize(self) -> Tensor:
        """Return the gradient in float32, with the strides of its parameter."""

    def add_to(self, parameter: Tensor, factor: float) -> None:
        """Add `factor` times the gradient to `parameter`, in place."""


Gradient = Tensor | LazyGradient


def materialize_gradients(gradients: Sequence[Gradient]) -> list[Tensor]:
    return [
        gradient if isinstance(gradient, Tensor) else gradient.materialize()
        for gradient in gradients
    ]


def _add_gradient(gradient: Gradient, total: Tensor, factor: float) -> None:
    if isinstance(gradient, Tensor):
        total.add_(gradient, alpha=factor)
    else:
        gradient.add_to(total, factor)


class Optimizer:
    """SGD or Adam, as `recipe` specifies. Weight decay applies to `weights` and not to `biases`."""

    def __init__(self, recipe: Recipe, weights: Sequence[Tensor], biases: Sequence[Tensor]) -> None:
        self._recipe, self._parameters = recipe, [*weights, *biases]
        self._is_adam = recipe.optimiser == "adam"
        self._first_moments = [torch.zeros_like(parameter) for parameter in self._parameters]
        self._velocity_scale = 1.0
        adam_parameters = self._parameters if self._is_adam else []
        # The authors' Objax divides by sqrt(v + eps). That is torch's Adam without an epsilon, on
        # second moments that hold v + eps.
        self._inner_eps = recipe.adam_eps if recipe.adam_eps_position == "inside_root" else 0.0
        self._second_moments = [torch.full_like(p, self._inner_eps) for p in adam_parameters]
        self._step_counts = [parameter.new_zeros(()) for parameter in adam_parameters]
        decayed_count = len(weights) if recipe.weight_decay else 0
        groups = (slice(decayed_count), recipe.weight_decay), (slice(decayed_count, None), 0.0)
        self._groups = [(group, decay) for group, decay in groups if self._parameters[group]]

    def step(self, gradients: Sequence[Gradient], learning_rate: float) -> None:
        """Update the parameters in place. `gradients` has their order and their strides."""
        # On a GPU, momentum stays with torch's fused kernel, which is one launch for all tensors.
        is_lazy = not isinstance(gradients[0], Tensor) and self._parameters[0].is_cpu
        needs_tensors = self._is_adam or self._recipe.weight_decay
        if not needs_tensors and (is_lazy or not self._recipe.momentum):
            self._apply_sgd_in_place(gradients, learning_rate)
            return
        tensors = materialize_gradients(gradients)
        apply_update = self._apply_adam if self._is_adam else self._apply_sgd
        for group, decay in self._groups:
            options = {"lr": learning_rate, "weight_decay": decay, "maximize": False, "fused": True}
            apply_update(group, tensors[group], **options)

    def _apply_sgd_in_place(self, gradients: Sequence[Gradient], learning_rate: float) -> None:
        """Add each gradient to its velocity, or to its parameter, without materializing it."""
        momentum, velocities = self._recipe.momentum, self._first_moments
        if not momentum:
            for parameter, gradient in zip(self._parameters, gradients, strict=True):
                _add_gradient(gradient, parameter, -learning_rate)
            return
        # A velocity is its tensor times this scale, so that its decay needs no pass over memory.
        self._velocity_scale *= momentum
        if self._velocity_scale < MIN_VELOCITY_SCALE:
            for velocity in velocities:
                velocity.mul_(self._velocity_scale)
            self._velocity_scale = 1.0
        for parameter, velocity, gradient in zip(
            self._parameters, velocities, gradients, strict=True
        ):
            _add_gradient(gradient, velocity, 1 / self._velocity_scale)
            parameter.sub_(velocity, alpha=learning_rate * self._velocity_scale)

    def _apply_sgd(self, group: slice, gradients: list[Tensor], **options: Any) -> None:
        momentum = self._recipe.momentum
        buffers: list[Any] = self._first_moments[group] if momentum else [None] * len(gradients)
        sgd(
            self._parameters[group],
            gradients,
            buffers,
            momentum=momentum,
            dampening=0.0,
            nesterov=False,
            **options,
        )

    def _apply_adam(self, group: slice, gradients: list[Tensor], **options: Any) -> None:
        for moment in self._second_moments[group] if self._inner_eps else ():
            # This restores the part of `_inner_eps` that the step's decay removes.
            moment.add_(self._inner_eps * (1 - ADAM_BETA2) / ADAM_BETA2)
        adam(
            self._parameters[group],
            gradients,
            self._first_moments[group],
            self._second_moments[group],
            [],
            self._step_counts[group],
            amsgrad=False,
            beta1=ADAM_BETA1,
            beta2=ADAM_BETA2,
            eps=self._recipe.adam_eps - self._inner_eps,
            **options,
        )


def compute_clip_factor(squared_norm: Tensor, clip_norm: float) -> Tensor:
    """Return the factor that scales a gradient down to an L2 norm of at most `clip_norm`."""
    return squared_norm.rsqrt().mul_(clip_norm).clamp_(max=1.0)


def clip_gradients(
    gradients: list[Tensor], clip_norm: float, stack_shape: Sequence[int] = ()
) -> list[Tensor]:
    """Clip each model's whole gradient to `clip_norm`. `stack_shape` is (models,) for a stack."""
    norms = [torch.linalg.vector_norm(g.reshape(*stack_shape, -1), dim=-1) for g in gradients]
    factor = compute_clip_factor(torch.stack(norms).square_().sum(0), clip_norm)
    return [g * factor.view((*stack_shape, *[1] * (g.ndim - len(stack_shape)))) for g in gradients]
