"""The formats agree with each other, name their data, and have reproducible bytes."""

import os
import re
import subprocess
import sys
from dataclasses import replace
from xml.etree import ElementTree

from mia.report.citation import compute_content_id
from mia.report.render import list_finding_lines
from mia.results.io import write_results
from tests.support.report_files import (
    INJECTION,
    MARKDOWN,
    extract_numbers,
    extract_pdf_text,
    remove_whitespace,
)
from tests.support.synthetic import get_synthetic_results


def read_files(path):
    return {file.relative_to(path): file.read_bytes() for file in path.rglob("*") if file.is_file()}


def test_render_report_labels_stand_in_data_in_every_standalone_file(report_directory):
    for path in (*report_directory.glob("tables/*"), *report_directory.glob("figures/*.svg")):
        assert "Stand-in data" in path.read_text("utf-8"), path
    for path in report_directory.glob("figures/*.pdf"):
        assert "Stand-indata" in remove_whitespace(extract_pdf_text(path)), path
    assert "Second-hand" in (report_directory / "tables/auc.tex").read_text("utf-8")
    assert "Stand-in data" in list_finding_lines(get_synthetic_results())[0]


def test_render_report_in_another_process_gives_same_bytes(report_directory, tmp_path):
    write_results(get_synthetic_results(), tmp_path)
    script = (
        "import pathlib, sys, mia.report.render as render, mia.results.io as store;"
        "assert 'matplotlib' not in sys.modules, 'the import of matplotlib is not lazy';"
        "render.render_report(store.read_results('.'), pathlib.Path())"
    )
    environment = os.environ | {"PYTHONHASHSEED": "1", "TZ": "Asia/Tokyo"}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)
    expected, actual = read_files(report_directory), read_files(tmp_path)
    assert expected.keys() == actual.keys()
    assert [name for name in expected if expected[name] != actual[name]] == []
    assert b"CreationDate" not in (report_directory / "report.pdf").read_bytes()


def test_content_id_changes_with_table_values_and_metadata(report_directory):
    results = get_synthetic_results()
    metrics = results.tables["metrics"].copy()
    metrics.loc[0, "auc"] += 1e-8
    perturbed = replace(results, tables=results.tables | {"metrics": metrics})
    reseeded = replace(results, facts=results.facts.model_copy(update={"seed": 1}))
    assert len({*map(compute_content_id, (results, perturbed, reseeded))}) == 3
    for name in ("citation.bib", "report.md", "report.html"):
        assert compute_content_id(results) in (report_directory / name).read_text("utf-8")


def test_tables_have_same_numbers_in_every_format(report_directory):
    page = (report_directory / "report.html").read_text("utf-8")
    bodies = re.findall(r'<figure id="table-([\w-]+)">.*?<tbody>(.*?)</tbody>', page, re.S)
    markdown = re.findall(
        r"<tbody>(.*?)</tbody>",
        MARKDOWN.render((report_directory / "report.md").read_text("utf-8")),
        re.S,
    )
    pdf_numbers = " ".join(extract_numbers(extract_pdf_text(report_directory / "report.pdf")))
    assert len(bodies) == len(markdown) > 12
    for (name, body), markdown_body in zip(bodies, markdown, strict=True):
        latex = (report_directory / f"tables/{name}.tex").read_text("utf-8").split("midrule")[1]
        assert extract_numbers(body) == extract_numbers(markdown_body) == extract_numbers(latex), (
            name
        )
        for row in body.split("<tr>"):
            assert " ".join(extract_numbers(row)) in pdf_numbers, (name, row)


def test_markup_in_names_is_escaped_in_file_names_and_svg(injection_directory):
    assert [path.name for path in injection_directory.parent.iterdir()] == ["inside"]
    assert len(list(injection_directory.glob("figures/*roc.svg"))) == 2
    for path in injection_directory.glob("figures/*.svg"):
        assert remove_whitespace(INJECTION) in remove_whitespace(
            "".join(ElementTree.parse(path).getroot().itertext())
        )
