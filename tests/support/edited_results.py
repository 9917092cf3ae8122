"""Edits to synthetic results, which plant the verdicts and effects that a report must describe."""

from dataclasses import replace
from functools import cache

from mia.report.document import to_plain_text
from mia.study.discrepancies import SMOOTHINGS
from tests.support.synthetic import get_synthetic_results


def update_rows(results, table, query, **values):
    frame = results.tables[table].copy()
    row_mask = frame.eval(query)
    assert row_mask.any()
    for column, value in values.items():
        frame.loc[row_mask, column] = value
    return replace(results, tables=results.tables | {table: frame})


def set_fpr(results, query, fpr, **values):
    """Store `fpr` ± 0.001 as the contrast 0.075 - FPR."""
    contrast = {"estimate": 0.075 - fpr, "low": 0.074 - fpr, "high": 0.076 - fpr}
    return update_rows(results, "claims", query, **contrast, **values)


def add_reversal(
    results, discrepancy, value, claim="d_beats_r", start="paper", smoothings=SMOOTHINGS, **values
):
    query = f"claim == '{claim}' and reading == '{start}' and smoothing in {['best', *smoothings]}"
    query += f" and discrepancy == '{discrepancy}' and value == '{value}'"
    verdicts = {
        "effect": "reverses",
        "verdict_before": "supported",
        "verdict_after": "contradicted",
    }
    return update_rows(
        results,
        "effects",
        query,
        **{"delta": -0.05, "low": -0.06, "high": -0.04} | verdicts | values,
    )


def contradict_claim(results, claim, readings=("paper", "code"), **values):
    query = f"claim == '{claim}' and reading in {list(readings)}"
    return update_rows(results, "claims", query, verdict="contradicted", **values)


def update_metadata(results, data=None, **setup):
    facts = results.facts
    changes = {
        "data": facts.data.model_copy(update=data),
        "setups": (facts.setups[0].model_copy(update=setup),),
    }
    return replace(results, facts=facts.model_copy(update=changes))


def format_rows(table):
    return [[to_plain_text([cell.text, " ", cell.detail]) for cell in row] for row in table.rows]


@cache
def get_baseline_results():
    """Return results in which every claim is supported and every effect is negligible."""
    results = update_rows(
        get_synthetic_results(), "claims", "verdict != 'not_tested'", verdict="supported"
    )
    results = set_fpr(results, "claim.str.startswith('fpr_is_controlled')", 0.05)
    measured = "effect not in ('not_tested', 'not_applicable')"
    return update_rows(results, "effects", measured, effect="negligible", smoothing_matters=False)


def add_notes(results, *notes):
    return replace(results, facts=results.facts.model_copy(update={"notes": notes}))


def reduce_scale_of_d(results, *, models, targets):
    """Give D fewer `models` and `targets` wherever `n_models` is the paper reading's 29."""
    results = update_rows(results, "metrics", "attack == 'D' and n_models == '29'", models=models)
    query = "attack == 'D' and reading == 'paper'"
    results = update_rows(results, "summary", query, models=models, targets=targets)
    return update_rows(results, "attack_orders", "value != '15'", distilled_targets=targets)
