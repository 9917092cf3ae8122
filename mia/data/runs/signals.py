"""Validate the kind of a stored signal: logits, cross-entropy losses or probabilities."""

import numpy as np

from mia.data.reading import find_first_index
from mia.errors import InputError

# Only a diverged model gives more, and float32 could not hold the margin.
MAX_OUTPUT = 1e30

_PROBABILITIES_HINT = "Give them as 'probabilities', in an .npz file, a table or mia.audit_arrays."
# With fewer values, a range of [0, 1] can be a coincidence.
_MIN_VALUE_COUNT = 10
# A collapsed model has nearly constant logits, which may lie in [0, 1].
_MIN_SPAN = 0.02
# Admits probabilities that were rounded to two decimals or stored in 16 bits.
_SUM_TOLERANCE = 0.05
# A mean true-label probability above this is evidence that a binary model is read correctly.
_MIN_BINARY_FIT = 0.6


def check_range(values: np.ndarray, low: float, high: float, location: str, rule: str) -> None:
    """Raise `InputError` if one model's `values` (records, ...) are NaN or outside [low, high].

    The message starts with `location` and ends with the sentence `rule`.
    """
    if not low <= float(values.min()) <= float(values.max()) <= high:
        values_float64 = values.astype(np.float64)
        index = find_first_index(~((low <= values_float64) & (values_float64 <= high)))
        raise InputError(f"{location}, record {index[0]}: holds {values[index]}. {rule}.")


def check_losses(losses: np.ndarray, location: str) -> None:
    """Raise `InputError` at `location` unless one model's `losses` (records,) are cross-entropy."""
    rule = "A cross-entropy loss is finite and not negative. Negate log-probabilities"
    if np.isinf(losses).any():
        rule = "A loss must be finite. If a probability is 0, give 'probabilities' instead"
    check_range(losses, 0, MAX_OUTPUT, location, rule)
    if _is_truncated_at_one(losses):
        raise InputError(
            f"{location}: the values accumulate at 1 and never exceed it, so they are "
            f"probabilities, not cross-entropy losses. {_PROBABILITIES_HINT}"
        )


def check_logits(logits: np.ndarray, location: str) -> None:
    """Raise `InputError` at `location` unless one model's `logits` can be logits.

    `logits` is (records, views, classes). Log-probabilities of all classes are valid logits, and
    are -inf where a probability is 0.
    """
    has_one_output = logits.shape[2] == 1
    low, high = float(logits.min()), float(logits.max())
    if not -MAX_OUTPUT <= low <= high <= MAX_OUTPUT:
        rule = "This model may have diverged. For probabilities of 0 or 1, give 'probabilities'"
        is_zero_probability = np.isneginf(logits) & np.isfinite(logits).any(axis=2, keepdims=True)
        nonzero = np.where(is_zero_probability, 0, logits)
        check_range(nonzero, -MAX_OUTPUT, MAX_OUTPUT, location, rule)
    total = 100 if low < high and high > 1 + _SUM_TOLERANCE else 1
    if low >= 0 and not has_one_output and _has_sum(logits, total).all():
        cause = "each record's values are not negative and sum to 1 or 100%"
    elif low >= 0 and high <= 1 and high - low > _MIN_SPAN and logits.size >= _MIN_VALUE_COUNT:
        cause = "all values lie between 0 and 1"
    elif has_one_output and high <= 0 and _is_truncated_at_one(np.exp(logits.astype(np.float64))):
        raise InputError(
            f"{location}: the values accumulate at 0 and never exceed it, so they are "
            "log-probabilities, not logits. Give their exponentials as 'probabilities'."
        )
    else:
        return
    raise InputError(
        f"{location}: {cause}, so they are probabilities, not logits. {_PROBABILITIES_HINT}"
    )


def check_probabilities(probabilities: np.ndarray, location: str) -> None:
    """Raise `InputError` at `location` if one model's `probabilities` are invalid.

    `probabilities` is (records,) or (records, views, classes).
    """
    rule = "A probability lies between 0 and 1. Give log-probabilities of all classes as 'logits'"
    check_range(probabilities, 0, 1, location, rule)
    if probabilities.ndim == 1 or probabilities.shape[2] == 1:
        return
    if not (is_normalized := _has_sum(probabilities, 1)).all():
        index = find_first_index(~is_normalized)
        raise InputError(
            f"{location}, record {index[0]}: the probabilities sum to "
            f"{probabilities[index].sum():.3g}, not 1. Give those of all classes, on the last axis."
        )


def is_second_class_probability(
    means: np.ndarray, labels: np.ndarray | None, location: str
) -> bool:
    """Return whether one probability per record is the second class's, not the true label's.

    `means` (records,) is the mean over models; `labels` (records,) are class indices. With two
    classes both conventions are common, and the models fit the labels under only one of them.
    Raises `InputError` at `location` if both fit, or neither.
    """
    if labels is None or labels.max() != 1:
        return False
    fits_true_label = means.mean() > _MIN_BINARY_FIT
    fits_second_class = np.where(labels == 1, means, 1 - means).mean() > _MIN_BINARY_FIT
    if fits_true_label == fits_second_class:
        raise InputError(
            f"{location}: with two classes, these could be the true label's probabilities or the "
            "second class's. Give 'probabilities' with an axis for both classes, or give "
            "cross-entropy losses."
        )
    return bool(fits_second_class)


def _has_sum(values: np.ndarray, total: float) -> np.ndarray:
    return np.abs(values.sum(axis=-1, dtype=np.float64) / total - 1) <= _SUM_TOLERANCE


def _is_truncated_at_one(values: np.ndarray) -> bool:
    """Return whether many `values` lie just below 1 and none above. A loss has no bound at 1."""
    if values.max() > 1 or values.min() == values.max():
        return False
    return bool(
        np.count_nonzero(values > 0.99) >= _MIN_VALUE_COUNT
        or np.count_nonzero(values > 0.9) >= max(_MIN_VALUE_COUNT, 0.05 * values.size)
        or np.count_nonzero(values > 0.8) >= max(_MIN_VALUE_COUNT, 0.25 * values.size)
    )
