"""Train with a user's `training_function`, and check the logits of the predictor it returns."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from mia.errors import InputError
from mia.training.batches import InputRows, make_targets
from mia.training.config import TrainingConfig
from mia.training.inference import ACCURACY_ROW_COUNT, compute_accuracy
from mia.training.models import convert_to_logits, seed_global_generators
from mia.user_code import import_function

# scikit-learn and XGBoost accept no larger seed.
SEED_LIMIT = 2**31


class UserPredictor:
    """Adapts the function that a `training_function` returned to the `Predictor` protocol."""

    eval_batch_size = 4096

    def __init__(self, config: TrainingConfig, predict: Callable[[np.ndarray], object]) -> None:
        self._config, self._predict = config, predict

    def compute_logits(self, inputs: Tensor) -> Tensor:
        output = self._predict(_convert_inputs(inputs))
        array = output.detach().cpu() if isinstance(output, Tensor) else output
        logits = convert_to_logits(torch.tensor(np.asarray(array, np.float32)))
        expected_shape = (len(inputs), self._config.class_count)
        if logits.shape != expected_shape:
            problem = (
                f"an array of shape {np.asarray(array).shape}. Give every class a column, even one "
            )
            problem += "that the training sample lacks"
        elif not logits.isfinite().all():
            problem = "NaN or infinity. Clip probabilities above 0 before taking their logarithm"
        else:
            return logits
        raise self._make_error(len(inputs), problem)

    def reject_probabilities(self, inputs: Tensor) -> None:
        """Raise `InputError` if the outputs for the training records `inputs` are probabilities.

        Those lie in [0, 1], and have a row sum of 1 or a value above 0.5. Logits near 0 do not.
        """
        outputs = self.compute_logits(inputs)
        is_normalized = ((outputs.sum(1) - 1).abs() < 0.01).all()
        if outputs.min() >= 0 and outputs.max() <= 1.001 and (is_normalized or outputs.max() > 0.5):
            raise self._make_error(len(inputs), "probabilities. Return their logarithm")

    def _make_error(self, record_count: int, problem: str) -> InputError:
        code, config = getattr(self._predict, "__code__", None), self._config
        location = f" ({Path(code.co_filename).name}, line {code.co_firstlineno})" if code else ""
        return InputError(
            f"training_function {config.recipe.model} must return a function that gives finite "
            f"logits of shape {(record_count, config.class_count)} for {record_count} records, but "
            f"that function{location} gave {problem}."
        )


def fit_user_model(
    config: TrainingConfig, seed: int, sample: np.ndarray
) -> tuple[UserPredictor, Tensor]:
    """Train on the rows `sample`, and return the predictor and its scalar training accuracy."""
    train_model = import_function(config.recipe.model)
    inputs, targets = InputRows(config, sample), make_targets(config, sample)
    seed_global_generators(seed := seed % SEED_LIMIT)
    predict = train_model(
        inputs=_convert_inputs(inputs.slice_batch(slice(None))),
        targets=targets.numpy().copy(),
        seed=seed,
        **config.recipe.model_kwargs,
    )
    if not callable(predict) or isinstance(predict, torch.nn.Module):
        raise InputError(
            f"training_function {config.recipe.model} must return a function from NumPy inputs to "
            f"logits (records, {config.class_count}), not {type(predict).__name__}."
        )
    predictor, rows = UserPredictor(config, predict), slice(ACCURACY_ROW_COUNT)
    predictor.reject_probabilities(inputs.slice_batch(rows))
    return predictor, compute_accuracy(predictor, inputs.slice_batch(rows), targets[rows])


def _convert_inputs(inputs: Tensor) -> np.ndarray:
    """Return a NumPy copy of `inputs` with channels first, which the user's code may modify."""
    return inputs.movedim(-1, 1).numpy().copy()
