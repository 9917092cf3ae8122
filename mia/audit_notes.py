"""The notes on an audit's input: its targets, their reference models and its other models."""

from collections import Counter
from collections.abc import Iterator, Sequence

from mia.data.reading import format_list
from mia.data.runs import Runs
from mia.data.runs.roles import Roles
from mia.results.schema import Note
from mia.study.design import ExperimentDesign


def build_audit_notes(
    runs: Runs, roles: Sequence[Roles], distilled: Runs | None, design: ExperimentDesign
) -> list[Note]:
    """Return the notes on the audit `design` of `runs`. `roles` has one item per target."""
    names = [runs.model_names[role.target] for role in roles]
    texts = [*_describe_targets(names, roles), *runs.notes]
    warnings = list(runs.warnings)
    if distilled:
        if len(roles) > 1:
            texts.append(f"The distilled models belong to the target {names[design.teacher or 0]}.")
        texts += (f"Distilled models: {text}" for text in distilled.notes if text not in runs.notes)
        warnings += (f"Distilled models: {text}" for text in distilled.warnings)
        if distilled.digest == runs.digest:
            warnings.append("The distilled models are also the reference models, so D equals R.")
    if runs.population_margins is not None:
        texts.append(f"There are {runs.population_margins.shape[1]:,} population records.")
    if "S" in design.attacks and runs.population_labels is None:
        texts.append("Attack S takes each reference model's non-members as its population records.")
    logged = sorted(
        {runs.rmia_a_by_target[r.target] for r in roles if r.target in runs.rmia_a_by_target}
    )
    if "rmia" in design.attacks and logged:
        texts.append(
            f"Privacy Meter's log gives a = {format_list([f'{a:g}' for a in logged])} for RMIA on "
            f"{'these targets' if len(roles) > 1 else 'this target'}."
        )
    return [
        *(Note(kind="data", text=text) for text in texts),
        *(Note(kind="cut", text=text) for text in _describe_grid_targets(names, design)),
        *(Note(kind="warning", text=text) for text in warnings),
    ]


def _describe_targets(names: Sequence[str], roles: Sequence[Roles]) -> Iterator[str]:
    counts = sorted({len(role.references) for role in roles})
    if len(roles) == 1:
        yield (
            f"The target is the model named {names[0]}, and there are {counts[0]:,} reference "
            "models. Both readings use all the models given."
        )
        for cause, excluded in roles[0].exclusions.items():
            yield f"Left out of the reference models, as {cause}: {format_list(excluded)}."
        return
    count_range = f"{counts[0]:,}" + f" to {counts[-1]:,}" * (len(counts) > 1)
    yield (
        f"The {len(roles):,} targets, numbered from 0, are the models named {format_list(names)}. "
        f"Each is attacked with {count_range} of the other models, under both readings."
    )
    for cause, count in Counter(cause for role in roles for cause in role.exclusions).items():
        yield f"For {count:,} of the targets, a reference model is left out as {cause}."


def _describe_grid_targets(names: Sequence[str], design: ExperimentDesign) -> Iterator[str]:
    if design.grid_targets:
        yield (
            f"The two readings cover all {len(names):,} targets. Every other combination of "
            f"toggles covers {len(design.grid_targets):,} of them "
            f"({format_list([names[index] for index in sorted(design.grid_targets)])}), and its "
            "difference from a reading is measured on those."
        )
