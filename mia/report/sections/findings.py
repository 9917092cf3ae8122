"""The findings on the paper's claims: which fail, which hold, and under which smoothings."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mia.report.document import Text, make_bold, make_code
from mia.report.formatting import (
    READING_PHRASES,
    SECOND_HAND_MARK,
    Row,
    capitalize_first,
    format_estimate,
    format_flip,
    format_paper_value,
    format_range,
    get_outcome,
    group_pairs,
    group_rows,
    join_distinct,
    join_titles_by_condition,
    quote_title,
)
from mia.report.glossary import D_ALPHA_CAVEAT, OUTCOME_VERBS
from mia.report.sections.cells import format_tpr
from mia.report.sections.lira import describe_same_models
from mia.report.sections.smoothings import (
    ALL_SMOOTHINGS,
    describe_effect_smoothings,
    find_agreeing_smoothings,
    format_smoothings,
    list_fixed_verdicts,
)
from mia.report.sections.toggles import has_opposite_verdicts, is_reading_value, is_reversal
from mia.report.setup_results import (
    FPR_CLAIM,
    LIRA_CLAIM,
    SetupResults,
    format_setup_names,
    get_parent_claim_id,
    is_against_paper,
    list_flips,
    list_tested_claims,
    list_verdicts,
    merge_claim_titles,
)
from mia.study.discrepancies import READINGS, SMOOTHINGS

_POPULATION_DEPENDENT_CLAIMS = ("r_beats_s_and_p", f"{FPR_CLAIM}:R")


class Finding(NamedTuple):
    """The report has `headline` and `evidence`; the terminal has `headline` if `is_prominent`."""

    headline: Text
    evidence: Text = ""
    is_prominent: bool = False


def list_findings(setups: Sequence[SetupResults]) -> list[Finding]:
    """Return the findings of `setups`: the claims that always hold, then one per other claim.

    Claims with opposite verdicts under the two readings precede those that fail, and those precede
    the rest. The comparison with LiRA always has a finding of its own.
    """
    outcomes = {
        claim: set(map(get_outcome, list_verdicts(setups, claim)))
        for claim in list_tested_claims(setups)
    }
    if not outcomes:
        return [Finding(_describe_no_verdicts(setups), is_prominent=True)]
    supported = [
        claim
        for claim in outcomes
        if outcomes[claim] == {"supported"} and get_parent_claim_id(claim) != LIRA_CLAIM
    ]
    others = sorted(
        (claim for claim in outcomes if claim not in supported),
        key=lambda claim: (
            not any(_is_disputed(setup, claim) for setup in setups),
            "contradicted" not in outcomes[claim],
        ),
    )
    findings = [_describe_claim(setups, claim) for claim in others]
    return [_describe_supported_claims(setups, supported), *findings] if supported else findings


def summarize_verdict_counts(setups: Sequence[SetupResults]) -> str:
    """Return how many claims of `setups` hold, and how many fail somewhere; "" without claims."""
    verdicts = [
        {row["verdict"] for row in list_verdicts(setups, claim)}
        for claim in list_tested_claims(setups)
    ]
    if not verdicts:
        return ""
    return (
        f"Claims tested: {len(verdicts)}. With the best smoothing, supported wherever tested: "
        f"{verdicts.count({'supported'})}; contradicted under a reading: "
        f"{sum('contradicted' in claim_verdicts for claim_verdicts in verdicts)}."
    )


def _describe_no_verdicts(setups: Sequence[SetupResults]) -> str:
    if any(setup.is_voided for setup in setups):
        return "No verdict is given, because the run is invalid. Its AUCs are for diagnosis only."
    return "No claim could be tested with the models at hand."


def _is_disputed(setup: SetupResults, claim: str) -> bool:
    return setup.get_verdicts(claim) == {"supported", "contradicted"}


def _describe_claim(setups: Sequence[SetupResults], claim: str) -> Finding:
    predicate = _describe_verdicts(setups, claim)
    if same_models := describe_same_models(setups, claim):
        predicate = f"{same_models}. With each reading’s own models and signals, it {predicate}"
    evidence: Text = (
        [_describe_contrasts(setups[0], claim), _describe_reversing_flip(setups[0], claim)]
        if len(setups) == 1
        else ""
    )
    return Finding(
        [make_bold(quote_title(merge_claim_titles(setups)[claim])), f" {predicate}."],
        [evidence, *(f" {caveat}" for caveat in list_caveats(setups, claim))],
        is_prominent=any("contradicted" in setup.get_verdicts(claim) for setup in setups),
    )


def _describe_verdicts(setups: Sequence[SetupResults], claim: str) -> str:
    """Return a predicate, such as "holds under both readings (all four smoothings)"."""
    rows = list_verdicts(setups, claim)
    decided = [row for row in rows if row["verdict"] != "undecided"]
    # With several setups, the table of verdicts says where a claim is undecided.
    is_abridged = len(setups) > 1 and 0 < len(decided) < len(rows)
    groups = group_pairs(
        ((row["reading"], get_outcome(row)), row) for row in (decided if is_abridged else rows)
    )
    readings_by_clause = group_pairs(
        (
            (verb, format_setup_names([r["setup"] for r in group], setups), _describe_scope(group)),
            reading,
        )
        for reading in READINGS
        for outcome, verb in OUTCOME_VERBS.items()
        if (group := groups.get((reading, outcome)))
    )
    clauses = [
        f"{verb} {'under both readings' if len(readings) > 1 else READING_PHRASES[readings[0]]}"
        f"{location} ({scope})"
        for (verb, location, scope), readings in readings_by_clause.items()
    ]
    is_always_tested = len(rows) == len(READINGS) * len(setups)
    remainder = "is otherwise undecided" + ("" if is_always_tested else " or not tested")
    clauses += [remainder] * is_abridged
    return (" and " if len(clauses) < 3 else "; ").join(clauses)


def _describe_scope(rows: Sequence[Row]) -> str:
    """Name the smoothings that give the outcome in all `rows`; for an FPR, add its range."""
    fixed_rows = [fixed for row in rows for fixed in list_fixed_verdicts(row)]
    agreeing = set(SMOOTHINGS).intersection(*map(find_agreeing_smoothings, rows))
    smoothings = format_smoothings(agreeing)
    others = list(_describe_other_outcomes(rows[0])) if len(rows) == 1 else []
    if len(rows) > 1 and smoothings != ALL_SMOOTHINGS:
        smoothings = (
            f"always with {smoothings.removesuffix(' only')}, not always otherwise"
            if agreeing
            else "not always with any one smoothing"
        )
    elif others and rows[0]["verdict"] == "undecided":
        smoothings = f"by smoothing: {others.pop(0)}"
    parts = [smoothings, format_tpr(*rows) if rows[0].get("is_conservative") else "", *others]
    if "fpr_attack" in rows[0] and fixed_rows:
        parts.append(f"FPR {format_range(row['estimate'] for row in fixed_rows)} over the four")
    return "; ".join(filter(None, parts))


def _describe_other_outcomes(best: Row) -> Iterator[str]:
    """Yield a phrase per decided outcome that a fixed smoothing gives, and the row `best` not."""
    for outcome, verb in OUTCOME_VERBS.items():
        rows = [row for row in list_fixed_verdicts(best) if get_outcome(row) == outcome]
        if rows and outcome not in ("undecided", get_outcome(best)):
            phrase = f"{verb} with {join_distinct(row['smoothing'] for row in rows)}"
            yield f"{phrase}, {format_tpr(*rows)}" if rows[0].get("is_conservative") else phrase


def _describe_contrasts(setup: SetupResults, claim: str) -> str:
    """Return the deciding contrast of `claim` under each reading, with any bound other than 0."""
    return "".join(
        f" {capitalize_first(contrast)} is "
        + " and ".join(f"{format_estimate(r, signed=True)} ({r['reading']} reading)" for r in rows)
        + (f", against a bound of {bound:g}.".replace("-", "−") if bound else ".")
        for (contrast, bound), rows in group_rows(
            setup.list_verdict_rows(claim), "contrast", "bound"
        ).items()
    )


def _describe_reversing_flip(setup: SetupResults, claim: str) -> Text:
    """Return the most relevant single change that gives `claim` the opposite verdict."""
    flip = min(
        filter(has_opposite_verdicts, list_flips([setup], claim=claim)),
        key=lambda row: (
            not is_reversal(row),
            not is_reading_value(row),
            describe_effect_smoothings([row]) != ALL_SMOOTHINGS,
            row["reading"] != "paper",
            -abs(row["delta"]),
        ),
        default=None,
    )
    if not flip:
        return " No single change reverses it." if _is_disputed(setup, claim) else ""
    deciding = {row["contrast"] for row in setup.list_verdict_rows(claim)}
    quantity = "" if deciding == {flip["contrast"]} else f" in {flip['contrast']}"
    change = f"change{quantity} of {format_estimate(flip, 'delta', signed=True)}"
    smoothings = describe_effect_smoothings([flip])
    return [
        f" From the {flip['reading']} reading, ",
        make_code(format_flip(flip)),
        "" if is_reading_value(flip) else ", which neither reading takes,",
        f" alone reverses it, with a {change}"
        + ("." if flip["discrepancy"] == "smoothing_choice" else f" ({smoothings}).")
        if is_reversal(flip)
        else f" turns {flip['verdict_before']} into {flip['verdict_after']}, but the {change} is "
        "not significant, so that is inconclusive.",
    ]


def list_caveats(setups: Sequence[SetupResults], claim: str) -> list[str]:
    """Return the distinct sentences that qualify the verdicts of `setups` on `claim`."""
    setups_by_caveat = group_pairs(
        (caveat, row["setup"])
        for row in list_verdicts(setups, claim)
        for caveat in _iter_caveats(row)
    )
    return [
        caveat.replace("{location}", format_setup_names(subset, setups))
        for caveat, subset in setups_by_caveat.items()
    ]


def _iter_caveats(row: Row) -> Iterator[str]:
    """Yield the caveats on the `claims` row `row`. "{location}" stands for the setups' names."""
    setup, claim, paper_setup = row["setup"], row["claim"], row["setup"].paper_setup
    operands = set(re.findall(r"\((\w+)", row["contrast"]))
    if row["reading"] == "paper" and setup.model_count_warning and operands > {"D"}:
        yield "Under the paper reading{location}, D and R have different numbers of models."
    if row["verdict"] != "contradicted":
        return
    if paper_setup and is_against_paper(row):
        paper_text = format_paper_value(row, signed=True).replace(SECOND_HAND_MARK, ", second-hand")
        yield (
            f"The paper’s own table for {paper_setup.title} also goes against the claim "
            f"({paper_text}), so that failure reproduces the paper."
        )
    if get_parent_claim_id(claim) == LIRA_CLAIM and not (paper_setup and paper_setup.released):
        yield "The paper’s evidence is from CIFAR10 IV, which a failure elsewhere does not refute."
    if claim == f"{FPR_CLAIM}:D":
        yield D_ALPHA_CAVEAT
    if (
        row["reading"] == "paper"
        and setup.population_warning
        and claim in _POPULATION_DEPENDENT_CLAIMS
    ):
        yield "The failure{location} may be due to the small population."


def _describe_supported_claims(setups: Sequence[SetupResults], claims: Sequence[str]) -> Finding:
    """Return the finding that lists `claims`, which hold wherever `setups` test them."""
    titles, pairs = merge_claim_titles(setups), []
    for claim in claims:
        rows = list_verdicts(setups, claim)
        readings = group_rows(rows, "reading")
        limit = f"tested {READING_PHRASES[min(readings)]} only; " if len(readings) == 1 else ""
        pairs.append((limit + _describe_scope(rows), titles[claim]))
    label = "Holds under both readings" + (", wherever tested:" if len(setups) > 1 else ":")
    caveats = dict.fromkeys(f" {text}" for claim in claims for text in list_caveats(setups, claim))
    return Finding([make_bold(label), " ", join_titles_by_condition(pairs), "."], [*caveats])
