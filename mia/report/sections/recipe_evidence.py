"""The evidence for the inferred Purchase100 recipe, in reports that use it."""

from collections.abc import Sequence
from functools import cache

from mia.report.document import Block, Paragraph, make_bold, make_code
from mia.report.formatting import SECOND_HAND_MARK, format_count, format_footnotes
from mia.report.setup_results import SetupResults
from mia.study.recipe import Recipe
from mia.study.validation import ROOT, read_yaml

INFERRED_RECIPE = "purchase100-keras"
_SOURCES = (
    " is our inference; the authors have not confirmed it. The paper states the layer widths and "
    "SGD. Glorot-uniform weights, zero biases and a constant rate of 0.01 without momentum or "
    "weight decay are the defaults of Keras, which the lab used at the time. Batches of 64 and "
    "inputs in [0, 1] come from its Privacy Meter tutorial of November 2021. ReLU and 100 epochs "
    "are our choice. Of three candidate recipes, it was selected for the accuracies nearest to the "
    "paper’s; a loss threshold’s AUC was known then, and the AUCs of R and D were not."
)
_CLIPPING = (
    " The paper does not say whether it clips gradients per example or per batch. We clip per "
    "batch, because only that comes near its accuracies."
)


def uses_inferred_recipe(setup: SetupResults) -> bool:
    """Return whether `setup` trains with the inferred recipe, whatever its clipping."""
    recipe, clipping = setup.metadata.recipe, {"clip_norm", "clip_per"}
    expected = _load_recipe().model_dump(exclude=clipping)
    return recipe is not None and recipe.model_dump(exclude=clipping) == expected


def build_recipe_evidence(setups: Sequence[SetupResults]) -> Block | None:
    """Return the recipe's sources and the accuracies that it gave, if one of `setups` uses it."""
    if not (matches := list(filter(uses_inferred_recipe, setups))):
        return None
    accuracies = "; ".join(filter(None, map(_compare_accuracies, matches)))
    evidence = accuracies and f" The targets’ training / test accuracy here is {accuracies}."
    recipes = filter(None, (setup.metadata.recipe for setup in matches))
    clipping = _CLIPPING if any(r.clip_norm and r.clip_per == "batch" for r in recipes) else ""
    text = f"{_SOURCES}{clipping}{evidence} {format_footnotes(evidence)}".rstrip()
    return Paragraph([make_bold("The recipe."), " ", make_code(INFERRED_RECIPE), text])


@cache
def _load_recipe() -> Recipe:
    return Recipe.model_validate(read_yaml(ROOT / "workflow" / "recipes.yaml")[INFERRED_RECIPE])


def _compare_accuracies(setup: SetupResults) -> str:
    paper, train_size = setup.paper_setup, int(setup.metadata.readings["paper"]["train_size"])
    row = setup.find_row("accuracies", bank="target", variant="", train_size=train_size)
    if not (row and paper and paper.train_accuracy and paper.test_accuracy):
        return ""
    mark = (
        "" if paper.train_accuracy.confirmed and paper.test_accuracy.confirmed else SECOND_HAND_MARK
    )
    return (
        f"{row['train_accuracy']:.1%} / {row['test_accuracy']:.1%} at "
        f"{format_count(train_size, 'record')}, against {paper.train_accuracy.value:.1%} / "
        f"{paper.test_accuracy.value:.1%}{mark} in {paper.title}"
    )
