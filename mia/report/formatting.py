"""Formatting of titles, numbers and lists, and row grouping, for all output formats."""

from collections.abc import Callable, Iterable, Mapping
from math import isfinite
from operator import itemgetter
from typing import Any, Concatenate

from mia.report.document import Cell, Text, make_code, to_plain_text
from mia.study.attack_specs import get_attack_spec

# A row of a result table. Its `setup` is the `SetupResults` that it belongs to.
Row = Mapping[str, Any]

MISSING = "–"
SECOND_HAND_MARK, AGAINST_PAPER_MARK, SMALLER_SCALE_MARK = "†", "‡", "§"
CONSERVATIVE = "conservative"
_FOOTNOTES = {
    SECOND_HAND_MARK: "Second-hand: not checked against the paper itself.",
    AGAINST_PAPER_MARK: "The paper’s own table goes against the claim in this setup, so to "
    "contradict it is to reproduce the paper.",
    SMALLER_SCALE_MARK: "D has fewer models or targets than R. The order and the trend compare "
    "it on the targets that it has.",
}
READING_TITLES = {"paper": "Paper reading", "code": "Code reading", "same_signal": "Same models"}
READING_PHRASES = {
    "paper": "under the paper reading",
    "code": "under the code reading",
    "same_signal": "on the same models and signal",
}
FPR_METRIC = "fpr_at_alpha_0.05"


def format_footnotes(text: str) -> str:
    """Return the footnote of each mark that occurs in `text`."""
    notes = [f"{mark} {note}" for mark, note in _FOOTNOTES.items() if mark in text]
    if CONSERVATIVE in text:
        notes.append("Conservative: the FPR is far below alpha.")
    return " ".join(notes)


def get_attack_title(attack: str) -> str:
    """Return the display title of the attack named `attack`."""
    return get_attack_spec(attack).title


def humanize_identifier(name: str) -> str:
    """Return `name` with spaces for underscores."""
    return name.replace("_", " ")


def format_number(value: float, *, signed: bool = False) -> str:
    """Format `value` to three decimals, or up to six where fewer would round it to 0.

    If `signed`, a positive value gets a plus sign. A non-finite value gives `MISSING`.
    """
    if not isfinite(value):
        return MISSING
    digits = 4 if 0.00005 < abs(value) < 0.00095 else 3
    digits = next((digit_count for digit_count in range(digits, 7) if round(value, digit_count)), 3)
    sign = "+" if signed and round(value, digits) else "z"
    return f"{value:{sign}.{digits}f}".replace("-", "−")


def format_interval(row: Row, *, signed: bool = False) -> str:
    """Return "[low, high]" for `row`, or "" if either bound is not finite."""
    if not (isfinite(row["low"]) and isfinite(row["high"])):
        return ""
    return (
        f"[{format_number(row['low'], signed=signed)}, {format_number(row['high'], signed=signed)}]"
    )


def format_estimate(row: Row, column: str = "estimate", *, signed: bool = False) -> str:
    """Return `row[column]` followed by the interval of `row`, for use in a sentence.

    `signed` does not apply to an FPR, which is no difference.
    """
    signed = signed and not (column == "estimate" and "fpr_attack" in row)
    return (
        f"{format_number(row[column], signed=signed)} {format_interval(row, signed=signed)}".strip()
    )


def format_range(values: Iterable[float]) -> str:
    """Return "min to max" of `values`, or one number if both round to it."""
    ordered = sorted(values)
    return join_distinct(map(format_number, (ordered[0], ordered[-1])), " to ")


def get_outcome(row: Row) -> str:
    """Return the verdict in `row`, with `CONSERVATIVE` for an FPR that is far below alpha."""
    return CONSERVATIVE if row.get("is_conservative") else row["verdict"]


