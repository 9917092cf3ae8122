"""R and D against LiRA. The comparison on the same models and signal always comes first."""

from collections.abc import Sequence

from mia.report.document import Block, Cell, Paragraph, Table, build_section
from mia.report.formatting import (
    READING_PHRASES,
    READING_TITLES,
    Row,
    format_estimate,
    group_rows,
    join_distinct,
    pivot_rows,
)
from mia.report.glossary import OUTCOME_VERBS
from mia.report.sections.cells import build_verdict_cell
from mia.report.setup_results import (
    LIRA_CLAIM,
    SetupResults,
    format_setup_names,
)

LIRA_READINGS = ("same_signal", "paper", "code")
# From the worst for the claim to the best.
_VERDICTS = ("contradicted", "undecided", "supported")


def list_same_models_verdicts(setups: Sequence[SetupResults], claim: str) -> list[Row]:
    """Return, per setup, the `contrasts` row that decides `claim` on the same models and signal.

    That is the row with the worst verdict, and then the lowest estimate. Only the claims against
    LiRA have such rows.
    """
    tested = (
        row
        for setup in setups
        for row in setup.select_rows("contrasts", claim=claim, reading="same_signal")
        if row["verdict"] in _VERDICTS and claim.startswith(f"{LIRA_CLAIM}:")
    )
    return [
        min(rows, key=lambda row: (_VERDICTS.index(row["verdict"]), row["estimate"]))
        for rows in group_rows(tested, "setup").values()
    ]


def describe_same_models(setups: Sequence[SetupResults], claim: str) -> str:
    """Return the predicate for `claim` on the same models, or "" if it has no such verdict."""
    by_verdict = group_rows(list_same_models_verdicts(setups, claim), "verdict")
    clauses: list[str] = []
    for verdict in filter(by_verdict.get, _VERDICTS):
        subset, row = [row["setup"] for row in by_verdict[verdict]], by_verdict[verdict][0]
        means = (setup.find_mean("same_signal", claim.partition(":")[2]) for setup in subset)
        details = f"best smoothing, {join_distinct((m['smoothing'] for m in means if m), ' or ')}"
        if len(setups) == 1:
            details += f": {row['contrast']} is {format_estimate(row, signed=True)}"
        basis = "" if clauses else f" {READING_PHRASES['same_signal']}"
        location = format_setup_names(subset, setups)
        clauses.append(f"{OUTCOME_VERBS[verdict]}{basis}{location} ({details})")
    return " and ".join(clauses)


def build_lira_section(setup: SetupResults) -> Block | None:
    """Return the contrasts of R and D with LiRA in `setup`, or None if none was tested."""
    table = _build_lira_table(setup)
    context = (
        "The code gives R and D the loss exp(−p) and pools their IN and OUT models, while LiRA "
        "gets the logit margin. “Same models” gives every attack the logit margin and the same "
        "reference models; D keeps its distilled models, trained on such halves of the records."
    )
    return build_section("R and D against LiRA", Paragraph(context), table) if table else None


def _build_lira_table(setup: SetupResults) -> Table | None:
    tested = (
        row
        for attack in "RD"
        for row in setup.select_rows("contrasts", claim=f"{LIRA_CLAIM}:{attack}")
        if row["verdict"] != "not_tested"
    )
    rows = [
        [
            Cell(contrast),
            *map(build_verdict_cell, pivot_rows(group, "reading", LIRA_READINGS)),
        ]
        for contrast, group in group_rows(tested, "contrast").items()
    ]
    caption = (
        "R and D against LiRA. Its variants have a fixed variance, as in the paper. R and D take "
        "their best smoothing."
    )
    header = ["Difference", *(READING_TITLES[reading] for reading in LIRA_READINGS)]
    return setup.build_table("lira", caption, header, "p", rows)
