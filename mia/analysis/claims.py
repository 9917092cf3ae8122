"""The tables `claims`, `contrasts` and `effects`."""

import itertools
from collections.abc import Iterable, Iterator

from mia.analysis.contrasts import Hypothesis
from mia.analysis.hypotheses import Flip, HypothesisResult, HypothesisTester
from mia.analysis.rows import Row, build_change_columns
from mia.statistics.decisions import classify_effect
from mia.statistics.estimators import NotEstimableError
from mia.study.design import ExperimentDesign
from mia.study.discrepancies import READINGS, SMOOTHINGS, load_discrepancies

_SMOOTHING_CHOICES = ("best", *SMOOTHINGS)
# By conclusive effect: what the flip changes. `smoothing_matters` compares these.
_EFFECT_CATEGORIES = {
    "reverses": "verdict",
    "unsettles": "verdict",
    "shifts": "size",
    "negligible": "nothing",
    "identical": "nothing",
}


def compute_claim_rows(tester: HypothesisTester) -> Iterator[Row]:
    """Yield the rows of `claims` for the setup of `tester`."""
    for hypothesis, reading, smoothing in itertools.product(
        tester.hypotheses, READINGS, _SMOOTHING_CHOICES
    ):
        variant = {**tester.design.readings[reading], "smoothing_choice": smoothing}
        row = tester.build_claim_row(hypothesis, variant)
        yield {"reading": reading, "smoothing": smoothing} | row


def compute_contrast_rows(tester: HypothesisTester) -> Iterator[Row]:
    """Yield the rows of `contrasts` for the setup of `tester`."""
    variants = {**tester.design.readings, "same_signal": tester.design.same_signal}
    for hypothesis, (reading, variant) in itertools.product(tester.hypotheses, variants.items()):
        is_tabulated = reading in READINGS or hypothesis.id.startswith("beats_lira")
        if is_tabulated and tester.get_verdict(hypothesis, variant) != "not_tested":
            for index in range(len(hypothesis.contrasts)):
                row = tester.build_claim_row(hypothesis, variant, index)
                del row["detectable"], row["reason"]
                yield {"reading": reading} | row


def compute_effect_rows(tester: HypothesisTester) -> Iterator[Row]:
    """Yield the rows of `effects` for the setup of `tester`."""
    for hypothesis, reading in itertools.product(tester.hypotheses, READINGS):
        tables = [_compute_effects(tester, hypothesis, reading, s) for s in _SMOOTHING_CHOICES]
        for flip, best_row in tables[0].items():
            best_row["smoothing_matters"] = has_conflict(rows[flip]["effect"] for rows in tables)
        yield from (row for rows in tables for row in rows.values())


def has_conflict(effects: Iterable[str]) -> bool:
    """Return whether two conclusive `effects` of one flip disagree on what it changes."""
    return len(set(map(_EFFECT_CATEGORIES.get, effects)) - {None}) > 1


def _compute_effects(
    tester: HypothesisTester, hypothesis: Hypothesis, reading: str, smoothing: str
) -> dict[Flip, Row]:
    """Return the row of each flip from `reading`, for `hypothesis` under `smoothing`."""
    design, overrides = (
        tester.design,
        {} if smoothing == "best" else {"smoothing_choice": smoothing},
    )
    baseline, variants = {**design.readings[reading], **overrides}, design.get_flips(reading)
    rows: dict[Flip, Row] = {}
    results: dict[Flip, HypothesisResult] = {}
    for flip in _list_all_flips(design, reading):
        row = rows[flip] = {"claim": hypothesis.id, "reading": reading, "smoothing": smoothing}
        row |= {"discrepancy": flip[0], "value": flip[1]}
        if reason := _explain_inapplicable(flip[0], design, hypothesis, smoothing):
            row |= {"effect": "not_applicable", "reason": reason}
            continue
        try:
            before = tester.test_hypothesis(hypothesis, baseline)
            if flip not in variants:
                raise NotEstimableError(
                    design.untested.get(flip, "it is flipped from the paper reading alone")
                )
            if reason := design.explain_limited_count(hypothesis.attacks, baseline, variants[flip]):
                raise NotEstimableError(reason)
            after = tester.test_hypothesis(hypothesis, {**variants[flip], **overrides})
            # Raises if the two variants have no target or records in common.
            list(map(tester.estimate_difference, after.terms, before.terms, strict=True))
            results[flip] = after
        except NotEstimableError as error:
            row |= {"effect": "not_tested", "reason": str(error)}
    if not results:
        return rows
    flipped_terms = {flip: result.terms for flip, result in results.items()}
    for flip, changes in tester.estimate_changes(before.terms, flipped_terms).items():
        effect, index = classify_effect(before.test, results[flip].test, changes)
        rows[flip] |= build_change_columns(changes[index]) | {
            "effect": effect,
            "contrast": tester.build_claim_row(hypothesis, baseline, index)["contrast"],
            "margin": changes[index].margin,
            "verdict_before": before.test.verdict,
            "verdict_after": results[flip].test.verdict,
        }
    return rows


def _list_all_flips(design: ExperimentDesign, reading: str) -> list[Flip]:
    """Return each discrepancy's values other than that of `reading`, the untested ones last."""
    return [
        (name, value)
        for name in load_discrepancies().by_id
        for value in (*design.values[name], *(v for key, v in design.untested if key == name))
        if value != design.readings[reading][name]
    ]


def _explain_inapplicable(
    discrepancy_id: str, design: ExperimentDesign, hypothesis: Hypothesis, smoothing: str
) -> str:
    """Return why `discrepancy_id` cannot change `hypothesis`, or "" if it can."""
    if discrepancy_id in hypothesis.overridden_discrepancies:
        return "the claim itself varies it"
    if discrepancy_id not in hypothesis.affecting_discrepancies:
        return "it touches no attack in this claim"
    if discrepancy_id == "smoothing_choice" and smoothing != "best":
        return "the smoothing is fixed"
    return design.inapplicable.get(discrepancy_id, "")
