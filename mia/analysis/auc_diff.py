"""The AUC diff: the AUCs of S, P, R and D, and their order, under each discrepancy's values."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress

from mia.analysis.calculator import MetricCalculator
from mia.analysis.hypotheses import HypothesisTester
from mia.analysis.rows import Row, build_mean_columns, select_columns
from mia.statistics.estimators import NotEstimableError, Statistic, estimate_mean
from mia.study.design import ExperimentDesign, Variant
from mia.study.paper import ATTACK_ORDER, ORDERED_ATTACKS, PaperSetup

# By (first, second) attack: AUC(first) - AUC(second), and the half-width of its 95% interval.
PairedDifferences = Mapping[tuple[str, str], tuple[float, float]]

NO_CHANGE = {"delta": 0.0, "delta_low": 0.0, "delta_high": 0.0}


def compute_auc_diff_rows(tester: HypothesisTester, shifts: Iterable[Row]) -> Iterator[Row]:
    """Yield the rows of `auc_diff` for the setup of `tester`, given its rows of `shifts`."""
    calculator, deltas = tester.calculator, index_auc_deltas(shifts)
    hypothesis = next(item for item in tester.hypotheses if item.id == ATTACK_ORDER)
    for key, variant in _iter_variants(tester.design):
        reading = tester.design.readings[key["reading"]]
        baseline = _get_aucs(calculator, reading)
        for attack, auc in _get_aucs(calculator, variant).items():
            mean = build_mean_columns(estimate_mean(auc))
            run = calculator.get_scored_run(attack, variant)
            is_limited = tester.design.explain_limited_count([attack], reading, variant)
            is_unchanged = auc is baseline.get(attack) and not is_limited
            yield {
                **key,
                "attack": attack,
                "smoothing": calculator.resolve_smoothing(run, variant["smoothing_choice"]),
                "auc": mean["estimate"],
                **select_columns(mean, "low", "high"),
                **(NO_CHANGE if is_unchanged else deltas.get((*key.values(), attack), {})),
                "reported_auc": get_reported_auc(calculator.paper_setup, attack),
                ATTACK_ORDER: tester.get_verdict(hypothesis, variant),
            }


def compute_order_rows(tester: HypothesisTester) -> Iterator[Row]:
    """Yield the rows of `attack_orders` for the setup of `tester`."""
    for key, variant in _iter_variants(tester.design):
        aucs, differences = _get_aucs(tester.calculator, variant), {}
        for second, first in itertools.combinations(aucs, 2):
            with suppress(NotEstimableError):
                delta = tester.estimate_difference(((1.0, aucs[first]), (-1.0, aucs[second])))
                differences[first, second] = delta.value, delta.get_half_width()
        if means := {attack: auc.mean for attack, auc in aucs.items()}:
            yield key | {
                "order": format_order(means, differences),
                "distilled_targets": len(aucs["D"].missing_masks) if "D" in aucs else None,
            }


def format_order(aucs: Mapping[str, float], differences: PairedDifferences) -> str:
    """Return the attacks of `aucs` by rising AUC, such as `S ≈ P < R < D`.

    A paired difference takes precedence over `aucs`, whose means may cover different targets.
    Neighbours with no entry in `differences` are joined by a comma.
    """
    mirrored = {(b, a): (-delta, width) for (a, b), (delta, width) in differences.items()}
    paired = {**differences, **mirrored}

    def compute_rank(attack: str) -> tuple[int, float]:
        deltas = (paired.get((attack, other), (aucs[attack] - aucs[other],))[0] for other in aucs)
        return sum(delta > 0 for delta in deltas), aucs[attack]

    def get_separator(lower: str, higher: str) -> str:
        if (higher, lower) not in paired:
            return ", "
        delta, half_width = paired[higher, lower]
        return " < " if delta > half_width else " ≈ "

    ranked: Sequence[str] = sorted(aucs, key=compute_rank)
    return ranked[0] + "".join(
        get_separator(*pair) + pair[1] for pair in itertools.pairwise(ranked)
    )


def index_auc_deltas(shifts: Iterable[Mapping]) -> dict[tuple[str, ...], Row]:
    """Return the AUC changes in `shifts` by (reading, discrepancy, value, attack)."""
    return {
        (row["reading"], row["discrepancy"], row["value"], row["attack"]): {
            "delta": row["delta"],
            "delta_low": row["low"],
            "delta_high": row["high"],
        }
        for row in shifts
        if row["metric"] == "auc"
    }


def get_reported_auc(paper_setup: PaperSetup | None, attack: str) -> float | None:
    """Return the paper's AUC for `attack` in `paper_setup`, or None if it gives none."""
    return paper_setup.auc[attack].value if paper_setup and attack in paper_setup.auc else None


def _iter_variants(design: ExperimentDesign) -> Iterator[tuple[Row, Variant]]:
    """Yield each reading once per discrepancy, and each of its flips, with their key columns."""
    for reading, baseline in design.readings.items():
        flips = design.get_flips(reading)
        for name, values in design.values.items():
            for value in values:
                if variant := baseline if value == baseline[name] else flips.get((name, value)):
                    yield {"reading": reading, "discrepancy": name, "value": value}, variant


def _get_aucs(calculator: MetricCalculator, variant: Variant) -> dict[str, Statistic]:
    aucs = {}
    for attack in ORDERED_ATTACKS:
        with suppress(NotEstimableError):
            aucs[attack] = calculator.get_statistic("auc", attack, variant)
    return aucs
