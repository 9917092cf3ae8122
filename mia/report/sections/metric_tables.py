"""Tables of the attacks' metrics and the models' accuracies."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import batched
from math import isfinite

from mia.report.document import Cell, Table, Text, make_bold, make_code
from mia.report.formatting import (
    MISSING,
    Row,
    allow_missing_row,
    build_estimate_cell,
    capitalize_first,
    format_count,
    format_interval,
    format_number,
    format_paper_value,
    get_attack_title,
    group_rows,
    humanize_identifier,
    pivot_rows,
)
from mia.report.sections.cells import build_rate_cell, build_reported_cell
from mia.report.setup_results import SetupResults
from mia.statistics.metric_specs import get_metric_spec, parse_metric
from mia.study.discrepancies import READINGS

# The attacks that the paper's claims about AUC compare.
_COMPARED_ATTACKS = ("S", "P", "R", "D", "lira_online_fixed", "lira_offline_fixed")
# A table with more metrics is split, so that it fits a page.
_MAX_METRIC_COLUMNS = 5
# By kind of metric: the table's file stem and caption.
_LEVEL_TABLES = {
    "tpr_at_fpr": (
        "rates",
        "TPR at low FPR. Means under the best smoothing, with 95% intervals. A TPR is read at the "
        "last ROC point at or below its FPR. Tie: tied scores span that FPR. Not resolvable: there "
        "are too few non-members.",
    ),
    "tpr_at_alpha": (
        "threshold-tprs",
        "TPR by alpha. Means under the best smoothing, with 95% intervals.",
    ),
    "fpr_at_alpha": (
        "thresholds",
        "FPR on real non-members by alpha. Means under the best smoothing, with 95% intervals.",
    ),
}
_MODEL_KIND_TITLES = {"keep_mask": "Reference, on random halves", "reseeded": "Retrained target"}
_GROUP_TITLES = {
    "only_r": "Only R is right",
    "all_right": "All are right",
    "random": "Drawn at random",
    "only_s_and_p": "Only S and P are right",
}


@allow_missing_row
def _build_basis_cell(row: Row) -> Cell:
    models = format_count(row["models"], "model") if row["models"] > 1 else ""
    counts = ", ".join(filter(None, [models, format_count(row["targets"], "target")]))
    return Cell(row["smoothing"] or "no smoothing", counts)


def build_auc_table(setup: SetupResults) -> Table | None:
    """Return each attack's mean AUC in `setup` under both readings, beside the paper's."""
    paper = setup.paper_setup
    rows = [
        [
            Cell(get_attack_title(attack)),
            *map(build_estimate_cell, means),
            build_reported_cell(paper.auc.get(attack) if paper else None),
            *map(_build_basis_cell, means),
        ]
        for attack in setup.metadata.attacks
        if any(means := [setup.find_mean(reading, attack) for reading in READINGS])
    ]
    header = [
        *("Attack", "Paper reading", "Code reading", "The paper"),
        *("Basis, paper reading", "Basis, code reading"),
    ]
    caption = "AUC in numbers. Means over targets under the best smoothing, with 95% intervals."
    if paper:
        caption += (
            f" The paper’s figures are for {paper.title} ({paper.where}), with its own models."
        )
    return setup.build_table(
        "auc", " ".join([caption, *setup.list_notes("cut")]), header, "l", rows
    )


def iter_metric_tables(
    setup: SetupResults,
    name: str,
    caption: str,
    titles: Sequence[str],
    rows: Mapping[tuple[str, ...], Mapping[str, Cell]],
) -> Iterator[Table | None]:
    """Yield a table with a column per metric, or several tables if there are many metrics.

    Args:
        setup: The setup that labels the tables.
        name: The file stem of the first table. The others are numbered.
        caption: The caption of each table.
        titles: The titles of the two label columns.
        rows: By a row's two labels, its cell for each metric. All rows have the same metrics.
    """
    for index, metrics in enumerate(
        batched(next(iter(rows.values()), ()), _MAX_METRIC_COLUMNS, strict=False)
    ):
        header = [*titles, *(get_metric_spec(metric).title for metric in metrics)]
        cells = [[*map(Cell, labels), *(row[m] for m in metrics)] for labels, row in rows.items()]
        yield setup.build_table(
            f"{name}-{index + 1}" if index else name, caption, header, "pl", cells
        )


def build_level_tables(setup: SetupResults, kind: str) -> list[Table | None]:
    """Return the tables of each attack's metric of `kind`, at every level that `setup` stores.

    `kind` is a key of `_LEVEL_TABLES`.
    """
    stored = sorted(group_rows(setup.select_rows("summary"), "metric"), key=parse_metric)
    metrics = [metric for metric in stored if parse_metric(metric)[0] == kind]
    rows: dict[tuple[str, ...], dict[str, Cell]] = {
        (get_attack_title(attack), reading): dict(
            zip(metrics, map(build_rate_cell, means), strict=True)
        )
        for attack in setup.metadata.attacks
        for reading in READINGS
        if any(means := [setup.find_mean(reading, attack, metric) for metric in metrics])
    }
    return list(iter_metric_tables(setup, *_LEVEL_TABLES[kind], ["Attack", "Reading"], rows))


def build_shifts_table(setup: SetupResults, reading: str) -> Table | None:
    """Return each flip's change in AUC from `reading`, by attack."""
    auc_rows = setup.select_rows("shifts", reading=reading, metric="auc")
    compared = (*_COMPARED_ATTACKS, *setup.custom_attacks)
    shifts = [row for row in auc_rows if row["attack"] in compared and isfinite(row["delta"])]
    attacks = list(group_rows(shifts, "attack"))
    shifts.sort(key=lambda row: list(setup.discrepancies).index(row["discrepancy"]))
    rows = [
        [
            Cell(make_code(name), make_code(value)),
            *map(_build_shift_cell, pivot_rows(flip_rows, "attack", attacks)),
        ]
        for (name, value), flip_rows in group_rows(shifts, "discrepancy", "value").items()
    ]
    caption = (
        f"The effect of each single change on the AUC, from the {reading} reading. A column’s "
        f"intervals hold jointly at 95%, and those beyond ±{setup.facts.margins.auc:g} are in "
        "bold. A blank: the change does not affect the attack, or was not run for it."
    )
    header: list[Text] = ["Change", *map(get_attack_title, attacks)]
    return setup.build_table(f"flips-{reading}", caption, header, "l", rows)


