"""The cells of verdicts and rates. Every table uses these, so that all show the same qualifiers."""

from math import isfinite, nan

from mia.report.document import Cell
from mia.report.formatting import (
    AGAINST_PAPER_MARK,
    CONSERVATIVE,
    MISSING,
    Row,
    format_estimate,
    format_interval,
    format_number,
    format_range,
    format_reported_value,
    get_outcome,
    humanize_identifier,
)
from mia.report.setup_results import SetupResults, is_against_paper
from mia.statistics.metric_specs import parse_metric
from mia.study.discrepancies import READINGS
from mia.study.paper import ReportedValue


def format_verdict(row: Row | None) -> str:
    """Return the outcome in `row` with its footnote mark, or "not tested" for None."""
    if row is None:
        return "not tested"
    mark = AGAINST_PAPER_MARK if is_against_paper(row) else ""
    return humanize_identifier(get_outcome(row)) + mark


def format_tpr(*rows: Row) -> str:
    """Return the range of the TPRs of the thresholds in `rows`. Format 1 does not store each."""
    tprs = list(map(_find_tpr, rows))
    return f"TPR {format_range(tprs) if all(map(isfinite, tprs)) else 'not stored'}"


def append_tpr(text: str, row: Row | None) -> str:
    """Return `text`, followed by the TPR if the threshold in `row` is conservative."""
    is_conservative = row and (row.get("is_conservative") or row.get("remark") == CONSERVATIVE)
    return f"{text}, {format_tpr(row)}" if row and is_conservative else text


def _find_tpr(row: Row) -> float:
    """Return the TPR of the threshold in `row`, or NaN if it is not stored.

    `row` is from `summary` or has an FPR contrast. Format 1 has the TPR only in `agreement`, which
    covers each reading under its best smoothing.
    """
    setup: SetupResults = row["setup"]
    attack = row.get("fpr_attack") or row["attack"]
    alpha = row.get("alpha") or parse_metric(row["metric"])[1]
    metric = f"tpr_at_alpha_{alpha:g}"
    if not (reading := row.get("reading", "")):
        grid_row = setup.find_grid_row("grid_attacks", row, attack=attack) or {}
        if isfinite(tpr := grid_row.get(metric, nan)):
            return tpr
        reading = next((name for name in READINGS if setup.matches_reading(row, name)), "")
    if not (best := setup.find_mean(reading, attack)):
        return nan
    smoothing = row.get("smoothing", "best").replace("best", best["smoothing"])
    filters = {"reading": reading, "attack": attack, "smoothing": smoothing, "metric": metric}
    if mean := setup.find_row("summary", **filters):
        return mean["estimate"]
    flagged = setup.find_row(
        "agreement", reading=reading, first=attack, second="truth", basis="nominal", alpha=alpha
    )
    return flagged["agreement"] if flagged and smoothing == best["smoothing"] else nan


def build_verdict_cell(row: Row | None) -> Cell:
    """Return the cell of a `row` of `claims`, `contrasts` or `grid_claims`, or of None."""
    if row is None or row["verdict"] == "not_tested":
        return Cell(format_verdict(None), status="not_tested" if row else "")
    detail = append_tpr(format_estimate(row, signed=True), row)
    return Cell(format_verdict(row), detail, row["verdict"])


def build_rate_cell(row: Row | None) -> Cell:
    """Return the cell of a `row` of `summary` with its remark, or `MISSING` for None."""
    if row is None or row["remark"] == "not resolvable":
        return Cell(MISSING, row["remark"] if row else "")
    detail = ", ".join(filter(None, [format_interval(row), append_tpr(row["remark"], row)]))
    return Cell(format_number(row["estimate"]), detail)


def build_reported_cell(reported: ReportedValue | None) -> Cell:
    """Return a cell with the paper's value `reported`, or `MISSING` for None."""
    if reported is None:
        return Cell(MISSING)
    text = format_reported_value(reported.value, reported.confirmed, about=reported.approximate)
    return Cell(text)
