"""Tables that set several setups side by side, of one study or of many."""

from collections.abc import Iterator, Sequence
from itertools import product
from math import nan

from mia.report.document import Cell, Span, Table, make_bold, make_code, to_plain_text
from mia.report.formatting import FPR_METRIC, MISSING, format_count, group_rows
from mia.report.glossary import D_ALPHA_CAVEAT, EFFECT_TITLES
from mia.report.sections.auc_diff import (
    DiffRow,
    build_extra_count_row,
    build_reading_row,
    build_reported_row,
    describe_trend,
    list_attacks,
)
from mia.report.sections.cells import append_tpr, build_rate_cell
from mia.report.sections.recipes import describe_recipe
from mia.report.sections.smoothings import describe_effect_smoothings, format_starred_verdict
from mia.report.sections.toggles import has_opposite_verdicts
from mia.report.setup_results import (
    EFFECTS,
    SetupResults,
    build_labelled_table,
    drop_parent_claims,
    format_attack_counts,
    format_data_label,
    list_flips,
    list_tested_claims,
    merge_claim_titles,
)
from mia.study.discrepancies import READINGS
from mia.study.paper import PaperSetup
from mia.study.settings import EquivalenceMargins


def build_side_by_side_table(entries: Sequence[SetupResults | PaperSetup]) -> Table | None:
    """Return the AUCs and the scale of `entries`: the paper's, then those of both readings.

    A `PaperSetup` stands for one of the paper's setups that was not run.
    """
    setups = [entry for entry in entries if isinstance(entry, SetupResults)]
    attacks = list_attacks(setups)
    margin = (setups[0].facts.margins if setups else EquivalenceMargins()).auc
    rows = [
        [
            title,
            Cell(to_plain_text(row.label.text)),
            *(row.aucs.get(attack, Cell(MISSING)) for attack in attacks),
            row.trend,
            *map(Cell, counts),
        ]
        for entry in entries
        for title, row, counts in _iter_source_rows(entry, margin)
    ]
    header = ["Setup", "Source", *attacks, "The paper’s trend", "Models", "Targets"]
    caption = (
        "The AUCs side by side. Means over each attack’s targets, under its best smoothing, with "
        f"95% intervals. {describe_trend(margin)} It is judged on shared targets."
    )
    source = format_data_label(setups)
    return build_labelled_table("side-by-side", caption, source, header, "ll", rows)


def _iter_source_rows(
    entry: SetupResults | PaperSetup, margin: float
) -> Iterator[tuple[Cell, DiffRow, list[str]]]:
    """Yield each row of `entry`, between its title and its counts of models and of targets."""
    if paper := entry.paper_setup if isinstance(entry, SetupResults) else entry:
        detail = format_count(paper.train_size, "record") + "; not run here" * (paper is entry)
        counts = [format_count(count or nan) for count in (paper.n_models, paper.targets)]
        yield Cell(make_bold(paper.title), detail), build_reported_row(paper, margin), counts
    if not isinstance(entry, SetupResults):
        return
    for reading in READINGS:
        counts = [entry.format_scale(reading, column) for column in ("models", "targets")]
        if row := build_reading_row(entry, reading):
            yield _build_title_cell(entry) if reading == "paper" else Cell(), row, counts
        if reading == "paper" and (row := build_extra_count_row(entry)):
            models = {a: n for a in "RD" if (n := entry.model_counts.get((a, entry.extra_count)))}
            yield Cell(), row, [format_attack_counts(models), counts[1]]


def _build_title_cell(setup: SetupResults) -> Cell:
    size = format_count(int(setup.metadata.readings["paper"]["train_size"]), "record")
    model = describe_recipe(setup.metadata.recipe) if setup.metadata.recipe else "own models"
    stand_in = "stand-in data; " if setup.facts.data.stand_in else ""
    return Cell(Span(setup.label, link=setup.link), f"{stand_in}{size}; {model}")


def build_fpr_table(setups: Sequence[SetupResults]) -> Table | None:
    """Return the measured FPRs of R and D in `setups`, under both readings."""
    columns = list(product("RD", READINGS))
    rows = [
        [
            Cell(setup.label),
            *(build_rate_cell(setup.find_mean(r, attack, FPR_METRIC)) for attack, r in columns),
        ]
        for setup in setups
    ]
    header = ["Setup", *(f"{attack}, {reading} reading" for attack, reading in columns)]
    caption = (
        "The FPR of R and D on real non-members, at alpha 0.05. Each takes its best smoothing. "
        f"{D_ALPHA_CAVEAT}"
    )
    return build_labelled_table("fpr", caption, format_data_label(setups), header, "l", rows)


def build_verdicts_table(setups: Sequence[SetupResults]) -> Table | None:
    """Return the table of verdicts, claims by `setups`."""
    titles = merge_claim_titles(setups)
    rows = [
        [Cell(titles[claim]), *(_build_verdict_pair_cell(setup, claim) for setup in setups)]
        for claim in list_tested_claims(setups)
    ]
    caption = (
        "Verdicts under the paper reading. Below each is the verdict under the code reading, "
        "where that differs. A star: not all four smoothings give that verdict."
    )
    header = ["Claim", *(setup.label for setup in setups)]
    return build_labelled_table("verdicts", caption, format_data_label(setups), header, "p", rows)


def _build_verdict_pair_cell(setup: SetupResults, claim: str) -> Cell:
    if setup.is_voided:
        return Cell("withheld")
    rows = [setup.find_verdict(claim, reading) for reading in READINGS]
    paper_text, code_text = (append_tpr(format_starred_verdict(row), row) for row in rows)
    detail = "" if paper_text == code_text else f"code: {code_text}"
    return Cell(paper_text, detail, rows[0]["verdict"] if rows[0] else "")


def build_reversals_table(setups: Sequence[SetupResults]) -> Table | None:
    """Return the table of reversing discrepancies by `setups`."""
    titles = merge_claim_titles(setups)
    by_claim = group_rows(list_flips(setups, effect="reverses"), "claim")
    rows = [
        [
            Cell(titles[claim]),
            Cell(make_code(name)),
            *(_build_strongest_effect_cell(setup, claim, name) for setup in setups),
        ]
        for claim in drop_parent_claims(filter(by_claim.get, titles))
        for name in group_rows(by_claim[claim], "discrepancy")
    ]
    caption = (
        "Which discrepancy reverses which conclusion, and where. A cell has its strongest effect "
        "in that setup, the reading from which it is changed, and the smoothings that show it."
    )
    header = ["Claim", "Discrepancy", *(setup.label for setup in setups)]
    return build_labelled_table("reversals", caption, format_data_label(setups), header, "pl", rows)


def _build_strongest_effect_cell(setup: SetupResults, claim: str, name: str) -> Cell:
    if not (rows := list_flips([setup], claim=claim, discrepancy=name)):
        return Cell("withheld" if setup.is_voided else "not tested")
    effect = min((row["effect"] for row in rows), key=EFFECTS.index)
    if effect not in EFFECTS[:2] and (flip := next(filter(has_opposite_verdicts, rows), None)):
        return Cell(flip["effect"], f"{flip['verdict_before']} to {flip['verdict_after']}")
    if effect not in EFFECTS[:3]:
        return Cell(effect)
    strongest = [row for row in rows if row["effect"] == effect]
    readings = list(group_rows(strongest, "reading"))
    start = "both readings" if len(readings) > 1 else f"{readings[0]} reading"
    detail = f"from {start}; {describe_effect_smoothings(strongest)}"
    return Cell(EFFECT_TITLES.get(effect, effect), detail, effect)
