"""The paper's setups, numbers and claims, read from `workflow/paper.yaml`."""

from functools import cache
from typing import Any, Literal

from mia.study.validation import ROOT, Settings, read_yaml, validate_settings

# The id of the claim that states the paper's ranking, and the ranked attacks.
ATTACK_ORDER = "attack_order"
ORDERED_ATTACKS = ("S", "P", "R", "D")

Condition = Literal["larger", "unclipped", "most_models", "fewer_models", "fewest_models"]


class ReportedValue(Settings):
    """A number from the paper. It is second-hand unless `confirmed`."""

    value: float
    confirmed: bool
    approximate: bool = False


class PaperSetup(Settings):
    title: str
    where: str
    recipe: dict[str, Any]
    train_size: int
    n_models: int | None = None
    targets: int | None = None
    # Whether the released code ran this setup.
    released: bool = False
    train_accuracy: ReportedValue | None = None
    test_accuracy: ReportedValue | None = None
    auc: dict[str, ReportedValue]
    agreement: dict[str, dict[float, ReportedValue]] = {}
    vulnerability: dict[str, ReportedValue] = {}
    larger: str | None = None
    unclipped: str | None = None


class Comparison(Settings):
    metric: str
    high: tuple[str, ...] = ()
    low: tuple[str, ...] = ()
    high_at: Condition | None = None
    low_at: Condition | None = None
    factor: float = 1.0
    bound: float | Literal["-margin"] = 0.0
    # A nominal rate. `low` must not exceed it by more than the factor `margins.rate`.
    promised: float | None = None
    # Use as `high` whichever of the two attacks has the higher value under this condition.
    ordered_as: Condition | None = None
    option: str = ""


class Claim(Settings):
    id: str
    title: str
    where: str
    judged: str = ""
    # Attacks for which the claim is also tested separately, as `id:attack`, and their titles.
    parts: dict[str, str] = {}
    comparisons: tuple[Comparison, ...]


class Paper(Settings):
    format: Literal[1]
    title: str
    authors: tuple[str, ...]
    venue: str
    year: int
    arxiv: str
    setups: dict[str, PaperSetup]
    claims: tuple[Claim, ...]


@cache
def load_paper() -> Paper:
    """Return the validated content of `workflow/paper.yaml`."""
    path = ROOT / "workflow" / "paper.yaml"
    return validate_settings(Paper, read_yaml(path), path.name)
