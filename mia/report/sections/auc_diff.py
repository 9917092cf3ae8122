"""The AUC diff as a table, a plot and terminal text."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import pairwise
from math import nan
from typing import NamedTuple

from mia.report.document import Cell, Figure, Table, make_bold, make_code, to_plain_text
from mia.report.figures.dot_plot import Dot, DotRow, plot_dots
from mia.report.figures.style import get_attack_markers
from mia.report.formatting import (
    MISSING,
    READING_TITLES,
    SMALLER_SCALE_MARK,
    build_estimate_cell,
    format_count,
    format_footnotes,
    format_number,
    get_attack_title,
)
from mia.report.glossary import describe_value
from mia.report.sections.cells import build_reported_cell
from mia.report.sections.toggles import list_toggles
from mia.report.setup_results import SetupResults
from mia.results.migration import NOT_SUPPORTED
from mia.study.discrepancies import READINGS, Discrepancy
from mia.study.paper import ATTACK_ORDER, ORDERED_ATTACKS, PaperSetup

TABLE_NAME = "auc-diff"
# By verdict. Format 1 does not always determine one.
_TREND_LABELS = {
    "supported": "holds",
    "contradicted": "fails",
    "undecided": "undecided",
    "not_tested": "not tested",
    NOT_SUPPORTED: "not supported",
    "": "not stored",
}


class DiffRow(NamedTuple):
    """A row of the AUC diff. `aucs` and `dots` are by attack."""

    label: Cell
    aucs: dict[str, Cell]
    dots: dict[str, Dot]
    order: Cell
    trend: Cell
    # False for the readings and the paper.
    is_flip: bool = False
    # D's counts as text, by `model` and `target`, each only if it is below R's.
    smaller_counts: Mapping[str, str] = frozendict()


def build_auc_diff_table(setup: SetupResults) -> Table | None:
    """Return the AUC diff of `setup`, or None if none of S, P, R and D was scored."""
    rows = _build_rows(setup)
    sentences = [
        "The AUC diff. Mean AUC over targets under each attack’s best smoothing, with 95% "
        "intervals. A toggle’s row changes that toggle alone, from the paper reading. In the "
        "order, < means that the paired 95% interval excludes 0, and ≈ that it does not.",
        describe_trend(setup.facts.margins.auc),
        # An audit of many targets may run the toggles on some of them only.
        *(setup.list_notes("cut") if setup.facts.kind == "audit" else []),
        *_explain_format_1_gaps(rows),
    ]
    header = ["Reading or toggle", *list_attacks([setup]), "Order", "The paper’s trend"]
    cells = [_list_cells(setup, row) for row in rows]
    return setup.build_table(TABLE_NAME, " ".join(sentences), header, "p", cells)


def describe_trend(margin: float) -> str:
    """Return the definition of the paper's trend, with the AUC's equivalence `margin`."""
    return f"The paper’s trend: P is at most {margin:g} below S, R is above both, and D is above R."


def build_auc_diff_figure(setup: SetupResults) -> Figure | None:
    """Return the plot of the AUC diff of `setup`, or None if the table has no rows."""
    rows = [
        DotRow(
            _format_plot_label(row),
            {("", attack): dot for attack, dot in row.dots.items()},
            emphasized=not row.is_flip,
        )
        for row in _build_rows(setup)
    ]
    caption = "The AUC diff, plotted. Bars are 95% intervals; the paper’s figures have none."
    plot = partial(
        plot_dots,
        rows,
        get_attack_markers(list_attacks([setup])),
        x_label="AUC",
        title="AUC of each attack, by reading and toggle value",
    )
    return setup.build_figure(TABLE_NAME, caption, plot) if rows else None


def _format_plot_label(row: DiffRow) -> str:
    label, model_count = to_plain_text(row.label.text), row.smaller_counts.get("model")
    return f"{label} (D: {model_count})" if model_count else label


def format_auc_diff(setup: SetupResults) -> list[str]:
    """Return the lines of the AUC diff for a terminal, then the other attacks' AUCs."""
    rows, attacks = _build_rows(setup), list_attacks([setup])
    texts = [[to_plain_text(cell.text) for cell in _list_cells(setup, row)] for row in rows]
    header = [f"AUC, {setup.label}" if setup.prefix else "AUC", *attacks, "Order", "Trend"]
    columns = [column for column in zip(header, *texts, strict=True) if {*column[1:]} - {MISSING}]
    padded = [[text.ljust(max(map(len, column))) for text in column] for column in columns]
    lines = ["  ".join(line).rstrip() for line in zip(*padded, strict=True)]
    other_aucs = "; ".join(
        f"{get_attack_title(attack)} {format_number(row['estimate'])}"
        for attack in setup.metadata.attacks
        if attack not in attacks and (row := setup.find_mean("paper", attack))
    )
    remarks = [
        format_footnotes("".join(lines)),
        *_explain_format_1_gaps(rows),
        other_aucs and f"Other AUCs under the paper reading: {other_aucs}.",
    ]
    return [*lines, *filter(None, remarks)]


def _explain_format_1_gaps(rows: Sequence[DiffRow]) -> Iterator[str]:
    if any("," in to_plain_text(row.order.text) for row in rows):
        yield "A comma in the order: the stored results have no interval for that pair."
    if any(row.trend.status == NOT_SUPPORTED for row in rows):
        yield (
            "Not supported: one pair’s own interval goes against the trend; the joint interval "
            "that would decide is not stored."
        )


