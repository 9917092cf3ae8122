"""The verdict matrix: claims by discrepancies, flipped from each reading."""

from collections.abc import Iterator
from functools import partial
from math import isfinite

from mia.report.document import (
    Block,
    Cell,
    Figure,
    ItemList,
    Matrix,
    Paragraph,
    Text,
    build_section,
    make_code,
)
from mia.report.figures.verdict_matrix import plot_verdict_matrix
from mia.report.formatting import (
    AGAINST_PAPER_MARK,
    READING_PHRASES,
    Row,
    format_count,
    format_estimate,
    format_footnotes,
    format_number,
    format_paper_value,
    get_outcome,
    group_pairs,
    group_rows,
    humanize_identifier,
    join_phrases,
    quote_title,
)
from mia.report.glossary import EFFECT_TITLES, describe_discrepancy
from mia.report.sections.cells import append_tpr, format_tpr, format_verdict
from mia.report.sections.smoothings import (
    ALL_SMOOTHINGS,
    describe_effect_smoothings,
    find_agreeing_smoothings,
    format_smoothings,
    format_starred_verdict,
    list_fixed_effects,
)
from mia.report.sections.verdict_tables import describe_flipped_verdicts
from mia.report.setup_results import (
    EFFECTS,
    UNMEASURED_EFFECTS,
    SetupResults,
    drop_parent_claims,
    get_parent_claim_id,
    list_flips,
)
from mia.study.discrepancies import READINGS

_LEGEND = (
    ("reverses", "!!", "reverses the verdict"),
    ("unsettles", "!", "moves it to or from undecided"),
    ("shifts", "↑↓", "raises or lowers its estimate"),
    ("inconclusive", "?", "inconclusive"),
    ("negligible", "≈", "negligible"),
    ("identical", "=", "identical"),
    ("not_tested", "–", "not tested"),
    ("not_tested", "*", "depends on the smoothing"),
)


def build_verdict_matrix(setup: SetupResults) -> Matrix | None:
    """Return the matrix of `setup`, or None if it has no tested claim."""
    columns = {
        reading: [
            n for n in setup.discrepancies if list_flips([setup], reading=reading, discrepancy=n)
        ]
        for reading in READINGS
    }
    rows = [_build_row(setup, claim, columns) for claim in setup.tested_claims]
    header: list[Text] = ["Claim"]
    for names in columns.values():
        header += ["Verdict", *map(make_code, names)]
    caption = (
        "Claims by discrepancies. Each claim’s verdict under a reading, and what changing one "
        "discrepancy alone does to it. "
        "A cell shows the strongest effect among the discrepancy’s values, and is blank where the "
        "discrepancy cannot affect the claim. A change is negligible if its interval is within "
        f"{setup.facts.margins.auc:g} AUC, or a factor of {setup.facts.margins.rate:g} for a rate."
        f"{_describe_conservative_tprs(setup)}"
    )
    align = "p" + "".join("l" + "c" * len(names) for names in columns.values())
    if not (table := setup.build_table("matrix", caption, header, align, rows)):
        return None
    panels = [(f"From the {reading} reading", 1 + len(names)) for reading, names in columns.items()]
    mark = ("not_tested", AGAINST_PAPER_MARK, "the paper’s own table goes against it")
    legend = [*_LEGEND, mark] if AGAINST_PAPER_MARK in table.caption else _LEGEND
    plot = partial(plot_verdict_matrix, table, panels, legend, setup.source_label)
    return Matrix(table, Figure(table.name, table.caption, plot), panels, _LEGEND)


def _build_row(setup: SetupResults, claim: str, columns: dict[str, list[str]]) -> list[Cell]:
    """Return the cells of `claim`; `columns` has the discrepancies of each reading."""
    is_part = ":" in claim and get_parent_claim_id(claim) in setup.tested_claims
    cells = [Cell(setup.claim_titles[claim], status="part" if is_part else "")]
    for reading, names in columns.items():
        effects = (_build_effect_button(setup, claim, reading, name) for name in names)
        cells += [_build_verdict_button(setup, claim, reading), *effects]
    return cells


def build_column_definitions(setup: SetupResults) -> Paragraph | None:
    """Return the meaning of each column of the matrix that is no toggle, or None without one."""
    definitions: list[Text] = [
        [make_code(name), f": {describe_discrepancy(entry)}"]
        for name, entry in setup.discrepancies.items()
        if entry.role != "toggle" and list_flips([setup], discrepancy=name)
    ]
    text: Text = [
        "Beside the toggles, the columns are ",
        join_phrases(definitions, "; ", "; "),
        ".",
    ]
    return Paragraph(text, "aside") if definitions else None


def _describe_conservative_tprs(setup: SetupResults) -> str:
    tprs = "; ".join(
        f"{row['fpr_attack']} has {format_tpr(row)} {READING_PHRASES[row['reading']]}"
        for claim in drop_parent_claims(setup.tested_claims)
        for row in setup.list_verdict_rows(claim)
        if row.get("is_conservative")
    )
    return tprs and f" Of the conservative thresholds, {tprs}."


