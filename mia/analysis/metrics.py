"""The tables of each attack's metrics: per target, averaged, flipped, and over the grid."""

import itertools
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from mia.analysis.calculator import MetricCalculator
from mia.analysis.hypotheses import Flip, HypothesisTester
from mia.analysis.rows import Row, build_change_columns, build_mean_columns, select_columns
from mia.scoring.attack_scores import AttackRun, get_smoothings
from mia.statistics.estimators import NotEstimableError, Statistic, Terms, estimate_mean
from mia.statistics.metric_specs import CORE_METRICS, get_metric_spec
from mia.study.design import get_attack_run_key
from mia.study.discrepancies import READINGS, get_affecting_discrepancies
from mia.study.paper import ORDERED_ATTACKS


def compute_metric_rows(calculator: MetricCalculator) -> Iterator[Row]:
    """Yield the rows of `metrics` for the setup of `calculator`."""
    design = calculator.design
    for attack, variant in design.list_tabulated_runs():
        run, key = calculator.scores.get_run(attack, variant), get_attack_run_key(attack, variant)
        if not run.rankings:
            continue
        readings = [r for r in READINGS if get_attack_run_key(attack, design.readings[r]) == key]
        names = set(get_affecting_discrepancies(attack)) - design.inapplicable.keys()
        run_columns = {"attack": attack, "models": run.model_count} | select_columns(
            variant, *names
        )
        for reading, smoothing in itertools.product(readings or [""], get_smoothings(attack)):
            values = calculator.get_curve_summary(run, smoothing).metric_values
            for index, target in enumerate(run.rankings[smoothing]):
                members, nonmembers = calculator.get_indices(run, smoothing, target)
                yield {
                    **run_columns,
                    **{metric: column[index] for metric, column in values.items()},
                    "target": target,
                    "smoothing": smoothing,
                    "reading": reading,
                    "members": len(members),
                    "non_members": len(nonmembers),
                }


def compute_summary_rows(calculator: MetricCalculator, rate_margin: float) -> Iterator[Row]:
    """Yield the rows of `summary` for the setup of `calculator`.

    An FPR is remarked as conservative if its interval is below alpha over `rate_margin`.
    """
    for reading, variant in calculator.summarized_variants.items():
        for run in calculator.iter_scored_runs(variant):
            for smoothing in get_smoothings(run.attack):
                member_count, nonmember_count = calculator.count_scored_records(run, smoothing)
                fixed_variant = {**variant, "smoothing_choice": smoothing}
                for metric in calculator.list_metrics(run):
                    statistic = calculator.get_statistic(metric, run.attack, fixed_variant)
                    row = build_mean_columns(estimate_mean(statistic)) | {
                        "reading": reading,
                        "attack": run.attack,
                        "smoothing": smoothing,
                        "best": smoothing == calculator.resolve_smoothing(run),
                        "metric": metric,
                        "models": run.model_count,
                        "members": member_count,
                        "non_members": nonmember_count,
                    }
                    yield row | {"remark": _get_remark(calculator, run, row, rate_margin)}


def _get_remark(calculator: MetricCalculator, run: AttackRun, row: Row, rate_margin: float) -> str:
    spec = get_metric_spec(row["metric"])
    if not spec.is_resolvable(row["non_members"]):
        return "not resolvable"
    if spec.needs_threshold and spec.symbol == "FPR" and row["high"] < spec.level / rate_margin:
        return "conservative"
    tied_metrics = calculator.get_curve_summary(run, row["smoothing"]).tied_metrics
    return "tie" if spec.name in tied_metrics else ""


def compute_roc_rows(calculator: MetricCalculator) -> Iterator[Row]:
    """Yield the rows of `roc` for the setup of `calculator`."""
    for reading, variant in calculator.summarized_variants.items():
        for run in calculator.iter_scored_runs(variant):
            for smoothing in get_smoothings(run.attack):
                summary = calculator.get_curve_summary(run, smoothing)
                row: Row = {"reading": reading, "attack": run.attack, "smoothing": smoothing}
                row["best"] = smoothing == calculator.resolve_smoothing(run)
                for fpr, tpr in zip(summary.fprs, summary.tprs, strict=True):
                    yield row | {"fpr": fpr, "tpr": tpr}


