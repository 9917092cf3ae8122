"""Why the readings differ: Shapley values, steps, interactions and minimal reversing sets."""

from collections import Counter
from collections.abc import Sequence
from math import isfinite

from mia.report.document import (
    Block,
    Cell,
    Paragraph,
    Table,
    Text,
    build_section,
    make_bold,
    make_code,
)
from mia.report.formatting import (
    MISSING,
    READING_TITLES,
    Row,
    build_estimate_cell,
    format_count,
    format_number,
    get_attack_title,
    group_rows,
    join_phrases,
    pivot_rows,
)
from mia.report.setup_results import SetupResults, drop_parent_claims
from mia.study.discrepancies import READINGS

_STEP_TITLES = {
    "halving": "Halving the count",
    "sharing": "Sharing the target’s data",
    "record": "Training on the record",
}
_OVERTURN_CAVEATS = {
    "inconclusive": "; inconclusive, as the change is not significant",
    "not_tested": "; the change’s significance is not stored",
}
_MAX_FLIP_SETS = 3
_MAX_INTERACTIONS = 12


def _build_overturn_table(setup: SetupResults) -> Table | None:
    has_flip_set = {
        claim: any(row["size"] for row in rows)
        for claim in drop_parent_claims(setup.tested_claims)
        if (rows := setup.select_rows("overturn", claim=claim))
    }
    cells = [
        [
            Cell(setup.claim_titles[claim]),
            *(_build_overturn_cell(setup, claim, reading) for reading in READINGS),
        ]
        for claim in filter(has_flip_set.get, has_flip_set)
    ]
    caption = (
        "The fewest changes that give the opposite verdict. From undecided, any verdict counts. "
        "The sets are picked from every single change and, where a claim needs no further models, "
        "every combination of toggles, so read them as leads and not as tests."
    )
    if robust_count := len(has_flip_set) - len(cells):
        caption += f" No set was found for {format_count(robust_count, 'other conclusion')}."
    header = ["Claim", "From the paper reading", "From the code reading"]
    return setup.build_table("overturn", caption, header, "ppp", cells)


def _build_overturn_cell(setup: SetupResults, claim: str, reading: str) -> Cell:
    rows = setup.select_rows("overturn", claim=claim, reading=reading)
    if not (rows and rows[0]["size"]):
        return Cell("none found" if rows else MISSING)
    flip_sets: list[Text] = [
        join_phrases(map(make_code, row["flips"].split()), " + ", " + ") for row in rows
    ]
    if len(flip_sets) > _MAX_FLIP_SETS:
        flip_sets[_MAX_FLIP_SETS - 1 :] = [f"{len(flip_sets) - _MAX_FLIP_SETS + 1} other sets"]
    new_verdicts = " or ".join(group_rows(rows, "becomes"))
    detail = (
        f"{rows[0]['verdict']} becomes {new_verdicts}{_OVERTURN_CAVEATS.get(rows[0]['effect'], '')}"
    )
    return Cell(join_phrases(flip_sets, ", or ", ", or "), detail)


def _build_subject_cell(row: Row) -> Cell:
    if title := row["setup"].claim_titles.get(row["subject"]):
        return Cell(title, row["contrast"])
    return Cell(f"AUC of {get_attack_title(row['subject'])}")


def _build_shapley_row(rows: Sequence[Row], toggles: Sequence[str]) -> list[Cell]:
    """Return the table row of one subject's `attribution` `rows`, with a cell per toggle."""
    largest = _find_largest_share(rows)
    texts = {r["discrepancy"]: format_number(r["share"], signed=True) for r in rows if r["share"]}
    return [
        _build_subject_cell(rows[0]),
        Cell(format_number(rows[0]["gap"], signed=True)),
        *(
            Cell(make_bold(texts[name]), status="shifts")
            if name == largest
            else Cell(texts.get(name, "0"))
            for name in toggles
        ),
    ]


def _find_largest_share(rows: Sequence[Row]) -> str:
    return max(rows, key=lambda row: abs(row["share"]))["discrepancy"]


