"""The sections on limits, methods, the discrepancy catalog and open questions."""

from collections.abc import Sequence

from mia.report.document import (
    Block,
    Cell,
    ItemList,
    Paragraph,
    Section,
    Span,
    Table,
    Text,
    build_section,
    make_bold,
    make_code,
)
from mia.report.formatting import (
    format_count,
    get_attack_title,
    group_pairs,
    join_identifiers,
    join_phrases,
)
from mia.report.sections.recipe_evidence import build_recipe_evidence
from mia.report.sections.recipes import build_recipes_table
from mia.report.setup_results import (
    SetupResults,
    build_labelled_table,
    format_data_label,
    list_flips,
)
from mia.study.discrepancies import READINGS, Discrepancy, DiscrepancyCatalog

_KIND_TITLES = {
    "paper_against_code": "The paper and the code differ",
    "paper_against_itself": "The paper differs from itself",
    "paper_silent": "The paper is silent",
    "another_setup": "The code is for another setup",
    "another_version": "Another version of the code differs",
}
_ATTACKS_DESCRIPTION = (
    "S has one threshold per label, P one per target model, and R, D and L one per record. L is an "
    "idealised upper reference: its models train on the target’s own data less the record. LiRA, "
    "the global threshold and RMIA are baselines. An IN model was trained on the attacked record, "
    "and an OUT model was not."
)


def format_notes(setups: Sequence[SetupResults], *kinds: str) -> list[str]:
    """Return the distinct texts of the notes of `setups` of one of `kinds`.

    A text that applies to some setups only is followed by their labels.
    """
    labels_by_text = group_pairs(
        (text, setup.label) for setup in setups for text in dict.fromkeys(setup.list_notes(*kinds))
    )
    return [
        text if len(labels) == len(setups) else f"{text} ({', '.join(labels)})"
        for text, labels in labels_by_text.items()
    ]


def build_limits_section(setups: Sequence[SetupResults]) -> Section | None:
    """Return the notes that limit the results of `setups`, including population warnings."""
    scope = (
        "Nothing shows which code produced most of the paper’s tables. This report says what "
        "follows under the released code’s choices, not how the paper’s numbers came about."
    )
    items = [*format_notes(setups, "data", "cut", "reading", "left_out"), scope]
    return build_section("Limits", ItemList(items), anchor="limits")


def build_methods_section(setups: Sequence[SetupResults]) -> Section | None:
    """Return the data, attacks, decision rules, designs and recipes of `setups`."""
    facts = setups[0].facts
    data, margins = facts.data, facts.margins
    settings = (
        "" if facts.seed is None else f" The seed is {facts.seed}, the precision {facts.precision}."
    )
    paragraphs: list[Text] = [
        [
            make_bold("Data."),
            f" {data.title}, {format_count(data.records, 'record')} (digest ",
            make_code(data.digest[:16]),
            f"). {data.credit}".rstrip(". ") + f".{settings}",
        ],
        [make_bold("Attacks."), " ", _ATTACKS_DESCRIPTION],
        [
            make_bold("Smoothings."),
            " The best smoothing is the one with an attack’s highest mean AUC, as in the paper. It "
            "is chosen on the evaluation data, and again after each change. A finding “with” a "
            "smoothing uses that one for every attack; “best smoothing only” means that none of "
            "the four gives it.",
        ],
        [
            make_bold("Verdicts."),
            " A claim is one or more quantities, each with a bound. It is supported if every 95% "
            "interval clears its bound, contradicted if one lies wholly on the wrong side, and "
            "otherwise undecided. Metrics are computed per target and then averaged. Intervals "
            "cover the variation of targets and of records; with one target, of records alone. "
            "Where a claim has several chances to pass or to fail, that side of its intervals is "
            "wider. A claim that is split by attack counts as one conclusion for each.",
        ],
        [
            make_bold("Effects."),
            " A single change sets one discrepancy to another value and keeps the rest. It "
            "reverses a claim if one side supports it, the other contradicts it, and the change’s "
            "interval excludes 0; without the last, it is inconclusive. It moves a "
            "verdict to or from undecided if only one side is decided and that interval excludes "
            "0. Otherwise the change is identical if it is exactly 0, a shift if its interval lies "
            "beyond the margin, negligible if inside it, and else inconclusive. The margins were "
            f"declared beforehand: {margins.auc:g} for AUC, and a factor of {margins.rate:g} for "
            "rates. A threshold is conservative if its FPR is below alpha over that factor.",
        ],
    ]
    details = format_notes(setups, "method")
    return build_section(
        "Methods",
        *map(Paragraph, paragraphs),
        ItemList(details) if details else None,
        *(Paragraph(_describe_design(setup)) for setup in setups),
        _build_readings_table(setups),
        build_recipe_evidence(setups),
        build_recipes_table(setups),
        anchor="methods",
    )


