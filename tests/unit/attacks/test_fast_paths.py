"""The compiled paths, against plain NumPy and SciPy."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import log_expit, logsumexp

from mia.attacks import kernels
from mia.attacks.loss_attacks import fit_attack_r, fit_attack_s
from mia.attacks.moments import compute_moments
from mia.attacks.rmia import compute_log_out_probability
from mia.attacks.smoothing import ThresholdOptions
from mia.scoring.options import OPTION_OVERRIDES
from mia.statistics.roc import Ranking
from reference_code_compat.medians import compute_medians

EXP_NEG_P = OPTION_OVERRIDES["loss", "exp_neg_p"]["loss"]


def sample_masked_margins(model_count, record_count=1100):
    """Return margins with ties, and a mask with at least one model per record."""
    generator = np.random.default_rng(model_count)
    margins = generator.normal(3, 2, (model_count, record_count)).round(1).astype(np.float32)
    mask = generator.random(margins.shape) < 0.6
    mask[0] = True
    return margins, mask


@pytest.mark.parametrize("model_count", [1, 2, 7, 64, 101])
def test_moments_medians_and_model_ranks_equal_numpy(model_count):
    margins, mask = sample_masked_margins(model_count)
    masked = np.where(mask, margins.astype(float), np.nan)
    moments = compute_moments(margins, mask)
    np.testing.assert_allclose(moments.mean, np.nanmean(masked, axis=0), atol=1e-12)
    np.testing.assert_allclose(moments.variance, np.nanvar(masked, axis=0), atol=1e-11)
    np.testing.assert_array_equal(compute_medians(margins, mask), np.nanmedian(masked, axis=0))
    expected_ranks = stats.rankdata(margins, "ordinal", axis=0) - 1
    np.testing.assert_array_equal(kernels.rank_models(margins), expected_ranks)


def test_moments_are_bitwise_invariant_to_model_order():
    margins, mask = sample_masked_margins(33)
    values, order = np.exp(margins, dtype=float), np.random.default_rng(0).permutation(33)
    np.testing.assert_array_equal(
        compute_moments(values, mask), compute_moments(values[order], mask[order])
    )


@pytest.mark.parametrize("ends", [None, (0, 1000)])
@pytest.mark.parametrize("scale", [1, 12])
def test_unsorted_per_record_scores_equal_sorted_scores_with_group_per_record(ends, scale):
    margins, mask = sample_masked_margins(12, 300)
    mask[:, :5] = False
    target, references, records = scale * margins[:2], scale * margins[2:], np.arange(300)
    unsorted = fit_attack_r(target, references, mask[2:])
    pooled = fit_attack_s(target, records, references, records, mask[2:])
    options = ThresholdOptions(EXP_NEG_P, ends=ends)
    np.testing.assert_array_equal(
        unsorted.compute_score("linear", options), pooled.compute_score("linear", options)
    )


def test_gaussian_of_saturated_losses_has_rounding_of_two_pass_algorithm():
    margins = np.sort(sample_masked_margins(29)[0] + 34, axis=0)[::-1]
    logits = EXP_NEG_P.logit(margins.T.astype(float, order="C"))
    mean, std = fit_attack_r(margins[0], margins).out_losses.get_gaussian(EXP_NEG_P)
    np.testing.assert_array_equal(mean, logits.mean(axis=1))
    np.testing.assert_allclose(std, logits.std(axis=1) + 1e-30, rtol=1e-12)


@pytest.mark.parametrize("offset", [-2000, -3, 0, 60])
def test_log_out_probability_equals_logsumexp_in_both_tails(offset):
    margins, mask = sample_masked_margins(70)
    margins += offset
    log_p = log_expit(margins.astype(float))
    expected = (
        np.mean(log_p, axis=0, where=mask)
        if offset == 60
        else logsumexp(log_p, axis=0, b=mask / mask.sum(axis=0))
    )
    np.testing.assert_allclose(compute_log_out_probability(margins, mask), expected, rtol=1e-11)


@pytest.mark.parametrize("close_count", [0, 20, 900])
def test_ranking_equals_dense_ranks_for_scores_that_differ_in_last_bits(close_count):
    generator = np.random.default_rng(0)
    special = [0.0, -0.0, np.inf, -np.inf, 5e-324, -5e-324, np.nan, -np.nan] * 2
    close = generator.choice([-1, 1], close_count) * (
        1 + 2e-16 * generator.integers(300, size=close_count)
    )
    scores = generator.permutation([*special, *close, *generator.normal(size=100).round(1)])
    ranking, is_scored = Ranking.from_scores(scores), ~np.isnan(scores)
    distinct_scores, expected = np.unique(scores[is_scored], return_inverse=True)
    np.testing.assert_array_equal(ranking.is_scored, is_scored)
    np.testing.assert_array_equal(ranking.ranks[is_scored], expected)
    assert ranking.cutoffs[0.5] == (distinct_scores <= 0).sum()
