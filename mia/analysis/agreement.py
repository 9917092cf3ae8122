"""The tables `agreement` (the paper's table 2) and `vulnerable` (its section 5.4)."""

import itertools
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from mia.analysis.calculator import MetricCalculator
from mia.analysis.rows import Row, build_mean_columns, build_paper_columns
from mia.statistics.estimators import (
    NotEstimableError,
    RecordMeanStatistic,
    estimate_mean,
    get_common_observations,
)
from mia.statistics.roc import Roc
from mia.study.attack_specs import PAPER_ATTACKS
from mia.study.design import Variant

_ALPHAS = (0.05, 0.3)


def compute_kappa(first: np.ndarray, second: np.ndarray) -> float:
    """Return Cohen's kappa of the masks `first` and `second`; NaN if chance agreement is 1."""
    chance = first.mean() * second.mean() + (1 - first.mean()) * (1 - second.mean())
    return float(((first == second).mean() - chance) / (1 - chance)) if chance < 1 else np.nan


def compute_agreement_rows(calculator: MetricCalculator) -> Iterator[Row]:
    """Yield the rows of `agreement` for the setup of `calculator`."""
    paper_values = calculator.paper_setup.agreement if calculator.paper_setup else {}
    for (reading, variant), pair, basis, alpha in itertools.product(
        calculator.design.readings.items(),
        itertools.combinations((*PAPER_ATTACKS, "truth"), 2),
        ("nominal", "equal_fpr"),
        _ALPHAS,
    ):
        reported = paper_values.get("-".join(pair), {}).get(alpha) if basis == "nominal" else None
        with suppress(NotEstimableError):
            yield {
                "reading": reading,
                "first": pair[0],
                "second": pair[1],
                "basis": basis,
                "alpha": alpha,
                **_measure_agreement(calculator, variant, pair, basis, alpha),
                **build_paper_columns(reported),
            }


def _measure_agreement(
    calculator: MetricCalculator, variant: Variant, pair: tuple[str, ...], basis: str, alpha: float
) -> Row:
    attacks = [name for name in pair if name != "truth"]
    aucs = [calculator.get_statistic("auc", attack, variant) for attack in attacks]
    rankings = [calculator.get_rankings(attack, variant) for attack in attacks]
    fractions, kappas, record_counts = [], [], []
    for observation in get_common_observations(aucs):
        rocs = (aucs[0].sample.get_roc(r[observation[0]], observation) for r in rankings)
        first, *rest = (_flag_members(roc, basis, alpha) for roc in rocs)
        # On members the truth is constant, so there is no kappa against it.
        fractions.append((first == rest[0]).mean() if rest else first.mean())
        kappas.append(compute_kappa(first, rest[0]) if rest else np.nan)
        record_counts.append(len(first))
    return {
        "agreement": np.mean(fractions),
        "kappa": np.mean(kappas),
        "records": min(record_counts),
    }


def _flag_members(roc: Roc, basis: str, alpha: float) -> np.ndarray:
    """Return a mask (members,). `basis` says whether `alpha` is nominal or the empirical FPR."""
    cutoff = roc.ranking.cutoffs[alpha] if basis == "nominal" else roc.find_point_at_fpr(alpha)
    return roc.members.ranks < cutoff


def compute_vulnerable_rows(calculator: MetricCalculator) -> Iterator[Row]:
    """Yield the rows of `vulnerable` for the setup of `calculator`."""
    paper_values = calculator.paper_setup.vulnerability if calculator.paper_setup else {}
    for reading, variant in calculator.design.readings.items():
        with suppress(NotEstimableError):
            for group, mask in calculator.get_vulnerable_groups(variant).items():
                row = {"reading": reading, "group": group, "records": mask.sum()}
                with suppress(NotEstimableError):
                    statistic = calculator.get_statistic("vulnerability", group, variant)
                    assert isinstance(statistic, RecordMeanStatistic)
                    row |= build_mean_columns(estimate_mean(statistic))
                    row["measured"] = len(statistic.record_indices)
                    del row["targets"]
                yield row | build_paper_columns(paper_values.get(group))
