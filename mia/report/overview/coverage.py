"""Which claims are judged on real data, and where each discrepancy is changed."""

from collections.abc import Sequence

from mia.report.document import Cell, Paragraph, Section, Text, build_section, make_bold, make_code
from mia.report.formatting import (
    CONSERVATIVE,
    MISSING,
    READING_TITLES,
    Row,
    format_count,
    get_outcome,
    group_pairs,
    group_rows,
    join_distinct,
    join_identifiers,
    join_phrases,
    quote_title,
)
from mia.report.glossary import OUTCOME_VERBS, describe_discrepancy
from mia.report.sections.comparison import build_reversals_table, build_verdicts_table
from mia.report.sections.findings import list_caveats
from mia.report.sections.lira import list_same_models_verdicts
from mia.report.sections.smoothings import find_agreeing_smoothings
from mia.report.sections.toggles import (
    get_untested_reason,
    is_reversal,
    summarize_effect,
    summarize_reversals,
)
from mia.report.setup_results import (
    SetupResults,
    build_labelled_table,
    drop_parent_claims,
    format_data_label,
    format_setup_names,
    get_parent_claim_id,
    list_flips,
    list_tested_claims,
    list_verdicts,
    merge_claim_titles,
)
from mia.study.discrepancies import READINGS, SMOOTHINGS, Discrepancy


def build_claims_section(setups: Sequence[SetupResults]) -> Section | None:
    """Return each claim's verdicts in those `setups` that use real data, or why it has none."""
    title, real = "The paper’s claims on real data", _select_real(setups)
    if not real:
        return build_section(title, Paragraph("No claim is judged on real data."))
    titles = merge_claim_titles(real)
    judged = {get_parent_claim_id(claim) for claim in list_tested_claims(real)}
    parent_ids = dict.fromkeys(map(get_parent_claim_id, titles))
    unjudged = [quote_title(titles[claim]) for claim in parent_ids if claim not in judged]
    summary: Text = [
        make_bold(f"Judged on real data: {len(judged)} of the {len(parent_ids)} claims."),
        f" Not judged: {join_distinct(unjudged)}." if unjudged else "",
        " A claim holds or fails if its 95% intervals show that, and is otherwise undecided.",
    ]
    caption = (
        f"The verdicts, counted over {format_count(len(real), 'setup')}. Each attack takes its "
        "best smoothing, the one with the highest AUC on the evaluation data. A star: in at least "
        "one of those setups, not all four smoothings give that verdict. Same models: R, D and "
        "LiRA all get the logit margin and the same training halves."
    )
    header = ["Claim", *READING_TITLES.values()]
    rows = [_build_claim_row(real, claim) for claim in drop_parent_claims(titles)]
    return build_section(
        title,
        Paragraph(summary),
        build_labelled_table("claims", caption, format_data_label(real), header, "pppp", rows),
        build_section("Each verdict, by setup", build_verdicts_table(real), folded=True),
    )


def _select_real(setups: Sequence[SetupResults]) -> list[SetupResults]:
    return [setup for setup in setups if not setup.facts.data.stand_in]


def _build_claim_row(setups: Sequence[SetupResults], claim: str) -> list[Cell]:
    """Return the title of `claim`, then its verdicts under each of `READING_TITLES`."""
    title = Cell(merge_claim_titles(setups)[claim], " ".join(list_caveats(setups, claim)))
    if by_reading := group_rows(list_verdicts(setups, claim), "reading"):
        groups = (by_reading.get(reading, []) for reading in READINGS)
        return [title, *map(_build_count_cell, (*groups, list_same_models_verdicts(setups, claim)))]
    rows = (row for setup in setups for row in setup.select_rows("claims", claim=claim))
    reasons = join_distinct((row["reason"].rstrip(".") for row in rows), "; ")
    return [title, Cell(make_bold("not judged"), reasons), Cell(MISSING), Cell()]


def _build_count_cell(rows: Sequence[Row]) -> Cell:
    """Return the number of `rows` with each outcome, and the setups in which the claim fails."""
    by_outcome = group_pairs((get_outcome(row), row) for row in rows)
    counts: list[Text] = []
    for outcome in filter(by_outcome.get, ("supported", CONSERVATIVE, "contradicted", "undecided")):
        group = by_outcome[outcome]
        # The comparison on the same models is stored for the best smoothing only.
        is_starred = outcome != "undecided" and any(
            "smoothing" in row and len(find_agreeing_smoothings(row)) < len(SMOOTHINGS)
            for row in group
        )
        text = f"{OUTCOME_VERBS[outcome].removeprefix('is ')} in {len(group)}"
        counts.append([make_bold(text) if outcome == "contradicted" else text, "*" * is_starred])
    failures = [row["setup"].label for row in by_outcome.get("contradicted", [])]
    detail = f"fails in {join_distinct(failures)}" if 0 < len(failures) < len(rows) else ""
    return Cell(join_phrases(counts, ", "), detail)


def build_discrepancies_section(setups: Sequence[SetupResults]) -> Section | None:
    """Return where `setups` change each discrepancy, and its strongest effect on real data."""
    if not setups:
        return None
    real = _select_real(setups)
    entries = {name: entry for setup in setups for name, entry in setup.discrepancies.items()}
    unchanged = [name for name in entries if not list_flips(setups, discrepancy=name)]
    summary: Text = [
        ["On real data: ", summarize_reversals(real), " "] if real else "",
        "To reverse is to turn a claim from holding to failing, or back, by a significant change.",
        [" Changed nowhere: ", join_identifiers(unchanged), "."] if unchanged else "",
    ]
    rows = [
        [
            Cell(make_code(name), describe_discrepancy(entry)),
            _build_effect_cell(real, name),
            _build_location_cell(setups, entry),
        ]
        for name, entry in entries.items()
    ]
    header = ["Discrepancy", "Strongest effect on real data", "Changed in"]
    caption = "Each discrepancy, changed alone from one of the readings."
    source = format_data_label(setups)
    return build_section(
        "The discrepancies",
        Paragraph(summary),
        build_labelled_table("discrepancies", caption, source, header, "ppp", rows),
        build_section(
            "Each reversal on real data, with its reading and smoothings",
            build_reversals_table(real),
            folded=True,
        ),
    )


def _build_effect_cell(setups: Sequence[SetupResults], name: str) -> Cell:
    titles, flips = merge_claim_titles(setups), list_flips(setups, discrepancy=name)
    by_claim = group_rows(filter(is_reversal, flips), "claim")
    claims = drop_parent_claims(filter(by_claim.get, titles))
    detail = "; ".join(quote_title(titles[claim]) for claim in claims)
    return Cell(summarize_effect(flips), detail, "reverses" if claims else "")


def _build_location_cell(setups: Sequence[SetupResults], entry: Discrepancy) -> Cell:
    """Return the `setups` that change `entry` and its values that none runs, or why none does."""
    changed = [setup for setup in setups if list_flips([setup], discrepancy=entry.id)]
    if not changed:
        reasons = (get_untested_reason(s, entry.id) for s in setups if entry.id in s.discrepancies)
        return Cell(make_bold("nowhere"), join_distinct(reasons, "; "))
    run_values = {value for setup in changed for value in setup.metadata.values[entry.id]}
    missing = [value for value in entry.values if value not in run_values]
    location = (format_setup_names(changed, setups) or changed[0].label).removeprefix(" in ")
    return Cell(
        location + ("" if _select_real(changed) else " (stand-in data only)"),
        ["not run: ", join_identifiers(missing)] if missing else "",
    )
