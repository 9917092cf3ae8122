"""Descriptions of training recipes. A training function has no epochs or optimiser of ours."""

from collections.abc import Sequence

from mia.report.document import Cell, Table
from mia.report.formatting import capitalize_first, format_count, humanize_identifier
from mia.report.setup_results import SetupResults, build_labelled_table, format_data_label
from mia.study.recipe import Recipe


def describe_model(recipe: Recipe) -> str:
    """Return the model or the training function of `recipe`, with its `model_args`."""
    return f"{recipe.model}({_format_arguments(recipe)})" if recipe.model_kwargs else recipe.model


def describe_recipe(recipe: Recipe) -> str:
    """Return `describe_model(recipe)`, with the epochs and clipping of the built-in trainer."""
    if recipe.training_function:
        return describe_model(recipe)
    clipped = ", clipped" if recipe.clip_norm else ""
    return f"{describe_model(recipe)}, {format_count(recipe.epochs, 'epoch')}{clipped}"


def build_recipes_table(setups: Sequence[SetupResults]) -> Table | None:
    """Return the settings that the recipes of `setups` use, or None for an audit."""
    settings = {s: _list_used_settings(s.metadata.recipe) for s in setups if s.metadata.recipe}
    rows = [
        [
            Cell(capitalize_first(humanize_identifier(name))),
            *(
                Cell(values.get(name, "none") + " (paper)" * (name in setup.metadata.from_paper))
                for setup, values in settings.items()
            ),
        ]
        for name in Recipe.model_fields
        if any(name in values for values in settings.values())
    ]
    caption = "The training recipe. Only values marked (paper) are stated in the paper."
    header = ["Setting", *(setup.label if setup.prefix else "Value" for setup in settings)]
    source = format_data_label(setups)
    return build_labelled_table("recipe", caption, source, header, "l" + "p" * len(settings), rows)


def _format_arguments(recipe: Recipe) -> str:
    return ", ".join(f"{name}={value!r}" for name, value in recipe.model_kwargs.items())


def _list_used_settings(recipe: Recipe) -> dict[str, str]:
    is_used = {
        "momentum": recipe.optimiser == "sgd",
        "adam_eps": recipe.optimiser == "adam",
        "adam_eps_position": recipe.optimiser == "adam",
        "warmup": recipe.schedule == "cosine",
        "clip_per": recipe.clip_norm is not None,
    }
    return {
        name: _format_arguments(recipe) if name == "model_args" else str(value)
        for name, value in recipe.model_dump().items()
        if value is not None and is_used.get(name, True)
    }
