"""The tables that attribute the gap between the readings to toggles and to their interactions."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

from mia.analysis.contrasts import Hypothesis
from mia.analysis.hypotheses import HypothesisTester
from mia.analysis.rows import Row, build_delta_columns
from mia.statistics.estimators import NotEstimableError, Terms
from mia.statistics.shapley import compute_shapley_values
from mia.study.design import Variant
from mia.study.discrepancies import READINGS, get_affecting_discrepancies

# The columns `subject` and `contrast`; the toggles on which the readings differ; and the function
# from the toggles that take the code reading's value to the subject's terms.
AttributionTarget = tuple[Row, list[str], Callable[[tuple[str, ...]], Terms]]
_SPLIT_STEPS = ("halving", "sharing", "record")


def compute_attribution_rows(tester: HypothesisTester) -> Iterator[Row]:
    """Yield the rows of `attribution` for the setup of `tester`."""
    for row, toggles, get_terms in _iter_attribution_targets(tester):
        subsets = (itertools.combinations(toggles, size) for size in range(len(toggles) + 1))
        with suppress(NotEstimableError):
            values = {
                frozenset(subset): tester.estimate_difference(get_terms(subset)).value
                for subset in itertools.chain(*subsets)
            }
            gap = values[frozenset(toggles)] - values[frozenset()]
            shapley_values = compute_shapley_values(values)
            for toggle in toggles:
                yield row | {"discrepancy": toggle, "share": shapley_values[toggle], "gap": gap}


def compute_interaction_rows(tester: HypothesisTester) -> Iterator[Row]:
    """Yield the rows of `interactions` for the setup of `tester`. Zero ones are omitted."""
    for row, toggles, get_terms in _iter_attribution_targets(tester):
        deltas = {}
        for pair in itertools.combinations(toggles, 2):
            with suppress(NotEstimableError):
                neither, first, second, both = map(get_terms, ((), pair[:1], pair[1:], pair))
                deltas[pair] = tester.estimate_difference(both + neither, first + second)
        deltas = {pair: delta for pair, delta in deltas.items() if abs(delta.value) > 1e-12}
        for pair, delta in deltas.items():
            columns = build_delta_columns(delta, len(deltas))
            yield row | {"first": pair[0], "second": pair[1]} | columns


def _iter_attribution_targets(tester: HypothesisTester) -> Iterator[AttributionTarget]:
    """Yield each attack's AUC, then each claim's deciding contrast under the paper reading."""
    paper, code = (tester.design.readings[reading] for reading in READINGS)

    def build_variant(toggles: tuple[str, ...]) -> Variant:
        return {**paper, **{name: code[name] for name in toggles}}

    def get_auc_terms(attack: str, toggles: tuple[str, ...]) -> Terms:
        return ((1, tester.calculator.get_statistic("auc", attack, build_variant(toggles))),)

    def get_contrast_terms(hypothesis: Hypothesis, toggles: tuple[str, ...]) -> Terms:
        index = tester.test_hypothesis(hypothesis, paper).test.deciding_index
        return tester.test_hypothesis(hypothesis, build_variant(toggles)).terms[index]

    for attack in tester.design.attacks:
        yield (
            {"subject": attack, "contrast": f"AUC({attack})"},
            [name for name in get_affecting_discrepancies(attack) if paper[name] != code[name]],
            partial(get_auc_terms, attack),
        )
    for hypothesis in tester.hypotheses:
        if hypothesis.is_in_grid and tester.get_verdict(hypothesis, paper) != "not_tested":
            label = tester.build_claim_row(hypothesis, paper)["contrast"]
            yield (
                {"subject": hypothesis.id, "contrast": label},
                [name for name in hypothesis.affecting_discrepancies if paper[name] != code[name]],
                partial(get_contrast_terms, hypothesis),
            )


def compute_split_step_rows(tester: HypothesisTester) -> Iterator[Row]:
    """Yield the rows of `split_steps` for the setup of `tester`."""
    for reading, attack in itertools.product(READINGS, "RD"):
        with suppress(NotEstimableError):
            variants = tester.design.list_split_steps(reading)
            aucs = [tester.calculator.get_statistic("auc", attack, v) for v in variants]
            # Terms of weight 0 restrict all steps to the same targets and records, so they add up.
            alignment = tuple((0.0, auc) for auc in aucs)
            for step, before, after in zip(_SPLIT_STEPS, aucs, aucs[1:], strict=False):
                delta = tester.estimate_difference(((1, after), *alignment), ((1, before),))
                row = {"reading": reading, "attack": attack, "step": step}
                yield row | build_delta_columns(delta, len(_SPLIT_STEPS))
