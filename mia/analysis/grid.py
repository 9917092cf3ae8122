"""The tables `grid_claims` and `overturn`: verdicts over all combinations of toggles."""

import itertools
from collections.abc import Iterable, Iterator, Mapping

from mia.analysis.contrasts import Hypothesis
from mia.analysis.hypotheses import HypothesisTester
from mia.analysis.rows import Row
from mia.statistics.decisions import Change, classify_verdict_change
from mia.statistics.estimators import NotEstimableError
from mia.study.design import ExperimentDesign, Variant
from mia.study.discrepancies import READINGS

# The values of `id=value` by which a variant differs from a reading.
FlipSet = tuple[str, ...]

_GRID_COLUMNS = ("claim", "estimate", "low", "high", "verdict", "contrast", "bound")


def _list_combinations(design: ExperimentDesign, hypothesis: Hypothesis) -> list[dict[str, str]]:
    """Return each combination of the toggles that affect `hypothesis`; none outside the grid."""
    names = [name for name in hypothesis.affecting_discrepancies if name in design.axes]
    combinations = itertools.product(*map(design.axes.__getitem__, names))
    return [dict(zip(names, c, strict=True)) for c in combinations] if hypothesis.is_in_grid else []


def compute_grid_claim_rows(tester: HypothesisTester) -> Iterator[Row]:
    """Yield the rows of `grid_claims` for the setup of `tester`."""
    for hypothesis in tester.hypotheses:
        rows = []
        for values in _list_combinations(tester.design, hypothesis):
            row = tester.build_claim_row(hypothesis, {**tester.design.readings["paper"], **values})
            rows.append(values | {name: row[name] for name in row.keys() & _GRID_COLUMNS})
        if any(row["verdict"] != "not_tested" for row in rows):
            yield from rows


def index_overturn_effects(effects: Iterable[Mapping]) -> dict[tuple[str, str, str], str]:
    """Return the `effect` in `overturn` of each single flip, by (claim, reading, `id=value`).

    `effects` holds one setup's rows of the table `effects`.
    """
    return {
        (row["claim"], row["reading"], f"{row['discrepancy']}={row['value']}"): (
            row["effect"] if row["effect"] in ("reverses", "unsettles") else "inconclusive"
        )
        for row in effects
        if row["smoothing"] == "best"
    }


def compute_overturn_rows(tester: HypothesisTester, effects: Iterable[Row]) -> Iterator[Row]:
    """Yield the rows of `overturn` for the setup of `tester`, given its rows of `effects`."""
    single_effects = index_overturn_effects(effects)
    for hypothesis, reading in itertools.product(tester.hypotheses, READINGS):
        baseline = tester.design.readings[reading]
        if (verdict := tester.get_verdict(hypothesis, baseline)) != "not_tested":
            row = {"claim": hypothesis.id, "reading": reading, "verdict": verdict}
            row["searched"] = "grid" if hypothesis.is_in_grid else "single"
            found = _find_smallest_flip_sets(tester, hypothesis, reading, single_effects)
            for columns in found or [{"size": 0, "flips": "", "becomes": "", "effect": ""}]:
                yield row | columns


def _find_smallest_flip_sets(
    tester: HypothesisTester,
    hypothesis: Hypothesis,
    reading: str,
    single_effects: Mapping[tuple[str, str, str], str],
) -> list[Row]:
    """Return the smallest sets whose change is significant, or else the smallest of any effect."""
    baseline = tester.design.readings[reading]
    variants = _index_variants(tester.design, hypothesis, reading)
    comparison_count = sum(len(flips) > 1 for flips in variants) * len(hypothesis.contrasts)
    new_verdicts = {"supported", "contradicted"} - {tester.get_verdict(hypothesis, baseline)}
    inconclusive_rows: list[Row] = []
    for size, flip_sets in itertools.groupby(sorted(variants, key=len), key=len):
        rows: list[Row] = []
        for flips in flip_sets:
            if (verdict := tester.get_verdict(hypothesis, variants[flips])) in new_verdicts:
                effect = (
                    single_effects[hypothesis.id, reading, flips[0]]
                    if size == 1
                    else _test_change(
                        tester, hypothesis, baseline, variants[flips], comparison_count
                    )
                )
                row = {"size": size, "flips": " ".join(flips), "becomes": verdict, "effect": effect}
                rows.append(row)
        if significant_rows := [row for row in rows if row["effect"] != "inconclusive"]:
            return significant_rows
        inconclusive_rows = inconclusive_rows or rows
    return inconclusive_rows


def _index_variants(
    design: ExperimentDesign, hypothesis: Hypothesis, reading: str
) -> dict[FlipSet, Variant]:
    """Return the grid and the single flips of `reading`, by the flips that affect `hypothesis`."""
    baseline, names = design.readings[reading], hypothesis.affecting_discrepancies
    grid = [{**baseline, **values} for values in _list_combinations(design, hypothesis)]
    return {
        tuple(
            f"{name}={variant[name]}" for name in names if variant[name] != baseline[name]
        ): variant
        for variant in (*grid, *design.get_flips(reading).values())
        if not design.explain_limited_count(hypothesis.attacks, baseline, variant)
    }


def _test_change(
    tester: HypothesisTester,
    hypothesis: Hypothesis,
    baseline: Variant,
    variant: Variant,
    comparison_count: int,
) -> str:
    """Return the effect of going from `baseline` to `variant`, among `comparison_count` changes."""
    before, after = (tester.test_hypothesis(hypothesis, v) for v in (baseline, variant))

    def get_change(index: int) -> Change:
        delta = tester.estimate_difference(after.terms[index], before.terms[index])
        return Change.from_delta(delta, 0, comparison_count)

    try:
        return classify_verdict_change(before.test, after.test, get_change)[0]
    except NotEstimableError:
        return "inconclusive"
