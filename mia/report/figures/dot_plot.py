"""Dot plots: labelled rows of estimates with intervals, in one or more panels."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

lazy from matplotlib.axes import Axes

from mia.report.figures import style
from mia.report.figures.style import MARGIN, Legend

_MIN_PANELS_WIDTH, _PANEL_GAP, _MIN_TICK_SPACING = 480, 28, 52
_MIN_LABEL_WIDTH = 44
_STRIPE_COLORS, _EMPHASIS_COLOR = ("#f6f7f9", "white"), "#e9edf2"
_WEIGHTS = {True: "bold", False: "normal"}
# In row heights. The series are staggered so that their intervals do not hide each other.
_STAGGER_HEIGHT = 0.8

# (estimate, low, high). NaN bounds mean no interval.
type Dot = tuple[float, float, float]


class DotRow(NamedTuple):
    """`dots` are by (panel title, series label). An `emphasized` row is bold and shaded."""

    label: str
    dots: Mapping[tuple[str, str], Dot]
    emphasized: bool = False


@style.use_report_style()
def plot_dots(
    rows: Sequence[DotRow],
    series_styles: Legend,
    *,
    x_label: str,
    title: str,
    source: str,
    limits: tuple[float, float] | None = None,
    baseline: float = math.nan,
) -> str:
    """Return the SVG of a dot plot, with one panel per panel title in `rows`.

    Args:
        rows: From top to bottom, with at least one dot in all. A panel title may be empty.
        series_styles: The marker of each series, by label. A series without dots is omitted.
        x_label: The quantity on the x axes.
        title: The accessible name of the image.
        source: The footer, which names the data.
        limits: The limits of the x axes. By default, each panel fits its data.
        baseline: The x value of a vertical line, or NaN for none.
    """
    panels, plotted = map(dict.fromkeys, zip(*(key for r in rows for key in r.dots), strict=True))
    legend = {label: marker for label, marker in series_styles.items() if label in plotted}
    left = 3 * MARGIN + max(
        style.measure_text(r.label, weight=_WEIGHTS[r.emphasized]) for r in rows
    )
    width = max(style.WIDTH, math.ceil(left) + _MIN_PANELS_WIDTH)
    row_height = max(22, 5.5 * len(legend))
    top, height = 28 if any(panels) else 8, row_height * len(rows)
    figure = style.create_figure(width, top + height + 46)
    y_axis = {"ylim": (len(rows) - 0.5, -0.5), "yticks": []}
    background = style.add_axes(figure, (8, top, width - 16, height), **y_axis)
    background.set_axis_off()
    for index, (label, _, emphasized) in enumerate(rows):
        color = _EMPHASIS_COLOR if emphasized else _STRIPE_COLORS[index % 2]
        background.axhspan(index - 0.5, index + 0.5, fc=color, ec="white", clip_on=False)
        y = top + (index + 0.5) * row_height
        style.add_text(figure, MARGIN, y, label, weight=_WEIGHTS[emphasized])
    stride = (width - left) / len(panels)
    for index, panel in enumerate(panels):
        box = (left + index * stride, top, stride - _PANEL_GAP, height)
        values = [
            x for row in rows for key, dot in row.dots.items() if key[0] == panel for x in dot
        ]
        x_limits = limits or style.compute_limits([baseline, *values])
        axes = style.add_axes(figure, box, xlim=x_limits, **y_axis)
        axes.axvline(baseline, color=style.MUTED_COLOR, linewidth=1)
        _draw_panel(axes, panel, rows, legend)
    style.add_text(figure, (left + width - _PANEL_GAP) / 2, top + height + 30, x_label, ha="center")
    return style.export_svg(figure, title, source, legend)


def _draw_panel(axes: Axes, title: str, rows: Sequence[DotRow], legend: Legend) -> None:
    axes.set_title(title, loc="center")
    axes.locator_params("x", nbins=max(3, axes.bbox.width // _MIN_TICK_SPACING), steps=[1, 2, 5])
    start, stop = axes.get_xlim()
    ticks = [tick for tick in axes.get_xticks() if start <= tick <= stop]
    # To show at least two ticks, the locator may choose a step too small for the labels.
    is_crowded = (ticks[1] - ticks[0]) / (stop - start) * axes.bbox.width < _MIN_LABEL_WIDTH
    axes.set_xticks(ticks[::2] if is_crowded else ticks)
    for position, (label, marker_style) in enumerate(legend.items()):
        offset, key = _STAGGER_HEIGHT * ((position + 0.5) / len(legend) - 0.5), (title, label)
        dots = {index + offset: row.dots[key] for index, row in enumerate(rows) if key in row.dots}
        intervals = [(low, y, high, y) for y, (_, low, high) in dots.items()]
        style.draw_segments(axes, intervals, color=marker_style["color"])
        estimates = [estimate for estimate, _, _ in dots.values()]
        axes.plot(estimates, list(dots), clip_on=False, zorder=3, **marker_style)
