"""The partition of a data set into audited, held-out and population records."""

from dataclasses import dataclass

import numpy as np

from mia.errors import InputError

MAX_HELD_OUT_COUNT = 5000


@dataclass(frozen=True)
class Split:
    """Row indices, each part in random order. No row is in two parts."""

    # Twice the training size. Each target trains on half of it; the rest are its non-members.
    audited: np.ndarray
    # Population records that no model trains on, scored by every model for S and RMIA.
    held_out: np.ndarray
    # Population records that auxiliary models train on.
    population: np.ndarray


def split_records(record_count: int, train_size: int, seed: int) -> Split:
    """Partition `record_count` rows at random. `seed` and `train_size` seed the permutation."""
    order = np.random.default_rng([seed, train_size]).permutation(record_count)
    audited, remaining = order[: 2 * train_size], order[2 * train_size :]
    held_out_count = min(MAX_HELD_OUT_COUNT, len(remaining) // 3)
    return Split(audited, remaining[:held_out_count], remaining[held_out_count:])


def check_train_size(record_count: int, train_size: int, *, population: bool) -> None:
    """Raise `InputError` if `record_count` is too small for a split at `train_size`.

    `population` is whether the setup also trains models on population records.
    """
    size_factor = 3.5 if population else 2.1
    if record_count < size_factor * train_size:
        raise InputError(
            f"the data has {record_count:,} records, but a training size of {train_size:,} needs "
            f"{size_factor * train_size:,.0f}. "
            f"Set train_sizes to at most {int(record_count / size_factor):,}."
        )


def select_population_per_class(split: Split, labels: np.ndarray, count: int) -> np.ndarray:
    """Return Attack P's row indices: at most `count` unaudited rows of `split` per class.

    `labels` (records,) holds the class indices of the entire data set.
    """
    rows = np.concatenate([split.held_out, split.population])
    classes = labels[rows]
    return np.concatenate([rows[classes == label][:count] for label in np.unique(classes)])
