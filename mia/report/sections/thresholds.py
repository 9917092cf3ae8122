"""The appendix on thresholds: measured FPRs in the paper's games, and the smoothings."""

from collections.abc import Callable

from mia.report.document import (
    Block,
    Cell,
    Paragraph,
    Table,
    Text,
    build_section,
    make_bold,
)
from mia.report.formatting import (
    CONSERVATIVE,
    FPR_METRIC,
    MISSING,
    Row,
    allow_missing_row,
    capitalize_first,
    format_interval,
    format_number,
    group_pairs,
    group_rows,
    humanize_identifier,
    pivot_rows,
)
from mia.report.fpr_contrasts import describe_fpr
from mia.report.sections.cells import append_tpr, build_rate_cell, build_verdict_cell
from mia.report.sections.curves import build_curve_figure
from mia.report.sections.metric_tables import build_level_tables
from mia.report.sections.recipes import describe_recipe
from mia.report.setup_results import SetupResults
from mia.study.discrepancies import READINGS, SMOOTHINGS

_GAMES = ("general", "fixed_model", "fixed_record", "fixed_record_and_data")


def build_fpr_section(setup: SetupResults) -> Block | None:
    """Return the measured FPRs of `setup`, by alpha and by game, or None without thresholds."""
    if not (tables := build_level_tables(setup, "fpr_at_alpha")):
        return None
    recipe = setup.metadata.recipe
    context = (
        f"The claim on FPR allows up to {setup.facts.margins.rate:g} times alpha. The paper "
        "defines D’s alpha on distilled models, so D’s FPR on real non-members depends on how "
        "closely those follow the target. It is for this training"
        f"{f' ({describe_recipe(recipe)})' if recipe else ''} and may differ for another."
    )
    return build_section(
        "Measured FPR",
        Paragraph(context) if "D" in setup.paper_attacks else None,
        build_curve_figure(setup, "realised"),
        *tables,
        *build_level_tables(setup, "tpr_at_alpha"),
        _build_games_table(setup),
    )


def build_smoothing_section(setup: SetupResults) -> Block | None:
    """Return the AUCs and FPRs of `setup` under each smoothing, or None without thresholds."""
    smoothings = group_pairs(
        (attack, row["smoothing"])
        for attack in setup.paper_attacks
        for reading in READINGS
        if (row := setup.find_mean(reading, attack))
    )
    best = ", ".join(
        f"{names[0]} for {attack}"
        + (f" ({names[1]} in the code reading)" if len({*names}) > 1 else "")
        for attack, names in smoothings.items()
    )
    summary = Paragraph(f"The highest mean AUC comes from {best}.")
    return build_section("Smoothings", summary, _build_smoothing_table(setup)) if best else None


def _build_games_table(setup: SetupResults) -> Table | None:
    games = [game for game in _GAMES if setup.select_rows("games", game=game)]
    cells = {
        key: [
            *map(_build_game_cell, pivot_rows(rows, "game", games)),
            Cell(format_number(rows[0]["ideal"])),
            _build_threshold_cell(setup.find_mean(key[1], key[0], FPR_METRIC)),
        ]
        for key, rows in group_rows(setup.select_rows("games"), "attack", "reading").items()
    }
    caption = (
        "FPR on real non-members in the paper’s games, at alpha 0.05. An attack’s own game is "
        "in bold. Worst: the FPR on the tenth of the fixed models or records that is most often "
        "flagged in other trials. Ideal: what a perfect attack gives with this many models."
    )
    caption += (
        " The last game attacks retrained copies of one target, whose distilled models D keeps."
        if _GAMES[-1] in games
        else " D’s own game, with the record and the data set fixed, was not run."
    )
    header = [
        "Attack",
        "Reading",
        *(capitalize_first(humanize_identifier(game)) for game in games),
        "Ideal",
        "Threshold",
    ]
    return setup.build_table(
        "games", caption, header, "ll" + "c" * len(games) + "cp", _build_reading_rows(cells)
    )


def _build_reading_rows(cells_by_key: dict[tuple[str, str], list[Cell]]) -> list[list[Cell]]:
    """Return a row per (subject, reading) of `cells_by_key`, merging equal readings as "both"."""
    rows = []
    for subject in dict.fromkeys(subject for subject, _ in cells_by_key):
        paper, code = (cells_by_key.get((subject, reading)) for reading in READINGS)
        by_reading = {"both": paper} if paper == code else {"paper": paper, "code": code}
        rows += [[Cell(subject), Cell(name), *cells] for name, cells in by_reading.items() if cells]
    return rows


def _build_threshold_cell(row: Row | None) -> Cell:
    return Cell(append_tpr(CONSERVATIVE, row) if row and row["remark"] == CONSERVATIVE else "")


@allow_missing_row
def _build_game_cell(row: Row) -> Cell:
    fpr, worst = format_number(row["fpr"]), format_number(row["worst_tenth"])
    text: Text = make_bold(fpr) if row["own_game"] else fpr
    return Cell(text, "" if worst == MISSING else f"worst {worst}")


def _build_smoothing_table(setup: SetupResults) -> Table | None:
    # By title: the table and the filters of a measure, and the function that builds its cells.
    measures: dict[str, tuple[str, dict[str, str], Callable[[Row | None], Cell]]] = {
        **{
            f"AUC of {attack}": ("summary", {"attack": attack, "metric": "auc"}, _build_auc_cell)
            for attack in setup.paper_attacks
        },
        "D above R": ("claims", {"claim": "d_beats_r"}, build_verdict_cell),
        **{
            describe_fpr(a): ("summary", {"attack": a, "metric": FPR_METRIC}, build_rate_cell)
            for a in setup.paper_attacks
        },
    }
    cells = {
        (title, reading): list(map(build_cell, pivot_rows(rows, "smoothing", SMOOTHINGS)))
        for title, (table, filters, build_cell) in measures.items()
        for reading in READINGS
        if (rows := setup.select_rows(table, reading=reading, **filters))
        and (table == "summary" or setup.find_verdict("d_beats_r", reading))
    }
    caption = (
        "AUC, and FPR at alpha 0.05, under each smoothing. The best AUC is in bold, however small "
        "its lead."
    )
    header: list[Text] = ["Measure", "Reading", *SMOOTHINGS]
    return setup.build_table("smoothings", caption, header, "pl", _build_reading_rows(cells))


@allow_missing_row
def _build_auc_cell(row: Row) -> Cell:
    text = format_number(row["estimate"])
    return Cell(make_bold(text) if row["best"] else text, format_interval(row))
