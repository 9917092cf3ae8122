"""Offline RMIA."""

import numpy as np
import pytest
from scipy.special import expit

from mia.attacks import rmia
from mia.statistics.roc import compute_auc
from tests.support.random_arrays import sample_normal


@pytest.mark.parametrize("a", [0, 0.3, 1])
def test_rmia_scores_match_pairwise_reference_implementation(a):
    reference, target = sample_normal(0, 6, 40), sample_normal(1, 40)
    population, target_population = sample_normal(2, 6, 70), sample_normal(3, 70)
    model_mask = np.arange(6)[:, None] % 2 == np.arange(40) % 2

    def compute_ratio(margin, out_margins):
        return expit(float(margin)) / (
            (1 + a) * expit(out_margins.astype(float)).mean() / 2 + (1 - a) / 2
        )

    expected = [
        np.mean(
            [
                compute_ratio(target[x], reference[model_mask[:, x], x])
                / compute_ratio(target_population[z], population[:, z])
                > 1
                for z in range(70)
            ]
        )
        for x in range(40)
    ]
    ratios = rmia.compute_log_ratio(
        target, rmia.compute_log_out_probability(reference, model_mask), a
    )
    actual = rmia.score_ratios(
        ratios,
        rmia.compute_log_ratio(target_population, rmia.compute_log_out_probability(population), a),
    )
    assert -actual == pytest.approx(expected)


def test_select_a_returns_one_when_record_effects_dominate():
    membership_mask = np.random.default_rng(0).random((8, 2000)) < 0.5
    margins = (
        sample_normal(1, 2000, scale=2)
        - 2
        + 0.5 * membership_mask
        + sample_normal(2, 8, 2000, scale=0.1)
    )
    assert rmia.select_a(margins, membership_mask, compute_auc) == 1


def test_score_ratios_handles_large_population_without_pairwise_matrix():
    # A pairwise matrix would take 250 GB.
    ratios = np.arange(500_000.0)
    assert np.array_equal(rmia.score_ratios(ratios, ratios[::-1]), -ratios / 500_000)
