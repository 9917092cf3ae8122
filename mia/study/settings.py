"""The validated settings of a study: its data, setups and equivalence margins."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from mia.study.data_source import MAX_RECORDS, DataSource
from mia.study.discrepancies import load_discrepancies
from mia.study.levels import Levels
from mia.study.paper import load_paper
from mia.study.recipe import Recipe
from mia.study.user_attacks import UserAttacks
from mia.study.validation import Settings, convert_to_list, format_unknown_name

MAX_MODELS = 100_000
MAX_EPOCHS = 100_000
# Epochs times training records. The trainer holds a 4-byte index for each.
MAX_TRAINING_EXAMPLES = 10**9
MAX_SETUPS = 1000
# Of `train_sizes` and `n_models`. Every value multiplies the grid of toggles.
MAX_LIST_LENGTH = 50


ModelCounts = Annotated[
    tuple[Annotated[int, Field(ge=2, le=MAX_MODELS)], ...], BeforeValidator(convert_to_list)
]
TrainSizes = Annotated[
    tuple[Annotated[int, Field(ge=10, le=MAX_RECORDS)], ...], BeforeValidator(convert_to_list)
]


class EquivalenceMargins(Settings):
    """The smallest non-negligible effects: a difference for `auc`, and a ratio for `rate`."""

    auc: float = Field(default=0.01, gt=0)
    rate: float = Field(default=1.5, gt=1)


class LeaveOut(Settings):
    """Attack L, on a sample of the first target's members and as many non-members."""

    members: int = Field(500, ge=2)
    # Members excluded per bank. 1 is exact leave-one-out; the default is 1% of the training set.
    group: int | None = Field(None, ge=1)
    models: int = Field(50, ge=2, le=MAX_MODELS)


class Setup(Settings):
    name: str = Field(min_length=1)
    # The paper's setup whose numbers are shown beside this one's.
    paper: str | None = None
    recipe: Recipe
    # The first size and the first count are the paper reading's.
    train_sizes: TrainSizes = Field(min_length=1, max_length=MAX_LIST_LENGTH)
    n_models: ModelCounts = Field((999, 29, 15), min_length=1, max_length=MAX_LIST_LENGTH)
    targets: int = Field(10, ge=1, le=1000)
    # How many targets get more distilled models than the code reading's count.
    distilled_targets: int = Field(3, ge=1)
    # A larger value of `n_models` for the attacks on shadow and reference models alone. It is a
    # single flip from the paper reading, so it extends one bank.
    reference_models: int | None = Field(None, ge=2, le=MAX_MODELS)
    # A limit on `n_models` for D alone, which needs its models again for every target.
    distilled_models: int | None = Field(None, ge=2, le=MAX_MODELS)
    # A limit on `targets` for D alone. It takes the first ones.
    teachers: int | None = Field(None, ge=1, le=1000)
    # False where the audited records leave too few population records to train on.
    population: bool = True
    p_per_class: int = Field(1000, ge=1, le=MAX_RECORDS)
    # Also score each image's mirror, as the authors' LiRA baseline does.
    mirror: bool = False
    leave_out: LeaveOut | None = None
    # Copies of the first target with new seeds, for the fixed-record game and vulnerable records.
    reseeded: int = Field(0, ge=0, le=MAX_MODELS)
    # Single flips that require additional models, as `id` or `id=value`.
    flips: Annotated[tuple[str, ...], BeforeValidator(convert_to_list)] = ()

    @field_validator("paper")
    @classmethod
    def _check_paper(cls, name: str | None) -> str | None:
        if name is not None and name not in load_paper().setups:
            raise ValueError(format_unknown_name("setup of the paper", name, load_paper().setups))
        return name

    @field_validator("train_sizes", "n_models")
    @classmethod
    def _remove_duplicates(cls, values: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(dict.fromkeys(values))

    @field_validator("flips")
    @classmethod
    def _check_flips(cls, flips: tuple[str, ...]) -> tuple[str, ...]:
        entries = load_discrepancies().by_id
        for flip in flips:
            name, _, value = flip.partition("=")
            if name not in entries:
                raise ValueError(format_unknown_name("discrepancy", name, entries))
            if value and value not in entries[name].values:
                raise ValueError(
                    format_unknown_name(f"value of {name}", value, entries[name].values)
                )
        return flips

    @model_validator(mode="after")
    def _check_recipe_flips(self) -> Self:
        changes_recipe = any(flip.partition("=")[0] == "recipe" for flip in self.flips)
        if changes_recipe and self.recipe.training_function:
            raise ValueError(
                "flips: 'recipe' changes the built-in optimiser, which a training_function does "
                "not use. Remove it from flips"
            )
        return self

    @model_validator(mode="after")
    def _check_epochs(self) -> Self:
        epochs, train_size = self.recipe.epochs, max(self.train_sizes)
        limit = min(MAX_EPOCHS, MAX_TRAINING_EXAMPLES // train_size)
        if epochs > limit:
            raise ValueError(
                f"recipe: epochs is {epochs:,}, above the limit of {limit:,} for {train_size:,} "
                "training records. Lower epochs or train_sizes"
            )
        return self

    @model_validator(mode="after")
    def _check_reference_models(self) -> Self:
        if self.reference_models and self.reference_models < max(self.n_models):
            raise ValueError(
                f"reference_models is {self.reference_models:,}, below the {max(self.n_models):,} "
                "of n_models. Raise it, move it to n_models, or set it to null"
            )
        return self

    @model_validator(mode="after")
    def _check_leave_out(self) -> Self:
        size, leave_out = self.train_sizes[0], self.leave_out
        if leave_out and (leave_out.members > size or (leave_out.group or 1) > size // 2):
            raise ValueError(
                f"leave_out needs more members than the {size:,} training records allow; "
                "lower leave_out.members or leave_out.group, or set leave_out to null"
            )
        return self


class Study(Settings):
    format: Literal[1] = 1
    name: str
    title: str
    data: DataSource
    seed: int = Field(0, ge=0, lt=2**128)
    device: Literal["auto", "cpu", "cuda"] = "auto"
    precision: Literal["float32", "bfloat16"] = "float32"
    margins: EquivalenceMargins = EquivalenceMargins()
    # Levels that are reported in addition to the default ones.
    alphas: Levels = ()
    fprs: Levels = ()
    # The user's own attacks, as `module:function` by name.
    attacks: UserAttacks = {}
    setups: tuple[Setup, ...] = Field(min_length=1, max_length=MAX_SETUPS)
    # One sentence for each reduction in scale that a command-line option made.
    cuts: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        if len({setup.name for setup in self.setups}) < len(self.setups):
            raise ValueError("two setups have the same name")
        return self
