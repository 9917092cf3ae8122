"""The table `comparisons`: each user-defined attack against R, D and LiRA, paired."""

import itertools
from collections.abc import Iterator
from contextlib import suppress

from mia.analysis.calculator import MetricCalculator
from mia.analysis.rows import Row, build_delta_columns
from mia.statistics.estimators import NotEstimableError, estimate_difference, estimate_mean
from mia.statistics.metric_specs import get_metric_spec
from mia.study.attack_specs import ATTACK_SPECS
from mia.study.design import Variant

BASELINES = ("R", "D", *(name for name, spec in ATTACK_SPECS.items() if spec.family == "lira"))


def compute_comparison_rows(calculator: MetricCalculator) -> Iterator[Row]:
    """Yield the rows of `comparisons` for the setup of `calculator`."""
    for reading, variant in calculator.summarized_variants.items():
        for run in calculator.iter_scored_runs(variant):
            if run.attack in ATTACK_SPECS:
                continue
            for baseline, metric in itertools.product(BASELINES, calculator.list_metrics(run)):
                with suppress(NotEstimableError):
                    columns = _compare_attacks(calculator, variant, run.attack, baseline, metric)
                    yield {"reading": reading} | columns


def _compare_attacks(
    calculator: MetricCalculator, variant: Variant, attack: str, baseline: str, metric: str
) -> Row:
    first, second = (calculator.get_statistic(metric, name, variant) for name in (attack, baseline))
    delta = estimate_difference(((1, first),), ((1, second),))
    value = estimate_mean(first, aligned_with=[second]).value
    runs = (calculator.get_scored_run(name, variant) for name in (attack, baseline))
    nonmember_count = min(
        calculator.count_scored_records(
            run, calculator.resolve_smoothing(run, variant["smoothing_choice"])
        )[1]
        for run in runs
    )
    is_resolvable = get_metric_spec(metric).is_resolvable(nonmember_count)
    return build_delta_columns(delta, 1) | {
        "attack": attack,
        "baseline": baseline,
        "metric": metric,
        "estimate": value,
        "baseline_estimate": value - delta.value,
        "targets": delta.target_count,
        "remark": "" if is_resolvable else "not resolvable",
    }