def compute_shift_rows(tester: HypothesisTester) -> Iterator[Row]:
    """Yield the rows of `shifts` for the setup of `tester`."""
    calculator = tester.calculator
    for reading, baseline, run in calculator.iter_reading_runs():
        names = get_affecting_discrepancies(run.attack)
        names += ("smoothing_choice",) if run.spec.has_threshold else ()
        flips = {
            flip: variant
            for flip, variant in tester.design.get_flips(reading).items()
            if flip[0] in names
            and not tester.design.explain_limited_count([run.attack], baseline, variant)
        }
        for metric in filter(CORE_METRICS.__contains__, calculator.list_metrics(run)):
            before = calculator.get_statistic(metric, run.attack, baseline)
            afters: dict[Flip, Statistic] = {}
            for flip, variant in flips.items():
                with suppress(NotEstimableError):
                    after = calculator.get_statistic(metric, run.attack, variant)
                    # Raises if the two variants have no target or records in common.
                    tester.estimate_difference(((1.0, after),), ((1.0, before),))
                    afters[flip] = after
            terms: dict[Flip, list[Terms]] = {f: [((1.0, after),)] for f, after in afters.items()}
            for flip, (change,) in tester.estimate_changes([((1.0, before),)], terms).items():
                value = estimate_mean(before, aligned_with=[afters[flip]]).value
                yield build_change_columns(change) | {
                    "reading": reading,
                    "attack": run.attack,
                    "metric": metric,
                    "discrepancy": flip[0],
                    "value": flip[1],
                    "before": value,
                    "after": value + change.delta.value,
                    "effect": change.effect,
                }


def compute_grid_attack_rows(calculator: MetricCalculator) -> Iterator[Row]:
    """Yield the rows of `grid_attacks` for the setup of `calculator`."""
    design = calculator.design
    variants = {run: v for v in design.iter_grid() for run in calculator.iter_scored_runs(v)}
    cache: dict[Statistic, Row] = {}
    for run, variant in variants.items():
        smoothing = calculator.resolve_smoothing(run)
        auc = calculator.get_statistic("auc", run.attack, variant)
        if auc not in cache:
            interval = build_mean_columns(estimate_mean(auc))
            cache[auc] = select_columns(interval, "low", "high", "targets")
            cache[auc] |= _average_over_targets(calculator, run, smoothing)
        names = design.axes.keys() & get_affecting_discrepancies(run.attack)
        row = {"attack": run.attack, "smoothing": smoothing}
        yield row | select_columns(variant, *names) | cache[auc]


def _average_over_targets(calculator: MetricCalculator, run: AttackRun, smoothing: str) -> Row:
    """Return the mean metrics of `run` under `smoothing`, and the columns `roc` and `realised`."""
    summary = calculator.get_curve_summary(run, smoothing)
    return {metric: values.mean() for metric, values in summary.metric_values.items()} | {
        "roc": _format_rates(summary.coarse_tprs),
        "realised": _format_rates(summary.realized_fprs) if run.spec.has_threshold else "",
    }


def _format_rates(rates: np.ndarray) -> str:
    return " ".join(f"{rate:.4g}" for rate in rates)


def compute_model_count_rows(calculator: MetricCalculator) -> Iterator[Row]:
    """Yield the rows of `model_counts` for the setup of `calculator`."""
    design = calculator.design
    for reading, attack in itertools.product(READINGS, ORDERED_ATTACKS):
        counts = [n for n in design.curve if design.get_available_count(attack, n) == n]
        with suppress(NotEstimableError):
            variants = ({**design.readings[reading], "n_models": str(count)} for count in counts)
            aucs = [calculator.get_statistic("auc", attack, variant) for variant in variants]
            for count, auc in zip(counts, aucs, strict=True):
                row = {"reading": reading, "attack": attack, "models": count}
                yield row | build_mean_columns(estimate_mean(auc, aligned_with=aucs))
