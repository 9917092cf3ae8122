"""Tables of the contrasts and changes that the verdict matrix summarises."""

from collections.abc import Iterable

from mia.report.document import Cell, Table, make_code
from mia.report.formatting import (
    CONSERVATIVE,
    MISSING,
    Row,
    build_estimate_cell,
    format_number,
    format_paper_value,
    group_rows,
    join_phrases,
    pivot_rows,
)
from mia.report.sections.cells import build_verdict_cell, format_tpr
from mia.report.sections.smoothings import describe_effect_smoothings
from mia.report.setup_results import EFFECTS, SetupResults, drop_parent_claims
from mia.study.discrepancies import READINGS, SMOOTHINGS


def build_claims_table(setup: SetupResults) -> Table | None:
    """Return each tested claim of `setup` with its verdicts and deciding contrasts."""
    rows = [_build_claim_row(setup, claim) for claim in drop_parent_claims(setup.tested_claims)]
    caption = "The verdicts. Each shows the quantity that decides it, with its 95% interval."
    if any(row[3].text for row in rows):
        caption += " The paper: the paper reading’s quantity, from the paper’s own figures."
    if any(row[4].text for row in rows):
        caption += (
            " Detectable: for each undecided verdict, the smallest distance from the bound that "
            "would be seen with 80% power."
        )
    header = ["Claim and what it needs", "Paper reading", "Code reading", "The paper", "Detectable"]
    return setup.build_table("claims", caption, header, "p", rows)


def _build_claim_row(setup: SetupResults, claim: str) -> list[Cell]:
    rows = setup.list_verdict_rows(claim)
    conditions = dict.fromkeys(
        f"{row['contrast']} {'<' if 'fpr_attack' in row else '>'} {row['bound']:zg}" for row in rows
    )
    detectable = (row["detectable"] for row in rows if row["verdict"] == "undecided")
    return [
        Cell(setup.claim_titles[claim], "; code reading: ".join(conditions).replace("> -", "> −")),
        *map(build_verdict_cell, pivot_rows(rows, "reading", READINGS)),
        Cell(format_paper_value(rows[0], signed=True).replace(MISSING, "")),
        Cell(join_phrases(map(format_number, detectable), " / ")),
    ]


def describe_flipped_verdicts(flip: Row) -> list[str]:
    """Return the verdicts before and after the `effects` row `flip`; a conservative has its TPR."""
    rows = {
        "verdict_before": flip["setup"].find_verdict(flip["claim"], flip["reading"]),
        "verdict_after": _find_flipped_row(flip) if "fpr_attack" in flip else None,
    }
    return [
        f"{CONSERVATIVE} ({format_tpr(row)})"
        if row and row.get("is_conservative")
        else flip[column]
        for column, row in rows.items()
    ]


def _find_flipped_row(flip: Row) -> Row | None:
    """Return the stored row of the claim in `flip` after the change, if there is one."""
    setup, claim, reading, name = (flip[c] for c in ("setup", "claim", "reading", "discrepancy"))
    if name == "smoothing_choice" and flip["value"] in SMOOTHINGS:
        return setup.find_verdict(claim, reading, flip["value"])
    values = setup.metadata.readings[reading] | {name: flip["value"]}
    row = (
        setup.find_grid_row("grid_claims", values, claim=claim)
        if name in setup.metadata.axes
        else None
    )
    return row or (setup.find_verdict(claim, reading) if flip["effect"] == "identical" else None)


def build_changes_table(
    setup: SetupResults, flips: Iterable[Row], name: str, caption: str
) -> Table | None:
    """Return `flips`, which are `effects` rows of `setup`, as a table with the stem `name`."""
    selected = [
        row
        for group in group_rows(flips, "reading", "discrepancy", "value").values()
        for row in group
        if row["claim"] in drop_parent_claims(other["claim"] for other in group)
    ]
    order = list(setup.discrepancies)
    selected.sort(key=lambda row: (order.index(row["discrepancy"]), row["reading"] != "paper"))
    caption += " The intervals of one claim’s changes hold jointly at 95%."
    header = ["Change", "Claim and quantity", "Effect", "Verdict", "Seen with"]
    return setup.build_table(name, caption, header, "ppccp", list(map(_build_change_row, selected)))


def _build_change_row(flip: Row) -> list[Cell]:
    before, after = describe_flipped_verdicts(flip)
    has_smoothings = flip["effect"] in EFFECTS[:2] and flip["discrepancy"] != "smoothing_choice"
    return [
        Cell(
            make_code(flip["discrepancy"]),
            ["to ", make_code(flip["value"]), f", from the {flip['reading']} reading"],
        ),
        Cell(flip["setup"].claim_titles[flip["claim"]], flip["contrast"]),
        build_estimate_cell(flip, "delta", signed=True),
        Cell(after, f"was {before}", flip["verdict_after"]),
        Cell(
            describe_effect_smoothings([flip]).removesuffix(" smoothing only")
            if has_smoothings
            else MISSING
        ),
    ]
