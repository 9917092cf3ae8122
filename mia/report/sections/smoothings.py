"""Phrases that say under which of the four smoothings a verdict or an effect holds."""

from collections.abc import Collection, Sequence

from mia.report.formatting import Row, get_outcome, join_distinct
from mia.report.sections.cells import format_verdict
from mia.study.discrepancies import SMOOTHINGS

ALL_SMOOTHINGS = "all four smoothings"


def format_smoothings(names: Collection[str]) -> str:
    """Name the fixed smoothings `names` under which a finding of the best smoothing also holds."""
    if len(names) == len(SMOOTHINGS):
        return ALL_SMOOTHINGS
    return f"{join_distinct(name for name in SMOOTHINGS if name in names) or 'best'} smoothing only"


def list_fixed_verdicts(row: Row) -> list[Row]:
    """Return the `claims` rows of the claim and reading in `row` under each fixed smoothing."""
    rows = (row["setup"].find_verdict(row["claim"], row["reading"], name) for name in SMOOTHINGS)
    return list(filter(None, rows))


def find_agreeing_smoothings(row: Row) -> set[str]:
    """Return the fixed smoothings that give the outcome of the `claims` row `row`."""
    rows = list_fixed_verdicts(row)
    return {fixed["smoothing"] for fixed in rows if get_outcome(fixed) == get_outcome(row)}


def format_starred_verdict(row: Row | None) -> str:
    """Return `format_verdict(row)`, with a star unless all four smoothings give that outcome."""
    is_starred = row and len(find_agreeing_smoothings(row)) < len(SMOOTHINGS)
    return format_verdict(row) + ("*" if is_starred else "")


def list_fixed_effects(flip: Row) -> list[Row]:
    """Return the `effects` rows of `flip` under each fixed smoothing."""
    filters = {column: flip[column] for column in ("claim", "reading", "discrepancy", "value")}
    rows = flip["setup"].select_rows("effects", **filters)
    return [row for row in rows if row["smoothing"] != "best"]


def describe_effect_smoothings(flips: Sequence[Row]) -> str:
    """Name the smoothings under which one of `flips`, all of one discrepancy, has its effect.

    For a change of the smoothing itself, name its values.
    """
    if flips[0]["discrepancy"] == "smoothing_choice":
        return f"set to {join_distinct((flip['value'] for flip in flips), ' or ')}"
    return format_smoothings(
        {
            row["smoothing"]
            for flip in flips
            for row in list_fixed_effects(flip)
            if row["effect"] == flip["effect"]
        }
    )
