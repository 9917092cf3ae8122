"""The paired comparison of the user's own attacks with R, D and LiRA."""

from collections.abc import Sequence

from mia.report.document import Block, Cell, build_section, make_bold
from mia.report.formatting import (
    MISSING,
    READING_PHRASES,
    READING_TITLES,
    Row,
    build_estimate_cell,
    format_estimate,
    get_attack_title,
    group_rows,
    pivot_rows,
)
from mia.report.sections.findings import Finding
from mia.report.sections.lira import LIRA_READINGS
from mia.report.sections.metric_tables import iter_metric_tables
from mia.report.setup_results import SetupResults, format_setup_names

_HEADLINE_BASELINES = ("R", "D", "lira_online_fixed", "lira_offline_fixed")


def list_custom_attack_findings(setups: Sequence[SetupResults]) -> list[Finding]:
    """Return a finding per custom attack and setup, on its AUC with the same models."""
    rows = (
        row
        for setup in setups
        for row in setup.select_rows("comparisons", reading="same_signal", metric="auc")
        if row["baseline"] in _HEADLINE_BASELINES and not setup.is_voided
    )
    return [
        Finding(
            [
                make_bold(f"The custom attack {attack}"),
                f"{format_setup_names([setup], setups)}, {READING_PHRASES['same_signal']}, has an "
                f"AUC {'; '.join(map(_describe_difference, group))}.",
            ],
            is_prominent=True,
        )
        for (setup, attack), group in group_rows(rows, "setup", "attack").items()
    ]


def _describe_difference(row: Row) -> str:
    relation = "equal to" if row["low"] == row["high"] == 0 else "not significantly different from"
    relation = "above" if row["low"] > 0 else "below" if row["high"] < 0 else relation
    smoothing = ", best smoothing" if row["baseline"] in ("R", "D") else ""
    difference = format_estimate(row, "delta", signed=True)
    return f"{relation} that of {get_attack_title(row['baseline'])} ({difference}{smoothing})"


def build_custom_attacks_section(setup: SetupResults) -> Block | None:
    """Return each custom attack of `setup` less each baseline, or None if there is none."""
    stored = sorted(
        setup.select_rows("comparisons"), key=lambda row: LIRA_READINGS.index(row["reading"])
    )
    caption = (
        "Custom attacks against R, D and LiRA. Paired differences, the custom attack less the "
        "baseline, on the targets and records that both score. Each 95% interval holds on its own. "
        "R and D take their best smoothing."
    )
    metrics = group_rows(stored, "metric")
    rows: dict[tuple[str, ...], dict[str, Cell]] = {
        (f"{attack} less {get_attack_title(baseline)}", READING_TITLES[reading]): {
            metric: _build_difference_cell(row)
            for metric, row in zip(metrics, pivot_rows(group, "metric", metrics), strict=True)
        }
        for (reading, attack, baseline), group in group_rows(
            stored, "reading", "attack", "baseline"
        ).items()
    }
    tables = iter_metric_tables(setup, "comparisons", caption, ["Attacks", "Basis"], rows)
    return build_section("Custom attacks", *tables)


def _build_difference_cell(row: Row | None) -> Cell:
    if row and row["remark"]:
        return Cell(MISSING, row["remark"])
    return build_estimate_cell(row, "delta", signed=True)
