"""The PDF renderer, using Typst. Text is passed as JSON, never as markup."""

import json
from collections.abc import Callable
from functools import cache
from importlib.resources import files
from typing import Any

import typst

from mia.report.document import Matrix, Report, flatten_spans, format_caption
from mia.report.figures.style import STATUS_COLORS

_FIGURE_TEMPLATE = b"""#set document(date: none)
#set page(width: auto, height: auto, margin: 0pt)
#image(bytes(sys.inputs.svg), format: "svg")
"""


@cache
def _load_fonts() -> typst.Fonts:
    """Load only the fonts bundled with Typst, so that the output is the same on every machine."""
    return typst.Fonts(include_system_fonts=False)


def _compile_typst(source: bytes, **inputs: str) -> bytes:
    compiler = typst.Compiler(source, font_paths=_load_fonts(), sys_inputs=inputs)
    # pdfLaTeX warns of any figure in a later version.
    pdf = compiler.compile(format="pdf", pdf_standards="1.5", pdf_tags=False)
    assert isinstance(pdf, bytes)
    return pdf


def convert_svg_to_pdf(svg: str) -> bytes:
    """Return a one-page PDF of the size of `svg`."""
    return _compile_typst(_FIGURE_TEMPLATE, svg=svg)


def render_pdf(report: Report) -> bytes:
    """Return `report` as an A4 PDF, without its `Explorer` blocks."""
    template = files("mia.report").joinpath("templates/report.typ").read_bytes()
    return _compile_typst(
        template,
        report=json.dumps(_serialize_node(report)),
        status_colors=json.dumps(STATUS_COLORS),
    )


def _serialize_node(node: Any) -> dict[str, Any]:
    """Return the report, block or cell `node` as JSON data, with each text as a list of spans."""
    node = node.figure if isinstance(node, Matrix) else node
    fields = {
        name: serialize(getattr(node, name))
        for names, serialize in _SERIALIZERS.items()
        for name in names
        if hasattr(node, name)
    }
    return {"kind": type(node).__name__, **fields}


# By the names of the fields that the template reads.
_SERIALIZERS: dict[tuple[str, ...], Callable[[Any], object]] = {
    ("align", "anchor", "status", "style", "svg"): str,
    ("folded", "is_appendix", "numbered"): bool,
    ("title", "subtitle", "text", "detail"): flatten_spans,
    ("header", "items"): lambda texts: list(map(flatten_spans, texts)),
    ("caption",): lambda caption: flatten_spans(format_caption(caption)),
    ("blocks",): lambda blocks: list(map(_serialize_node, blocks)),
    ("rows",): lambda rows: [list(map(_serialize_node, row)) for row in rows],
}
