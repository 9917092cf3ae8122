"""The figures on linear axes: each function selects rows of the results and captions their plot."""

from collections.abc import Iterator, Sequence
from functools import partial
from math import isfinite, nan

from mia.report.document import Figure
from mia.report.figures.dot_plot import Dot, DotRow, plot_dots
from mia.report.figures.model_counts import plot_model_counts
from mia.report.figures.specification_curve import VERDICT_COLORS, plot_specification_curve
from mia.report.figures.style import TEXT_COLOR, get_attack_markers, make_marker_style
from mia.report.formatting import (
    FPR_METRIC,
    READING_TITLES,
    format_flip,
    get_attack_title,
    group_rows,
    join_distinct,
    quote_title,
)
from mia.report.setup_results import SetupResults
from mia.statistics.metric_specs import get_metric_spec
from mia.study.discrepancies import READINGS

_FOREST_METRICS = ("auc", "tpr_at_fpr_0.001", FPR_METRIC)
# For two series of ours, then the paper's.
_COMPARISON_MARKERS = (
    make_marker_style(TEXT_COLOR),
    make_marker_style(TEXT_COLOR, filled=False),
    make_marker_style("#aa4499", "D"),
)
_BASIS_TITLES = {"nominal": "At the nominal alpha", "equal_fpr": "At that measured FPR"}


def build_forest_plot(setup: SetupResults) -> Figure | None:
    """Return the plot of each flip's effect on R, D and custom attacks, or None if none."""
    attacks = [a for a in setup.metadata.attacks if a in ("R", "D", *setup.custom_attacks)]
    rows: list[DotRow] = []
    for reading in READINGS:
        if flip_rows := list(_iter_flip_rows(setup, reading, attacks)):
            rows += [DotRow(f"From the {reading} reading", {}, emphasized=True), *flip_rows]
    title = f"The effect of each single change on {join_distinct(attacks)}"
    caption = (
        f"{title}. The intervals of one attack, metric and reading hold jointly at 95%. Changes "
        "without any effect are left out. FPRs are measured on real non-members."
    )
    markers = get_attack_markers(attacks)
    plot = partial(plot_dots, rows, markers, x_label="Change", baseline=0, title=title)
    return setup.build_figure("effects", caption, plot) if rows else None


def _iter_flip_rows(setup: SetupResults, reading: str, attacks: Sequence[str]) -> Iterator[DotRow]:
    shifts = (
        row
        for metric in _FOREST_METRICS
        for row in setup.select_rows("shifts", reading=reading, metric=metric)
        if row["attack"] in attacks and isfinite(row["delta"])
    )
    for rows in group_rows(shifts, "discrepancy", "value").values():
        if any(row["delta"] for row in rows):
            dots = {
                (get_metric_spec(r["metric"]).title, r["attack"]): (r["delta"], r["low"], r["high"])
                for r in rows
            }
            yield DotRow(format_flip(rows[0]), dots)


def build_specification_curve(setup: SetupResults) -> Figure | None:
    """Return one claim's specification curve, or None if `setup` has under two combinations.

    The claim is `d_beats_r` or, without D, the one with the most combinations.
    """
    tested = (row for row in setup.select_rows("grid_claims") if row["verdict"] in VERDICT_COLORS)
    by_claim = group_rows(tested, "claim")
    rows = sorted(
        by_claim.get("d_beats_r") or max(by_claim.values(), key=len, default=[]),
        key=lambda row: row["estimate"],
    )
    if len(rows) < 2:
        return None
    contrasts = list(group_rows(rows, "contrast"))
    title = f"Specification curve for {quote_title(setup.claim_titles[rows[0]['claim']])}"
    plot = partial(
        plot_specification_curve,
        rows,
        toggles={
            name: v for name, v in setup.metadata.axes.items() if len(group_rows(rows, name)) > 1
        },
        annotations={
            f"{reading} reading": indices[0]
            for reading in READINGS
            if (indices := [i for i, row in enumerate(rows) if setup.matches_reading(row, reading)])
        },
        y_label=contrasts[0] if len(contrasts) == 1 else "Deciding quantity",
        title=title,
    )
    caption = (
        f"{title}. The deciding quantity and its 95% interval in {len(rows)} combinations of "
        "the toggles that affect it, sorted; the solid line is its bound. The marks below show "
        "each combination’s values."
    )
    return setup.build_figure("specifications", caption, plot)


