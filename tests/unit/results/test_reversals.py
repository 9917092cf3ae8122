"""A reversal needs a significant change, in new results and in those of format 1."""

import pandas as pd
import pytest

from mia.study.discrepancies import SMOOTHINGS
from tests.support.format_1 import read_published_format_1_results
from tests.support.synthetic import get_synthetic_results

FLIP_KEY = ["setup", "claim", "reading", "discrepancy", "value"]


@pytest.fixture(params=[get_synthetic_results, read_published_format_1_results])
def tables(request):
    return request.param().tables


def test_opposite_verdicts_reverse_only_with_an_interval_that_excludes_zero(tables):
    effects = tables["effects"]
    verdicts = effects.verdict_before + " " + effects.verdict_after
    is_opposite = verdicts.isin(["supported contradicted", "contradicted supported"])
    is_significant = (effects.low > 0) | (effects.high < 0)
    assert (effects.effect == "reverses").equals(is_opposite & is_significant)
    assert (effects.effect[is_opposite & ~is_significant] == "inconclusive").all()


def test_overturn_single_flips_have_the_effect_of_the_effects_table(tables):
    effects = tables["effects"].query("smoothing == 'best'")
    effects = effects.assign(flips=effects.discrepancy + "=" + effects.value)
    key = ["setup", "claim", "reading", "flips"]
    expected = effects.query("effect == 'reverses'")[key]
    actual = tables["overturn"].query("size == 1 and effect == 'reverses'")[key]
    assert set(actual.itertuples(index=False)) == set(expected.itertuples(index=False))
    assert (tables["overturn"].groupby(key[:-1]).effect.nunique() == 1).all()


def test_every_claim_and_effect_has_a_row_under_each_smoothing(tables):
    for name, key in (("claims", FLIP_KEY[:3]), ("effects", FLIP_KEY)):
        assert set(tables[name].groupby(key).smoothing.agg(tuple)) == {("best", *SMOOTHINGS)}


def test_migration_changes_only_the_effect_of_a_demoted_reversal():
    results = read_published_format_1_results()
    columns = [*FLIP_KEY, "delta", "low", "high", "verdict_before", "verdict_after"]
    stored, migrated = results.stored_tables["effects"], results.tables["effects"]
    pd.testing.assert_frame_equal(stored[columns], migrated[columns])
    assert stored.effect[stored.effect != migrated.effect].tolist() == ["reverses"] * 18


def test_migration_derives_roc_rows_that_match_the_stored_summary():
    tables = read_published_format_1_results().tables
    summary = tables["summary"].query("best and metric == 'tpr_at_fpr_0.01'")
    merged = tables["roc"].query("fpr == 0.01").merge(summary, on=["setup", "reading", "attack"])
    assert len(merged) == len(summary.query("reading != 'same_signal'"))
    assert merged.tpr.to_numpy() == pytest.approx(merged.estimate, abs=1e-4)
