"""Write the two parts of a result directory, and publish them outside Snakemake."""

import json
import shutil
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from mia.errors import InputError
from mia.files import hash_json, write_text_atomically
from mia.results.io import read_results, write_results
from mia.results.schema import Results
from mia.workflow import publish
from mia.workflow.provenance import (
    describe_audit,
    describe_report,
    format_audit_options,
    read_source_revision,
)
lazy from mia.audit import audit_path
lazy from mia.report.overview import render_overview
lazy from mia.report.overview.directories import read_directories
lazy from mia.report.render import list_finding_lines, render_report

OVERVIEW_HEADER = "<!-- Written by `mia report`.{} -->"


def write_results_part(results: Results, provenance: dict[str, Any], directory: Path) -> None:
    with _create_part(directory, provenance) as temporary_directory:
        write_results(results, temporary_directory)


def write_report_part(results_directory: Path, directory: Path) -> None:
    """Render the stored results, so that `mia report` later gives the same files."""
    results = read_results(results_directory, with_scores=False)
    revision = read_source_revision(results_directory / publish.PROVENANCE)
    with _create_part(directory, describe_report()) as temporary_directory:
        render_report(results, temporary_directory, revision)
        (temporary_directory / publish.FINDINGS).write_text(
            "\n".join(list_finding_lines(results)), "utf-8"
        )


def publish_audit(path: Path, directory: Path, *, overwrite: bool, **audit_options: Any) -> None:
    """Audit the runs at `path`, publish them to `directory`, and print the findings.

    `audit_options` are the keyword arguments of `audit_path`.
    """
    owner = publish.make_owner("audit", path, directory)
    destination, start = publish.Destination(directory, owner, overwrite), time.perf_counter()
    with tempfile.TemporaryDirectory() as temporary_directory:
        parts = {name: Path(temporary_directory, name) for name in ("results", "report")}
        publish.check_destination(destination, parts)
        results = audit_path(path, **audit_options)
        command = ["mia", "audit", owner["name"], *format_audit_options(audit_options)]
        command += ["--out", directory.resolve().name]
        provenance = describe_audit(command, results.facts.data.digest, time.perf_counter() - start)
        # The scores can take as long to store as the report to render, which needs tables alone.
        with ThreadPoolExecutor(1) as executor:
            pending = executor.submit(write_results_part, results, provenance, parts["results"])
            tables_directory = Path(temporary_directory, "tables")
            write_results_part(replace(results, scores=None), provenance, tables_directory)
            write_report_part(tables_directory, parts["report"])
            pending.result()
        _publish_and_summarize(destination, parts)
    for attack, reason in results.facts.setups[0].missing_attacks.items():
        print(f"Attack {attack} is not run: {reason}.")


def publish_report(directory: Path, *, overwrite: bool) -> None:
    """Render the results in `directory` again, and print the findings."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        parts = {"report": Path(temporary_directory, "report")}
        write_report_part(directory, parts["report"])
        _publish_and_summarize(publish.Destination(directory, None, overwrite), parts)


def publish_overview(directory: Path, *, overwrite: bool) -> list[Path]:
    """Write README.md, which compares the full-scale studies in `directory`. Return their paths."""
    results, omissions = read_directories(directory)
    if not results:
        reasons = "".join(f" {name} {reason}." for name, reason in omissions.items())
        raise InputError(
            f"{directory}: has no results.json, and no full-scale study under it.{reasons}"
        )
    path = directory / "README.md"
    if path.exists() and not overwrite:
        header, _, body = path.read_text("utf-8", "replace").partition("\n")
        # The first release wrote no checksum.
        if header not in (_format_overview_header(body), OVERVIEW_HEADER.format("")):
            raise InputError(
                f"{path}: was not written by mia or was edited, and would be overwritten. "
                f"Move it, {publish.OVERWRITE_HINT}."
            )
    with tempfile.TemporaryDirectory() as temporary_directory:
        render_overview(results, rendered_path := Path(temporary_directory, path.name), omissions)
        body = rendered_path.read_text(encoding="utf-8")
    write_text_atomically(path, f"{_format_overview_header(body)}\n{body}")
    print(f"The overview is {path}")
    return [directory / name for name in results]


def _format_overview_header(body: str) -> str:
    return OVERVIEW_HEADER.format(f" Checksum: {hash_json(body)}")


def _publish_and_summarize(destination: publish.Destination, parts: publish.Parts) -> None:
    publish.publish_parts(destination, parts)
    print(publish.read_summary(destination.directory, parts))


@contextmanager
def _create_part(directory: Path, provenance: dict[str, Any]) -> Iterator[Path]:
    """Yield a temporary directory that becomes `directory`, with its provenance and manifest."""
    temporary_directory = directory.with_name(f"{directory.name}.partial")
    shutil.rmtree(temporary_directory, ignore_errors=True)
    temporary_directory.mkdir(parents=True)
    yield temporary_directory
    text = json.dumps(provenance, allow_nan=False)
    (temporary_directory / publish.PROVENANCE).write_text(text, encoding="utf-8")
    publish.write_manifest(temporary_directory)
    temporary_directory.replace(directory)
