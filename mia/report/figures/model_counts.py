"""AUC against the number of auxiliary models, in one panel per reading."""

from collections.abc import Sequence
from itertools import accumulate

from mia.report.figures import style
from mia.report.formatting import READING_TITLES, Row, group_rows
from mia.study.discrepancies import READINGS

_LEFTS, _TOP, _PANEL_WIDTH, _PANEL_HEIGHT = (76, 456), 28, 290, 202
# Horizontal distances in SVG user units: between the attacks at one count, and between tick labels.
_ATTACK_SPACING, _MIN_LABEL_SPACING = 4, 30


@style.use_report_style()
def plot_model_counts(rows: Sequence[Row], title: str, source: str) -> str:
    """Return the SVG of `rows` of the table `model_counts`, with the same limits in both panels.

    `title` is the accessible name of the image, and `source` is its footer.
    """
    ticks = sorted(group_rows(rows, "models"))
    x_limits = (ticks[0] / 1.15, ticks[-1] * 1.15)
    y_limits = style.compute_limits(row[c] for row in rows for c in ("estimate", "low", "high"))
    ratio_per_unit = (x_limits[1] / x_limits[0]) ** (1 / _PANEL_WIDTH)
    # A tick that is too close to the previous label gets none.
    min_ratio = ratio_per_unit**_MIN_LABEL_SPACING
    labelled: set[float] = set(
        accumulate(ticks, lambda last, tick: tick if tick >= last * min_ratio else last)
    )
    labels = [f"{tick:.0f}" if tick in labelled else "" for tick in ticks]
    styles = style.get_attack_styles(group_rows(rows, "attack"))
    figure = style.create_figure(style.WIDTH, _TOP + _PANEL_HEIGHT + 46)
    for left, reading in zip(_LEFTS, READINGS, strict=True):
        axes = style.add_axes(figure, (left, _TOP, _PANEL_WIDTH, _PANEL_HEIGHT), xscale="log")
        axes.set(title=READING_TITLES[reading], ylabel="AUC", ylim=y_limits)
        axes.set(xlabel="Auxiliary models", xlim=x_limits, xticks=ticks, xticklabels=labels)
        axes.minorticks_off()
        axes.locator_params("y", nbins=6, steps=[1, 2, 5])
        for index, (attack, line_style) in enumerate(styles.items()):
            factor = ratio_per_unit ** (_ATTACK_SPACING * (index - (len(styles) - 1) / 2))
            points = sorted(
                (row["models"] * factor, row["estimate"], row["low"], row["high"])
                for row in rows
                if (row["reading"], row["attack"]) == (reading, attack)
            )
            intervals = [(x, low, x, high) for x, _, low, high in points]
            style.draw_segments(axes, intervals, color=line_style["color"], linewidth=1)
            xs, aucs = [point[0] for point in points], [point[1] for point in points]
            axes.plot(xs, aucs, marker="o", markersize=4.5, **line_style)
    return style.export_svg(figure, title, source, style.label_by_title(styles))
