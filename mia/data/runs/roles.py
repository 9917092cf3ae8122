"""Selection of the targets, their reference models and its distilled models."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from mia.data.reading import find_first_index, format_list, format_nearest_name
from mia.data.runs.container import Runs
from mia.data.runs.names import find_named_target
from mia.errors import InputError

# A copy's losses agree to this fraction of their value plus their standard deviation, which admits
# 16-bit floats and three decimals.
_COPY_TOLERANCE = 0.005
# Outlying losses above this are compared as equal, as a stored probability may be rounded to 0.
_MAX_COMPARED_LOSS = 5
# Most models already differ from the target on this many records.
_PREFILTER_RECORD_COUNT = 64

# A model's name or index, several of them, "all", or None for the default target.
type TargetSelection = str | int | Iterable[str | int] | None


class Roles(NamedTuple):
    target: int
    # Indices of the reference models, in order.
    references: np.ndarray
    # The names of the models that are no references, by cause.
    exclusions: dict[str, list[str]]


def split_targets(runs: Runs, selection: TargetSelection) -> list[Roles]:
    """Return the roles for each distinct target in `selection`, in its order.

    "all" selects each model that has members and non-members, unless it is a model's name.
    """
    if selection is None:
        return [split_target(runs, None)]
    if isinstance(selection, str) or not isinstance(selection, Iterable):
        selection = [selection]
    indices: list[int] = []
    for target in selection:
        if str(target) == "all" and target not in runs.model_names:
            has_both = runs.keep.any(axis=1) & ~runs.keep.all(axis=1)
            # If no model has both, `split_target` explains that for the first.
            indices += np.flatnonzero(has_both).tolist() or [0]
        else:
            indices.append(_find_model(runs, target))
    if not indices:
        raise InputError("target is empty. Give a model's name or index, several, or 'all'.")
    return [split_target(runs, index) for index in dict.fromkeys(indices)]


def split_target(runs: Runs, target: str | int | None) -> Roles:
    """Select `target` (a name, an index, or None for the default) and its references in `runs`.

    A model whose outputs or mask are derived from the target's would leak its membership labels.
    """
    index = _get_default_target(runs) if target is None else _find_model(runs, target)
    member = runs.keep[index]
    if member.all() or not member.any():
        raise InputError(
            f"{runs.source}: the target, model {runs.model_names[index]!r}, has no "
            f"{'non-members' if member.any() else 'members'} among the {len(member):,} records. "
            "An audit needs both. Check the membership values, or choose another target."
        )
    overlaps = np.array([np.count_nonzero(mask == member) for mask in runs.keep])
    exclusions = {
        "a copy of the target": _find_copies(runs, runs, index),
        "trained on exactly the target's members": overlaps == len(member),
        "trained on exactly the target's non-members": overlaps == 0,
    }
    is_reference, names_by_cause = np.arange(len(runs.keep)) != index, {}
    for cause, is_excluded in exclusions.items():
        if excluded := [runs.model_names[i] for i in np.flatnonzero(is_excluded & is_reference)]:
            names_by_cause[cause] = excluded
        is_reference &= ~is_excluded
    return Roles(index, np.flatnonzero(is_reference), names_by_cause)


def find_teacher(distilled: Runs, runs: Runs, targets: Sequence[int]) -> int:
    """Return the teacher of the models `distilled`, among the models `targets` of `runs`.

    Of several targets, it is the one that `distilled` holds a copy of, else the default target.
    """
    if len(targets) == 1:
        return targets[0]
    _check_same_records(distilled, runs)
    copied = [target for target in targets if _find_copies(distilled, runs, target).any()]
    if len(copied) == 1:
        return copied[0]
    if runs.default_target is not None and runs.default_target in targets:
        return runs.default_target
    raise InputError(
        f"{distilled.source}: does not show which of the {len(targets):,} targets its models were "
        "distilled from. Add that target's outputs to it, or audit that target alone for Attack D."
    )


def select_distilled(distilled: Runs, runs: Runs, target: int) -> np.ndarray:
    """Return the indices of the models in `distilled`, without copies of `runs`' model `target`."""
    _check_same_records(distilled, runs)
    is_copy = _find_copies(distilled, runs, target)
    teacher = find_named_target(distilled.model_names)
    if teacher is not None and not is_copy[teacher]:
        raise InputError(
            f"{distilled.source}: its target, {distilled.model_names[teacher]!r}, differs from the "
            f"audited target, {runs.model_names[target]!r} in {runs.source}. Attack D needs models "
            "that were distilled from the audited target."
        )
    if is_copy.all():
        raise InputError(f"{distilled.source}: holds the target but no distilled models.")
    return np.flatnonzero(~is_copy)


