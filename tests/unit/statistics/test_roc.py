import numpy as np
import pytest
from scipy.special import logit
from sklearn.metrics import roc_auc_score, roc_curve

from mia.statistics.metric_specs import get_metric_spec
from mia.statistics.roc import Ranking, Roc, compute_auc


def make_roc(scores, is_member):
    return Roc(
        Ranking.from_scores(np.asarray(scores, float)),
        np.flatnonzero(is_member),
        np.flatnonzero(~is_member),
    )


def compute_variance(metric, roc):
    influences = get_metric_spec(metric).compute_influences(roc)
    return sum(
        np.sum((block.scale * (block.values - block.mean)) ** 2) for block in influences if block
    )


@pytest.mark.parametrize("decimals", [0, 1, 8])
@pytest.mark.parametrize("seed", range(3))
def test_roc_with_or_without_ties_equals_scikit_learn(seed, decimals):
    generator = np.random.default_rng(seed)
    is_member = generator.random(3000) < 0.4
    scores = (generator.standard_normal(3000) - is_member).round(decimals)
    roc = make_roc(scores, is_member)
    fpr, tpr, _ = roc_curve(is_member, -scores, drop_intermediate=False)
    assert roc.nonmembers.compute_rates(range(len(fpr))) == pytest.approx(fpr)
    assert roc.members.compute_rates(range(len(tpr))) == pytest.approx(tpr)
    assert get_metric_spec("auc").compute_value(roc) == pytest.approx(
        roc_auc_score(is_member, -scores)
    )
    assert get_metric_spec("tpr_at_fpr_0.01").compute_value(roc) == tpr[fpr <= 0.01].max()
    assert get_metric_spec("fpr_at_tpr_0.8").compute_value(roc) == fpr[tpr >= 0.8].min()
    assert (
        get_metric_spec("fpr_at_alpha_0.05").compute_value(roc)
        == (scores[~is_member] <= logit(0.05)).mean()
    )


def test_tpr_at_fpr_includes_point_exactly_at_the_level():
    is_member = np.array([True, False, True] + [False] * 999)
    roc = make_roc(np.arange(1002), is_member)
    assert get_metric_spec("tpr_at_fpr_0.001").compute_value(roc) == 1
    assert not roc.has_tie_at_fpr(0.001)


def test_roc_of_constant_scores_has_one_step():
    roc = make_roc(np.zeros(400), np.arange(400) < 200)
    assert (
        get_metric_spec("auc").compute_value(roc),
        get_metric_spec("tpr_at_fpr_0.01").compute_value(roc),
    ) == (0.5, 0)
    assert roc.has_tie_at_fpr(0.01)


@pytest.mark.parametrize("count", [127, 128, 255, 256, 32768])
def test_auc_at_the_limits_of_the_integer_types_does_not_overflow(count):
    is_member = np.arange(2 * count) < count
    assert compute_auc(np.arange(2.0 * count), is_member) == 1


def test_auc_below_half_is_not_inverted():
    assert compute_auc(np.array([3.0, 1, 2, 0]), np.array([True, True, False, False])) == 0.25


def test_auc_influences_give_delong_variance():
    generator, is_member = np.random.default_rng(0), np.arange(300) < 120
    scores = (generator.standard_normal(300) - is_member).round(1)
    wins = (np.sign(scores[~is_member] - scores[is_member, None]) + 1) / 2
    expected = wins.mean(axis=1).var() / 120 + wins.mean(axis=0).var() / 180
    assert compute_variance("auc", make_roc(scores, is_member)) == pytest.approx(expected)


@pytest.mark.parametrize(
    "metric", ["tpr_at_fpr_0.01", "fpr_at_tpr_0.8", "fpr_at_alpha_0.05", "tpr_at_alpha_0.05"]
)
def test_rate_influences_predict_std_of_repeated_samples(metric):
    generator, is_member = np.random.default_rng(0), np.arange(4000) < 2000
    rocs = [
        make_roc(1.5 * (generator.standard_normal(4000) - is_member), is_member) for _ in range(200)
    ]
    predicted = np.mean([compute_variance(metric, roc) for roc in rocs])
    assert np.sqrt(predicted) == pytest.approx(
        np.std([get_metric_spec(metric).compute_value(roc) for roc in rocs]), rel=0.2
    )


@pytest.mark.parametrize(
    ("name", "title"),
    [
        ("auc", "AUC"),
        ("tpr_at_fpr_0.001", "TPR at FPR 0.1%"),
        ("tpr_at_fpr_0.07", "TPR at FPR 7%"),
        ("fpr_at_alpha_0.05", "FPR at alpha 0.05"),
    ],
)
def test_get_metric_spec_at_any_level_has_title(name, title):
    assert get_metric_spec(name).title == title


def test_fpr_at_alpha_with_custom_alpha_counts_scores_up_to_its_logit():
    ranking = Ranking.from_scores(logit([0.01, 0.06, 0.07, 0.08, 0.9]), alphas=(0.07,))
    roc = Roc(ranking, np.arange(1), np.arange(1, 5))
    assert get_metric_spec("fpr_at_alpha_0.07").compute_value(roc) == 0.5
