"""The order of a report's sections: a short body, then an appendix with the evidence."""

from collections.abc import Sequence

from mia.report.citation import AUTHOR
from mia.report.document import (
    Block,
    ItemList,
    Paragraph,
    Report,
    Text,
    build_section,
    make_code,
)
from mia.report.formatting import quote_title
from mia.report.glossary import ATTACKS_INTRODUCTION, D_ALPHA_CAVEAT
from mia.report.sections.agreement import build_agreement_table, compare_with_table_2
from mia.report.sections.attribution import build_attribution_blocks
from mia.report.sections.auc_diff import build_auc_diff_figure, build_auc_diff_table
from mia.report.sections.background import (
    build_catalog_section,
    build_limits_section,
    build_methods_section,
    build_open_questions_section,
)
from mia.report.sections.comparison import (
    build_fpr_table,
    build_reversals_table,
    build_side_by_side_table,
    build_verdicts_table,
)
from mia.report.sections.curves import build_curve_figure
from mia.report.sections.custom_attacks import (
    build_custom_attacks_section,
    list_custom_attack_findings,
)
from mia.report.sections.explorer import build_explorer
from mia.report.sections.findings import list_findings
from mia.report.sections.lira import build_lira_section
from mia.report.sections.matrix import (
    build_column_definitions,
    build_not_tested_section,
    build_verdict_matrix,
)
from mia.report.sections.metric_tables import (
    build_accuracies_table,
    build_auc_table,
    build_level_tables,
    build_shifts_table,
    build_vulnerable_table,
)
from mia.report.sections.notices import (
    build_severe_notices,
    describe_conventions,
    describe_private_files,
    describe_run,
)
from mia.report.sections.plots import (
    build_agreement_figure,
    build_auc_figure,
    build_forest_plot,
    build_model_counts_figure,
    build_specification_curve,
)
from mia.report.sections.thresholds import build_fpr_section, build_smoothing_section
from mia.report.sections.toggles import (
    define_toggles,
    describe_other_discrepancies,
    describe_toggles,
    has_opposite_verdicts,
    summarize_reversals,
)
from mia.report.sections.verdict_tables import build_changes_table, build_claims_table
from mia.report.setup_results import FPR_CLAIM, SetupResults, list_flips
from mia.results.schema import ResultMetadata
from mia.study.discrepancies import READINGS


def build_report(setups: Sequence[SetupResults], identifier: str) -> Report:
    """Return the document for `setups`; `identifier` is the content id of their results."""
    facts = setups[0].facts
    blocks = [
        *build_severe_notices(setups),
        Paragraph(describe_run(setups)),
        Paragraph(f"{ATTACKS_INTRODUCTION} The main discrepancies are five toggles:"),
        ItemList(define_toggles(setups)),
        _build_auc_diff_section(setups),
        _build_toggles_section(setups),
        _build_claims_section(setups),
        *(
            _build_matrix_sections(setups[0])
            if len(setups) == 1
            else [
                build_section(
                    "Verdicts by setup",
                    build_verdicts_table(setups),
                    build_fpr_table(setups),
                    anchor="matrix",
                )
            ]
        ),
        build_limits_section(setups),
        _build_citation_section(facts, identifier),
        *_build_appendix(setups),
    ]
    return Report(facts.title, _format_subtitle(facts), list(filter(None, blocks)))


def _format_subtitle(facts: ResultMetadata) -> Text:
    paper = facts.paper
    return (
        f"Which discrepancies between {quote_title(paper.title)} "
        f"({paper.authors[0].split()[-1]} et al., {paper.year}) and its code change its "
        "conclusions? The paper reading follows the text; the code reading takes the released "
        "code’s choices."
    )


def _build_auc_diff_section(setups: Sequence[SetupResults]) -> Block | None:
    if len(setups) == 1:
        blocks = [build_auc_diff_table(setups[0]), build_auc_diff_figure(setups[0])]
        return build_section("AUC diff", *blocks, anchor="auc-diff")
    return build_section(
        "AUC diff",
        build_side_by_side_table(setups),
        *(
            build_section(
                setup.label,
                build_auc_diff_table(setup),
                anchor=f"{setup.prefix}auc-diff",
                setup=setup.label,
            )
            for setup in setups
        ),
        anchor="auc-diff",
    )


def _build_toggles_section(setups: Sequence[SetupResults]) -> Block | None:
    if not any(setup.tested_claims for setup in setups):
        return None
    introduction = (
        " To reverse is to turn a claim from holding to failing, or back, by a significant change "
        "from one reading. "
    )
    return build_section(
        "What each toggle changes",
        Paragraph([summarize_reversals(setups), introduction, describe_conventions(setups)]),
        ItemList([*describe_toggles(setups), *describe_other_discrepancies(setups)]),
        Paragraph(D_ALPHA_CAVEAT)
        if list_flips(setups, claim=f"{FPR_CLAIM}:D", effect="reverses")
        else None,
        build_reversals_table(setups) if len(setups) > 1 else None,
        anchor="effects",
    )


