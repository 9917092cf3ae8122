"""Compute the margins and accuracies of a trained model, or of a stack of them."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from mia.errors import InputError
from mia.training.backends.protocol import Predictor
from mia.training.batches import InputRows, gather_labels
from mia.training.config import TrainedModel, TrainingConfig
lazy from mia.training.backends import binary_kernels

# Training accuracy is measured on this many rows of a model's sample.
ACCURACY_ROW_COUNT = 1000


class Evaluator:
    """Holds the inputs and labels of `config.evaluation_rows`, for any number of models."""

    def __init__(self, config: TrainingConfig) -> None:
        self._config = config
        self._inputs = InputRows(config, config.evaluation_rows)
        self._labels = gather_labels(config, config.evaluation_rows)

    def evaluate_models(self, predictor: Predictor, train_accuracy: Tensor) -> list[TrainedModel]:
        """Return each model's outputs. `train_accuracy` is (models,) for a stack, else a scalar."""
        config, stack_shape, row_count = self._config, train_accuracy.shape, len(self._labels)
        margins = torch.empty(*stack_shape, row_count, config.views, device=config.device)
        correct = margins.new_empty(*stack_shape, row_count, dtype=torch.bool)
        all_logits = margins.new_empty(
            *stack_shape, row_count * config.keep_logits, config.class_count
        )
        for start in range(0, row_count, predictor.eval_batch_size):
            rows = slice(start, start + predictor.eval_batch_size)
            batch, labels = self._inputs.slice_batch(rows), self._labels[rows]
            for view in range(config.views):
                inputs = batch.flip(-2) if view else batch
                logits = predictor.compute_logits(inputs.expand(*stack_shape, *inputs.shape))
                if config.keep_logits and not view:
                    all_logits[..., rows, :] = logits
                margins[..., rows, view], is_correct = self._compute_margins(logits, labels)
                if not view:
                    correct[..., rows] = is_correct
        tensors = margins, correct, train_accuracy, all_logits
        arrays = [(tensor if stack_shape else tensor[None]).cpu().numpy() for tensor in tensors]
        return list(map(self._make_outputs, *arrays, strict=True))

    def _compute_margins(self, logits: Tensor, labels: Tensor) -> Iterable[Tensor]:
        if not self._config.uses_binary_backend:
            return compute_margins(logits, labels)
        arrays = binary_kernels.compute_margins(logits.contiguous().numpy(), labels.numpy())
        return map(torch.from_numpy, arrays)

    def _make_outputs(
        self, margins: np.ndarray, correct: np.ndarray, accuracy: float, logits: np.ndarray
    ) -> TrainedModel:
        recipe = self._config.recipe
        if not (np.isfinite(margins).all() and np.isfinite(logits).all()):
            raise InputError(
                f"Training of {recipe.model} diverged: its outputs are not finite. Lower the "
                f"recipe's learning_rate (now {recipe.learning_rate:g}), or set clip_norm."
            )
        return TrainedModel(
            margins, correct, float(accuracy), logits if self._config.keep_logits else None
        )


def compute_margins(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Return the true logit less the log-sum-exp of the others, and whether it exceeds them all.

    `logits` is (..., records, classes) and is overwritten; `labels` is (records, 1).
    """
    labels = labels.expand(*logits.shape[:-1], 1)
    true_logits = logits.gather(-1, labels)
    other_logits = logits.scatter_(-1, labels, -torch.inf)
    difference = true_logits.squeeze(-1) - other_logits.amax(-1)
    # The largest log-softmax is the largest logit less the log-sum-exp, from a faster kernel.
    return difference + other_logits.log_softmax(-1).amax(-1), difference > 0


def compute_accuracy(predictor: Predictor, inputs: Tensor, targets: Tensor) -> Tensor:
    """Return the fraction of labelled records whose predicted class is the argmax of `targets`.

    `targets` is (..., records, classes), with a row of zeros for an unlabelled record.
    """
    batches = inputs.split(predictor.eval_batch_size, targets.ndim - 2)
    predicted = torch.cat([predictor.compute_logits(batch).argmax(-1) for batch in batches], -1)
    max_probabilities, labels = targets.max(-1)
    is_labelled = max_probabilities > 0
    correct_count = ((predicted == labels) & is_labelled).sum(-1)
    return correct_count / is_labelled.sum(-1).clamp(min=1).double()