def build_auc_figure(setup: SetupResults) -> Figure | None:
    """Return the AUCs of `setup` under both readings and in the paper, or None without AUCs."""
    attacks = [attack for attack in setup.metadata.attacks if setup.find_mean("paper", attack)]
    paper = setup.paper_setup
    reported = {a: auc for a, auc in paper.auc.items() if a in attacks} if paper else {}
    caveat = "" if all(auc.confirmed for auc in reported.values()) else " (second-hand)"
    paper_label = f"The paper, {paper.title}{caveat}" if paper else ""
    rows = []
    for attack in attacks:
        dots: dict[tuple[str, str], Dot] = {
            ("", READING_TITLES[reading]): (row["estimate"], row["low"], row["high"])
            for reading in READINGS
            if (row := setup.find_mean(reading, attack))
        }
        if attack in reported:
            dots["", paper_label] = reported[attack].value, nan, nan
        rows.append(DotRow(get_attack_title(attack), dots))
    labels = (*(READING_TITLES[reading] for reading in READINGS), paper_label)
    markers, title = dict(zip(labels, _COMPARISON_MARKERS, strict=True)), "AUC under each reading"
    remark = " The paper’s figures are from its own models." if reported else ""
    caption = f"{title}. Means over targets, with 95% intervals.{remark}"
    plot = partial(plot_dots, rows, markers, x_label="AUC", title=title)
    return setup.build_figure("auc", caption, plot) if rows else None


def build_model_counts_figure(setup: SetupResults) -> Figure | None:
    """Return the AUC against the model count, or None if `setup` has fewer than two counts."""
    rows = [row for row in setup.select_rows("model_counts") if isfinite(row["estimate"])]
    if len(group_rows(rows, "models")) < 2:
        return None
    title = "AUC against the number of auxiliary models"
    caption = (
        f"{title}. With 95% intervals; the claim about more models is judged on paired "
        "differences, which have their own."
    )
    return setup.build_figure("model-counts", caption, partial(plot_model_counts, rows, title))


def build_agreement_figure(setup: SetupResults) -> Figure | None:
    """Return the agreement of each pair of attacks in `setup`, or None if none was measured."""
    stored = [
        r for r in setup.select_rows("agreement", reading="paper") if isfinite(r["agreement"])
    ]
    is_confirmed = all(row["paper_confirmed"] for row in stored if isfinite(row["paper_value"]))
    paper_label = "The paper" if is_confirmed else "The paper (partly second-hand)"
    rows = [
        DotRow(
            f"{first} and {second}",
            {
                (f"Alpha {row['alpha']:g}", label): (value, nan, nan)
                for row in pair_rows
                for label, value in (
                    (_BASIS_TITLES[row["basis"]], row["agreement"]),
                    (paper_label, row["paper_value"]),
                )
                if isfinite(value)
            },
        )
        for (first, second), pair_rows in group_rows(stored, "first", "second").items()
    ]
    title = "Agreement between attacks, under the paper reading"
    caption = (
        f"{title}. Agreement with the truth is the share of training records that an attack flags."
    )
    plot = partial(
        plot_dots,
        rows,
        dict(zip((*_BASIS_TITLES.values(), paper_label), _COMPARISON_MARKERS, strict=True)),
        x_label="Share of training records on which they agree",
        title=title,
        limits=(0, 1),
    )
    return setup.build_figure("agreement", caption, plot) if rows else None
