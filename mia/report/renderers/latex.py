"""The LaTeX renderer: tables as booktabs floats."""

import textwrap
from collections.abc import Sequence

from mia.report.document import (
    Cell,
    Matrix,
    Table,
    Text,
    flatten_spans,
    to_plain_text,
    to_single_line,
)

_ESCAPES = str.maketrans(
    {character: "\\" + character for character in "#$%&_"}
    # BibTeX counts braces even after a backslash, and a bracket or star would extend a line break.
    | {"{": r"\textbraceleft{}", "}": r"\textbraceright{}", "[": "{[}", "]": "{]}", "*": "{*}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "`": r"\textasciigrave{}"}
    | {"−": "$-$", "×": r"$\times$", "≈": r"$\approx$", "†": r"$^\dagger$", "‡": r"$^\ddagger$"}
    | {"↑": r"$\uparrow$", "↓": r"$\downarrow$", "→": r"$\rightarrow$", "°": r"$^\circ$"}
    | {"“": "``", "”": "''", "’": "'", "–": "--", "§": r"\S{}"}
)
_COMMANDS = {"strong": r"\textbf", "code": r"\texttt"}
_COLUMN_TYPES = {"l": "l", "c": "c", "p": r">{\raggedright\arraybackslash}p{19em}"}


def escape_latex(text: str) -> str:
    """Return `text` on one line, with the special characters of LaTeX and BibTeX escaped."""
    return to_single_line(text).translate(_ESCAPES)


def _render_inline(text: Text) -> str:
    return "".join(
        f"{_COMMANDS[span.style]}{{{escape_latex(span.text)}}}"
        if span.style in _COMMANDS
        else escape_latex(span.text)
        for span in flatten_spans(text)
    )


def _render_cell(cell: Cell, align: str) -> str:
    if not cell.detail:
        return _render_inline(cell.text)
    detail = rf"{{\scriptsize {_render_inline(cell.detail)}}}"
    if align == "p":
        return rf"{_render_inline(cell.text)}\newline {detail}"
    return _stack_lines([_render_inline(cell.text), detail], align, "t")


def _stack_lines(lines: Sequence[str], align: str, anchor: str) -> str:
    body = r"\\".join(lines)
    return rf"\begin{{tabular}}[{anchor}]{{@{{}}{align}@{{}}}}{body}\end{{tabular}}"


def _render_header_cell(title: Text, align: str) -> str:
    """Render `title`, wrapped into lines if it is long and `align` is "c"."""
    lines = textwrap.wrap(to_plain_text(title), 14, break_long_words=False, break_on_hyphens=False)
    if align != "c" or len(lines) < 2:
        return _render_inline(title)
    return _stack_lines(list(map(escape_latex, lines)), align, "b")


def _render_row(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"


def _render_float(
    table: Table, header_lines: Sequence[str], caption: str, padding: int, notices: Sequence[Text]
) -> str:
    space = r" \addlinespace[3pt]" if any(c.detail for row in table.rows for c in row) else ""
    lines = [
        r"% Needs \usepackage{array,booktabs,graphicx}",
        r"\begin{table}",
        *(rf"\noindent {_render_inline(notice)}\par\smallskip" for notice in notices),
        rf"\centering\small\setlength{{\tabcolsep}}{{{padding}pt}}",
        rf"\caption{{{escape_latex(caption)}}}",
        rf"\label{{tab:{table.name}}}",
        r"\smallskip",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{''.join(_COLUMN_TYPES[letter] for letter in table.align)}}}",
        r"\toprule",
        *header_lines,
        r"\midrule",
        *(
            _render_row(list(map(_render_cell, row, table.align, strict=True))) + space
            for row in table.rows
        ),
        r"\bottomrule",
        r"\end{tabular}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def render_latex_table(table: Table, notices: Sequence[Text] = ()) -> str:
    """Return `table` as a float that starts with a paragraph for each of `notices`."""
    header = _render_row(list(map(_render_header_cell, table.header, table.align, strict=True)))
    return _render_float(table, [header], table.caption, 4, notices)


def render_latex_matrix(matrix: Matrix, notices: Sequence[Text] = ()) -> str:
    """Return the table of `matrix` as a float that starts with `notices`."""
    table = matrix.table
    panels = [
        rf"\multicolumn{{{column_count}}}{{c}}{{{escape_latex(title)}}}"
        for title, column_count in matrix.panels
    ]
    titles = [
        rf"\rotatebox{{90}}{{{_render_inline(title)}}}" if letter == "c" else _render_inline(title)
        for title, letter in zip(table.header, table.align, strict=True)
    ]
    legend = "; ".join(f"{sign} {meaning}" for _, sign, meaning in matrix.legend)
    caption = to_plain_text([table.caption, " Signs: ", legend, "."])
    return _render_float(
        table, [_render_row(["", *panels]), _render_row(titles)], caption, 2, notices
    )
