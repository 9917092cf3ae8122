"""The input of scoring: the margins, membership masks and labels of targets and their banks.

A margin is the true label's logit less the log-sum-exp of the other logits, so a higher margin
means a lower loss.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mia.study.bank import Bank


@dataclass(frozen=True)
class ModelOutputs:
    """The outputs of one bank's models, in the order of their indices."""

    # float32, (models, audited records, views). View 0 is the unaugmented input.
    margins: np.ndarray
    # bool, (models, audited records): whether the model trained on the record.
    keep: np.ndarray
    # float32, (models, held-out records), view 0.
    held_out: np.ndarray | None = None
    # Targets only: float32, (models, all records of the data set), view 0.
    full_dataset_margins: np.ndarray | None = None
    # Per model. A distilled model's training accuracy is its agreement with its teacher.
    train_accuracy: np.ndarray | None = None
    test_accuracy: np.ndarray | None = None
    # Per model: the mean over classes of the test accuracy within the class.
    balanced_accuracy: np.ndarray | None = None

    def select_models(self, indices: slice | list[int] | np.ndarray) -> ModelOutputs:
        """Return the outputs of the models `indices`."""
        arrays: dict[str, Any] = {
            name: None if array is None else array[indices] for name, array in vars(self).items()
        }
        return ModelOutputs(**arrays)


@dataclass(frozen=True)
class AuditRecords:
    """The audited, held-out and population records of one training size."""

    # (audited records,): each record's row in the data set, or the user's name for it.
    names: np.ndarray
    labels: np.ndarray | None
    held_out_labels: np.ndarray | None = None
    # Attack P's records by count per class, as (rows of `full_dataset_margins`, labels).
    population: Mapping[int, tuple[np.ndarray, np.ndarray]] | None = None
    # The name of each label, for messages.
    label_names: tuple[str, ...] | None = None
    # int, (audited records,): equal for records whose features are identical.
    content_ids: np.ndarray | None = None


@dataclass(frozen=True)
class AuditData:
    # May load each bank on access; scoring holds few at a time.
    banks: Mapping[Bank, ModelOutputs]
    # By training size.
    pools: Mapping[int, AuditRecords]
    # By target: RMIA's coefficient `a` as the user's audit configured it, such as Privacy Meter's
    # `offline_a`. It is used where the reference models cannot select one.
    rmia_a: Mapping[int, float] = field(default_factory=dict)
    # By target: the models of the undistilled auxiliary bank that serve as its references, in an
    # audit whose targets are each other's references. Any other target uses the whole bank.
    reference_indices: Mapping[int, np.ndarray] = field(default_factory=dict)
