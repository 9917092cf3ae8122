"""Where the stand-in's verdicts differ from those on real Purchase100."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

from mia.report.document import Block, Cell, Paragraph, Section, Text, build_section, make_bold
from mia.report.formatting import Row, format_count, get_outcome, join_distinct, join_identifiers
from mia.report.overview.aucs import uses_paper_data
from mia.report.sections.cells import build_verdict_cell
from mia.report.setup_results import (
    SetupResults,
    build_labelled_table,
    format_data_label,
    list_flips,
    list_tested_claims,
)
from mia.study.discrepancies import READINGS


def build_stand_in_section(setups: Sequence[SetupResults]) -> Section | None:
    """Compare each stand-in of `setups` with the real setups that follow the same paper setup.

    The pairs that differ in the data alone come first. If there is one, the others are folded.
    """
    if not (stand_ins := [setup for setup in setups if setup.facts.data.stand_in]):
        return None
    pairs = [
        (stand_in, real)
        for stand_in, real in product(stand_ins, filter(uses_paper_data, setups))
        if stand_in.metadata.paper == real.metadata.paper
    ]
    matched = [b for pair in pairs if not _list_confounders(*pair) for b in _compare_pair(*pair)]
    confounded = [b for pair in pairs if _list_confounders(*pair) for b in _compare_pair(*pair)]
    title = "The stand-in against real Purchase100"
    if not matched:
        remark = Paragraph("No study here has a stand-in study’s design on real data.")
        return build_section(title, remark, *confounded)
    others = build_section("Pairs that differ in more than the data", *confounded, folded=True)
    return build_section(title, *matched, others)


def _list_confounders(stand_in: SetupResults, real: SetupResults) -> list[str]:
    """Return the factors, other than the data, in which `stand_in` and `real` differ."""
    stand_in_factors, real_factors = (
        {
            "recipe": setup.metadata.recipe,
            "training size": setup.metadata.readings["paper"]["train_size"],
            "number of models": [setup.format_scale(r, "models") for r in READINGS],
            "number of targets": [setup.format_scale(r, "targets") for r in READINGS],
        }
        for setup in (stand_in, real)
    )
    return [name for name, value in stand_in_factors.items() if value != real_factors[name]]


def _compare_pair(stand_in: SetupResults, real: SetupResults) -> list[Block | None]:
    verdicts = [
        (first, second)
        for claim, reading in product(list_tested_claims([stand_in, real]), READINGS)
        if (first := stand_in.find_verdict(claim, reading))
        and (second := real.find_verdict(claim, reading))
    ]
    differing = [(a, b) for a, b in verdicts if get_outcome(a) != get_outcome(b)]
    opposite_count = sum(
        {a["verdict"], b["verdict"]} == {"supported", "contradicted"} for a, b in differing
    )
    total = f"{format_count(len(verdicts), 'verdict')} that both have"
    outcome = (
        f"they differ in {len(differing)} of the {total}; opposite verdicts: {opposite_count}."
        if differing
        else f"they differ in none of the {total}."
    )
    confounders = join_distinct(_list_confounders(stand_in, real))
    summary: Text = [
        make_bold(f"{stand_in.label} against {real.label}: {outcome}"),
        f" They also differ in {confounders}, so a difference need not come from the data."
        if confounders
        else " They have the same recipe and scale.",
        _compare_reversals(stand_in, real),
    ]
    rows = [
        [
            Cell(real.claim_titles[pair[0]["claim"]], f"{pair[0]['reading']} reading"),
            *map(_build_contrast_cell, pair),
        ]
        for pair in differing
    ]
    caption = (
        "The verdicts that differ. Each has its deciding quantity, with a 95% interval. A verdict "
        "that is undecided on one side does not show that the quantities differ."
    )
    header, source = ["Claim", stand_in.label, real.label], format_data_label([stand_in, real])
    return [
        Paragraph(summary),
        build_labelled_table("stand-in", caption, source, header, "p", rows),
    ]


def _build_contrast_cell(row: Row) -> Cell:
    """Return the verdict in `row` with its contrast's name, which may differ between setups."""
    cell = build_verdict_cell(row)
    return replace(cell, detail=[row["contrast"], ": ", cell.detail])


def _compare_reversals(*pair: SetupResults) -> Text:
    """Name the discrepancies that both of `pair` change, and that reverse a claim in one only."""
    texts: list[Text] = []
    for setup, other in (pair, pair[::-1]):
        names = [
            name
            for name in setup.discrepancies
            if list_flips([setup], discrepancy=name, effect="reverses")
            and list_flips([other], discrepancy=name)
            and not list_flips([other], discrepancy=name, effect="reverses")
        ]
        if names:
            texts += [
                f" Seen to reverse a claim in {setup.label} only: ",
                join_identifiers(names),
                ".",
            ]
    return texts or " No discrepancy that both change reverses a claim in only one of them."
