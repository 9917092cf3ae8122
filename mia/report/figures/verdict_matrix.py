"""The verdict matrix as a figure, for the formats that cannot colour a wide table."""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np
lazy from matplotlib.axes import Axes
lazy from matplotlib.font_manager import FontProperties
lazy from matplotlib.patches import PathPatch
lazy from matplotlib.path import Path
lazy from matplotlib.textpath import TextPath

from mia.report.document import Cell, Table, to_plain_text
from mia.report.figures import style
from mia.report.figures.style import MARGIN, MUTED_COLOR, STATUS_COLORS, TEXT_COLOR
from mia.report.formatting import group_pairs

_MIN_WIDTH, _MAX_LABEL_WIDTH, _INDENT = 700, 300, 10
_EFFECT_WIDTH, _VERDICT_WIDTH, _PANEL_GAP = 18, 84, 10
_ROW_HEIGHT, _LINE_HEIGHT = 19, 13
# The height of a sign's centre above its baseline.
_SIGN_CENTER_HEIGHT = 4
# At this scale, the widest sign fits its tile.
_SIGN_SCALE = 0.82


@style.use_report_style()
def plot_verdict_matrix(
    table: Table,
    panels: Sequence[tuple[str, int]],
    legend: Sequence[tuple[str, str, str]],
    source: str,
) -> str:
    """Return the SVG of the verdict matrix.

    Args:
        table: Claims by discrepancies. Columns aligned `c` hold effects, and `l` verdicts.
        panels: The title and the column count of each reading.
        legend: The status, the sign and the meaning of each entry.
        source: The footer, which names the data.
    """
    labels = [style.wrap_text(to_plain_text(row[0].text), _MAX_LABEL_WIDTH) for row in table.rows]
    label_width = max(style.measure_text(line) for lines in labels for line in lines)
    widths = [_EFFECT_WIDTH if a == "c" else _PANEL_GAP + _VERDICT_WIDTH for a in table.align[1:]]
    xs = list(accumulate(widths, initial=math.ceil(MARGIN + _INDENT + label_width)))
    header_height = 34 + max(style.measure_text(to_plain_text(title)) for title in table.header[1:])
    heights = [_ROW_HEIGHT + _LINE_HEIGHT * (len(lines) - 1) for lines in labels]
    ys = list(accumulate(heights, initial=math.ceil(header_height)))
    last_title_end = xs[-1 - panels[-1][1]] + style.measure_text(panels[-1][0], weight="bold")
    width = math.ceil(max(_MIN_WIDTH, xs[-1], last_title_end + _PANEL_GAP)) + MARGIN
    legend_positions = _arrange_legend([meaning for *_, meaning in legend], ys[-1] + MARGIN, width)
    height = legend_positions[-1][1] + _ROW_HEIGHT + 2
    figure = style.create_figure(width, height)
    axes = style.add_axes(figure, (0, 0, width, height), xlim=(0, width), ylim=(height, 0))
    axes.set_axis_off()
    _draw_header(axes, table, panels, xs, ys[0])
    for row, lines, top in zip(table.rows, labels, ys, strict=False):
        indent, color = (_INDENT, MUTED_COLOR) if row[0].status == "part" else (0, TEXT_COLOR)
        for index, line in enumerate(lines):
            y = top + _ROW_HEIGHT / 2 - 1 + _LINE_HEIGHT * index
            style.add_text(figure, MARGIN + indent, y, line, color=color)
    tiles: list[tuple[Cell, tuple[float, ...]]] = [
        (cell, (max(left, right - _VERDICT_WIDTH), top, right - 2, bottom - 2))
        for row, (top, bottom) in zip(table.rows, pairwise(ys), strict=True)
        for cell, (left, right) in zip(row[1:], pairwise(xs), strict=True)
        if cell.text
    ]
    for (x, y), (status, sign, meaning) in zip(legend_positions, legend, strict=True):
        tiles.append(
            (Cell(sign, status=status), (x, y, x + _EFFECT_WIDTH + 1, y + _ROW_HEIGHT - 2))
        )
        style.add_text(figure, x + _EFFECT_WIDTH + 6, y + _ROW_HEIGHT / 2 - 1, meaning)
    boxes_by_content = group_pairs(((to_plain_text(c.text), c.status), box) for c, box in tiles)
    for (text, status), boxes in boxes_by_content.items():
        _draw_tiles(axes, text, status, boxes)
    return style.export_svg(figure, "Claims by discrepancies", source, legend={})


def _arrange_legend(labels: Sequence[str], top: float, width: float) -> list[tuple[float, float]]:
    """Return the top left corner of each legend entry, in lines from y = `top`."""
    positions, left = [], float(MARGIN)
    for label in labels:
        entry_width = _EFFECT_WIDTH + 14 + style.measure_text(label)
        if left + entry_width > width:
            left, top = MARGIN, top + _ROW_HEIGHT + 2
        positions.append((left, top))
        left += entry_width
    return positions


def _draw_header(
    axes: Axes, table: Table, panels: Sequence[tuple[str, int]], xs: Sequence[float], bottom: float
) -> None:
    """Draw the titles of the panels and columns, above y = `bottom`; `xs` are the column edges."""
    panel_edges = pairwise(accumulate((column_count for _, column_count in panels), initial=0))
    for (title, _), (start, stop) in zip(panels, panel_edges, strict=True):
        axes.text(xs[start] + _PANEL_GAP, 14, title, weight="bold", va="center")
        axes.plot([xs[start] + _PANEL_GAP, xs[stop]], [25, 25], color=MUTED_COLOR, linewidth=1)
    for header, alignment, right in zip(table.header[1:], table.align[1:], xs[1:], strict=True):
        if alignment == "c":
            x = right - _EFFECT_WIDTH / 2 - 1
            axes.text(
                x,
                bottom - 5,
                to_plain_text(header),
                va="center",
                rotation=90,
                rotation_mode="anchor",
            )
        else:
            axes.text(right - _VERDICT_WIDTH / 2, bottom - 7, to_plain_text(header), ha="center")


def _draw_tiles(axes: Axes, text: str, status: str, boxes: Sequence[tuple[float, ...]]) -> None:
    """Draw `text` and the colours of `status` in each of `boxes`, (left, top, right, bottom)."""
    face_color, color = STATUS_COLORS[status]
    corners = np.array([[(x0, y0), (x1, y0), (x1, y1), (x0, y1)] for x0, y0, x1, y1 in boxes])
    outline = Path.make_compound_path_from_polys(corners)
    axes.add_artist(PathPatch(outline, facecolor=face_color, linewidth=0, clip_on=False))
    centers = corners.mean(axis=1)
    if text[0].isalpha():
        for x, y in centers:
            axes.text(x, y, text, ha="center", va="center", color=color)
        return
    # There are hundreds of signs. As markers, they are laid out once for each kind.
    weight = "bold" if status in ("reverses", "unsettles") else "normal"
    origin = (-style.measure_text(text, weight=weight) / 2, -_SIGN_CENTER_HEIGHT)
    glyphs = TextPath(origin, text, prop=FontProperties(weight=weight))
    size = _SIGN_SCALE * 2 * np.abs(glyphs.vertices).max()
    axes.plot(*centers.T, ls="none", marker=glyphs, ms=size, mew=0, color=color, clip_on=False)
