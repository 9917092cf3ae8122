"""The decision rules: whether a claim holds, and whether a flip changes it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from mia.statistics.intervals import TAIL_PROBABILITY, Estimate

# From worst to best for the claim.
VERDICTS = ("contradicted", "undecided", "supported")
_OPPOSITE_VERDICTS = ("contradicted", "supported")
# From weakest to strongest.
_CHANGE_EFFECTS = ("identical", "negligible", "inconclusive", "shifts")


class ContrastTest(NamedTuple):
    """One contrast's interval, from `low` to `high`, against the `bound` that it must exceed."""

    estimate: Estimate
    low: float
    high: float
    bound: float

    @property
    def verdict(self) -> str:
        if self.low > self.bound:
            return "supported"
        return "contradicted" if self.high < self.bound else "undecided"

    @property
    def minimum_detectable_effect(self) -> float:
        """The smallest distance from `bound` that is detected with 80% power."""
        return self.estimate.value - self.low + self.estimate.get_half_width(0.2)


class ClaimTest(NamedTuple):
    contrast_tests: tuple[ContrastTest, ...]
    # The index of the contrast that determines the verdict.
    deciding_index: int

    @property
    def verdict(self) -> str:
        return self.contrast_tests[self.deciding_index].verdict


def rank_support(verdict: str, low: float, high: float, bound: float) -> tuple[int, float]:
    """Return a contrast's sort key. Of the contrasts that a claim needs, the lowest decides.

    Contrasts are ordered by `verdict`, then by the distance from `bound` to the interval's end that
    determines it: `high` for a contradiction, else `low`.
    """
    return VERDICTS.index(verdict), (high if verdict == "contradicted" else low) - bound


def decide_claim(
    estimates: Sequence[Estimate], bounds: Sequence[float], options: Sequence[str]
) -> ClaimTest:
    """Test a claim. `estimates`, `bounds` and `options` have one item per contrast.

    The claim holds if every contrast of any one option exceeds its bound, so the weakest contrast
    of the strongest option decides. Each verdict has an error probability of 2.5%. Any option could
    give false support, so the lower ends divide it among the options; any contrast could give a
    false contradiction, so the upper ends divide it among an option's contrasts.
    """
    tests = tuple(
        ContrastTest(
            estimate,
            estimate.value - estimate.get_half_width(TAIL_PROBABILITY / len(set(options))),
            estimate.value + estimate.get_half_width(TAIL_PROBABILITY / options.count(option)),
            bound,
        )
        for estimate, bound, option in zip(estimates, bounds, options, strict=True)
    )

    ranks = [rank_support(test.verdict, test.low, test.high, test.bound) for test in tests]
    weakest_indices = (
        min((index for index, name in enumerate(options) if name == option), key=ranks.__getitem__)
        for option in dict.fromkeys(options)
    )
    return ClaimTest(tests, max(weakest_indices, key=ranks.__getitem__))


class Change(NamedTuple):
    """A flip's paired difference in one contrast, with its interval and equivalence margin."""

    delta: Estimate
    low: float
    high: float
    margin: float

    @classmethod
    def from_delta(cls, delta: Estimate, margin: float, comparison_count: int) -> Change:
        """Give `delta` and `margin` one of `comparison_count` intervals that hold jointly."""
        return cls(delta, *delta.get_interval(comparison_count), margin)

    @property
    def is_significant(self) -> bool:
        return self.low > 0 or self.high < 0

    @property
    def effect(self) -> str:
        if self.delta.is_zero:
            return "identical"
        if self.low > self.margin or self.high < -self.margin:
            return "shifts"
        is_within_margin = -self.margin < self.low and self.high < self.margin
        return "negligible" if is_within_margin else "inconclusive"


def classify_verdict_change(
    before: ClaimTest, after: ClaimTest, get_change: Callable[[int], Change]
) -> tuple[str, int]:
    """Return the effect of a flip between two differing verdicts, and the contrast that shows it.

    The effect is `reverses` for opposite verdicts, and `unsettles` if one is undecided. Both need
    a significant change in a contrast that causes the difference; otherwise it is `inconclusive`.
    `before` and `after` test the claim, and `get_change` maps a contrast's index to its change.
    """
    worse, better = sorted((before, after), key=lambda test: VERDICTS.index(test.verdict))
    effect, indices = "unsettles", [worse.deciding_index]
    if (worse.verdict, better.verdict) == _OPPOSITE_VERDICTS:
        pairs = enumerate(zip(worse.contrast_tests, better.contrast_tests, strict=True))
        effect = "reverses"
        indices += (i for i, (a, b) in pairs if (a.verdict, b.verdict) == _OPPOSITE_VERDICTS)
    index = next((index for index in indices if get_change(index).is_significant), None)
    return ("inconclusive", worse.deciding_index) if index is None else (effect, index)


def classify_effect(
    before: ClaimTest, after: ClaimTest, changes: Sequence[Change]
) -> tuple[str, int]:
    """Return a flip's effect on a claim, and the index of the contrast that shows it.

    `before` and `after` test the claim without and with the flip. `changes` has one item per
    contrast.
    """
    if all(change.delta.is_zero for change in changes):
        return "identical", before.deciding_index
    if before.verdict != after.verdict:
        effect, index = classify_verdict_change(before, after, changes.__getitem__)
        # A verdict may become undecided through a change that is negligible.
        if effect != "inconclusive" or "undecided" not in (before.verdict, after.verdict):
            return effect, index

    def rank_change(change: Change) -> tuple[int, float]:
        return _CHANGE_EFFECTS.index(change.effect), abs(change.delta.value) / (change.margin or 1)

    strongest = max(changes, key=rank_change)
    return strongest.effect, changes.index(strongest)
