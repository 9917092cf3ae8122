"""Test hypotheses in any variant, and estimate the changes that flips cause."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

from mia.analysis.contrasts import ContrastResolver, Hypothesis, expand_claims
from mia.analysis.rows import Row, build_paper_columns
from mia.statistics.decisions import Change, ClaimTest, decide_claim
from mia.statistics.estimators import NotEstimableError, Terms, estimate_difference
from mia.study.design import Variant
from mia.study.paper import load_paper

# A discrepancy's id, and the value to which it is set.
Flip = tuple[str, str]


class HypothesisResult(NamedTuple):
    test: ClaimTest
    # One item per contrast.
    terms: tuple[Terms, ...]


class HypothesisTester:
    """Tests the paper's claims on the setup of `resolver`, and caches every result."""

    def __init__(self, resolver: ContrastResolver) -> None:
        self.resolver, self.margins = resolver, resolver.margins
        self.calculator, self.design = resolver.calculator, resolver.calculator.design
        self.hypotheses = expand_claims(load_paper())
        self.estimate_difference = cache(estimate_difference)
        # A string is the reason why the hypothesis is not estimable.
        self._results: dict[tuple[object, ...], HypothesisResult | str] = {}

    def test_hypothesis(self, hypothesis: Hypothesis, variant: Variant) -> HypothesisResult:
        """Test `hypothesis` in `variant`, or raise NotEstimableError."""
        key = (hypothesis, *map(variant.__getitem__, hypothesis.affecting_discrepancies))
        if key not in self._results:
            try:
                self._results[key] = self._compute_result(hypothesis, variant)
            except NotEstimableError as error:
                self._results[key] = str(error)
        if isinstance(result := self._results[key], str):
            raise NotEstimableError(result)
        return result

    def get_verdict(self, hypothesis: Hypothesis, variant: Variant) -> str:
        """Return the verdict on `hypothesis` in `variant`, or `not_tested`."""
        try:
            return self.test_hypothesis(hypothesis, variant).test.verdict
        except NotEstimableError:
            return "not_tested"

    def estimate_changes(
        self,
        baseline: Sequence[Terms],
        flipped: Mapping[Flip, Sequence[Terms]],
    ) -> dict[Flip, list[Change]]:
        """Return the changes from `baseline` to each of `flipped`, with joint intervals.

        `baseline` and each value of `flipped` have one item per contrast. Changes that
        are exactly zero, or equal to another, do not widen the intervals.
        """
        deltas = {
            flip: list(map(self.estimate_difference, terms, baseline, strict=True))
            for flip, terms in flipped.items()
        }
        count = len({delta for row in deltas.values() for delta in row if not delta.is_zero}) or 1
        return {
            flip: [
                Change.from_delta(delta, self._get_margin(before, after), count)
                for delta, before, after in zip(deltas[flip], baseline, terms, strict=True)
            ]
            for flip, terms in flipped.items()
        }

    def build_claim_row(
        self, hypothesis: Hypothesis, variant: Variant, index: int | None = None
    ) -> Row:
        """Return the columns of contrast `index` of `hypothesis` in `variant`.

        The default is the deciding contrast. An untested hypothesis has only `claim`, `verdict`
        and `reason`.
        """
        try:
            claim_test = self.test_hypothesis(hypothesis, variant).test
        except NotEstimableError as error:
            return {"claim": hypothesis.id, "verdict": "not_tested", "reason": str(error)}
        index = claim_test.deciding_index if index is None else index
        test, contrast = claim_test.contrast_tests[index], hypothesis.contrasts[index]
        variant, promised = self._reset_overrides(hypothesis, variant), contrast.comparison.promised
        max_rate = contrast.get_offset(self.margins) - test.low
        is_conservative = promised and max_rate < promised / self.margins.rate
        return {
            "claim": hypothesis.id,
            "contrast": self.resolver.format_label(contrast, variant),
            "estimate": test.estimate.value,
            "low": test.low,
            "high": test.high,
            "bound": test.bound,
            "verdict": test.verdict,
            "detectable": test.minimum_detectable_effect,
            "targets": test.estimate.target_count,
            **build_paper_columns(self.resolver.compute_paper_value(contrast, variant)),
            "reason": "conservative" if is_conservative else "",
        }

    def _reset_overrides(self, hypothesis: Hypothesis, variant: Variant) -> Variant:
        """Return `variant` with the paper reading's values for what `hypothesis` overrides."""
        paper = self.design.readings["paper"]
        return {**variant, **{name: paper[name] for name in hypothesis.overridden_discrepancies}}

    def _compute_result(self, hypothesis: Hypothesis, variant: Variant) -> HypothesisResult:
        contrasts, variant = hypothesis.contrasts, self._reset_overrides(hypothesis, variant)
        terms = tuple(self.resolver.resolve_terms(contrast, variant) for contrast in contrasts)
        estimates = [
            estimate._replace(value=estimate.value + contrast.get_offset(self.margins))
            for contrast, estimate in zip(
                contrasts, map(self.estimate_difference, terms), strict=True
            )
        ]
        bounds = [contrast.get_bound(self.margins) for contrast in contrasts]
        options = [contrast.comparison.option for contrast in contrasts]
        return HypothesisResult(decide_claim(estimates, bounds, options), terms)

    def _get_margin(self, before: Terms, after: Terms) -> float:
        """Return the equivalence margin for a change from `before` to `after`.

        For a rate, it is the largest rate that changes, less that rate over `margins.rate`.
        """
        if not before[0][1].is_rate:
            return self.margins.auc
        rates = (abs(weight) * statistic.mean for weight, statistic in set(before) ^ set(after))
        return (1 - 1 / self.margins.rate) * max(rates, default=0)
