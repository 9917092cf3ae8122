"""The catalog of discrepancies, read from `discrepancies.yaml`."""

from collections.abc import Mapping
from functools import cache
from typing import Any, Literal, Self

from pydantic import model_validator

from mia.study.attack_specs import ATTACK_SPECS, get_attack_spec
from mia.study.validation import ROOT, Settings, format_unknown_name, read_yaml, validate_settings

SMOOTHINGS = ("linear", "logit", "min", "mean")
READINGS = ("paper", "code")


class Patch(Settings):
    """The training settings that one value of a discrepancy overrides."""

    recipe: dict[str, Any] = {}
    image_recipe: dict[str, Any] = {}
    distillation: dict[str, float] = {}
    distilled_surplus: int = 1


class Discrepancy(Settings):
    id: str
    title: str
    kind: Literal[
        "paper_against_code",
        "paper_against_itself",
        "paper_silent",
        "another_setup",
        "another_version",
    ]
    # toggle: run in every combination. reading: also fixed by a reading. single: one at a time.
    role: Literal["toggle", "reading", "single"]
    stage: Literal["training", "scoring"]
    needs: Literal["batch_norm", "clipping", "adam"] | None = None
    attacks: tuple[str, ...]
    paper: str
    where: str
    code: str
    lines: tuple[str, ...] = ()
    values: dict[str, str]
    single_values: tuple[str, ...] = ()
    sets: dict[str, Patch] = {}
    readings: dict[Literal["paper", "code"], str]
    question: str | None = None

    @model_validator(mode="after")
    def _check_values(self) -> Self:
        if set(self.readings) != set(READINGS):
            raise ValueError(f"{self.id} needs a value under both readings")
        for attack in self.attacks:
            if attack not in ATTACK_SPECS:
                raise ValueError(
                    f"{self.id}: {format_unknown_name('attack', attack, ATTACK_SPECS)}"
                )
        for value in (*self.readings.values(), *self.sets, *self.single_values):
            if value not in self.values:
                raise ValueError(f"{self.id}: {format_unknown_name('value', value, self.values)}")
        if self.role == "single" and self.stage == "training":
            for value in self.values.keys() - self.sets.keys() - {self.readings["paper"]}:
                raise ValueError(f"{self.id}: value '{value}' sets nothing")
        return self

    def is_optional(self, value: str) -> bool:
        """Whether `value` requires additional models, so that a study must list it in `flips`."""
        return value in self.sets or value in self.single_values


class Remark(Settings):
    text: str
    lines: tuple[str, ...] = ()


class DiscrepancyCatalog(Settings):
    format: Literal[1]
    repository: str
    commit: str
    folder: str
    discrepancies: tuple[Discrepancy, ...]
    remarks: tuple[Remark, ...] = ()

    @model_validator(mode="after")
    def _check_ids(self) -> Self:
        if len(self.by_id) < len(self.discrepancies):
            raise ValueError("two discrepancies have the same id")
        return self

    @property
    def by_id(self) -> dict[str, Discrepancy]:
        return {entry.id: entry for entry in self.discrepancies}

    def list_training_flips(self, baseline: Mapping[str, str]) -> list[tuple[str, str]]:
        """Return each (id, value) that needs additional models, apart from those of `baseline`.

        Where `baseline` has no value for a discrepancy, it has the paper reading's.
        """
        return [
            (entry.id, value)
            for entry in self.discrepancies
            for value in filter(entry.is_optional, entry.values)
            if value != baseline.get(entry.id, entry.readings["paper"])
        ]

    def get_permalink(self, lines: str) -> str:
        """Return the URL at `commit` of `lines`: `file`, `file:line` or `file:first-last`."""
        file, _, span = lines.partition(":")
        path = file if file.startswith("/") else f"/{self.folder}/{file}"
        anchor = "#L" + span.replace("-", "-L") if span else ""
        return f"{self.repository}/blob/{self.commit}{path}{anchor}"


@cache
def load_discrepancies() -> DiscrepancyCatalog:
    """Return the validated content of `discrepancies.yaml`."""
    path = ROOT / "discrepancies.yaml"
    return validate_settings(DiscrepancyCatalog, read_yaml(path), path.name)


@cache
def get_affecting_discrepancies(attack: str) -> tuple[str, ...]:
    """Return the ids of the discrepancies that can change the scores of `attack`.

    These are the entries that list `attack`, and the training entries that list all the catalog's
    attacks of its bank kind. So an unlisted attack follows every change to the models that it uses.
    """
    catalog, bank_kind = load_discrepancies(), get_attack_spec(attack).bank_kind
    all_attacks = catalog.by_id["train_size"].attacks
    peers = {name for name in all_attacks if ATTACK_SPECS[name].bank_kind == bank_kind}
    return tuple(
        entry.id
        for entry in catalog.discrepancies
        if attack in entry.attacks or (entry.stage == "training" and peers <= set(entry.attacks))
        # `smoothing_choice` selects among scores and changes none.
        if entry.id != "smoothing_choice"
    )