def _build_claims_section(setups: Sequence[SetupResults]) -> Block | None:
    findings = [
        *list_findings(setups),
        *filter(None, map(compare_with_table_2, setups)),
        *list_custom_attack_findings(setups),
    ]
    definitions = (
        "A claim holds (is supported) or fails (is contradicted) if its 95% intervals show that, "
        "and is otherwise undecided; a claim with several comparisons has wider intervals. A "
        "threshold is conservative if its FPR is far below alpha."
    )
    return build_section(
        "The paper’s claims",
        Paragraph(definitions) if any(setup.tested_claims for setup in setups) else None,
        ItemList([[finding.headline, finding.evidence] for finding in findings], numbered=True),
        anchor="findings",
    )


def _build_matrix_sections(setup: SetupResults) -> list[Block | None]:
    matrix_blocks = [
        build_verdict_matrix(setup),
        build_column_definitions(setup),
        build_not_tested_section(setup),
    ]
    return [
        build_section("Verdict matrix", *matrix_blocks, anchor=f"{setup.prefix}matrix"),
        build_section("ROC curves", build_curve_figure(setup, "roc"), anchor=f"{setup.prefix}roc"),
    ]


def _build_citation_section(facts: ResultMetadata, identifier: str) -> Block | None:
    text: Text = [
        f"{AUTHOR}. “{facts.title}”. Report of mia-repro, {facts.kind} {facts.name}, content id ",
        make_code(identifier),
        ". The id changes with any stored number. ",
        make_code("citation.bib"),
        " has entries for this report and for the paper; ",
        make_code("provenance.json"),
        " has the command that rebuilds it.",
    ]
    private_files = Paragraph(describe_private_files(facts))
    return build_section("Citing and sharing", Paragraph(text), private_files, anchor="citing")


def _build_appendix(setups: Sequence[SetupResults]) -> list[Block | None]:
    facts = setups[0].facts
    if len(setups) == 1:
        sections = _build_evidence_sections(setups[0])
    else:
        sections = [
            build_section(
                f"Setup {setup.label}",
                build_auc_diff_figure(setup),
                *_build_matrix_sections(setup),
                *_build_evidence_sections(setup),
                anchor=f"{setup.prefix}setup",
                setup=setup.label,
            )
            for setup in setups
        ]
    return [
        build_section("Appendix A: evidence", *sections, anchor="appendix", is_appendix=True),
        build_section(
            "Appendix B: methods and discrepancies",
            build_methods_section(setups),
            build_catalog_section(facts.discrepancies),
            build_open_questions_section(setups),
            anchor="background",
            is_appendix=True,
        ),
    ]


def _build_evidence_sections(setup: SetupResults) -> list[Block | None]:
    def build_setup_section(anchor: str, title: str, *blocks: Block | None) -> Block | None:
        return build_section(title, *blocks, anchor=setup.prefix + anchor)

    return [
        build_setup_section(
            "toggles", "Toggles combined", build_explorer(setup), build_specification_curve(setup)
        ),
        build_setup_section("evidence", "Verdicts and changes", *_build_change_blocks(setup)),
        build_setup_section("attacks", "Attacks", *_build_attack_blocks(setup)),
        build_setup_section("gap", "Why the readings differ", *build_attribution_blocks(setup)),
        build_setup_section("records", "Records and models", *_build_record_blocks(setup)),
    ]


def _build_change_blocks(setup: SetupResults) -> list[Block | None]:
    title = "Changes that move a verdict to or from undecided"
    reversals, unsettled, inconclusive = (
        list_flips([setup], effect=effect) for effect in ("reverses", "unsettles", "inconclusive")
    )
    shifts = (build_shifts_table(setup, reading) for reading in READINGS)
    return [
        build_claims_table(setup),
        build_changes_table(
            setup, reversals, "reversals", "Every single change that reverses a verdict."
        ),
        build_changes_table(
            setup,
            filter(has_opposite_verdicts, inconclusive),
            "inconclusive",
            "Opposite verdicts without a significant change. These are inconclusive.",
        ),
        build_section(
            title, build_changes_table(setup, unsettled, "unsettled", f"{title}."), folded=True
        ),
        build_forest_plot(setup),
        build_section("The effect of each single change on the AUC", *shifts, folded=True),
    ]


def _build_attack_blocks(setup: SetupResults) -> list[Block | None]:
    return [
        build_auc_figure(setup),
        build_auc_table(setup),
        *build_level_tables(setup, "tpr_at_fpr"),
        build_lira_section(setup),
        build_custom_attacks_section(setup),
        build_fpr_section(setup),
        build_smoothing_section(setup),
    ]


def _build_record_blocks(setup: SetupResults) -> list[Block | None]:
    agreement = (build_agreement_table(setup, reading) for reading in READINGS)
    return [
        build_agreement_figure(setup),
        build_section("Agreement in numbers", *agreement, folded=True),
        build_vulnerable_table(setup),
        build_model_counts_figure(setup),
        build_accuracies_table(setup),
    ]
