"""Agreement between attacks, and its fit to the paper's table 2."""

from collections.abc import Sequence
from math import isfinite
from statistics import fmean

from mia.report.document import Cell, Table, make_bold
from mia.report.formatting import (
    MISSING,
    Row,
    allow_missing_row,
    format_count,
    format_number,
    format_paper_value,
    group_rows,
    pivot_rows,
)
from mia.report.sections.findings import Finding
from mia.report.setup_results import SetupResults

_BASES = ("nominal", "equal_fpr")
# Beyond this mean absolute difference, the finding says that neither basis is close to the paper.
_MAX_CLOSE_DIFFERENCE = 0.1


def compare_with_table_2(setup: SetupResults) -> Finding | None:
    """Return which basis is closer to the paper's table 2, or None if that omits `setup`."""
    groups = group_rows(setup.select_rows("agreement", reading="paper"), "first", "second", "alpha")
    pairs = [
        (nominal, measured)
        for nominal, measured in (pivot_rows(rows, "basis", _BASES) for rows in groups.values())
        if nominal and measured and isfinite(nominal["paper_value"])
    ]
    if not pairs or setup.is_voided:
        return None
    nominal_error, measured_error = (
        fmean(abs(pair[index]["agreement"] - pair[0]["paper_value"]) for pair in pairs)
        for index in range(len(_BASES))
    )
    if min(nominal_error, measured_error) > _MAX_CLOSE_DIFFERENCE:
        fit = "is far from ours, both at a measured FPR and at a nominal alpha"
    elif round(nominal_error, 2) == round(measured_error, 2):
        fit = "is as close to ours at a measured FPR as at a nominal alpha"
    elif measured_error < nominal_error:
        fit = "is closer to ours at a measured FPR than at a nominal alpha"
    else:
        fit = "is closer to ours at a nominal alpha than at a measured FPR"
    is_confirmed = all(nominal["paper_confirmed"] for nominal, _ in pairs)
    caveat = "" if is_confirmed else ", not all checked against the paper itself"
    return Finding(
        [
            make_bold("The paper’s table 2"),
            f" (agreement between attacks) {fit}{f' in {setup.label}' if setup.prefix else ''} "
            "(paper reading, best smoothing).",
        ],
        f" Over {format_count(len(pairs), 'figure')}{caveat}, the mean absolute difference is "
        f"{format_number(measured_error)} at a measured FPR and "
        f"{format_number(nominal_error)} at a nominal alpha.{_compare_tpr_of_d(pairs)}",
    )


def _compare_tpr_of_d(pairs: Sequence[tuple[Row, Row]]) -> str:
    """Return the sentence on D's TPR at the lowest level in `pairs` (nominal, measured), or ""."""
    matches = [pair for pair in pairs if (pair[0]["first"], pair[0]["second"]) == ("D", "truth")]
    if not matches:
        return ""
    nominal, measured = min(matches, key=lambda pair: pair[0]["alpha"])
    return (
        f" At level {nominal['alpha']:g}, D’s TPR is {format_number(measured['agreement'])} and "
        f"{format_number(nominal['agreement'])} respectively; the paper has "
        f"{format_number(nominal['paper_value'])}."
    )


def build_agreement_table(setup: SetupResults, reading: str) -> Table | None:
    """Return the agreement of each pair of attacks under `reading`, by alpha."""
    stored_rows = setup.select_rows("agreement", reading=reading)
    alphas = sorted({row["alpha"] for row in stored_rows})
    rows = []
    for (first, second), pair_rows in group_rows(stored_rows, "first", "second").items():
        cells = [Cell(f"{first} and {'the truth' if second == 'truth' else second}")]
        for alpha in alphas:
            at_alpha = (row for row in pair_rows if row["alpha"] == alpha)
            nominal, measured = pivot_rows(at_alpha, "basis", _BASES)
            reported = Cell(format_paper_value(nominal) if nominal else MISSING)
            cells += [_build_agreement_cell(nominal), _build_agreement_cell(measured), reported]
        rows.append([*cells, Cell(format_count(pair_rows[0]["records"]))])
    titles = ("Nominal alpha {:g}", "Measured FPR {:g}", "The paper, {:g}")
    header = ["Pair", *(title.format(alpha) for alpha in alphas for title in titles), "Records"]
    caption = (
        f"Agreement under the {reading} reading. The share of training records on which two "
        "attacks agree, with Cohen’s kappa, at the same nominal alpha and at the same measured FPR."
    )
    return setup.build_table(f"agreement-{reading}", caption, header, "l", rows)


@allow_missing_row
def _build_agreement_cell(row: Row) -> Cell:
    detail = f"kappa {format_number(row['kappa'])}" if isfinite(row["kappa"]) else ""
    return Cell(format_number(row["agreement"]), detail)
