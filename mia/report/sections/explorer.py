"""The data of the page's toggle view: curves, metrics and verdicts by toggle combination."""

import json
from collections.abc import Callable, Sequence
from functools import partial
from math import isfinite
from typing import Any

import numpy as np

from mia.report.document import Explorer
from mia.report.figures.log_curves import format_path_data, plot_log_curves
from mia.report.figures.style import get_attack_styles, label_by_title
from mia.report.formatting import (
    CONSERVATIVE,
    FPR_METRIC,
    MISSING,
    Row,
    format_estimate,
    format_interval,
    format_number,
    get_attack_title,
    get_outcome,
    group_rows,
    humanize_identifier,
)
from mia.report.sections.cells import append_tpr
from mia.report.sections.curves import CURVE_TITLES, CurveColumn, get_curve_column
from mia.report.setup_results import FPR_CLAIM, SetupResults
from mia.statistics.metric_specs import get_metric_spec

_ALPHA = get_metric_spec(FPR_METRIC).level
# Absent from results of format 1.
_TPR_METRIC = f"tpr_at_alpha_{_ALPHA:g}"


def _plot_explorer(setup: SetupResults, columns: Sequence[CurveColumn], source: str) -> str:
    """Return the SVG of the explorer, with one empty path per curve for the script to fill."""
    styles = {
        attack: style
        for attack, style in get_attack_styles(setup.metadata.attacks).items()
        if setup.select_rows("grid_attacks", attack=attack)
    }
    no_points = np.full((1, 2), np.nan)
    panels = [
        column.build_panel(
            CURVE_TITLES[column.name],
            [(no_points, style, f"{column.name}-{a}") for a, style in styles.items()],
        )
        for column in columns
    ]
    title = "ROC curves and measured FPRs for the chosen toggles"
    return plot_log_curves(panels, label_by_title(styles), title, source)


def build_explorer(setup: SetupResults) -> Explorer | None:
    """Return the curves and verdicts of `setup` by toggle combination, or None without toggles."""
    axes = {name: values for name, values in setup.metadata.axes.items() if len(values) > 1}
    if not (axes and setup.select_rows("grid_attacks")):
        return None
    columns = [get_curve_column(setup, name) for name in CURVE_TITLES]
    data = {
        "axes": [
            {"id": n, "title": setup.discrepancies[n].title, "options": v} for n, v in axes.items()
        ],
        "readings": setup.metadata.readings,
        "attacks": _build_attack_table(setup, axes, columns),
        "claims": _build_claim_table(setup, axes),
    }
    caption = (
        "Means over targets under the best smoothing, with 95% intervals. A verdict shows the "
        "comparison that decides it; claims that need further models are left out. Conservative: "
        "the FPR is far below alpha."
    )
    plot = partial(_plot_explorer, setup, columns)
    return Explorer(setup.build_figure("toggle-view", caption, plot), data)


def _build_attack_table(
    setup: SetupResults, axes: dict[str, tuple[str, ...]], columns: Sequence[CurveColumn]
) -> dict[str, Any]:
    rows, has_tpr = setup.select_rows("grid_attacks"), _TPR_METRIC in setup.facts.metrics
    build_state = partial(_build_attack_state, columns)
    metrics = ["auc", "tpr_at_fpr_0.001", "tpr_at_fpr_0.01", FPR_METRIC, *[_TPR_METRIC] * has_tpr]
    return {
        "header": ["Attack", *(get_metric_spec(name).title for name in metrics), "Smoothing"],
        "subjects": [
            _index_states(get_attack_title(attack), axes, attack_rows, build_state)
            for attack, attack_rows in group_rows(rows, "attack").items()
        ],
    }


def _build_claim_table(setup: SetupResults, axes: dict[str, tuple[str, ...]]) -> dict[str, Any]:
    subjects = [
        _index_states(title, axes, rows, _build_claim_state)
        for claim, title in setup.claim_titles.items()
        if claim in setup.tested_claims and (rows := setup.select_rows("grid_claims", claim=claim))
    ]
    return {"header": ["Claim", "Verdict"], "subjects": subjects}


def _index_states(
    title: str, axes: dict[str, tuple[str, ...]], rows: list[Row], build_state: Callable[[Row], Any]
) -> dict[str, Any]:
    """Return the distinct states of `rows`, and the index of each toggle combination's state.

    A combination's key has one letter per toggle in `axes`, or "." where any value matches.
    """
    letters = {n: {v: chr(97 + i) for i, v in enumerate(values)} for n, values in axes.items()}
    states: dict[str, int] = {}
    keys = {
        "".join(letters[name].get(row[name], ".") for name in axes): states.setdefault(
            json.dumps(build_state(row)), len(states)
        )
        for row in rows
    }
    return {"title": title, "keys": keys, "states": list(map(json.loads, states))}


def _is_conservative(attack_row: Row) -> bool:
    """Decide by the FPR's interval where a claim stores one, and otherwise by its estimate."""
    setup, claim = attack_row["setup"], f"{FPR_CLAIM}:{attack_row['attack']}"
    if claim_row := setup.find_grid_row("grid_claims", attack_row, claim=claim):
        return get_outcome(claim_row) == CONSERVATIVE
    return attack_row[FPR_METRIC] < _ALPHA / setup.facts.margins.rate


def _build_attack_state(columns: Sequence[CurveColumn], row: Row) -> dict[str, Any]:
    min_fpr = columns[0].min_fprs.get(row["attack"], 0)
    tprs = (
        [format_number(row[f"tpr_at_fpr_{fpr}"]) if fpr >= min_fpr else MISSING]
        for fpr in (0.001, 0.01)
    )
    cells = [
        [format_number(row["auc"]), format_interval(row)],
        *tprs,
        [format_number(row[FPR_METRIC]), CONSERVATIVE if _is_conservative(row) else ""],
        *([[format_number(row[_TPR_METRIC])]] if _TPR_METRIC in row else []),
        [row["smoothing"]],
    ]
    paths = {
        f"{column.name}-{row['attack']}": format_path_data(
            column.read_points(row), index, column.lower_limit
        )
        for index, column in enumerate(columns)
    }
    return {"cells": cells, "paths": paths}


def _build_claim_state(row: Row) -> dict[str, Any]:
    outcome = append_tpr(humanize_identifier(get_outcome(row)), row)
    value = format_estimate(row, signed=True) if isfinite(row["estimate"]) else ""
    limit = f"; the limit is {format_number(row['bound'])}" if "fpr_attack" in row else ""
    return {"cells": [[outcome, value, row["verdict"]]], "contrast": row["contrast"] + limit}
