"""The tables `attribution` and `split_steps`."""

import pytest

from tests.support.result_rows import get_best_rows, get_single_row
from tests.support.synthetic import get_synthetic_results


def test_shapley_values_sum_to_gap_between_readings():
    attribution = get_best_rows("attribution").groupby("subject")
    assert attribution.share.sum().to_numpy() == pytest.approx(attribution.gap.first(), abs=1e-7)
    summary = (
        get_synthetic_results()
        .tables["summary"]
        .query("best and metric == 'auc' and attack == 'R'")
    )
    gap = (
        get_single_row(summary, reading="code").estimate
        - get_single_row(summary, reading="paper").estimate
    )
    assert attribution.gap.first()["R"] == pytest.approx(gap, abs=1e-7)


def test_split_steps_sum_to_delta_of_pooled_flip():
    steps = get_best_rows("split_steps").query("reading == 'paper' and attack == 'R'")
    flip = get_single_row(
        get_best_rows("shifts"), reading="paper", attack="R", metric="auc", value="keep_mask_pooled"
    )
    assert steps.delta.sum() == pytest.approx(flip.delta, abs=0.002)
    assert get_single_row(steps, step="halving").delta < 0
