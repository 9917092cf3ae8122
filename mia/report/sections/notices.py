"""The text that precedes the findings in every output: severe notes, data, model and scale."""

import re
from collections.abc import Sequence

from mia.report.document import Paragraph, Text, make_bold, make_code
from mia.report.formatting import format_count, join_distinct, join_identifiers
from mia.report.sections.background import format_notes
from mia.report.sections.recipe_evidence import uses_inferred_recipe
from mia.report.sections.recipes import describe_model
from mia.report.setup_results import SetupResults, format_data_label
from mia.results.io import get_private_files
from mia.results.schema import ResultMetadata
from mia.results.severity import SEVERE_KINDS

_HEADINGS = {"invalid": "Invalid run; its verdicts are withheld.", "warning": "Warning."}
_TARGET_NOTE = re.compile(r"The (target is|[\d,]+ targets)")
_REAL_DATA_REFERENCE: Text = [
    " For the paper’s setups on real Purchase100, see ",
    make_code("results/purchase100-paper"),
    ", or run with ",
    make_code("--config study=purchase100-paper"),
    ".",
]


def build_severe_notices(
    setups: Sequence[SetupResults], kinds: Sequence[str] = SEVERE_KINDS
) -> list[Paragraph]:
    """Return a paragraph per note of `setups` of one of `kinds`, in that order."""
    return [
        Paragraph([make_bold(_HEADINGS[kind]), f" {text}"], "warning")
        for kind in kinds
        for text in format_notes(setups, kind)
    ]


def describe_run(setups: Sequence[SetupResults]) -> Text:
    """Return one line on the data, model and scale of `setups`, with an audit's targets."""
    facts = setups[0].facts
    sentences = [
        format_data_label(setups),
        *filter(_TARGET_NOTE.match, format_notes(setups, "data")),
        _describe_model(setups),
        _describe_scale(setups) if facts.kind == "study" else "",
    ]
    return [" ".join(filter(None, sentences)), _REAL_DATA_REFERENCE if facts.data.stand_in else ""]


def describe_conventions(setups: Sequence[SetupResults]) -> str:
    """Return what the intervals of `setups` cover, and which smoothings the findings use."""
    has_many_targets = any(setup.metadata.targets > 1 for setup in setups)
    return (
        "Brackets are 95% intervals over "
        f"{'targets and records' if has_many_targets else 'records alone'}. As in the paper, each "
        "attack takes its best smoothing, the one with the highest AUC on the evaluation data; "
        "parentheses name the smoothings that give the same result when all attacks use them."
    )


def describe_private_files(facts: ResultMetadata) -> Text:
    """Return the sentences that name the files with per-record membership."""
    return [
        make_bold("Private:"),
        " the membership of each record is in ",
        join_identifiers(get_private_files(facts)),
        ", written for the owner alone and ignored by Git. Share the directory without that data; "
        "the report does not need it.",
    ]


def _describe_model(setups: Sequence[SetupResults]) -> str:
    models = join_distinct(
        describe_model(setup.metadata.recipe) for setup in setups if setup.metadata.recipe
    )
    inferred = any(map(uses_inferred_recipe, setups))
    remark = ", with a recipe that is our inference (see Methods)" if inferred else ""
    return models and f"Model: {models}{remark}."


def _describe_scale(setups: Sequence[SetupResults]) -> str:
    sizes = (int(setup.metadata.readings["paper"]["train_size"]) for setup in setups)
    models, targets = (
        join_distinct((setup.format_scale("paper", column) for setup in setups), " or ")
        for column in ("models", "targets")
    )
    return (
        f"Training records: {join_distinct(map(format_count, sizes), ' or ')}. "
        f"Models per attack, under the paper reading: {models}. Target models: {targets}."
    )
