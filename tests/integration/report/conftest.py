"""Two rendered reports, which all test processes share."""

import os

import pandas as pd
import pytest
from filelock import FileLock

from mia.report.render import render_report
from mia.results.io import write_results
from mia.results.schema import Note, Results
from tests.support.report_files import INJECTION, INTERVAL
from tests.support.synthetic import get_synthetic_results

# The second setup has rows in these tables only, which saves the figures that repeat the first's.
BODY_TABLES = (
    "summary",
    "auc_diff",
    "attack_orders",
    "claims",
    "contrasts",
    "effects",
    "grid_attacks",
    "grid_claims",
)


def render_once(tmp_path_factory, name, write_report):
    """Call `write_report(directory)` once for all test processes, and return the directory."""
    parent = tmp_path_factory.getbasetemp()
    parent = parent.parent if "PYTEST_XDIST_WORKER" in os.environ else parent
    directory = parent / name / "inside"
    with FileLock(parent / f"{name}.lock"):
        if not (directory / "report.html").exists():
            write_report(directory)
    return directory


@pytest.fixture(scope="session")
def report_directory(tmp_path_factory):
    def write_report(directory):
        directory.mkdir(parents=True, exist_ok=True)
        write_results(get_synthetic_results(), directory)
        render_report(get_synthetic_results(), directory)

    return render_once(tmp_path_factory, "synthetic-report", write_report)


def make_injection_results():
    """Return two setups whose names differ only in characters that file names cannot contain."""
    facts, names = get_synthetic_results().facts, (f"../{INJECTION}", INJECTION)
    notes = [
        Note(kind=kind, text=f"{INJECTION}\n\n# {kind}") for kind in ("warning", "data", "cut")
    ]
    # The padding moves the interval across every position of a line.
    notes.append(Note(kind="method", text=" ".join(f"{'i' * n} {INTERVAL}" for n in range(60))))
    data = facts.data.model_copy(update={"title": INJECTION, "credit": INJECTION})
    setups = tuple(facts.setups[0].model_copy(update={"name": name}) for name in names)
    changes = {"name": INJECTION, "title": INJECTION, "data": data, "setups": setups}
    changes["discrepancies"] = facts.discrepancies.model_copy(update={"repository": "javascript:"})
    tables = {
        name: pd.concat([table.assign(setup=n) for n in names[: 2 if name in BODY_TABLES else 1]])
        for name, table in get_synthetic_results().tables.items()
    }
    return Results(facts.model_copy(update=changes | {"notes": tuple(notes)}), tables)


@pytest.fixture(scope="session")
def injection_directory(tmp_path_factory):
    return render_once(
        tmp_path_factory,
        "injection-report",
        lambda path: render_report(make_injection_results(), path),
    )
