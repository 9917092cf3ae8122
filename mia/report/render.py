"""Write a report in every format. The same results give the same bytes."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from mia.report.citation import SourceRevision, compute_content_id, format_bibtex
from mia.report.document import Figure, Matrix, Report, Table, Text, to_plain_text, walk_blocks
from mia.report.outline import build_report
from mia.report.renderers.html import render_html
from mia.report.renderers.latex import render_latex_matrix, render_latex_table
from mia.report.renderers.markdown import render_markdown
from mia.report.renderers.pdf import convert_svg_to_pdf, render_pdf
from mia.report.sections.auc_diff import TABLE_NAME, format_auc_diff
from mia.report.sections.custom_attacks import list_custom_attack_findings
from mia.report.sections.findings import list_findings, summarize_verdict_counts
from mia.report.sections.notices import build_severe_notices, describe_private_files, describe_run
from mia.report.sections.toggles import describe_toggles, summarize_reversals
from mia.report.setup_results import SetupResults, split_by_setup
from mia.results.schema import Results


def render_report(
    results: Results, directory: Path, revision: SourceRevision | None = None
) -> None:
    """Write the report of `results` into `directory`.

    The files are `report.html`, `report.md`, `report.pdf`, `citation.bib`, `figures/` and
    `tables/`. `revision` is the code that computed `results`, which the citation names.
    """
    setups, identifier = split_by_setup(results), compute_content_id(results)
    report = build_report(setups, identifier)
    # Everything is rendered before anything is written, so a failure leaves no partial output.
    standalone_files = {
        "citation.bib": format_bibtex(results.facts, identifier, revision or SourceRevision()),
        **dict(_render_standalone_files(report, setups)),
    }
    contents = {
        "report.html": render_html(report, standalone_files),
        "report.md": render_markdown(report),
        "report.pdf": render_pdf(report),
        **standalone_files,
    }
    for name, content in contents.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content.encode() if isinstance(content, str) else content)


def _render_standalone_files(
    report: Report, setups: Sequence[SetupResults]
) -> Iterator[tuple[str, str | bytes]]:
    """Yield the relative path and the content of each table and figure file of `report`."""
    # Tables are used standalone, so each has the invalid notes; the AUC diff also has the warnings.
    invalid = [notice.text for notice in build_severe_notices(setups, ["invalid"])]
    severe = [notice.text for notice in build_severe_notices(setups)]
    for block in walk_blocks(report.blocks):
        if isinstance(block, Matrix):
            yield f"tables/{block.table.name}.tex", render_latex_matrix(block, invalid)
        elif isinstance(block, Table):
            notices = severe if block.name.endswith(TABLE_NAME) else invalid
            yield f"tables/{block.name}.tex", render_latex_table(block, notices)
        elif isinstance(block, Figure):
            yield f"figures/{block.name}.svg", block.svg
            yield f"figures/{block.name}.pdf", convert_svg_to_pdf(block.svg)


def list_finding_lines(results: Results) -> list[str]:
    """Return the terminal output for `results` as lines, with "" between its parts."""
    setups, facts = split_by_setup(results), results.facts
    has_verdicts = any(setup.tested_claims for setup in setups)
    findings = [*list_findings(setups), *list_custom_attack_findings(setups)]
    parts: list[Sequence[Text]] = [
        [notice.text for notice in build_severe_notices(setups)],
        [describe_run(setups), *(setups[0].list_notes("cut") if len(setups) == 1 else [])],
        *map(format_auc_diff, setups),
        [summarize_reversals(setups)] * has_verdicts
        + (describe_toggles(setups) if has_verdicts and len(setups) == 1 else []),
        [summarize_verdict_counts(setups), *(f.headline for f in findings if f.is_prominent)],
        [describe_private_files(facts)] if facts.kind == "audit" else [],
    ]
    return [to_plain_text(line) for part in parts if part for line in ("", *filter(None, part))][1:]
