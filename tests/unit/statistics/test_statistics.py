import numpy as np
import pytest
from scipy import stats

from benchmarks.coverage import (
    SharedReferencesConfig,
    SimulationConfig,
    decide_superiority,
    measure_error_rates,
    measure_power,
    measure_shared_coverage,
)
from mia.statistics.decisions import Change, classify_effect, decide_claim
from mia.statistics.estimators import PairedSample, RocStatistic, estimate_difference
from mia.statistics.influences import InnerProducts
from mia.statistics.intervals import Estimate, estimate_two_way_mean, sum_independent_estimates
from mia.statistics.metric_specs import get_metric_spec
from mia.statistics.roc import Ranking
from mia.statistics.shapley import compute_shapley_values


def make_estimate(value, error=0.001):
    return Estimate(value, error**2, 200, 10, value == error == 0)


def decide_values(*values, options=None):
    return decide_claim(
        [make_estimate(v) for v in values], [0] * len(values), options or [""] * len(values)
    )


def test_two_way_mean_without_record_noise_gives_student_t_interval():
    values = np.array([0.80, 0.83, 0.79, 0.84])
    actual = estimate_two_way_mean(values, InnerProducts(0, 0)).get_interval()
    assert actual == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval())


def test_two_way_mean_with_shared_record_noise_keeps_its_variance():
    first, averaged = (
        estimate_two_way_mean(np.zeros(n), InnerProducts(n * 1e-4, n**2 * 1e-4)) for n in (1, 10)
    )
    assert averaged.variance == pytest.approx(first.variance)


def test_sum_of_independent_estimates_equals_welch_test():
    first, second = np.array([1.0, 2, 4]), np.array([0.0, 5, 6, 9, 3])
    parts = [estimate_two_way_mean(v, InnerProducts(0, 0)) for v in (first, -second)]
    welch = stats.ttest_ind(first, second, equal_var=False)
    assert sum_independent_estimates(parts).df == pytest.approx(welch.df)
    assert sum_independent_estimates(parts).get_interval() == pytest.approx(
        welch.confidence_interval(), rel=0.01
    )


@pytest.mark.parametrize("target_count", [1, 3])
def test_intervals_in_simulation_have_nominal_coverage(target_count):
    config = SimulationConfig(target_count, member_count=300, target_std=0.01 * (target_count > 1))
    assert measure_error_rates(config, 200, flip_count=0)["Coverage, AUC"] >= 0.93


def test_false_effect_rate_without_true_effect_is_near_nominal():
    rates = measure_error_rates(SimulationConfig(5, member_count=300), 40, flip_count=2)
    assert rates["False reversal"] <= rates["False effect"] <= 0.075


def test_intervals_over_targets_that_share_references_cover_the_mean():
    config = SharedReferencesConfig(8, is_balanced=True, record_count=200)
    assert min(measure_shared_coverage(config, 20).values()) >= 0.85


def test_power_for_the_paper_gap_at_default_design_reaches_80_percent():
    assert measure_power(SimulationConfig(3, member_count=5000, target_std=0.002), 30) >= 0.8


def test_decide_claim_requires_every_contrast_of_one_option():
    assert decide_values(0.1, 0.2).verdict == "supported"
    assert (decide_values(0.1, 0.0).verdict, decide_values(0.1, 0.0).deciding_index) == (
        "undecided",
        1,
    )
    assert (decide_values(0.0, -0.1).verdict, decide_values(0.0, -0.1).deciding_index) == (
        "contradicted",
        1,
    )
    assert decide_values(-0.1, 0.1, options=["a", "b"]).verdict == "supported"
    assert decide_values(-0.1, 0.0, options=["a", "b"]).verdict == "undecided"


def test_decide_claim_with_more_contrasts_widens_upper_bound():
    assert decide_values(-0.0022).verdict == "contradicted"
    assert decide_values(-0.0022, 0.1, 0.1, 0.1).verdict == "undecided"


@pytest.mark.parametrize(
    ("before", "after", "error", "expected"),
    [
        (0.02, 0.02, 0, "identical"),
        (0.02, -0.02, 0.001, "reverses"),
        (0.02, -0.02, 0.03, "inconclusive"),
        (0.02, 0.0, 0.001, "unsettles"),
        (0.0, 0.02, 0.001, "unsettles"),
        (0.003, 0.001, 0.002, "negligible"),
        (0.02, 0.05, 0.001, "shifts"),
        (0.02, 0.025, 0.001, "negligible"),
        (0.02, 0.02, 0.01, "inconclusive"),
        (0.02, 0.03, 0.001, "inconclusive"),
    ],
)
def test_classify_effect_returns_first_matching_effect(before, after, error, expected):
    change = Change.from_delta(make_estimate(after - before, error), 0.01, 1)
    assert classify_effect(decide_values(before), decide_values(after), [change])[0] == expected


def test_classify_effect_with_two_options_reverses_on_the_contrast_that_changes():
    before, after = (decide_values(-0.01, value, options=["a", "b"]) for value in (-0.1, 0.1))
    changes = [Change.from_delta(make_estimate(delta), 0.01, 2) for delta in (0, 0.2)]
    assert (before.deciding_index, classify_effect(before, after, changes)) == (0, ("reverses", 1))


def test_change_with_more_comparisons_becomes_inconclusive():
    assert Change.from_delta(make_estimate(0.0075), 0.01, 1).effect == "negligible"
    assert Change.from_delta(make_estimate(0.0075), 0.01, 20).effect == "inconclusive"


def test_classify_effect_on_simulated_flips_detects_reversal_and_null():
    config = SimulationConfig(10, member_count=20_000, target_std=0, record_fraction=0)
    attacks = config.sample_attacks(np.random.default_rng(0), [0.8, 0.83, 0.83, 0.77])
    weaker, baseline, unchanged, lower = (attack.build_statistic() for attack in attacks)

    def classify_flip(flipped):
        before, after = (decide_superiority(s, weaker) for s in (baseline, flipped))
        return classify_effect(
            before,
            after,
            [Change.from_delta(estimate_difference(((1, flipped),), ((1, baseline),)), 0.01, 3)],
        )[0]

    assert [classify_flip(s) for s in (lower, unchanged, baseline)] == [
        "reverses",
        "negligible",
        "identical",
    ]


def test_shapley_values_split_an_interaction_equally():
    values = {"": 0, "a": 1, "b": 2, "c": 0, "ab": 7, "ac": 1, "bc": 2, "abc": 7}
    shapley_values = compute_shapley_values(
        {frozenset(key): value for key, value in values.items()}
    )
    assert shapley_values == pytest.approx({"a": 3, "b": 4, "c": 0})


def test_fpr_interval_without_false_positives_follows_rule_of_three():
    sample = PairedSample(np.arange(600)[None] < 300)
    fpr = (
        (
            1,
            RocStatistic(
                sample, {0: Ranking.from_scores(np.ones(600))}, get_metric_spec("fpr_at_alpha_0.05")
            ),
        ),
    )
    assert estimate_difference(fpr).get_interval()[1] == pytest.approx(3 / 300, rel=0.03)
    assert estimate_difference(fpr, fpr).get_interval() == (0, 0)
