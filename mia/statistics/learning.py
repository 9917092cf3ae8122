"""Test whether models learned their task, allowing for class imbalance and sampling error."""

from dataclasses import dataclass, fields

import numpy as np

from mia.audit_data import AuditRecords, ModelOutputs
from mia.statistics.roc import compute_auc
lazy from mia.statistics import kernels

# The number of standard errors by which an accuracy must differ from another to count as different.
_Z_SCORE = 3
# The bounds on the distance from chance within which an accuracy counts as chance. The upper bound
# keeps a small test set from voiding a model that is well above chance.
_CHANCE_TOLERANCE_BOUNDS = (0.01, 0.1)
# A model fits its training set if its training error is at most this fraction of its test error.
_FITTED_ERROR_RATIO = 0.75
# The difference in test accuracy from the targets' that is tolerated beyond a bank's dispersion.
MAX_ACCURACY_GAP = 0.15
# The ratio of a Gaussian's standard deviation to its median absolute deviation.
_MAD_TO_STD = 1.4826


@dataclass(frozen=True)
class Accuracies:
    """Each field is (models,). An accuracy is NaN for a model without such records."""

    train: np.ndarray
    test: np.ndarray
    # The balanced test accuracy, or a lower bound on it where the bank does not store it.
    balanced: np.ndarray
    # The balanced accuracy of guessing, and the tolerance for sampling error around `balanced`.
    chance: np.ndarray
    tolerance: np.ndarray
    is_at_chance: np.ndarray
    fits_training_set: np.ndarray

    @classmethod
    def concatenate_models(cls, parts: list[Accuracies]) -> Accuracies:
        """Join `parts` along the model axis."""
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))

    @property
    def is_mostly_at_chance(self) -> bool:
        return bool(self.is_at_chance.mean() > 0.5)


def measure_accuracies(models: ModelOutputs, records: AuditRecords) -> Accuracies | None:
    """Return the accuracies of `models` on `records`, or None without a test accuracy."""
    train, test = models.train_accuracy, models.test_accuracy
    if train is None or test is None or records.labels is None or np.isnan(test).all():
        return None
    classes, labels = np.unique(records.labels, return_inverse=True)
    class_counts = kernels.count_by_class(~models.keep, labels, len(classes))
    class_count = np.maximum(np.count_nonzero(class_counts, axis=1), 1)
    inverse_counts = (class_counts > 0) / np.maximum(class_counts, 1)
    test_variance = test * (1 - test)
    standard_error = np.sqrt(test_variance * inverse_counts.sum(axis=1)) / class_count
    tolerance = np.clip(_Z_SCORE * standard_error, *_CHANCE_TOLERANCE_BOUNDS)
    balanced = models.balanced_accuracy
    if balanced is None:
        balanced = _bound_balanced_accuracy(models, labels, class_counts, inverse_counts)
    is_at_chance = (balanced < 1 / class_count + tolerance) & (class_count > 1)
    is_at_chance &= ~_exceeds_majority_class(test, class_counts)
    if len(classes) == 2:
        for index in np.flatnonzero(is_at_chance):
            is_at_chance[index] = not _separates_classes(models, int(index), labels)
    gap_error = np.sqrt(test_variance / np.maximum(models.keep.sum(axis=1), 1))
    fits_training_set = (1 - train <= _FITTED_ERROR_RATIO * (1 - test)) & (
        train - test > _Z_SCORE * gap_error
    )
    return Accuracies(
        train, test, balanced, 1 / class_count, tolerance, is_at_chance, fits_training_set
    )


def _bound_balanced_accuracy(
    models: ModelOutputs, labels: np.ndarray, class_counts: np.ndarray, inverse_counts: np.ndarray
) -> np.ndarray:
    """Return a lower bound (models,) on the balanced accuracy; exact for two classes.

    A positive margin implies a correct prediction, which bounds each class's recall from below.
    The other correct predictions count as if they were in the largest class.
    """
    assert models.test_accuracy is not None
    is_confident = (models.margins[..., 0] > 0) & ~models.keep
    correct_counts = kernels.count_by_class(is_confident, labels, class_counts.shape[1])
    other_correct_counts = np.maximum(
        models.test_accuracy * class_counts.sum(axis=1) - correct_counts.sum(axis=1), 0
    )
    recall_sum = (correct_counts * inverse_counts).sum(axis=1)
    recall_sum += other_correct_counts / np.maximum(class_counts.max(axis=1), 1)
    return recall_sum / np.maximum(np.count_nonzero(class_counts, axis=1), 1)


def _exceeds_majority_class(test: np.ndarray, class_counts: np.ndarray) -> np.ndarray:
    """Return whether each accuracy in `test` is significantly above the majority class's.

    With many small classes, this shows learning where the balanced accuracy is too noisy to.
    """
    record_count = np.maximum(class_counts.sum(axis=1), 1)
    tolerance = np.maximum(
        _Z_SCORE * np.sqrt(test * (1 - test) / record_count), _CHANCE_TOLERANCE_BOUNDS[0]
    )
    return test > class_counts.max(axis=1) / record_count + tolerance


def _separates_classes(models: ModelOutputs, index: int, labels: np.ndarray) -> bool:
    """Return whether binary model `index` ranks its non-members by class, by a Mann-Whitney test.

    A calibrated model of a rare class may never predict that class, and yet have learned it.
    """
    is_test = ~models.keep[index]
    is_positive, margins = labels[is_test] == 1, models.margins[index, is_test, 0]
    pair_count = int(is_positive.sum()) * int((~is_positive).sum())
    standard_error = np.sqrt((len(margins) + 1) / (12 * pair_count))
    class_auc = compute_auc(np.where(is_positive, -margins, margins), is_positive)
    return bool(class_auc > 0.5 + _Z_SCORE * standard_error)


def find_models_at_chance(bank: Accuracies, targets: Accuracies) -> np.ndarray:
    """Return a mask (models,) of the models of `bank` at chance and clearly below `targets`.

    On a hard task, sampling error alone puts some sound models within the tolerance of chance.
    """
    return bank.is_at_chance & (bank.balanced < np.nanmedian(targets.balanced) - 2 * bank.tolerance)


def find_outliers(bank: Accuracies, targets: Accuracies, *, is_distilled: bool) -> np.ndarray:
    """Return a mask (models,) of the models of `bank` with a test accuracy far from `targets`.

    The limit grows with the dispersion within `bank`. If the bank's median is within it, a single
    model must also be below half the targets' accuracy, as noisy last epochs have heavy tails.
    Distilled models often exceed their teacher, so with `is_distilled` only a lower one counts.
    """
    accuracies = bank.test[~bank.is_at_chance & ~np.isnan(bank.test)]
    if not len(accuracies) or targets.is_mostly_at_chance:
        return np.zeros(len(bank.test), bool)
    median, target_median = np.median(accuracies), np.nanmedian(targets.test)
    limit = MAX_ACCURACY_GAP + 2 * _MAD_TO_STD * np.median(np.abs(accuracies - median))
    is_far = np.abs(bank.test - target_median) > limit
    if median < target_median - limit or (median > target_median + limit and not is_distilled):
        return is_far
    return is_far & (bank.test < target_median / 2)
