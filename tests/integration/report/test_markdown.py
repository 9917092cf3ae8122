"""The Markdown links every figure and escapes users' text."""

import re

from tests.support.report_files import INJECTION, MARKDOWN


def test_render_report_writes_and_links_every_figure(report_directory):
    names = {"matrix", "effects", "specifications", "auc", "roc", "promised-fpr"}
    names |= {"model-counts", "agreement", "auc-diff"}
    expected = {f"{name}.{suffix}" for name in names for suffix in ("svg", "pdf")}
    assert {path.name for path in (report_directory / "figures").iterdir()} == expected
    markdown = (report_directory / "report.md").read_text("utf-8")
    assert {*re.findall(r"\(figures/(.*?)\.svg\)", markdown)} == names


def test_markup_in_names_is_escaped_in_markdown(injection_directory):
    markdown = (injection_directory / "report.md").read_text("utf-8")
    page = MARKDOWN.render(markdown)
    escaped = INJECTION.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    assert page.count(escaped) == markdown.count("alert(1)") > 20
    assert page.count("<h1>") == 1