def _build_shift_cell(row: Row | None) -> Cell:
    if row is None or row["effect"] == "identical":
        return Cell("" if row is None else "identical")
    text, detail = format_number(row["delta"], signed=True), format_interval(row, signed=True)
    return (
        Cell(make_bold(text), detail, "shifts") if row["effect"] == "shifts" else Cell(text, detail)
    )


def build_vulnerable_table(setup: SetupResults) -> Table | None:
    """Return the size and Attack L's AUC of each group of members in `setup`."""
    rows = [
        [
            Cell(_GROUP_TITLES.get(group, group)),
            *(
                cell
                for row in pivot_rows(stored, "reading", READINGS)
                for cell in (_build_group_size_cell(row), build_estimate_cell(row))
            ),
            Cell(format_paper_value(stored[0])),
        ]
        for group, stored in group_rows(setup.select_rows("vulnerable"), "group").items()
    ]
    caption = (
        "Vulnerable records. Members grouped by the attacks that find them, and Attack L’s AUC on "
        "those that have leave-out models."
    )
    titles = [f"{title}, {reading} reading" for reading in READINGS for title in ("Records", "AUC")]
    header = ["Group", *titles, "The paper"]
    return setup.build_table("vulnerable", caption, header, "l", rows)


@allow_missing_row
def _build_group_size_cell(row: Row) -> Cell:
    measured = format_count(row["measured"]) if isfinite(row["measured"]) else "too few"
    return Cell(format_count(row["records"]), f"{measured} measured" if row["records"] else "")


def build_accuracies_table(setup: SetupResults) -> Table | None:
    """Return the model count and mean accuracies of each bank of `setup`, and the paper's."""
    rows = [
        [
            Cell(
                _MODEL_KIND_TITLES.get(row["bank"])
                or capitalize_first(humanize_identifier(row["bank"])),
                make_code(row["variant"]) if row["variant"] else "",
            ),
            *(Cell(format_count(row[column])) for column in ("train_size", "models", "failed")),
            *(Cell(format_number(row[column])) for column in ("train_accuracy", "test_accuracy")),
        ]
        for row in sorted(
            setup.select_rows("accuracies"), key=lambda r: (r["variant"], r["train_size"])
        )
    ]
    if rows and (paper := setup.paper_setup) and paper.test_accuracy:
        sizes = [Cell(format_count(paper.train_size)), Cell(MISSING), Cell(MISSING)]
        accuracies = map(build_reported_cell, (paper.train_accuracy, paper.test_accuracy))
        rows.append([Cell("The paper’s targets", paper.title), *sizes, *accuracies])
    caption = (
        "The models and their mean accuracies. For distilled models, training accuracy is the "
        "agreement with the teacher, and the test records include the teacher’s members. Failed: "
        "models that did not learn."
    )
    header = ["Models", "Training size", "Count", "Failed", "Training accuracy", "Test accuracy"]
    return setup.build_table("accuracies", caption, header, "l", rows)
