"""Build experiment designs from a study's settings, and count the models that they require."""

from collections.abc import Iterable, Iterator, Mapping

from mia.study.attack_specs import ATTACK_SPECS, find_missing_attacks
from mia.study.bank import Bank
from mia.study.design import ExperimentDesign, Variant
from mia.study.discrepancies import READINGS, Discrepancy, load_discrepancies
from mia.study.paper import load_paper
from mia.study.settings import Setup
from mia.study.user_attacks import AttackFunction


def build_design(
    setup: Setup,
    *,
    images: bool,
    batch_norm: bool,
    user_attacks: Mapping[str, AttackFunction] = frozendict(),
) -> ExperimentDesign:
    """Return the experiment design of `setup`.

    Args:
        setup: One setup of a study.
        images: Whether the records are images.
        batch_norm: Whether the setup's model has batch normalisation layers.
        user_attacks: The user's own attacks, by name.
    """
    optimizer = setup.recipe.optimiser, setup.recipe.adam_eps_position
    uses_standard_adam = optimizer == ("adam", "outside_root")
    unmet_requirements = {
        "batch_norm": None if batch_norm else "the model has no batch norm",
        "clipping": None if setup.recipe.clip_norm else "the recipe clips no gradients",
        "adam": None if uses_standard_adam else "the recipe does not use standard Adam",
    }
    inapplicable = {
        entry.id: reason
        for entry in load_discrepancies().discrepancies
        if entry.needs and (reason := unmet_requirements[entry.needs])
    }
    # Both readings clip as the recipe does, so the other kind of clipping is the flip.
    recipe_values = {"clipping": f"per_{setup.recipe.clip_per}"}
    untested = _find_untested_flips(setup, inapplicable, recipe_values)
    untested |= _find_untested_counts(setup)
    values, readings = resolve_available_values(
        untested, {"n_models": setup.n_models, "train_size": setup.train_sizes}
    )
    extra_count = None if setup.reference_models in setup.n_models else setup.reference_models
    if extra_count:
        values["n_models"] = (str(extra_count), *values["n_models"])
    missing = find_missing_attacks(
        {} if setup.leave_out else {"leave_out": "the study trains no leave-out models"}
    )
    return ExperimentDesign(
        name=setup.name,
        paper=setup.paper,
        recipe=setup.recipe,
        targets=setup.targets,
        attacks=tuple(attack for attack in (*ATTACK_SPECS, *user_attacks) if attack not in missing),
        user_attacks=user_attacks,
        missing_attacks=missing,
        values=values,
        untested=untested,
        inapplicable=inapplicable,
        readings={name: {**variant, **recipe_values} for name, variant in readings.items()},
        images=images,
        views=2 if images and setup.mirror else 1,
        distilled_targets=setup.distilled_targets,
        extra_reference_count=extra_count,
        max_distilled_count=setup.distilled_models,
        max_teacher_count=setup.teachers,
        groups=_list_leave_out_groups(setup),
        leave_out_model_count=setup.leave_out.models if setup.leave_out else 0,
        reseeded=setup.reseeded,
        p_per_class=setup.p_per_class,
    )


def resolve_available_values(
    untested: Mapping[tuple[str, str], str], counts: Mapping[str, tuple[int, ...]]
) -> tuple[dict[str, tuple[str, ...]], dict[str, Variant]]:
    """Return the available values by discrepancy id, and the two readings.

    Where a reading's value is unavailable, it takes the nearest available one.

    Args:
        untested: Its keys are the unavailable (discrepancy id, value) pairs.
        counts: The values of `n_models` and `train_size`. The first is the paper reading's.
    """
    values: dict[str, tuple[str, ...]] = {}
    readings: dict[str, dict[str, str]] = {reading: {} for reading in READINGS}
    for entry in load_discrepancies().discrepancies:
        available = tuple(value for value in entry.values if (entry.id, value) not in untested)
        values[entry.id] = tuple(map(str, counts.get(entry.id, available)))
        paper_value = entry.readings["paper"]
        if entry.id in counts or paper_value not in available:
            paper_value = values[entry.id][0]
        readings["paper"][entry.id] = paper_value
        readings["code"][entry.id] = _select_code_value(entry, values[entry.id], paper_value)
    return values, dict(readings)


def _select_code_value(entry: Discrepancy, available: tuple[str, ...], paper_value: str) -> str:
    code_value = entry.readings["code"]
    if entry.id == "n_models":
        return min(available, key=lambda count: abs(int(count) - int(code_value)))
    readings_differ = entry.role != "single" and code_value != entry.readings["paper"]
    return code_value if readings_differ and code_value in available else paper_value


def _find_untested_flips(
    setup: Setup, inapplicable: Mapping[str, str], recipe_values: Variant
) -> dict[tuple[str, str], str]:
    """Map each (discrepancy id, value) whose models `setup` does not train to the reason.

    `recipe_values` holds the values that the setup's recipe fixes under both readings.
    """
    reason = "it needs models of its own, which this study does not train"
    untested = {
        (name, value): inapplicable.get(name, reason)
        for name, value in load_discrepancies().list_training_flips(recipe_values)
        if name in inapplicable or {name, f"{name}={value}"}.isdisjoint(setup.flips)
    }
    if not setup.population:
        untested["reference_split", "disjoint"] = (
            "the audited records leave no population to train on"
        )
    return untested


def _find_untested_counts(setup: Setup) -> dict[tuple[str, str], str]:
    """Map each model count or training size that `setup` omits to the reason."""
    paper_setup = load_paper().setups.get(setup.paper or "")
    counts = [int(value) for value in load_discrepancies().by_id["n_models"].values]
    if paper_setup and paper_setup.n_models:
        counts[0] = paper_setup.n_models
    untested = {
        ("n_models", str(count)): f"the study is cut in scale and has no run with {count} models"
        for count in counts
        if count not in (*setup.n_models, setup.reference_models)
    }
    if len(setup.train_sizes) == 1:
        untested["train_size", ""] = "the setup has one training size"
    return untested


def _list_leave_out_groups(setup: Setup) -> tuple[tuple[int, int], ...]:
    if not (leave_out := setup.leave_out):
        return ()
    size = leave_out.group or max(1, setup.train_sizes[0] // 100)
    starts = range(0, leave_out.members, size)
    return tuple((start, min(start + size, leave_out.members)) for start in starts)


def count_required_models(designs: Iterable[ExperimentDesign]) -> dict[Bank, int]:
    """Return the model count of each bank that `designs` use, with teachers before students."""
    counts: dict[Bank, int] = {}
    for design in designs:
        for bank, count in _iter_bank_usage(design):
            counts[bank] = max(counts.get(bank, 0), count)
    order = sorted(counts, key=lambda bank: (bank.sample != "target", bool(bank.distillation)))
    return {bank: counts[bank] for bank in order}


def _iter_bank_usage(design: ExperimentDesign) -> Iterator[tuple[Bank, int]]:
    """Yield (bank, required model count) for each use of a bank in `design`."""
    training_ids = [e.id for e in load_discrepancies().discrepancies if e.stage == "training"]
    distinct_runs = {
        (attack, *(variant[name] for name in training_ids)): (attack, variant)
        for attack, variant in design.list_attack_runs()
    }
    for attack, variant in distinct_runs.values():
        yield design.get_target_bank(variant), design.targets
        yield from (
            (models.bank, models.stop) for models in design.get_model_slices(attack, variant)
        )
    if design.reseeded:
        target_bank = design.get_target_bank(design.readings["paper"])
        yield target_bank.get_sibling("reseeded"), design.reseeded
