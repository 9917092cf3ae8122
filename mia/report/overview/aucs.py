"""Our AUCs beside the paper's: its table 3 first, then the other studies."""

from collections.abc import Sequence

from mia.report.document import Paragraph, Section, build_section, make_bold
from mia.report.formatting import format_count, format_number
from mia.report.sections.comparison import build_fpr_table, build_side_by_side_table
from mia.report.sections.recipe_evidence import uses_inferred_recipe
from mia.report.setup_results import SetupResults
from mia.study.paper import PaperSetup, load_paper


def uses_paper_data(setup: SetupResults) -> bool:
    """Return whether `setup` follows one of the paper's setups on that setup's real data set."""
    paper, data = setup.paper_setup, setup.facts.data
    return bool(
        paper and not data.stand_in and paper.title.split()[0] == data.title.replace("-", "")
    )


def build_auc_sections(setups: Sequence[SetupResults]) -> tuple[Section | None, Section | None]:
    """Return the section on table 3, and the one on those `setups` that do not reproduce it."""
    entries: list[SetupResults | PaperSetup] = []
    for name, paper in load_paper().setups.items():
        if paper.where.endswith("table 3"):
            entries += [s for s in setups if s.metadata.paper == name and _is_replica(s)] or [paper]
    replicas = [setup for setup in setups if setup in entries]
    others = [setup for setup in setups if setup not in entries]
    table_3 = build_section(
        "The paper’s table 3 beside ours, on real Purchase100",
        _summarize_differences(replicas),
        build_side_by_side_table(entries),
    )
    fprs = build_section("The FPR of R and D, in every study", build_fpr_table(setups), folded=True)
    return table_3, build_section("The other studies", build_side_by_side_table(others), fprs)


def _is_replica(setup: SetupResults) -> bool:
    """Return whether `setup` has the data and the model of the paper's setup that it follows."""
    paper, recipe = setup.paper_setup, setup.metadata.recipe
    return bool(paper and recipe and recipe.model == paper.recipe["model"]) and uses_paper_data(
        setup
    )


def _summarize_differences(setups: Sequence[SetupResults]) -> Paragraph:
    differences = [
        (row["estimate"] - reported.value, f"{attack} in {setup.label}")
        for setup in setups
        if setup.paper_setup
        for attack, reported in setup.paper_setup.auc.items()
        if (row := setup.find_mean("paper", attack))
    ]
    if not differences:
        return Paragraph("No study here ran these setups with the paper’s model on real data.")
    lowest, highest = (
        f"{format_number(difference, signed=True)} ({location})"
        for difference, location in (min(differences), max(differences))
    )
    recipe_remark = (
        " The paper leaves most of its recipe unstated. Ours is an inference that the authors have "
        "not confirmed, and it was selected for its accuracies."
    )
    return Paragraph(
        [
            make_bold(
                f"Under the paper reading, our {format_count(len(differences), 'AUC')} differ from "
                f"the paper’s by {lowest} to {highest}."
            ),
            recipe_remark if any(map(uses_inferred_recipe, setups)) else "",
        ]
    )
