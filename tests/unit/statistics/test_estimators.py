"""Intervals against a dense computation from pairwise comparisons of the scores."""

import numpy as np
import pytest
from scipy.special import logit

from mia.statistics import estimators
from mia.statistics.estimators import PairedSample, RocStatistic, estimate_difference
from mia.statistics.metric_specs import get_metric_spec
from mia.statistics.roc import Ranking

GENERATOR = np.random.default_rng(0)
IS_MEMBER = GENERATOR.random((4, 301)) < 0.4
# (attacks, targets, records), with ties, with record effects, and with unscored records.
SCORES = GENERATOR.normal(0, 2, (2, 1, 301)) + GENERATOR.normal(size=(2, 4, 301)) - IS_MEMBER
SCORES = SCORES.round(1)
SCORES[0, 1, :20] = SCORES[1, 2, 10:40] = np.nan


def estimate_contrast(metric, order=slice(None)):
    """Estimate the first attack less twice the second, with the records in `order`."""
    sample = PairedSample(IS_MEMBER[:, order])
    first, second = (
        RocStatistic(
            sample, dict(enumerate(map(Ranking.from_scores, rows))), get_metric_spec(metric)
        )
        for rows in SCORES[..., order]
    )
    return estimate_difference(((1, first),), ((2, second),))


def measure_directly(metric, scores, is_member, is_nonmember):
    """Return the value of `metric`, and its influences (records,)."""
    influences = np.zeros(len(scores))
    if metric == "auc":
        wins = (np.sign(scores[is_nonmember] - scores[is_member, None]) + 1) / 2
        parts = [(is_member, wins.mean(axis=1)), (is_nonmember, wins.mean(axis=0))]
    else:
        mask = is_member if metric.startswith("tpr") else is_nonmember
        parts = [(mask, scores[mask] <= logit(0.3))]
    for mask, values in parts:
        influences[mask] = (values - values.mean()) / len(values)
    return values.mean(), influences


@pytest.mark.parametrize("metric", ["auc", "fpr_at_alpha_0.3", "tpr_at_alpha_0.3"])
def test_estimate_difference_equals_dense_obuchowski_rockette_variance(metric):
    is_scored, values, influences = ~np.isnan(SCORES).any(axis=0), [], []
    for target, is_member in enumerate(IS_MEMBER):
        masks = is_member & is_scored[target], ~is_member & is_scored[target]
        first, second = (measure_directly(metric, rows[target], *masks) for rows in SCORES)
        values.append(first[0] - 2 * second[0])
        influences.append(first[1] - 2 * second[1])
    covariances = np.array(influences) @ np.transpose(influences)
    covariance = covariances[np.triu_indices(4, 1)].mean()
    target_variance = max(np.var(values, ddof=1), covariances.diagonal().mean() - covariance)
    actual = estimate_contrast(metric)
    assert covariance > 0
    assert actual.value == pytest.approx(np.mean(values))
    assert actual.variance == pytest.approx(target_variance / 4 + covariance, rel=1e-9)


@pytest.mark.parametrize("metric", ["auc", "tpr_at_fpr_0.01", "fpr_at_tpr_0.8"])
def test_estimate_difference_is_independent_of_record_order_and_cache_size(metric, monkeypatch):
    expected = estimate_contrast(metric)
    assert estimate_contrast(metric, GENERATOR.permutation(301)) == pytest.approx(expected, 1e-9)
    monkeypatch.setattr(estimators, "MIN_INFLUENCE_CACHE_BYTES", 0)
    monkeypatch.setattr(estimators, "INFLUENCE_CACHE_BYTES_PER_SCORE", 0)
    assert estimate_contrast(metric) == expected
