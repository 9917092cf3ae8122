"""Two square panels of curves on log axes: ROC curves, and realised against promised FPRs."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mia.report.figures import style
from mia.report.figures.style import Legend, LineStyle

_LEFTS, _TOP, _SIDE = (76, 456), 28, 290

# Points as (points, 2), their style, and a key by which the page's script finds the curve, or "".
type Curve = tuple[NDArray[np.float64], LineStyle, str]


class CurvePanel(NamedTuple):
    """Both axes run from `lower_limit` to 1. The first of `curves` is drawn on top."""

    title: str
    x_label: str
    y_label: str
    lower_limit: float
    curves: Sequence[Curve]


@style.use_report_style()
def plot_log_curves(panels: Sequence[CurvePanel], legend: Legend, title: str, source: str) -> str:
    """Return the SVG of two `panels` side by side. A value below an axis is drawn on it.

    `title` is the accessible name of the image, and `source` is its footer.
    """
    figure = style.create_figure(style.WIDTH, _TOP + _SIDE + 46)
    for left, panel in zip(_LEFTS, panels, strict=True):
        limits = (panel.lower_limit, 1)
        axes = style.add_axes(figure, (left, _TOP, _SIDE, _SIDE), title=panel.title)
        axes.set(xlabel=panel.x_label, xscale="log", xlim=limits)
        axes.set(ylabel=panel.y_label, yscale="log", ylim=limits)
        axes.minorticks_off()
        ticks = 10.0 ** np.arange(math.ceil(math.log10(panel.lower_limit) - 1e-9), 1)
        labels = [np.format_float_positional(tick, 12, trim="-") for tick in ticks]
        axes.set(xticks=ticks, xticklabels=labels, yticks=ticks, yticklabels=labels)
        axes.plot(limits, limits, color=style.MUTED_COLOR, linewidth=0.8, dashes=(1, 3))
        for points, line_style, key in reversed(panel.curves):
            gid = key and style.DATA_KEY_PREFIX + key
            axes.plot(*np.clip(points, *limits).T, clip_on=False, zorder=3, gid=gid, **line_style)
    return style.export_svg(figure, title, source, legend)


def format_path_data(points: NDArray[np.float64], panel_index: int, lower_limit: float) -> str:
    """Return the SVG path data that draws `points`, (points, 2), where `plot_log_curves` would.

    The page's script swaps these into the panel `panel_index`, whose axes start at `lower_limit`.
    """
    # 0 at the value 1, and 1 at `lower_limit`.
    fractions = np.log(np.clip(points, lower_limit, 1)) / math.log(lower_limit)
    positions = (_LEFTS[panel_index] + _SIDE, _TOP) + fractions * (-_SIDE, _SIDE)
    vertices = "L".join(f"{x:.1f} {y:.1f}" for x, y in positions.tolist())
    return vertices and f"M{vertices}"
