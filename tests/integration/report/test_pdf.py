"""The PDF keeps intervals and users' text whole."""

from tests.support.report_files import INJECTION, INTERVAL, extract_pdf_text, remove_whitespace


def test_pdf_does_not_break_lines_inside_intervals(injection_directory):
    assert extract_pdf_text(injection_directory / "report.pdf").count(INTERVAL) == 60


def test_markup_in_names_is_escaped_in_pdf(injection_directory):
    text = extract_pdf_text(injection_directory / "report.pdf")
    assert remove_whitespace(INJECTION) in remove_whitespace(text)
