"""The order of `MetricCalculator`'s rankings."""

from concurrent.futures import ThreadPoolExecutor

from mia.analysis.calculator import MetricCalculator


def test_rankings_with_reversed_thread_order_are_sorted_by_target(small_study, monkeypatch):
    def map_in_reverse(_, function, *iterables):
        return map(function, *(reversed(list(items)) for items in iterables), strict=True)

    monkeypatch.setattr(ThreadPoolExecutor, "map", map_in_reverse)
    design, audit_data, _ = small_study
    attack_run = MetricCalculator(design, audit_data, {}).get_scored_run(
        "R", design.readings["code"]
    )
    assert [list(targets) for targets in attack_run.rankings.values()] == [[0, 1, 2, 3]] * 4