def _build_shapley_table(setup: SetupResults) -> Table | None:
    nonzero = [
        row
        for row in setup.select_rows("attribution")
        if isfinite(row["share"]) and round(row["share"], 4)
    ]
    subjects = drop_parent_claims(row["subject"] for row in nonzero)
    used = {row["discrepancy"] for row in nonzero if row["subject"] in subjects}
    names = [name for name in setup.discrepancies if name in used]
    rows = [
        _build_shapley_row(setup.select_rows("attribution", subject=subject), names)
        for subject in subjects
    ]
    caption = (
        "The gap between the readings, split over the toggles. The gap is code less paper. Shares "
        "are Shapley values, which sum to the gap and have no intervals; the largest is in bold. "
        "Toggles with no share are left out."
    )
    header: list[Text] = ["Claim or attack", "Gap", *map(make_code, names)]
    return setup.build_table("attribution", caption, header, "p", rows)


def _build_interactions_table(setup: SetupResults) -> Table | None:
    measured = setup.select_rows("interactions")
    significant = [row for row in measured if row["low"] > 0 or row["high"] < 0]
    subjects = drop_parent_claims(row["subject"] for row in significant)
    largest = sorted(
        (row for row in significant if row["subject"] in subjects), key=lambda r: -abs(r["delta"])
    )
    rows = [
        [
            _build_subject_cell(row),
            Cell([make_code(row["first"]), " × ", make_code(row["second"])]),
            build_estimate_cell(row, "delta", signed=True),
        ]
        for row in largest[:_MAX_INTERACTIONS]
    ]
    caption = (
        "The largest interactions. Each is what moving two toggles to the code’s values adds to "
        f"moving each alone. The interval excludes 0 for {len(significant)} of the "
        f"{len(measured)} measured."
    )
    header = ["Claim or attack", "Toggles", "Interaction"]
    return setup.build_table("interactions", caption, header, "plc", rows)


def _build_steps_table(setup: SetupResults) -> Table | None:
    rows = [
        [
            Cell(attack),
            Cell(READING_TITLES[reading]),
            *(
                build_estimate_cell(row, "delta", signed=True)
                for row in pivot_rows(step_rows, "step", _STEP_TITLES)
            ),
        ]
        for (attack, reading), step_rows in group_rows(
            setup.select_rows("split_steps"), "attack", "reading"
        ).items()
    ]
    caption = (
        "The three things that reference_split changes, apart. Each step’s change in AUC on the "
        "way from population data (disjoint) to pooled IN and OUT models (keep_mask_pooled); a "
        "row’s intervals hold jointly at 95%."
    )
    header = ["Attack", "Other toggles", *_STEP_TITLES.values()]
    return setup.build_table("split-steps", caption, header, "ll", rows)


def _describe_largest_shapley_values(setup: SetupResults) -> Paragraph | None:
    toggle_counts = Counter(
        _find_largest_share(rows)
        for claim in drop_parent_claims(setup.tested_claims)
        if (rows := setup.select_rows("attribution", subject=claim))
        and len(setup.get_verdicts(claim)) > 1
    )
    if not toggle_counts:
        return None
    parts: list[Text] = [
        [make_code(name), f" in {claim_count} of them"]
        for name, claim_count in toggle_counts.most_common()
    ]
    differing = format_count(toggle_counts.total(), "conclusion")
    opening = f"The readings’ verdicts differ on {differing} in this table. The largest share"
    return Paragraph([opening, " of the gap belongs to ", join_phrases(parts), "."])


def build_attribution_blocks(setup: SetupResults) -> list[Block | None]:
    """Return the blocks that attribute the gap between the readings of `setup` to toggles."""
    return [
        _describe_largest_shapley_values(setup),
        _build_shapley_table(setup),
        _build_steps_table(setup),
        build_section(
            "Interactions between toggles", _build_interactions_table(setup), folded=True
        ),
        build_section(
            "The fewest changes that overturn each claim", _build_overturn_table(setup), folded=True
        ),
    ]
