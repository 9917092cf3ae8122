"""The specification curve: one contrast in every combination of toggles, above their values."""

from collections.abc import Mapping, Sequence

lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure

from mia.report.figures import style
from mia.report.figures.style import MARGIN, SMALL_FONT_SIZE, TEXT_COLOR
from mia.report.formatting import Row

VERDICT_COLORS = {"supported": "#5aa2d6", "undecided": "#c3c9d0", "contradicted": "#e8873f"}
_MIN_LEFT, _TOP, _PANEL_WIDTH, _CURVE_HEIGHT = 240, 34, 470, 176
_VALUE_HEIGHT, _TOGGLE_GAP = 14, 5


@style.use_report_style()
def plot_specification_curve(
    rows: Sequence[Row],
    *,
    toggles: Mapping[str, Sequence[str]],
    annotations: Mapping[str, int],
    y_label: str,
    title: str,
    source: str,
) -> str:
    """Return the SVG of a specification curve.

    Args:
        rows: One claim's rows of the table `grid_claims`, from left to right.
        toggles: The values of each toggle that is shown below the curve.
        annotations: Up to two labels, each with the index of the row that it marks.
        y_label: The name of the contrast.
        title: The accessible name of the image.
        source: The footer, which names the data.
    """
    label_widths = (
        style.measure_text(f"{toggle} {value}", SMALL_FONT_SIZE, "bold")
        for toggle, values in toggles.items()
        for value in values
    )
    left = round(max(_MIN_LEFT, MARGIN + max(label_widths, default=0)))
    figure_width = max(style.WIDTH, left + _PANEL_WIDTH + MARGIN)
    width, count = figure_width - left - MARGIN, len(rows)
    grid_top = _TOP + _CURVE_HEIGHT + 10
    bottom = grid_top + sum(_TOGGLE_GAP + _VALUE_HEIGHT * len(v) for v in toggles.values())
    figure = style.create_figure(figure_width, bottom + 10)
    shared = {"xlim": (-0.5, count - 0.5), "xticks": []}
    bar_width = min(0.85 * width / count, 10)
    curve_axes = style.add_axes(figure, (left, _TOP, width, _CURVE_HEIGHT), **shared)
    curve_axes.set_ylabel("\n".join(style.wrap_text(y_label, _CURVE_HEIGHT + 16)))
    _draw_estimates(curve_axes, rows, bar_width)
    # These axes span both parts, with y in SVG user units.
    overlay = style.add_axes(figure, (left, 0, width, bottom), ylim=(bottom, 0), **shared)
    overlay.set_axis_off()
    _draw_toggle_values(figure, overlay, rows, toggles, grid_top, bar_width)
    for y, (label, index) in zip((10, 24), annotations.items(), strict=False):
        overlay.plot([index] * 2, [y - 5, bottom], color=TEXT_COLOR, linewidth=0.7, dashes=(3, 2))
        alignment, offset = ("right", -5) if index > count / 2 else ("left", 5)
        x = left + width * (index + 0.5) / count + offset
        style.add_text(figure, x, y, label, ha=alignment, size=SMALL_FONT_SIZE)
    legend = {
        f"{verdict} ({sum(row['verdict'] == verdict for row in rows)})": (
            style.make_marker_style(color, "s")
        )
        for verdict, color in VERDICT_COLORS.items()
    }
    return style.export_svg(figure, title, source, legend)


def _draw_estimates(axes: Axes, rows: Sequence[Row], bar_width: float) -> None:
    columns = ("bound", "estimate", "low", "high")
    axes.set_ylim(style.compute_limits(row[column] for row in rows for column in columns))
    axes.locator_params("y", nbins=6, steps=[1, 2, 5])
    axes.spines["bottom"].set_visible(False)
    for verdict, color in VERDICT_COLORS.items():
        bars = [(i, r["low"], i, r["high"]) for i, r in enumerate(rows) if r["verdict"] == verdict]
        style.draw_segments(axes, bars, color=color, linewidth=bar_width)
    half = bar_width / 2 * len(rows) / axes.bbox.width
    marks = [(i - half, r["estimate"], i + half, r["estimate"]) for i, r in enumerate(rows)]
    style.draw_segments(axes, marks, color=TEXT_COLOR, linewidth=2)
    axes.axhline(rows[0]["bound"], color=TEXT_COLOR, linewidth=1)


def _draw_toggle_values(
    figure: Figure,
    axes: Axes,
    rows: Sequence[Row],
    toggles: Mapping[str, Sequence[str]],
    top: float,
    bar_width: float,
) -> None:
    """Draw one row per toggle value, with a mark for each specification that takes it."""
    marks, y = [], top
    label_start = (MARGIN - axes.bbox.x0) / axes.bbox.width
    for toggle, values in toggles.items():
        axes.axhline(y, xmin=label_start, color=style.GRID_COLOR, linewidth=1, clip_on=False)
        style.add_text(figure, MARGIN, y + 9, toggle, size=SMALL_FONT_SIZE, weight="bold")
        for value in values:
            style.add_text(figure, axes.bbox.x0 - 6, y + 9, value, ha="right", size=SMALL_FONT_SIZE)
            marks += [(i, y + 5, i, y + 14) for i, row in enumerate(rows) if row[toggle] == value]
            y += _VALUE_HEIGHT
        y += _TOGGLE_GAP
    style.draw_segments(axes, marks, color=style.MUTED_COLOR, linewidth=bar_width)
