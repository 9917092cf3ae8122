"""Score a user's existing runs with every attack and toggle that their arrays support."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mia.audit_data import AuditData, AuditRecords, ModelOutputs
from mia.audit_notes import build_audit_notes
from mia.banks.stored_runs import is_bank, read_bank
from mia.data.labels import compute_balanced_accuracy
from mia.data.runs import Runs, read_runs, select_distilled
from mia.data.runs.roles import Roles, TargetSelection, find_teacher, split_targets
from mia.results.evaluate import evaluate_designs
from mia.results.schema import DatasetMetadata, Results
from mia.study.attack_specs import ATTACK_SPECS, RequiredInput, find_missing_attacks
from mia.study.bank import Bank
from mia.study.design import ExperimentDesign, ProvidedModelCounts
from mia.study.discrepancies import load_discrepancies
from mia.study.levels import parse_levels
from mia.study.planning import resolve_available_values
from mia.study.settings import EquivalenceMargins
from mia.study.user_attacks import AttackFunction, parse_user_attacks

# The flips and the grid cost ten times as much as the two readings. They are scored on as many
# targets as have this many records in all, but on no fewer than the minimum.
GRID_RECORD_LIMIT, MIN_GRID_TARGETS = 200_000, 3


def audit_path(path: Path | str, *, distilled: Path | str | None = None, **options: Any) -> Results:
    """Audit the runs or the stored bank at `path`. `distilled` holds the models for Attack D.

    `options` are the other keyword arguments of `audit_runs`.
    """
    runs = _read_runs_or_bank(Path(path))
    distilled_runs = _read_runs_or_bank(Path(distilled)) if distilled else None
    return audit_runs(runs, name=Path(path).resolve().name, distilled=distilled_runs, **options)


def _read_runs_or_bank(path: Path) -> Runs:
    return read_bank(path) if is_bank(path) else read_runs(path)


def audit_runs(
    runs: Runs,
    *,
    name: str,
    distilled: Runs | None = None,
    target: TargetSelection = None,
    alphas: Iterable[float | str] = (),
    fprs: Iterable[float | str] = (),
    attacks: Mapping[str, AttackFunction] | None = None,
) -> Results:
    """Attack each model `target` of `runs` with the others. `name` titles the results.

    `mia.api.audit_arrays` describes the other parameters.
    """
    alphas, fprs = parse_levels(alphas, "alphas"), parse_levels(fprs, "fprs")
    user_attacks = parse_user_attacks(attacks, "attacks")
    roles = split_targets(runs, target)
    targets = [role.target for role in roles]
    teacher = find_teacher(distilled, runs, targets) if distilled else targets[0]
    distilled_outputs = (
        _select_outputs(distilled, select_distilled(distilled, runs, teacher))
        if distilled
        else None
    )
    model_counts = ProvidedModelCounts(
        max(len(role.references) for role in roles),
        len(distilled_outputs.keep) if distilled_outputs else 0,
    )
    design = _build_audit_design(runs, targets, teacher, model_counts, user_attacks)
    audit_data = _build_audit_data(runs, roles, distilled_outputs, design)
    return evaluate_designs(
        [design],
        audit_data,
        margins=EquivalenceMargins(),
        notes=build_audit_notes(runs, roles, distilled, design),
        threads=min(4, os.cpu_count() or 1),
        alphas=alphas,
        fprs=fprs,
        kind="audit",
        name=name,
        title=f"An audit of {name}",
        data=DatasetMetadata(title=name, records=runs.keep.shape[1], digest=runs.digest),
    )


def _build_audit_data(
    runs: Runs, roles: Sequence[Roles], distilled: ModelOutputs | None, design: ExperimentDesign
) -> AuditData:
    paper = design.readings["paper"]
    target_bank = design.get_target_bank(paper)
    references = np.unique(np.concatenate([role.references for role in roles]))
    banks: dict[Bank, ModelOutputs] = {
        target_bank: _select_outputs(runs, np.array([role.target for role in roles])),
        target_bank.get_sibling("keep_mask"): _select_outputs(runs, references),
    }
    if distilled:
        banks[design.get_model_slices("D", paper)[0].bank] = distilled
    names = np.arange(runs.keep.shape[1]) if runs.record_names is None else runs.record_names
    records = AuditRecords(
        np.array(names.tolist()),
        runs.labels,
        held_out_labels=runs.population_labels,
        label_names=runs.label_names,
    )
    return AuditData(
        banks,
        {target_bank.train_size: records},
        rmia_a={
            index: runs.rmia_a_by_target[role.target]
            for index, role in enumerate(roles)
            if role.target in runs.rmia_a_by_target
        },
        reference_indices={
            index: references.searchsorted(role.references)
            for index, role in enumerate(roles)
            if len(role.references) < len(references)
        },
    )


def _select_outputs(runs: Runs, indices: np.ndarray) -> ModelOutputs:
    """Return the outputs and accuracies of the models at `indices` of `runs`."""
    # A slice gives a view, which avoids copying nearly all the margins.
    is_contiguous = len(indices) and (np.diff(indices) == 1).all()
    rows = slice(indices[0], indices[-1] + 1) if is_contiguous else indices
    margins, masks = runs.margins[rows], runs.keep[rows]
    held_out = None if runs.population_margins is None else runs.population_margins[rows]
    if runs.correct is None or runs.labels is None:
        return ModelOutputs(margins, masks, held_out)
    correct = runs.correct[rows]
    with np.errstate(invalid="ignore"):
        train, test = ((correct & mask).sum(axis=1) / mask.sum(axis=1) for mask in (masks, ~masks))
    balanced = [
        compute_balanced_accuracy(model_correct[~mask], runs.labels[~mask])
        for model_correct, mask in zip(correct, masks, strict=True)
    ]
    return ModelOutputs(
        margins,
        masks,
        held_out,
        train_accuracy=train,
        test_accuracy=test,
        balanced_accuracy=np.array(balanced),
    )


def _build_audit_design(
    runs: Runs,
    targets: list[int],
    teacher: int,
    model_counts: ProvidedModelCounts,
    user_attacks: Mapping[str, AttackFunction],
) -> ExperimentDesign:
    catalog = load_discrepancies()
    untested = dict.fromkeys(
        catalog.list_training_flips({}), "it needs new models, and an audit trains nothing"
    )
    untested["reference_split", "disjoint"] = "an audit has only the models that it is given"
    untested["train_size", ""] = "an audit has one training size"
    if runs.population_margins is not None and runs.population_labels is None:
        untested["p_threshold", "per_class"] = "the population records have no labels"
    max_count = max(model_counts)
    counts = [int(value) for value in catalog.by_id["n_models"].values]
    untested |= {
        ("n_models", str(count)): f"only {max_count} models were given"
        for count in counts
        if count > max_count
    }
    smaller_counts = [count for count in counts if count < max_count]
    train_size = int(np.median(runs.keep[targets].sum(axis=1)))
    values, readings = resolve_available_values(
        untested, {"n_models": (max_count, *smaller_counts), "train_size": (train_size,)}
    )
    missing = find_missing_attacks(_find_missing_inputs(runs, model_counts), user_attacks)
    return ExperimentDesign(
        name="audit",
        recipe=None,
        targets=len(targets),
        teacher=targets.index(teacher),
        grid_targets=_select_grid_targets(len(targets), targets.index(teacher), runs.keep.shape[1]),
        attacks=tuple(attack for attack in (*ATTACK_SPECS, *user_attacks) if attack not in missing),
        user_attacks=user_attacks,
        missing_attacks=missing,
        values=values,
        untested=untested,
        readings={
            reading: {**variant, "n_models": str(max_count)}
            for reading, variant in readings.items()
        },
        views=runs.margins.shape[2],
        provided_counts=model_counts,
    )


def _select_grid_targets(
    target_count: int, teacher: int, record_count: int
) -> frozenset[int] | None:
    """Return `teacher` and the first other targets within `GRID_RECORD_LIMIT`; None for all."""
    limit = max(MIN_GRID_TARGETS, GRID_RECORD_LIMIT // record_count)
    indices = sorted(range(target_count), key=lambda index: index != teacher)
    return frozenset(indices[:limit]) if limit < target_count else None


def _find_missing_inputs(runs: Runs, model_counts: ProvidedModelCounts) -> dict[RequiredInput, str]:
    """Map each attack input that the audit lacks to the reason that the report shows."""
    checks: dict[RequiredInput, tuple[bool, str]] = {
        "population": (
            runs.population_margins is None,
            "the runs hold no population records (population_losses)",
        ),
        "leave_out": (True, "the runs hold no leave-out models"),
        "references": (not model_counts.references, "the runs hold no reference models"),
        "labels": (runs.labels is None, "the runs hold no labels"),
        "distilled": (not model_counts.distilled, "no distilled models were given (--distilled)"),
    }
    return {name: reason for name, (is_missing, reason) in checks.items() if is_missing}
