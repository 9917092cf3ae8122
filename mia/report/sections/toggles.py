"""What each toggle is, and which conclusions it and the other discrepancies change."""

from collections.abc import Sequence

from mia.report.document import Text, make_bold, make_code
from mia.report.formatting import (
    Row,
    format_count,
    group_rows,
    join_distinct,
    join_identifiers,
    join_titles_by_condition,
    quote_title,
)
from mia.report.glossary import describe_discrepancy, describe_value
from mia.report.sections.smoothings import ALL_SMOOTHINGS, describe_effect_smoothings
from mia.report.setup_results import (
    SetupResults,
    drop_parent_claims,
    list_flips,
    merge_claim_titles,
)
from mia.study.discrepancies import READINGS, Discrepancy

# From the strongest effect to the weakest.
_EFFECT_SUMMARIES = {
    "reverses": "reverses {}",
    "unsettles": "moves {} to or from undecided",
    "inconclusive": "inconclusive",
}
_HYPOTHETICAL = "at a value that neither reading takes"


def list_toggles(setup: SetupResults) -> list[Discrepancy]:
    """Return the discrepancies of `setup` that have the role of a toggle."""
    return [entry for entry in setup.discrepancies.values() if entry.role == "toggle"]


def define_toggles(setups: Sequence[SetupResults]) -> list[Text]:
    """Return one line per toggle: its meaning, its values under both readings and its effect."""
    return [
        [
            make_code(entry.id),
            f": {describe_discrepancy(entry)}. ",
            _describe_reading_values(setups, entry),
            make_bold("Effect:"),
            f" {summarize_effect(list_flips(setups, discrepancy=entry.id))}.",
        ]
        for entry in list_toggles(setups[0])
    ]


def summarize_effect(flips: Sequence[Row]) -> str:
    """Return the strongest effect among `flips`, all of one discrepancy, in a few words."""
    by_effect = group_rows(flips, "effect")
    for effect, template in _EFFECT_SUMMARIES.items():
        if rows := by_effect.get(effect):
            claims = drop_parent_claims(row["claim"] for row in rows)
            qualifier = "" if any(map(is_reading_value, rows)) else f" (only {_HYPOTHETICAL})"
            return template.format(format_count(len(claims), "conclusion")) + qualifier
    return "no conclusion changes" if flips else "not tested"


def _describe_reading_values(setups: Sequence[SetupResults], entry: Discrepancy) -> Text:
    def describe_reading_value(setup: SetupResults, reading: str) -> str:
        if entry.id == "n_models":
            return setup.format_scale(reading, "models")
        return describe_value(entry, setup.metadata.readings[reading][entry.id])

    paper_text, code_text = (
        f" {join_distinct((describe_reading_value(setup, reading) for setup in setups), ' or ')}. "
        for reading in READINGS
    )
    if paper_text == code_text:
        return [make_bold("Both readings:"), paper_text]
    return [make_bold("Paper reading:"), paper_text, make_bold("Code reading:"), code_text]


def is_reversal(flip: Row) -> bool:
    """Return whether the `effects` row `flip` reverses a verdict by a significant change."""
    return flip["effect"] == "reverses"


def has_opposite_verdicts(flip: Row) -> bool:
    """Return whether one side of the `effects` row `flip` is supported, and one contradicted."""
    return {flip["verdict_before"], flip["verdict_after"]} == {"supported", "contradicted"}


def is_reading_value(flip: Row) -> bool:
    """Return whether the paper or the code reading takes the value of `flip`."""
    setup, name = flip["setup"], flip["discrepancy"]
    reading_values = (reading[name] for reading in setup.metadata.readings.values())
    return flip["value"] in {*setup.discrepancies[name].readings.values(), *reading_values}


def summarize_reversals(setups: Sequence[SetupResults]) -> Text:
    """Return the sentence on which discrepancies reverse a conclusion in any of `setups`."""
    if not (flips := list_flips(setups)):
        return make_bold("No discrepancy could be tested with the models at hand.")
    tested = format_count(len(group_rows(flips, "discrepancy")), "discrepancy", "discrepancies")
    if not (reversing := group_rows(filter(is_reversal, flips), "discrepancy")):
        inconclusive_count = len(list_flips(setups, effect="inconclusive"))
        caveat = (
            f" That does not clear them: {inconclusive_count:,} of {len(flips):,} effects are "
            "inconclusive."
        )
        opening = f"None of the {tested} tested is seen to reverse a conclusion on its own."
        return [make_bold(opening), caveat if inconclusive_count else ""]
    names = sorted(reversing, key=lambda name: -len(group_rows(reversing[name], "claim")))
    verb = "reverses" if len(names) == 1 else "reverse"
    qualifier = " in at least one setup" if len(setups) > 1 else ""
    opening = f"Of the {tested} tested, {len(names)} {verb} a conclusion{qualifier}:"
    return [make_bold(opening), " ", join_identifiers(names), "."]