def _describe_design(setup: SetupResults) -> Text:
    return [
        make_bold(f"Design of {setup.label}." if setup.prefix else "Design."),
        f" {format_count(setup.metadata.targets, 'target model')}",
        f", after the paper’s {setup.paper_setup.title}. " if setup.paper_setup else ". ",
        *(
            f"{get_attack_title(attack)} is not run: {reason.rstrip('.')}. "
            for attack, reason in setup.metadata.missing_attacks.items()
        ),
    ]


def _build_per_setup_cell(setups: Sequence[SetupResults], values: Sequence[Text]) -> Cell:
    """Return a cell with the common one of `values`, or each labelled with its setup."""
    if all(value == values[0] for value in values):
        return Cell(values[0])
    labelled = ([f"{setup.label}: ", value] for setup, value in zip(setups, values, strict=True))
    return Cell(join_phrases(labelled, "; ", "; "))


def _build_readings_table(setups: Sequence[SetupResults]) -> Table | None:
    rows = [
        [
            Cell(make_code(name)),
            *(
                _build_per_setup_cell(
                    setups, [make_code(setup.metadata.readings[reading][name]) for setup in setups]
                )
                for reading in READINGS
            ),
            _build_per_setup_cell(setups, [_format_other_values(setup, name) for setup in setups]),
        ]
        for name in setups[0].discrepancies
    ]
    header = ["Discrepancy", "Paper reading", "Code reading", "Also run"]
    caption = "The values that each reading takes here."
    return build_labelled_table(
        "readings", caption, format_data_label(setups), header, "lppp", rows
    )


def _format_other_values(setup: SetupResults, name: str) -> Text:
    reading_values = {reading[name] for reading in setup.metadata.readings.values()}
    return (
        join_identifiers((v for v in setup.metadata.values[name] if v not in reading_values), ", ")
        or "none"
    )


def _format_permalinks(catalog: DiscrepancyCatalog, lines: Sequence[str]) -> Text:
    spans = [Span(line.rpartition("/")[2], "code", catalog.get_permalink(line)) for line in lines]
    return [" See ", join_phrases(spans), "."] if spans else ""


def _build_entry_section(catalog: DiscrepancyCatalog, entry: Discrepancy) -> Block:
    values: list[Text] = [
        [make_code(value), f": {meaning}"] for value, meaning in entry.values.items()
    ]
    items: list[Text] = [
        [make_bold("Paper"), f" ({entry.where}): {entry.paper}"],
        [make_bold("Code:"), f" {entry.code}", _format_permalinks(catalog, entry.lines)],
        [make_bold("Values:"), " ", join_phrases(values, ". ", ". "), "."],
    ]
    title: Text = [make_code(entry.id), f": {entry.title}"]
    kind = Paragraph(f"{_KIND_TITLES[entry.kind]}. It changes {entry.stage}.", "aside")
    return Section(title, [kind, ItemList(items)], f"entry-{entry.id}")


def build_catalog_section(catalog: DiscrepancyCatalog) -> Section | None:
    """Return one subsection per discrepancy of `catalog`, then its remarks."""
    commit = Span(catalog.commit[:10], "code", f"{catalog.repository}/tree/{catalog.commit}")
    remarks: list[Text] = [
        [remark.text, _format_permalinks(catalog, remark.lines)] for remark in catalog.remarks
    ]
    return build_section(
        "Discrepancies",
        Paragraph(["Links lead to the authors’ code at commit ", commit, "."]),
        *(_build_entry_section(catalog, entry) for entry in catalog.discrepancies),
        build_section("Also true of the code", ItemList(remarks) if remarks else None),
        anchor="register",
    )


def build_open_questions_section(setups: Sequence[SetupResults]) -> Section | None:
    """Return the catalog's questions, first those on a reversing discrepancy of `setups`."""
    reversing = {row["discrepancy"] for row in list_flips(setups, effect="reverses")}
    entries = [entry for entry in setups[0].discrepancies.values() if entry.question]
    items: list[Text] = [
        [
            f"{entry.question} (",
            make_code(entry.id),
            "; it reverses a claim here)" if entry.id in reversing else ")",
        ]
        for entry in sorted(entries, key=lambda entry: entry.id not in reversing)
    ]
    return build_section(
        "Open questions", Paragraph("For the paper’s authors:"), ItemList(items), anchor="authors"
    )
