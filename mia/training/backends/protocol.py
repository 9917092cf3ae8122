"""The interface between the training loop and a backend."""

from collections.abc import Sequence
from typing import Protocol

from torch import Tensor

from mia.training.optimizer import Gradient


class Predictor(Protocol):
    """A trained model, or a stack of models, to evaluate."""

    eval_batch_size: int

    def compute_logits(self, inputs: Tensor) -> Tensor:
        """Return float32 logits (batch, classes) in inference mode."""


class Backend(Predictor, Protocol):
    """A model, or a stack of models, that computes its own gradients.

    Inputs are (batch, features) or (batch, height, width, channels). In a stack, the parameters,
    inputs, targets and logits have a leading model axis.
    """

    # Weight decay acts on `weights` alone; `biases` also holds normalisation parameters.
    weights: list[Tensor]
    biases: list[Tensor]

    def compute_gradients(self, inputs: Tensor, targets: Tensor) -> Sequence[Gradient]:
        """Return the gradients of the mean cross-entropy for `weights`, then for `biases`.

        `targets` is (batch, classes). The gradients are clipped if the recipe has `clip_norm`.
        """
