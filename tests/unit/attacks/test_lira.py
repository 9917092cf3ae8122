"""LiRA, and the released code's signal for it."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

from mia.attacks import lira
from reference_code_compat.lira import floor_margins
from tests.support.random_arrays import sample_normal


def test_lira_scores_match_scipy_gaussian_fits():
    margins, target = sample_normal(0, 30, 50, 1), sample_normal(1, 1, 50, 1)
    membership_mask = np.random.default_rng(2).random((30, 50)) < 0.5
    in_fit, out_fit = (
        lira.Gaussians(*lira.fit_mean_gaussians(margins, mask))
        for mask in (membership_mask, ~membership_mask)
    )
    online = lira.score_online(target, in_fit, out_fit, (in_fit.std, out_fit.std))[0]
    offline = expit(lira.score_offline(target, out_fit, out_fit.std)[0])
    for record in range(50):
        margin, column = float(target[0, record, 0]), margins[:, record, 0].astype(float)
        in_distribution, out_distribution = (
            stats.norm(*stats.norm.fit(column[s[:, record]]))
            for s in (membership_mask, ~membership_mask)
        )
        assert online[record] == pytest.approx(
            out_distribution.logpdf(margin) - in_distribution.logpdf(margin)
        )
        assert offline[record] == pytest.approx(out_distribution.sf(margin))
    assert out_fit.fixed_std == pytest.approx(np.sqrt(np.mean(out_fit.std**2)))


def test_floor_margins_clips_extreme_margins_to_103_6():
    floored = floor_margins(np.array([-800, 5, 800], np.float32))
    assert floored == pytest.approx([-103.616, 5, 103.616], abs=1e-3)
