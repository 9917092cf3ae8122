"""The renderer for GitHub Flavored Markdown."""

import re
from collections.abc import Iterable, Sequence
from html import escape
from urllib.parse import quote

from mia.report.document import (
    Block,
    Cell,
    Figure,
    ItemList,
    Matrix,
    Paragraph,
    Report,
    Section,
    Span,
    Table,
    Text,
    flatten_spans,
    format_caption,
    to_plain_text,
)

_INLINE_MARKUP = re.compile(r"[\\`*\[\]<>|#&$~]|(?<![^\W_])_|_(?![^\W_])")
# Line prefixes that would start a list, a rule or a heading's underline.
_BLOCK_MARKUP = re.compile(r"^(\d+(?=[.)](?: |$))|(?=[-=]|\+ ))")
_BOLD_STATUSES = ("reverses", "contradicted")


def render_markdown(report: Report) -> str:
    """Return `report` as Markdown that links to its figures in `figures/`."""
    parts = [
        f"# {_render_inline(report.title)}",
        _render_inline(report.subtitle),
        *_render_blocks(report.blocks, 2),
    ]
    return "\n\n".join(parts) + "\n"


def _render_span(span: Span) -> str:
    text = _INLINE_MARKUP.sub(r"\\\g<0>", span.text)
    if span.style == "code":
        text = f"<code>{text}</code>" if re.search(r"[`|]", span.text) else f"`{span.text}`"
    elif span.style == "strong":
        text = re.sub(r"\S(.*\S)?", r"**\g<0>**", text)
    return f"[{text}]({quote(span.link, safe=':/#%')})" if span.link else text


def _render_inline(text: Text) -> str:
    return _BLOCK_MARKUP.sub(r"\g<0>\\", "".join(map(_render_span, flatten_spans(text))).strip())


def _render_blocks(blocks: Iterable[Block], level: int) -> list[str]:
    return [text for block in blocks if (text := _render_block(block, level))]


def _render_block(block: Block, level: int) -> str:
    match block:
        case Section(title, blocks, _, folded):
            body = "\n\n".join(_render_blocks(blocks, level + 1))
            if folded:
                summary = escape(to_plain_text(title))
                return f"<details><summary>{summary}</summary>\n\n{body}\n\n</details>"
            return body and f"{'#' * level} {_render_inline(title)}\n\n{body}"
        case Paragraph(text, style):
            return ("> [!WARNING]\n> " if style == "warning" else "") + _render_inline(text)
        case ItemList(items, numbered):
            return "\n".join(
                f"{f'{number}.' if numbered else '-'} {_render_inline(item)}"
                for number, item in enumerate(items, 1)
            )
        case Table():
            return _render_table(block)
        case Figure(name, caption) | Matrix(figure=Figure(name, caption)):
            return f"![{name}](figures/{name}.svg)\n\n{_render_inline(format_caption(caption))}"
    return ""


def _render_cell(cell: Cell) -> str:
    text = _render_inline(cell.text)
    text = f"**{text}**" if cell.status in _BOLD_STATUSES else text
    return f"{text}<br><sub>{_render_inline(cell.detail)}</sub>" if cell.detail else text


def _render_row(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _render_table(table: Table) -> str:
    lines = [
        _render_row([_render_inline(title) for title in table.header]),
        _render_row([":-:" if letter == "c" else ":--" for letter in table.align]),
        *(_render_row([_render_cell(cell) for cell in row]) for row in table.rows),
    ]
    return "\n".join([_render_inline(format_caption(table.caption)), "", *lines])
