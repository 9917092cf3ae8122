"""A setup's experiment design: the variants to score, and the models that each one uses."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from mia.study.attack_specs import get_attack_spec
from mia.study.bank import Bank, Distillation, SampleKind
from mia.study.discrepancies import READINGS, Patch, get_affecting_discrepancies, load_discrepancies
from mia.study.recipe import Recipe
from mia.study.user_attacks import AttackFunction

# A value for every discrepancy, by id.
Variant = Mapping[str, str]

_SAMPLE_BY_SPLIT: dict[str, SampleKind] = {
    "disjoint": "population",
    "keep_mask_out": "keep_mask",
    "keep_mask_pooled": "keep_mask",
    "whole_data": "whole_data",
}
# The model counts in the paper's appendix C.5 range from 10 to 200.
_CURVE_COUNTS = (10, 25, 50, 100, 200)


class ModelSlice(NamedTuple):
    """The models `start` to `stop` of a bank, used against one target."""

    target: int
    bank: Bank
    start: int
    stop: int


class ProvidedModelCounts(NamedTuple):
    """The numbers of reference and distilled models that the user of an audit provided."""

    references: int
    distilled: int


@dataclass(frozen=True, eq=False)
class ExperimentDesign:
    """The factors, readings and attacks of one setup or audit."""

    name: str
    recipe: Recipe | None
    targets: int
    attacks: tuple[str, ...]
    # The available values, by discrepancy id.
    values: dict[str, tuple[str, ...]]
    # The reason for each unavailable (discrepancy id, value).
    untested: dict[tuple[str, str], str]
    missing_attacks: dict[str, str]
    readings: dict[str, Variant]
    paper: str | None = None
    images: bool = False
    views: int = 1
    distilled_targets: int = 1
    # A value of `n_models` outside the grid, which only shadow and reference models reach.
    extra_reference_count: int | None = None
    max_distilled_count: int | None = None
    max_teacher_count: int | None = None
    # None in a study, which trains its models.
    provided_counts: ProvidedModelCounts | None = None
    # In an audit: the only target that has distilled models.
    teacher: int | None = None
    # If set, the only targets of the runs that belong to neither reading.
    grid_targets: frozenset[int] | None = None
    # Attack L: each group's range (start, stop) in the first target's sample, and its model count.
    groups: tuple[tuple[int, int], ...] = ()
    leave_out_model_count: int = 0
    reseeded: int = 0
    p_per_class: int = 0
    # Discrepancies that do not apply to this setup, with the reason.
    inapplicable: dict[str, str] = field(default_factory=dict)
    # The user's own attacks, by name. Each is also in `attacks` or in `missing_attacks`.
    user_attacks: Mapping[str, AttackFunction] = field(default_factory=dict)

    def is_optional(self, name: str, value: str) -> bool:
        """Whether `value` of the discrepancy `name` requires additional models."""
        is_extra_count = (name, value) == ("n_models", str(self.extra_reference_count))
        return is_extra_count or load_discrepancies().by_id[name].is_optional(value)

    @cached_property
    def axes(self) -> dict[str, tuple[str, ...]]:
        """The factors of the grid: toggles, and discrepancies on which the readings differ."""
        paper, code = (self.readings[reading] for reading in READINGS)
        return {
            entry.id: tuple(v for v in self.values[entry.id] if not self.is_optional(entry.id, v))
            for entry in load_discrepancies().discrepancies
            if entry.role == "toggle" or paper[entry.id] != code[entry.id]
        }

    def iter_grid(self) -> Iterator[Variant]:
        """Yield every combination of the values in `axes`."""
        for values in itertools.product(*self.axes.values()):
            yield {**self.readings["paper"], **dict(zip(self.axes, values, strict=True))}

    def get_flips(self, reading: str) -> dict[tuple[str, str], Variant]:
        """Map (discrepancy id, value) to the variant that differs from `reading` in that value.

        Values that require additional models are flipped from the paper reading only.
        """
        base = self.readings[reading]
        return {
            (name, value): {**base, name: value}
            for name, values in self.values.items()
            for value in values
            if value != base[name] and (reading == "paper" or not self.is_optional(name, value))
        }

    def list_readings_and_flips(self) -> list[Variant]:
        """Return the two readings and their single flips."""
        return [v for r in READINGS for v in (self.readings[r], *self.get_flips(r).values())]

    def list_split_steps(self, reading: str) -> list[Variant]:
        """Return the variants of `reading` from `disjoint` to `keep_mask_pooled`, stepwise."""
        if "disjoint" not in self.values["reference_split"]:
            return []
        start = {**self.readings[reading], "reference_split": "disjoint"}
        halved = {**start, "n_models": str(max(2, int(start["n_models"]) // 2))}
        splits = ("keep_mask_out", "keep_mask_pooled")
        return [start, halved, *({**start, "reference_split": split} for split in splits)]

    @property
    def same_signal(self) -> Variant:
        """The variant in which R and LiRA get the margin, from the same OUT models."""
        count = self.readings["code"]["n_models"]
        return {**self.readings["paper"], "reference_split": "keep_mask_out", "n_models": count}

    def list_tabulated_runs(self) -> list[tuple[str, Variant]]:
        """Return the distinct (attack, variant) pairs of the readings, flips and grid."""
        variants = [*self.list_readings_and_flips(), *self.iter_grid()]
        return _deduplicate_runs(
            (attack, variant) for attack in self.attacks for variant in variants
        )

    def list_attack_runs(self) -> list[tuple[str, Variant]]:
        """Return all (attack, variant) pairs to score. Planning and analysis both use these."""
        curves: list[Variant] = [
            {**v, "n_models": str(n)} for v in self.list_readings_and_flips() for n in self.curve
        ]
        steps = [variant for reading in READINGS for variant in self.list_split_steps(reading)]
        # The flips without additional models, for the claim about larger training sets.
        largest = max(self.values["train_size"], key=int)
        larger: list[Variant] = [
            {**variant, "train_size": largest}
            for reading in READINGS
            for flip, variant in self.get_flips(reading).items()
            if not self.is_optional(*flip)
        ]
        # The paper makes these claims about the named attacks only.
        claim_variants = {
            "P": larger,
            "S": larger + curves,
            **dict.fromkeys(("R", "D"), larger + curves + steps),
        }
        runs = [(attack, v) for attack in self.attacks for v in claim_variants.get(attack, [])]
        return _deduplicate_runs([*self.list_tabulated_runs(), *runs])

    @cached_property
    def max_model_count(self) -> int:
        """The largest value of `n_models` in the grid."""
        return max(map(int, self.axes["n_models"]))

    @cached_property
    def curve(self) -> tuple[int, ...]:
        """The model counts of the curve of AUC against the number of auxiliary models."""
        maximum = min(int(self.readings["paper"]["n_models"]), _CURVE_COUNTS[-1])
        if maximum >= 2 * _CURVE_COUNTS[1]:
            return (*(count for count in _CURVE_COUNTS if 1.5 * count <= maximum), maximum)
        # Over a narrower range of counts, any curve would seem to level off.
        minimum = _CURVE_COUNTS[0]
        return (minimum, (minimum + maximum) // 2, maximum) if maximum >= 2 * minimum else ()

    def get_target_bank(self, variant: Variant) -> Bank:
        """Return the bank of target models, with the recipe and training size of `variant`."""
        recipe = self.recipe
        for patch in _list_patches(variant):
            changes = patch.recipe | (patch.image_recipe if self.images else {})
            if recipe and any(getattr(recipe, key) != value for key, value in changes.items()):
                recipe = Recipe.model_validate(recipe.model_dump() | changes)
        size = int(variant["train_size"])
        return Bank(sample="target", train_size=size, recipe=recipe, views=self.views)

    def uses_baseline_targets(self, variant: Variant) -> bool:
        """Whether `variant` has the paper reading's targets. Only those get leave-out models."""
        return self.get_target_bank(variant) == self.get_target_bank(self.readings["paper"])

    def get_model_slices(self, attack: str, variant: Variant) -> list[ModelSlice]:
        """Return the auxiliary models that `attack` uses against each target in `variant`.

        For an attack without auxiliary models, each slice holds the target itself.
        """
        model_slices = self._list_model_slices(attack, variant)
        if self.grid_targets is None or get_attack_run_key(attack, variant) in (
            get_attack_run_key(attack, reading) for reading in self.readings.values()
        ):
            return model_slices
        return [models for models in model_slices if models.target in self.grid_targets]

    def _list_model_slices(self, attack: str, variant: Variant) -> list[ModelSlice]:
        target_bank = self.get_target_bank(variant)
        sample: SampleKind = "keep_mask"
        match get_attack_spec(attack).bank_kind:
            case "target":
                return [ModelSlice(i, target_bank, i, i + 1) for i in range(self.targets)]
            case "leave_out":
                return self._list_leave_out_slices(variant)
            case "distilled":
                return self._list_distilled_slices(attack, variant)
            case "reference":
                sample = _SAMPLE_BY_SPLIT[variant["reference_split"]]
            case "shadow" if "disjoint" in self.values["reference_split"]:
                sample = "population"
        # Targets get disjoint slices where possible, so intervals include the bank's variance.
        count = self.get_available_count(attack, int(variant["n_models"]))
        bank = target_bank.get_sibling(sample)
        # In an audit each target takes its first models, as it does when it is audited alone.
        slice_count = 1 if self.provided_counts else max(1, self.max_model_count // count)
        starts = (index % slice_count * count for index in range(self.targets))
        return [ModelSlice(index, bank, start, start + count) for index, start in enumerate(starts)]

    def get_available_count(self, attack: str, count: int) -> int:
        """Return `count`, limited to the models that an audit or a study has for `attack`."""
        kind = get_attack_spec(attack).bank_kind
        if count == self.extra_reference_count and kind not in ("shadow", "reference"):
            count = int(self.readings["paper"]["n_models"])
        references, distilled = self.provided_counts or (count, self.max_distilled_count or count)
        return min(count, distilled if kind == "distilled" else references)

    def explain_limited_count(self, attacks: Iterable[str], before: Variant, after: Variant) -> str:
        """Return why one of `attacks` cannot follow `n_models` from `before` to `after`, or "".

        Its scores would stay the same for lack of models, and not because the count has no effect.
        """
        counts = {int(variant["n_models"]) for variant in (before, after)}
        for attack in sorted(attacks) if len(counts) > 1 else ():
            available = {self.get_available_count(attack, count) for count in counts}
            if len(available) == 1 and "n_models" in get_affecting_discrepancies(attack):
                return f"{get_attack_spec(attack).title} has only {available.pop()} models"
        return ""

    def _list_leave_out_slices(self, variant: Variant) -> list[ModelSlice]:
        bank = self.get_target_bank(variant).get_sibling("leave_out")
        return [
            ModelSlice(
                0, bank.model_copy(update={"left_out": group}), 0, self.leave_out_model_count
            )
            for group in (self.groups if self.uses_baseline_targets(variant) else ())
        ]

    def _list_distilled_slices(self, attack: str, variant: Variant) -> list[ModelSlice]:
        count = self.get_available_count(attack, int(variant["n_models"]))
        is_large = count > int(self.readings["code"]["n_models"])
        teacher_count = min(self.targets, self.max_teacher_count or self.targets)
        if is_large:
            teacher_count = min(teacher_count, self.distilled_targets)
        stop = count * get_oversampling_factor(variant)
        overrides = {
            k: v for patch in _list_patches(variant) for k, v in patch.distillation.items()
        }
        sample = _SAMPLE_BY_SPLIT[variant["reference_split"]]
        bank = self.get_target_bank(variant).get_sibling(sample)
        teachers = range(teacher_count) if self.teacher is None else [self.teacher]
        distillations = {index: Distillation(teacher=index, **overrides) for index in teachers}
        return [
            ModelSlice(index, bank.model_copy(update={"distillation": distillation}), 0, stop)
            for index, distillation in distillations.items()
        ]


def get_attack_run_key(attack: str, variant: Variant) -> tuple[str, ...]:
    """Return `attack` and the values in `variant` that can change its scores."""
    return (attack, *map(variant.__getitem__, get_affecting_discrepancies(attack)))


def _deduplicate_runs(runs: Iterable[tuple[str, Variant]]) -> list[tuple[str, Variant]]:
    return list({get_attack_run_key(*run): run for run in runs}.values())


def get_oversampling_factor(variant: Variant) -> int:
    """Return the ratio of distilled models trained to those used per record, in `variant`."""
    return max((patch.distilled_surplus for patch in _list_patches(variant)), default=1)


def _list_patches(variant: Variant) -> list[Patch]:
    entries = load_discrepancies().discrepancies
    return [entry.sets[variant[entry.id]] for entry in entries if variant[entry.id] in entry.sets]
