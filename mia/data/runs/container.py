"""`Runs`, the result of every reader, and the validation of its arrays."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mia.data.formats.npy import Array, check_size, load_numeric_array
from mia.data.reading import find_first_index, hash_arrays
from mia.errors import InputError

# Models times records times views.
MAX_MARGINS = 10**9

# Finite margins above this show that probabilities are continuous, so that a 1 is a rounded value.
# A forest's vote fractions stay below it, and its 1 is exact.
_CONTINUOUS_MARGIN = 9
_MAX_SATURATED_FRACTION = 0.05


@dataclass(frozen=True, eq=False, kw_only=True)
class Runs:
    """Trained models' outputs on common records, and which records each trained on."""

    # The path, for messages only: reports must not show it.
    source: str
    # Finite float32 (models, records, views); higher means a better fit. View 0 is unaugmented.
    margins: np.ndarray
    # Boolean (models, records): whether the model trained on the record.
    keep: np.ndarray
    model_names: tuple[str, ...]
    # None if the names do not identify the target.
    default_target: int | None
    record_names: np.ndarray | None = None
    # int64 (records,): indices into `label_names`.
    labels: np.ndarray | None = None
    label_names: tuple[str, ...] = ()
    # Boolean (models, records), on view 0. Known from the outputs of all classes.
    correct: np.ndarray | None = None
    # Finite float32 (models, population records): margins on records that no model trained on.
    population_margins: np.ndarray | None = None
    # int64 (population records,): indices into `label_names`.
    population_labels: np.ndarray | None = None
    # RMIA's `a` by target index, where the tool that wrote the runs logged it.
    rmia_a_by_target: Mapping[int, float] = field(default_factory=dict)
    # Sentences on how the files were read, and those that limit the results.
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    # SHA-256 of `margins`, `keep` and any `population_margins`.
    digest: str = field(init=False)

    def __post_init__(self) -> None:
        population = () if self.population_margins is None else (self.population_margins,)
        object.__setattr__(self, "digest", hash_arrays(self.margins, self.keep, *population))


def build_runs(
    *, notes: tuple[str, ...] = (), warnings: tuple[str, ...] = (), **fields: Any
) -> Runs:
    """Return `Runs` with `fields`, and clip its infinite margins in place, beyond all finite ones.

    `margins` and `population_margins` get the same bounds, which preserves ties between them. The
    message about clipping is appended to `notes` or to `warnings`.
    """
    arrays = [a for a in (fields["margins"], fields.get("population_margins")) if a is not None]
    if count := sum(np.count_nonzero(np.isinf(array)) for array in arrays):
        size = sum(array.size for array in arrays)
        low = min(float(array.min(where=np.isfinite(array), initial=0)) for array in arrays)
        high = max(float(array.max(where=np.isfinite(array), initial=0)) for array in arrays)
        for array in arrays:
            # The factor keeps the step visible in float32 however large the margins are.
            np.clip(array, low * 1.001 - 1, high * 1.001 + 1, out=array)
        text = (
            f"{count:,} of the {size:,} outputs give the true label a probability of exactly 0 or "
            "1. They tie at a margin just beyond all the others."
        )
        if high > _CONTINUOUS_MARGIN and count > _MAX_SATURATED_FRACTION * size:
            warnings += (
                f"{text} Rounding has lost their order, which weakens the attacks. Give logits "
                "instead.",
            )
        else:
            notes += (text,)
    return Runs(notes=notes, warnings=warnings, **fields)


def make_index_names(model_count: int) -> tuple[str, ...]:
    """Return the names "0", "1", ... for `model_count` models."""
    return tuple(map(str, range(model_count)))


def check_margin_count(shape: tuple[int, ...], location: str) -> None:
    """Raise `InputError` at `location` if `shape` (models, records, ...) is empty or too large."""
    check_size(shape, MAX_MARGINS, location, "outputs")


def read_membership_mask(stored: Array, location: str) -> np.ndarray:
    """Return `stored` as booleans. Raise `InputError` at `location` unless all are 0 or 1."""
    values = load_numeric_array(stored, location)
    keep = values.astype(bool)
    if (is_invalid := keep != values).any():
        index = find_first_index(is_invalid)
        raise InputError(
            f"{location}: holds {values[index]} at {list(index)}. Membership is a mask of true and "
            "false, or of 1 and 0."
        )
    return keep