def list_attacks(setups: Sequence[SetupResults]) -> list[str]:
    """Return S, P, R, D and the distinct custom attacks of `setups`."""
    return [*ORDERED_ATTACKS, *dict.fromkeys(a for setup in setups for a in setup.custom_attacks)]


def _list_cells(setup: SetupResults, row: DiffRow) -> list[Cell]:
    aucs = dict.fromkeys(list_attacks([setup]), Cell(MISSING)) | row.aucs
    if row.smaller_counts:
        details = [to_plain_text(aucs["D"].detail), *row.smaller_counts.values()]
        aucs["D"] = Cell([aucs["D"].text, SMALLER_SCALE_MARK], ", ".join(filter(None, details)))
    return [row.label, *aucs.values(), row.order, row.trend]


def _build_rows(setup: SetupResults) -> list[DiffRow]:
    flip_rows = (
        _build_row(setup, "paper", entry.id, value, _build_value_label(setup, entry, value))
        for entry in list_toggles(setup)
        for value in setup.metadata.values[entry.id]
    )
    paper_row, code_row = (build_reading_row(setup, reading) for reading in READINGS)
    rows = list(filter(None, [paper_row, *flip_rows, code_row]))
    if rows and setup.paper_setup:
        rows.insert(0, build_reported_row(setup.paper_setup, setup.facts.margins.auc))
    return rows


def build_reading_row(setup: SetupResults, reading: str) -> DiffRow | None:
    """Return the row of `reading`, whose AUCs are stored under its value of any toggle."""
    toggle, label = list_toggles(setup)[0].id, Cell(make_bold(READING_TITLES[reading]))
    row = _build_row(setup, reading, toggle, setup.metadata.readings[reading][toggle], label)
    return row and row._replace(is_flip=False)


def build_extra_count_row(setup: SetupResults) -> DiffRow | None:
    """Return the row of the paper reading with the `extra_count` of `setup`, if it has one."""
    if not (count := setup.extra_count):
        return None
    label = Cell(f"{READING_TITLES['paper']}, {count} models")
    return _build_row(setup, "paper", "n_models", count, label)


def _build_value_label(setup: SetupResults, entry: Discrepancy, value: str) -> Cell:
    readings = [f"{r} reading" for r in READINGS if setup.metadata.readings[r][entry.id] == value]
    taken_by = "both readings" if len(readings) > 1 else "".join(readings)
    # The catalog describes a count or a size for one of the paper's setups only.
    meaning = "" if value.isdigit() else describe_value(entry, value)
    detail = f"{meaning} ({taken_by})" if meaning and taken_by else meaning or taken_by
    return Cell(make_code(f"{entry.id}={value}"), detail)


def _build_row(
    setup: SetupResults, reading: str, discrepancy: str, value: str, label: Cell
) -> DiffRow | None:
    """Return the row of `reading` with `discrepancy` set to `value`, if it has an AUC."""
    filters = {"reading": reading, "discrepancy": discrepancy, "value": value}
    if not (order := setup.find_row("attack_orders", **filters)):
        return None
    variant = setup.metadata.readings[reading] | {discrepancy: value}
    stored = setup.select_rows("auc_diff", **filters)
    custom = (setup.find_grid_row("grid_attacks", variant, attack=a) for a in setup.custom_attacks)
    rows = {row["attack"]: row for row in (*stored, *filter(None, custom))}
    verdict = stored[0][ATTACK_ORDER]
    r_models, d_models = (setup.model_counts.get((a, variant["n_models"]), nan) for a in "RD")
    counts = {
        "model": (d_models if "D" in rows else nan, r_models),
        "target": (order["distilled_targets"], setup.metadata.targets),
    }
    return DiffRow(
        label,
        aucs={attack: build_estimate_cell(row, "auc") for attack, row in rows.items()},
        dots={attack: (row["auc"], row["low"], row["high"]) for attack, row in rows.items()},
        order=Cell(order["order"] if len(stored) > 1 and order["order"] else MISSING),
        trend=Cell("withheld") if setup.is_voided else Cell(_TREND_LABELS[verdict], status=verdict),
        is_flip=True,
        smaller_counts={noun: format_count(d, noun) for noun, (d, r) in counts.items() if d < r},
    )


def build_reported_row(paper_setup: PaperSetup, margin: float) -> DiffRow:
    """Return the row of `paper_setup`. It has no intervals, so point values give its order.

    The trend allows P to be below S by `margin`.
    """
    figures = {name: paper_setup.auc[name] for name in ORDERED_ATTACKS if name in paper_setup.auc}
    values = {attack: figure.value for attack, figure in figures.items()}
    order = trend = Cell(MISSING)
    if figures and not any(figure.approximate for figure in figures.values()):
        ranked = sorted(values, key=values.__getitem__)
        steps = (f" {'<' if values[a] < values[b] else '='} {b}" for a, b in pairwise(ranked))
        order = Cell(ranked[0] + "".join(steps), "point values")
        if len(values) == len(ORDERED_ATTACKS):
            s, p, r, d = values.values()
            trend = Cell("holds" if s - margin < p and max(s, p) < r < d else "fails", order.detail)
    return DiffRow(
        Cell(make_bold("The paper"), paper_setup.title),
        aucs={attack: build_reported_cell(figure) for attack, figure in figures.items()},
        dots={attack: (value, nan, nan) for attack, value in values.items()},
        order=order,
        trend=trend,
    )
