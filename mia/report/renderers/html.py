"""The HTML renderer: one self-contained file that makes no network request."""

import re
from collections.abc import Hashable, Mapping

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from mia.report.document import Matrix, Report, Text, flatten_spans, format_caption, to_plain_text
from mia.report.figures.style import STATUS_COLORS

_INSIDE_INTERVAL = re.compile(r"(?<=\d,) (?=[−+]?\d\.\d+\])")
_TAGS = {"strong": Markup("<strong>{}</strong>"), "code": Markup("<code>{}</code>")}


def _render_inline(text: Text) -> Markup:
    parts = []
    for span in flatten_spans(text):
        content = _INSIDE_INTERVAL.sub("\N{NO-BREAK SPACE}", span.text)
        part = _TAGS[span.style].format(content) if span.style in _TAGS else escape(content)
        parts.append(Markup('<a href="{}">{}</a>').format(span.link, part) if span.link else part)
    return Markup().join(parts)


def _list_cell_labels(matrix: Matrix, row_index: int) -> list[str]:
    """Return the accessible name of each cell after the claim in row `row_index` of `matrix`."""
    claim, *cells = matrix.table.rows[row_index]
    # The first entry of a status is its meaning; later ones explain footnote marks.
    meanings = {status: meaning for status, _, meaning in reversed(matrix.legend)}
    panel_titles = [title for title, column_count in matrix.panels for _ in range(column_count)]
    return [
        to_plain_text(
            [claim.text, ". ", panel_title, ", ", column_title, ": ", cell.text]
            + ([" ", meanings[cell.status]] if cell.status in meanings else [])
        )
        for cell, panel_title, column_title in zip(
            cells, panel_titles, matrix.table.header[1:], strict=True
        )
    ]


def _intern_value(value: Hashable, indices: dict[Hashable, int]) -> int:
    """Return the index of `value` in `indices`, adding it if new. Dialogs repeat many values."""
    return indices.setdefault(value, len(indices))


def _create_environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("mia.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "render_inline": _render_inline,
        "to_plain_text": to_plain_text,
        "format_caption": format_caption,
        "list_cell_labels": _list_cell_labels,
        "intern_value": _intern_value,
        "get_class_name": lambda block: type(block).__name__,
    }
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    return environment


def render_html(report: Report, files: Mapping[str, str | bytes]) -> str:
    """Return `report` as an HTML page with its styles, scripts and figures inlined.

    `files` has the standalone files by relative path. The page embeds `citation.bib` and the LaTeX
    tables, so that it offers them without the result directory.
    """
    return (
        _create_environment()
        .get_template("report.html")
        .render(report=report, files=files, evidence={}, status_colors=STATUS_COLORS)
    )