def _build_verdict_button(setup: SetupResults, name: str, reading: str) -> Cell:
    row, claim = setup.find_verdict(name, reading), setup.get_claim(name)
    if row is None:
        return Cell(format_verdict(row), status="not_tested")
    contrast_lines = [
        (c["verdict"], humanize_identifier(get_outcome(c)), _describe_contrast(c))
        for c in setup.select_rows("contrasts", claim=name, reading=reading) or [row]
    ]
    remarks = [
        f"The verdict is given by: {format_smoothings(find_agreeing_smoothings(row))}.",
        f"An effect of {format_number(row['detectable'])} would have been seen with 80% power."
        if row["verdict"] == "undecided" and isfinite(row["detectable"])
        else "",
        format_footnotes(format_verdict(row) + "".join(map("".join, contrast_lines))),
    ]
    dialog = (
        f"{quote_title(setup.claim_titles[name])} is {get_outcome(row)} {READING_PHRASES[reading]}",
        None,
        ("", "", f"Claimed in the paper at {claim.where}. {claim.judged}"),
        *contrast_lines,
        *(("", "", remark) for remark in remarks if remark),
    )
    return Cell(format_starred_verdict(row), status=row["verdict"], dialog_content=dialog)


def _describe_contrast(row: Row) -> str:
    paper = (
        f" The paper has {format_paper_value(row, signed=True)}."
        if isfinite(row["paper_value"])
        else ""
    )
    return (
        f"{row['contrast']} is {append_tpr(format_estimate(row, signed=True), row)} on "
        f"{format_count(row['targets'], 'target')}; the claim needs "
        f"{'less' if 'fpr_attack' in row else 'more'} than {format_number(row['bound'])}.{paper}"
    )


def _get_effect_sort_key(row: Row) -> tuple[int, float]:
    size = abs(row["delta"]) if isfinite(row["delta"]) else 0
    return (*EFFECTS, *UNMEASURED_EFFECTS).index(row["effect"]), -size


def _build_effect_button(setup: SetupResults, claim: str, reading: str, name: str) -> Cell:
    rows = setup.select_rows(
        "effects", claim=claim, reading=reading, smoothing="best", discrepancy=name
    )
    rows = sorted(
        (row for row in rows if row["effect"] != "not_applicable"), key=_get_effect_sort_key
    )
    if not rows:
        return Cell()
    effect = rows[0]["effect"]
    sign = next(sign for status, sign, _ in _LEGEND if status == effect)
    if effect == "shifts":
        sign = "↑" if rows[0]["delta"] > 0 else "↓"
    strongest = [row for row in rows if row["effect"] == effect]
    marked = any(row["smoothing_matters"] for row in rows) or (
        effect in EFFECTS[:2] and describe_effect_smoothings(strongest) != ALL_SMOOTHINGS
    )
    dialog = (
        f"{name} and {quote_title(setup.claim_titles[claim])}, from the {reading} reading",
        f"entry-{name}",
        *((row["effect"], _get_effect_title(row), _describe_flip(row)) for row in rows),
    )
    return Cell(sign + ("*" if marked else ""), status=effect, dialog_content=dialog)


def _describe_flip(row: Row) -> str:
    start = row["setup"].metadata.readings[row["reading"]][row["discrepancy"]]
    transition = f"From {start} to {row['value']}" if row["value"] else f"From {start}"
    if row["effect"] == "not_tested":
        return f"{transition}: {row['reason'].rstrip('.')}."
    before, after = describe_flipped_verdicts(row)
    verdict = f"stays {before}" if before == after else f"goes from {before} to {after}"
    sentence = (
        f"{transition}, {row['contrast']} moves by {format_estimate(row, 'delta', signed=True)}; "
        f"a change within {format_number(row['margin'])} is negligible. The claim {verdict}."
    )
    fixed_rows = [fixed for fixed in list_fixed_effects(row) if fixed["effect"] in EFFECTS]
    if any(fixed["effect"] != row["effect"] for fixed in fixed_rows):
        effects = (f"{fixed['smoothing']}, {_get_effect_title(fixed)}" for fixed in fixed_rows)
        sentence += f" By smoothing: {'; '.join(effects)}."
    return sentence


def _get_effect_title(row: Row) -> str:
    return EFFECT_TITLES.get(row["effect"], humanize_identifier(row["effect"]))


def build_not_tested_section(setup: SetupResults) -> Block | None:
    """Return the claims and flips of `setup` that the matrix omits, with their reasons."""
    rows = setup.select_rows("claims", reading="paper", smoothing="best", verdict="not_tested")
    skipped = group_rows(rows, "claim")
    claims: list[tuple[str, Text]] = [
        (row["reason"], quote_title(setup.claim_titles[row["claim"]]))
        for row in rows
        if ":" not in row["claim"] or get_parent_claim_id(row["claim"]) not in skipped
    ]
    flips = list(dict.fromkeys(_iter_untested_flips(setup)))
    items: list[Text] = [
        [join_phrases(names), f": {reason.rstrip('.')}."]
        for pairs in (claims, flips)
        for reason, names in group_pairs(pairs).items()
    ]
    counts = {"claim": len(claims), "change": len(flips)}
    title = f"Not tested: {' and '.join(format_count(n, noun) for noun, n in counts.items() if n)}"
    is_shown = items and not setup.is_voided
    return build_section(title, ItemList(items), folded=True) if is_shown else None


def _iter_untested_flips(setup: SetupResults) -> Iterator[tuple[str, Text]]:
    """Yield the reason and the name of each value, or whole discrepancy, that was not measured."""
    measured = group_rows(setup.flips, "discrepancy", "value")
    rows = setup.select_rows("effects", reading="paper", smoothing="best")
    for (name, value), flip_rows in group_rows(rows, "discrepancy", "value").items():
        if (name, value) not in measured and value != setup.metadata.readings["paper"][name]:
            strongest = min(
                flip_rows,
                key=lambda r: (_get_effect_sort_key(r), r["claim"] not in setup.tested_claims),
            )
            label = f"{name}={value}" if list_flips([setup], discrepancy=name) else name
            yield (
                strongest["reason"] or "no claim that it affects could be tested",
                make_code(label),
            )
