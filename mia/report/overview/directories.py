"""Which result directories the overview covers, their labels, and why it leaves out the others."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from mia.errors import InputError
from mia.report.document import ItemList, Section, Text, build_section, make_code
from mia.report.setup_results import SetupResults, split_by_setup
from mia.results.io import read_results
from mia.results.schema import Results


def read_directories(parent: Path) -> tuple[dict[str, Results], dict[str, str]]:
    """Return the full-scale results under `parent`, and why each other directory is left out.

    Both are keyed by directory name. A reason is a predicate, such as "is a trial".
    """
    results_by_name, omissions = {}, {}
    for directory in sorted(parent.glob("[!.]*/")):
        name = directory.name
        if not (directory / "results.json").exists():
            omissions[name] = "has no results.json"
        elif name == "quick":
            omissions[name] = "is a trial, too small to support a conclusion"
        elif "--" in name:
            omissions[name] = f"is cut in scale from the study {name.partition('--')[0]}"
        else:
            try:
                results_by_name[name] = read_results(directory, with_scores=False)
            except InputError as error:
                # The page is shared, so it names no path above the result directory.
                omissions[name] = f"cannot be read ({str(error).replace(str(directory), name)})"
    return results_by_name, omissions


def list_labelled_setups(results_by_name: Mapping[str, Results]) -> list[SetupResults]:
    """Return the setups of `results_by_name`, real data first, labelled by their directory.

    In a directory with several setups, the paper's numeral or else the setup's name follows.
    """
    labelled = []
    for name, results in results_by_name.items():
        setups = split_by_setup(results)
        numerals = {s: s.paper_setup.title.split()[-1] for s in setups if s.paper_setup}
        is_numbered = len({*numerals.values()}) == len(setups)
        for setup in setups:
            suffix = numerals[setup] if is_numbered else f"/ {setup.label}"
            label = f"{name} {suffix}" if len(setups) > 1 else name
            labelled.append(replace(setup, label=label, link=f"./{name}/report.md"))
    return sorted(labelled, key=lambda setup: setup.facts.data.stand_in)


def build_omissions_section(
    setups: Sequence[SetupResults], omissions: Mapping[str, str]
) -> Section | None:
    """Return the invalid ones of `setups` and the directories in `omissions`, with the reasons."""
    invalid = {
        setup.label: "is invalid, for the reason at the top of this page"
        for setup in setups
        if setup.is_voided
    }
    items: list[Text] = [
        [make_code(name), f" {reason}."] for name, reason in {**invalid, **omissions}.items()
    ]
    return build_section("Left out of this page", ItemList(items) if items else None)
