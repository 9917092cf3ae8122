"""Banks: indexed ensembles of models with the same recipe and sampling scheme."""

from typing import Literal

from mia.study.recipe import Recipe
from mia.study.validation import Settings

SampleKind = Literal["target", "population", "keep_mask", "whole_data", "reseeded", "leave_out"]


class Distillation(Settings):
    """Training on the outputs of the target with index `teacher`. Temperature 0 is hard labels."""

    teacher: int
    temperature: float = 1
    unlabelled: float = 0


class Bank(Settings):
    """The settings that identify a bank within a study. They exclude its model count."""

    sample: SampleKind
    train_size: int
    # None in an audit, which trains no models.
    recipe: Recipe | None
    views: int = 1
    distillation: Distillation | None = None
    # For `leave_out`: the range (start, stop) of the first target's sample that is excluded.
    left_out: tuple[int, int] | None = None

    def get_sibling(self, sample: SampleKind) -> Bank:
        """Return the undistilled bank of kind `sample` with the same recipe and audited pool."""
        return Bank(sample=sample, train_size=self.train_size, recipe=self.recipe, views=self.views)

    @property
    def label(self) -> str:
        kind = self.sample.replace("_", "-")
        return f"distilled {kind}" if self.distillation else kind
