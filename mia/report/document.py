"""The document model. Strings are always plain text, which each renderer escapes."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple


class Span(NamedTuple):
    text: str
    style: Literal["plain", "strong", "code"] = "plain"
    link: str = ""


type Text = str | Span | list[Text]


def make_bold(text: str) -> Span:
    """Return `text` as a bold span."""
    return Span(text, "strong")


def make_code(text: str) -> Span:
    """Return `text` as a monospace span."""
    return Span(text, "code")


def to_single_line(text: str) -> str:
    """Replace line breaks and control characters in `text`, which break table rows and SVG."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ufffe\uffff]+", " ", text)


def flatten_spans(text: Text) -> list[Span]:
    """Return the non-empty spans of `text`, with only HTTPS and relative links kept."""
    if isinstance(text, list):
        return [span for part in text for span in flatten_spans(part)]
    span = Span(text) if isinstance(text, str) else text
    # URLs come from stored results, which are untrusted.
    link = span.link if span.link.startswith(("https://", "./")) else ""
    return [Span(to_single_line(span.text), span.style, link)] if span.text else []


def to_plain_text(text: Text) -> str:
    """Return `text` without styles and links."""
    return "".join(span.text for span in flatten_spans(text))


def format_caption(caption: str) -> Text:
    """Return `caption` with its first sentence, which is its title, in bold."""
    title, stop, rest = caption.partition(". ")
    return [make_bold(title + stop.strip()), " " if rest else "", rest]


@dataclass(frozen=True)
class Cell:
    """A table cell. `detail` is a second line, such as an interval.

    `status` is a verdict or an effect, and selects the colours.
    """

    text: Text = ""
    detail: Text = ""
    status: str = ""
    # The HTML dialog that the cell opens: its title, the anchor of a catalog entry or None, then a
    # (status, label, sentence) per line.
    dialog_content: tuple[Any, ...] = ()


@dataclass(frozen=True)
class Paragraph:
    text: Text
    style: Literal["plain", "warning", "aside"] = "plain"


@dataclass(frozen=True)
class ItemList:
    items: Sequence[Text]
    numbered: bool = False


@dataclass(frozen=True)
class Table:
    """`name` is the file stem. `align` has a letter per column: l, c, or p for wrapped text."""

    name: str
    caption: str
    header: Sequence[Text]
    align: str
    rows: Sequence[Sequence[Cell]]


@dataclass(frozen=True)
class Figure:
    """`plot` returns the SVG. It is slow, so it is called only when `svg` is first read."""

    name: str
    caption: str
    plot: Callable[[], str]

    @cached_property
    def svg(self) -> str:
        return self.plot()


@dataclass(frozen=True)
class Matrix:
    """Claims by discrepancies: `table` in HTML and LaTeX, `figure` in Markdown and PDF."""

    table: Table
    figure: Figure
    # A title and a number of columns for each reading. Its first column is the verdict.
    panels: Sequence[tuple[str, int]]
    # A status, its sign and its meaning.
    legend: Sequence[tuple[str, str, str]]


@dataclass(frozen=True)
class Explorer:
    """Interactive curves and verdicts by toggle value; HTML only. The script reads `data`."""

    figure: Figure
    data: dict[str, Any]


@dataclass(frozen=True)
class Section:
    """A titled group of blocks. If `folded`, it starts collapsed in HTML and Markdown.

    `setup` names the setup that the section is about; the page's setup switch hides the sections
    of the other setups. The PDF starts a new page at the first section with `is_appendix`.
    """

    title: Text
    blocks: Sequence[Block]
    anchor: str = ""
    folded: bool = False
    setup: str | None = None
    is_appendix: bool = False


Block = Paragraph | ItemList | Table | Figure | Matrix | Explorer | Section


@dataclass(frozen=True)
class Report:
    title: str
    subtitle: Text
    blocks: Sequence[Block]


def walk_blocks(blocks: Iterable[Block]) -> Iterator[Block]:
    """Yield `blocks` and their descendants, depth first."""
    for block in blocks:
        yield block
        if isinstance(block, Section):
            yield from walk_blocks(block.blocks)
        elif isinstance(block, Matrix):
            yield block.figure


def build_section(
    title: Text,
    *blocks: Block | None,
    anchor: str = "",
    folded: bool = False,
    setup: str | None = None,
    is_appendix: bool = False,
) -> Section | None:
    """Return a section of those `blocks` that are not None, or None if there are none."""
    children = list(filter(None, blocks))
    return Section(title, children, anchor, folded, setup, is_appendix) if children else None
