"""The overview page, which compares several result directories."""

from collections.abc import Mapping
from pathlib import Path

from mia.report.document import ItemList, Report, build_section
from mia.report.overview.aucs import build_auc_sections
from mia.report.overview.coverage import build_claims_section, build_discrepancies_section
from mia.report.overview.directories import build_omissions_section, list_labelled_setups
from mia.report.overview.stand_in import build_stand_in_section
from mia.report.renderers.markdown import render_markdown
from mia.report.sections.background import format_notes
from mia.report.sections.notices import build_severe_notices
from mia.results.schema import Results

_SUBTITLE = (
    "Generated from the result directories beside this page. The paper reading follows the paper’s "
    "text; the code reading takes the released code’s choices. S, P, R and D are the attacks with "
    "shadow models, population records, reference models and distilled models."
)


def render_overview(
    results_by_name: Mapping[str, Results], path: Path, omissions: Mapping[str, str] | None = None
) -> None:
    """Write the overview as Markdown to `path`.

    Args:
        results_by_name: The results, by the name of their directory beside `path`.
        path: The file to write.
        omissions: The reason for each other directory, as `read_directories` returns them.
    """
    all_setups = list_labelled_setups(results_by_name)
    setups = [setup for setup in all_setups if not setup.is_voided]
    table_3, other_studies = build_auc_sections(setups)
    limits = format_notes(setups, "data", "cut")
    blocks = [
        *build_severe_notices(all_setups),
        table_3,
        build_claims_section(setups),
        build_discrepancies_section(setups),
        build_stand_in_section(setups),
        other_studies,
        build_section("Limits", ItemList(limits) if limits else None),
        build_omissions_section(all_setups, omissions or {}),
    ]
    report = Report("Results", _SUBTITLE, list(filter(None, blocks)))
    path.write_bytes(render_markdown(report).encode())