def describe_toggles(setups: Sequence[SetupResults]) -> list[Text]:
    """Return one sentence per toggle on what it does to the conclusions of `setups`."""
    return [
        [make_code(entry.id), " ", _describe_effect(setups, entry.id)]
        for entry in list_toggles(setups[0])
    ]


def describe_other_discrepancies(setups: Sequence[SetupResults]) -> list[Text]:
    """Return one sentence per discrepancy that is no toggle and reverses a conclusion."""
    return [
        [make_code(name), f" ({describe_discrepancy(entry)}) ", _describe_effect(setups, name)]
        for name, entry in setups[0].discrepancies.items()
        if entry.role != "toggle" and list_flips(setups, discrepancy=name, effect="reverses")
    ]


def _describe_effect(setups: Sequence[SetupResults], name: str) -> Text:
    """Return the predicate for the strongest effect of the discrepancy `name` in `setups`."""
    if not (flips := list_flips(setups, discrepancy=name)):
        return [make_bold("was not tested:"), f" {get_untested_reason(setups[0], name)}."]
    by_effect = group_rows(flips, "effect")
    if reversals := by_effect.get("reverses"):
        return [make_bold("reverses"), " ", _list_claims(setups, reversals), "."]
    if unsettled := by_effect.get("unsettles"):
        return [
            "is not seen to reverse a conclusion, but ",
            make_bold("moves a verdict to or from undecided:"),
            [" ", _list_claims(setups, unsettled), "."],
        ]
    if flip := next(filter(has_opposite_verdicts, flips), None):
        return [
            make_bold("is inconclusive:"),
            f" {quote_title(merge_claim_titles(setups)[flip['claim']])} goes from "
            f"{flip['verdict_before']} to {flip['verdict_after']}, but the change is not "
            "significant.",
        ]
    if inconclusive := by_effect.get("inconclusive"):
        return [
            make_bold("is inconclusive:"),
            f" it is not seen to change a conclusion, but {len(inconclusive)} of its "
            f"{format_count(len(flips), 'effect')} may be more than negligible.",
        ]
    shifts = ", though it shifts an estimate" if "shifts" in by_effect else ""
    is_borderline = any(row["verdict_before"] != row["verdict_after"] for row in flips)
    exception = ", apart from a borderline verdict" if is_borderline else ""
    return [make_bold("changes no conclusion"), f"{exception}{shifts}."]


def _list_claims(setups: Sequence[SetupResults], flips: Sequence[Row]) -> Text:
    """List the claims that `flips` change. Claims with the same conditions share them."""
    titles, by_claim = merge_claim_titles(setups), group_rows(flips, "claim")
    return join_titles_by_condition(
        (_describe_conditions(by_claim[claim], is_one_setup=len(setups) == 1), titles[claim])
        for claim in drop_parent_claims(filter(by_claim.get, titles))
    )


def _describe_conditions(flips: Sequence[Row], *, is_one_setup: bool) -> str:
    """Name the reading, values and smoothings to which `flips`, all of one claim, are limited.

    For several setups, the table of reversals names the smoothings of each.
    """
    smoothings = list(map(describe_effect_smoothings, group_rows(flips, "setup").values()))
    readings = group_rows(flips, "reading")
    parts = [] if any(map(is_reading_value, flips)) else [_HYPOTHETICAL]
    if is_one_setup:
        parts += [f"from the {min(readings)} reading"] * (len(readings) == 1) + smoothings
    elif flips[0]["discrepancy"] == "smoothing_choice":
        parts.append("in at least one setup")
    elif ALL_SMOOTHINGS in smoothings:
        parts.append(f"{ALL_SMOOTHINGS} in at least one setup")
    else:
        parts.append("with some smoothings only")
    return "; ".join(parts)


def get_untested_reason(setup: SetupResults, name: str) -> str:
    """Return why no change of the discrepancy `name` was measured in `setup`."""
    rows = setup.select_rows("effects", discrepancy=name, smoothing="best", reading="paper")
    # A `not_applicable` row may only say that the discrepancy cannot affect its own claim.
    rows = sorted(rows, key=lambda row: row["effect"] != "not_tested")
    reasons = (r["reason"] for r in rows if r["claim"] in setup.tested_claims and r["reason"])
    has_one_value = len(setup.metadata.values[name]) == 1
    default = (
        "only one of its values was run"
        if has_one_value
        else "no claim that it affects could be tested"
    )
    return next(reasons, default).rstrip(".")
