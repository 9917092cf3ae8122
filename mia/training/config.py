"""The trainer's input for one bank, and its output for each model."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mia.study.recipe import TABLE_MODELS, Recipe


@dataclass(frozen=True)
class TrainingConfig:
    """The data and settings that all models of one bank share."""

    # All records as uint8 or float32, possibly a read-only memory map: (records, features), or
    # (records, height, width, channels).
    x: np.ndarray
    y: np.ndarray
    class_count: int
    # A model's input is `(x - offset) * scale`, broadcast on the last axis.
    offset: np.ndarray
    scale: np.ndarray
    recipe: Recipe
    evaluation_rows: np.ndarray
    # 2 adds the mirrored image.
    views: int = 1
    # (records, classes): replaces `y` in training. A row of zeros has no loss, but counts in the
    # batch size.
    soft_labels: np.ndarray | None = None
    keep_logits: bool = False
    device: str = "cpu"
    # Of the products in training; float32 excludes TF32. Weights and inference are always float32.
    precision: str = "float32"

    @property
    def clips_per_example(self) -> bool:
        return self.recipe.clip_norm is not None and self.recipe.clip_per == "example"

    @cached_property
    def uses_binary_backend(self) -> bool:
        """Whether a built-in MLP trains on the CPU, in float32, on an unscaled table of bits."""
        is_supported = (self.device, self.precision, self.x.ndim) == ("cpu", "float32", 2)
        if not (is_supported and self.recipe.model in TABLE_MODELS and self.x.dtype == np.uint8):
            return False
        return bool((self.scale == 1).all() and self.x.max() <= 1)


@dataclass(frozen=True)
class TrainedModel:
    """One model's outputs on `TrainingConfig.evaluation_rows`."""

    # (rows, views): the true logit less the log-sum-exp of the others.
    margins: np.ndarray
    # (rows,), on the unmirrored view.
    correct: np.ndarray
    # On the first 1,000 rows of its sample; for a distilled model, agreement with the teacher.
    train_accuracy: float
    # (rows, classes), on the unmirrored view, if `keep_logits` is set.
    logits: np.ndarray | None