def allow_missing_row[**P](
    build_cell: Callable[Concatenate[Row, P], Cell],
) -> Callable[Concatenate[Row | None, P], Cell]:
    """Decorate `build_cell` so that it returns a `MISSING` cell for the row None."""
    return lambda row, /, *args, **kwargs: (
        Cell(MISSING) if row is None else build_cell(row, *args, **kwargs)
    )


@allow_missing_row
def build_estimate_cell(row: Row, column: str = "estimate", *, signed: bool = False) -> Cell:
    """Return a cell with `row[column]` as its text and the interval of `row` as its detail."""
    return Cell(format_number(row[column], signed=signed), format_interval(row, signed=signed))


def format_reported_value(
    value: float, confirmed: bool, *, signed: bool = False, about: bool = False
) -> str:
    """Format a `value` from the paper, with the second-hand mark unless it is `confirmed`."""
    if not isfinite(value):
        return MISSING
    text = f"about {value:.2f}" if about else format_number(value, signed=signed)
    return text + ("" if confirmed else SECOND_HAND_MARK)


def format_paper_value(row: Row, *, signed: bool = False) -> str:
    """Format the `paper_value` column of `row`, marked if it is second-hand."""
    return format_reported_value(row["paper_value"], row["paper_confirmed"], signed=signed)


def format_count(amount: float, noun: str = "", plural: str = "") -> str:
    """Return `amount` with thousands separators, followed by `noun` or its `plural`."""
    if not isfinite(amount):
        return MISSING
    return f"{int(amount):,} {noun if amount == 1 else plural or (noun and noun + 's')}".strip()


def join_phrases(
    parts: Iterable[Text], last_separator: str = " and ", separator: str = ", "
) -> list[Text]:
    """Join `parts` with `separator`, and the last two with `last_separator`."""
    items = list(parts)
    separators = ["", *[separator] * (len(items) - 2), last_separator]
    return [[before, item] for before, item in zip(separators, items, strict=False)]


def join_distinct(texts: Iterable[str], last_separator: str = " and ") -> str:
    """Join the distinct `texts` as plain text, the last two with `last_separator`."""
    return to_plain_text(join_phrases(dict.fromkeys(texts), last_separator))


def join_identifiers(names: Iterable[str], last_separator: str = " and ") -> list[Text]:
    """Join `names` as monospace spans, the last two with `last_separator`."""
    return join_phrases(map(make_code, names), last_separator)


def quote_title(title: str) -> str:
    """Return `title` in typographic double quotes."""
    return f"“{title}”"


def join_titles_by_condition(pairs: Iterable[tuple[str, str]]) -> list[Text]:
    """Join the (condition, title) `pairs` as in: “a” and “b” (condition); “c” (another)."""
    groups = (
        f"{join_distinct(map(quote_title, titles))} ({condition})"
        for condition, titles in group_pairs(pairs).items()
    )
    return join_phrases(groups, "; ", "; ")


def capitalize_first(text: str) -> str:
    """Return `text` with its first character in upper case and the others unchanged."""
    return text[:1].upper() + text[1:]


def format_flip(row: Row) -> str:
    """Return "discrepancy=value" for `row`."""
    return f"{row['discrepancy']}={row['value']}"


def pivot_rows(rows: Iterable[Row], column: str, keys: Iterable[object]) -> list[Row | None]:
    """Return, for each of `keys`, the one of `rows` with that value in `column`, or None."""
    return list(map({row[column]: row for row in rows}.get, keys))


def group_pairs[K, V](pairs: Iterable[tuple[K, V]]) -> dict[K, list[V]]:
    """Return the values of the (key, value) `pairs` by key, in input order."""
    groups: dict[K, list[V]] = {}
    for key, value in pairs:
        groups.setdefault(key, []).append(value)
    return groups


def group_rows(rows: Iterable[Row], *columns: str) -> dict[Any, list[Row]]:
    """Group `rows` by the value of one of `columns`, or a tuple of several, in input order."""
    get_key = itemgetter(*columns)
    return group_pairs((get_key(row), row) for row in rows)