def _get_default_target(runs: Runs) -> int:
    if runs.default_target is None:
        raise InputError(
            f"{runs.source}: the names do not show which model to audit "
            f"({format_list(runs.model_names)}). Choose one with --target, or target= in "
            "Python."
        )
    return runs.default_target


def _find_model(runs: Runs, target: str | int) -> int:
    """Return the index of `target`: a model's name, else an index, which may be negative."""
    text, count = str(target), len(runs.model_names)
    if isinstance(target, str) and text in runs.model_names:
        return runs.model_names.index(text)
    if text.removeprefix("-").isdecimal() and -count <= int(text) < count:
        return int(text) % count
    raise InputError(
        f"{runs.source}: has no model {text!r}.{format_nearest_name(text, runs.model_names)} "
        f"An index from 0 to {count - 1} works too."
    )


def _check_same_records(distilled: Runs, runs: Runs) -> None:
    counts = distilled.keep.shape[1], runs.keep.shape[1]
    advice = "Distilled models must be scored on the same records, in the same order."
    if counts[0] != counts[1]:
        raise InputError(
            f"{distilled.source}: has {counts[0]:,} records, but {runs.source} has {counts[1]:,}. "
            + advice
        )
    pairs = {
        "name": (distilled.record_names, runs.record_names),
        "label": (_get_label_texts(distilled), _get_label_texts(runs)),
    }
    for attribute, (actual, expected) in pairs.items():
        if actual is not None and expected is not None and (actual != expected).any():
            (record,) = find_first_index(actual != expected)
            raise InputError(
                f"{distilled.source}: record {record} has the {attribute} {str(actual[record])!r}, "
                f"but {str(expected[record])!r} in {runs.source}. {advice}"
            )


def _get_label_texts(runs: Runs) -> np.ndarray | None:
    return None if runs.labels is None else np.array(runs.label_names)[runs.labels]


def _find_copies(candidates: Runs, runs: Runs, target: int) -> np.ndarray:
    """Return which models of `candidates` are `runs`' model `target`, in any form of storage."""
    expected = _compute_losses(runs.margins[target])
    limit = max(_MAX_COMPARED_LOSS, 2 * np.median(expected))
    expected = np.minimum(expected, limit)
    tolerance = _COPY_TOLERANCE * (expected + expected.std())

    def is_close(margins: np.ndarray, records: slice) -> bool:
        errors = np.abs(np.minimum(_compute_losses(margins[records]), limit) - expected[records])
        return bool((errors <= tolerance[records]).all())

    matches = np.array(
        [
            is_close(margins, slice(_PREFILTER_RECORD_COUNT)) and is_close(margins, slice(None))
            for margins in candidates.margins
        ]
    )
    if matches.sum() > max(2, len(matches) / 2):
        # Outputs that do not depend on the training set identify no model; the mask does.
        return matches & (candidates.keep == runs.keep[target]).all(axis=1)
    return matches


def _compute_losses(margins: np.ndarray) -> np.ndarray:
    """Return losses (records,) on view 0 of `margins` (records, views)."""
    return np.logaddexp(0, -margins[:, 0].astype(np.float64))
