"""ROC curves and realised FPRs on log axes, as figures."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from math import isfinite

import numpy as np
from numpy.typing import NDArray

from mia.report.document import Figure
from mia.report.figures.log_curves import Curve, CurvePanel, plot_log_curves
from mia.report.figures.style import get_attack_styles, label_by_title
from mia.report.formatting import READING_TITLES, Row, group_rows
from mia.report.setup_results import SetupResults
from mia.study.discrepancies import READINGS

# By column of `grid_attacks`.
_AXIS_LABELS = {
    "roc": ("FPR", "TPR"),
    "realised": ("Nominal FPR (alpha)", "FPR on real non-members"),
}
# The file stem and the caption.
_FIGURES = {
    "roc": (
        "roc",
        "ROC curves on log axes. The mean TPR over targets, under the best smoothing. The dotted "
        "line is chance; a curve starts at the lowest FPR that its non-members resolve.",
    ),
    "realised": (
        "promised-fpr",
        "Measured against nominal FPR. On the dotted line the FPR equals alpha; far below it, a "
        "threshold is conservative. The paper defines D’s alpha on distilled models. Each attack "
        "takes its best smoothing; an FPR below the axis is drawn on it.",
    ),
}
CURVE_TITLES = {"roc": "ROC curves", "realised": "Measured against nominal FPR"}


@dataclass(frozen=True)
class CurveColumn:
    """A column of `grid_attacks` whose cells hold a curve's y values at the x values `grid`."""

    name: str
    grid: Sequence[float]
    # The lowest FPR that each attack's non-members can resolve.
    min_fprs: Mapping[str, float]
    lower_limit: float

    def read_points(self, row: Row) -> NDArray[np.float64]:
        """Return the finite, resolved points of the curve in `row`, as (points, 2)."""
        points = zip(self.grid, map(float, row[self.name].split()), strict=False)
        min_fpr = self.min_fprs.get(row["attack"], 0)
        return np.reshape([(x, y) for x, y in points if x >= min_fpr and isfinite(y)], (-1, 2))

    def build_panel(self, title: str, curves: Sequence[Curve]) -> CurvePanel:
        return CurvePanel(title, *_AXIS_LABELS[self.name], self.lower_limit, curves)


def get_curve_column(setup: SetupResults, name: str) -> CurveColumn:
    grid = setup.facts.roc_fprs if name == "roc" else setup.facts.alphas
    min_fprs = {
        row["attack"]: 1 / row["non_members"]
        for row in setup.select_rows("summary", reading="paper")
    }
    lower_limit = min(max(min(grid), min(min_fprs.values(), default=0)), 0.1)
    return CurveColumn(name, grid, min_fprs, lower_limit)


def build_curve_figure(setup: SetupResults, column_name: str) -> Figure | None:
    """Return the curves in `column_name`, a key of `CURVE_TITLES`, or None if none is stored."""
    column, styles = get_curve_column(setup, column_name), get_attack_styles(setup.metadata.attacks)
    rows = [row for row in setup.select_rows("grid_attacks") if row[column_name]]
    panels = [
        column.build_panel(
            READING_TITLES[reading],
            [
                (column.read_points(row), styles[row["attack"]], "")
                for row in rows
                if setup.matches_reading(row, reading)
            ],
        )
        for reading in READINGS
    ]
    legend = label_by_title({attack: styles[attack] for attack in group_rows(rows, "attack")})
    plot = partial(plot_log_curves, panels, legend, CURVE_TITLES[column_name])
    return setup.build_figure(*_FIGURES[column_name], plot) if rows else None
