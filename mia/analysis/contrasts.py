"""Expand the claims of `paper.yaml` into contrasts, and resolve their terms in a variant."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from mia.analysis.calculator import MetricCalculator
from mia.statistics.estimators import NotEstimableError, Statistic, Terms
from mia.statistics.metric_specs import METRIC_KINDS, get_metric_spec, parse_metric
from mia.study.design import Variant
from mia.study.discrepancies import load_discrepancies
from mia.study.paper import Comparison, Condition, Paper, ReportedValue, load_paper
from mia.study.settings import EquivalenceMargins

# How a contrast's label writes an operand, if not by its name. Result tables store these labels.
_OPERAND_LABELS = {
    "lira_online_fixed": "fixed-variance online LiRA",
    "lira_offline_fixed": "fixed-variance offline LiRA",
    "global": "global threshold",
    "only_r": "only R right",
    "all_right": "all right",
    "only_s_and_p": "only S and P right",
}
# By condition: its index into `ExperimentDesign.curve`.
_CURVE_INDICES = {"fewest_models": 0, "fewer_models": -2, "most_models": -1}
_REQUIRED_SETUPS = {"larger": "a larger training set", "unclipped": "clipping and its twin without"}


class Operand(NamedTuple):
    weight: float
    # An attack, a pair of attacks `A-B`, or a group of vulnerable records.
    name: str
    # The condition under which it is measured; None for the variant itself.
    condition: Condition | None


@dataclass(frozen=True, eq=False)
class Contrast:
    """`high` less a multiple of `low` must exceed a bound. Either operand may be None."""

    comparison: Comparison
    high: str | None
    low: str | None

    @cached_property
    def operands(self) -> list[Operand]:
        comparison = self.comparison
        pair = (
            (1.0, self.high, comparison.high_at),
            (-comparison.factor, self.low, comparison.low_at),
        )
        return [Operand(weight, name, condition) for weight, name, condition in pair if name]

    @property
    def attacks(self) -> frozenset[str]:
        if self.comparison.metric == "vulnerability":
            return frozenset("SPRL")
        return frozenset(attack for operand in self.operands for attack in operand.name.split("-"))

    def get_bound(self, margins: EquivalenceMargins) -> float:
        """Return the bound to exceed. `margins` gives the value of `-margin`."""
        return -margins.auc if self.comparison.bound == "-margin" else float(self.comparison.bound)

    def get_offset(self, margins: EquivalenceMargins) -> float:
        """Return the constant term: the promised rate, if any, times `margins.rate`."""
        return (self.comparison.promised or 0) * margins.rate


@dataclass(frozen=True, eq=False)
class Hypothesis:
    """A claim, or its part about one attack."""

    id: str
    contrasts: tuple[Contrast, ...]

    @cached_property
    def overridden_discrepancies(self) -> frozenset[str]:
        """The ids of the discrepancies whose values the contrasts' conditions set."""
        conditions = {operand.condition for c in self.contrasts for operand in c.operands}
        is_overridden = {
            "train_size": "larger" in conditions,
            "n_models": bool(conditions & _CURVE_INDICES.keys()),
        }
        return frozenset(filter(is_overridden.get, is_overridden))

    @cached_property
    def attacks(self) -> frozenset[str]:
        return frozenset().union(*(contrast.attacks for contrast in self.contrasts))

    @cached_property
    def affecting_discrepancies(self) -> tuple[str, ...]:
        """The ids of the discrepancies that can change the verdict."""
        return tuple(
            entry.id
            for entry in load_discrepancies().discrepancies
            if self.attacks & set(entry.attacks) and entry.id not in self.overridden_discrepancies
        )

    @property
    def is_in_grid(self) -> bool:
        """False if every combination of toggles would need further scoring."""
        metrics = {contrast.comparison.metric for contrast in self.contrasts}
        return "n_models" not in self.overridden_discrepancies and "vulnerability" not in metrics


def expand_claims(paper: Paper) -> list[Hypothesis]:
    """Return a hypothesis for each claim of `paper`, each followed by those of its parts."""
    hypotheses = []
    for claim in paper.claims:
        contrasts = tuple(itertools.chain(*map(_expand_comparison, claim.comparisons)))
        hypotheses.append(Hypothesis(claim.id, contrasts))
        for attack in claim.parts:
            part = tuple(contrast for contrast in contrasts if contrast.operands[0].name == attack)
            hypotheses.append(Hypothesis(f"{claim.id}:{attack}", part))
    return hypotheses


def _expand_comparison(comparison: Comparison) -> list[Contrast]:
    if not comparison.low and (comparison.high_at or comparison.low_at):
        return [Contrast(comparison, name, name) for name in comparison.high]
    highs: tuple[str | None, ...] = comparison.high or (None,)
    lows: tuple[str | None, ...] = comparison.low or (None,)
    return [Contrast(comparison, high, low) for high in highs for low in lows]


@dataclass(frozen=True)
class ContrastResolver:
    """Resolves contrasts for the setup of `calculator`."""

    calculator: MetricCalculator
    # The setups that a claim may compare with, by the name of the paper's setup.
    peers: Mapping[str, MetricCalculator]
    margins: EquivalenceMargins

    def resolve_terms(self, contrast: Contrast, variant: Variant) -> Terms:
        """Return the weighted statistics of `contrast` in `variant`."""
        return tuple(
            (weight, self._get_statistic(contrast.comparison.metric, name, variant, condition))
            for weight, name, condition in self._order_operands(contrast, variant)
        )

    def format_label(self, contrast: Contrast, variant: Variant) -> str:
        """Return the label of `contrast` in `variant`, as the column `contrast` stores it."""
        kind, level = parse_metric(contrast.comparison.metric)
        symbol, suffix = kind, f" at alpha {level}" if kind == "agreement" else ""
        if kind in METRIC_KINDS:
            spec = get_metric_spec(contrast.comparison.metric)
            symbol, suffix = spec.symbol, spec.label_suffix
        parts = [f"{contrast.get_offset(self.margins):g}"] if contrast.comparison.promised else []
        for weight, name, condition in self._order_operands(contrast, variant):
            factor = f"{abs(weight):g} × " if abs(weight) != 1 else ""
            label = _OPERAND_LABELS.get(name, name.replace("-", ", "))
            parts.append(f"{factor}{symbol}({label}{self._format_condition(condition, variant)})")
        return " − ".join(parts) + suffix

    def compute_paper_value(self, contrast: Contrast, variant: Variant) -> ReportedValue | None:
        """Return `contrast`, ordered as in `variant`, from the paper's exact figures, or None."""
        value, confirmed = 0.0, True
        for operand in self._order_operands(contrast, variant):
            reported = self._get_reported_value(contrast.comparison.metric, operand)
            if not reported or reported.approximate:
                return None
            value += operand.weight * reported.value
            confirmed &= reported.confirmed
        return ReportedValue(value=value, confirmed=confirmed)

    def _get_peer_name(self, condition: Condition) -> str:
        """Return the name of the paper's setup that `condition` refers to, or ""."""
        setup = self.calculator.paper_setup
        names = {"larger": setup.larger, "unclipped": setup.unclipped} if setup else {}
        return names.get(condition) or ""

    def _get_reported_value(self, metric: str, operand: Operand) -> ReportedValue | None:
        setup = self.calculator.paper_setup
        if operand.condition:
            setup = load_paper().setups.get(self._get_peer_name(operand.condition))
        if not setup:
            return None
        kind, level = parse_metric(metric)
        if kind == "agreement":
            return setup.agreement.get(operand.name, {}).get(level)
        values = {"auc": setup.auc, "vulnerability": setup.vulnerability}
        return values.get(kind, {}).get(operand.name)

    def _order_operands(self, contrast: Contrast, variant: Variant) -> list[Operand]:
        operands, comparison = contrast.operands, contrast.comparison
        if comparison.ordered_as:
            high, low = (
                self._get_statistic(comparison.metric, operand.name, variant, comparison.ordered_as)
                for operand in operands
            )
            if high.mean < low.mean:
                return [operand._replace(weight=-operand.weight) for operand in reversed(operands)]
        return operands

    def _get_statistic(
        self, metric: str, name: str, variant: Variant, condition: Condition | None
    ) -> Statistic:
        calculator, variant = self._apply_condition(variant, condition)
        design, (kind, level) = calculator.design, parse_metric(metric)
        if condition in _CURVE_INDICES and name in design.attacks:
            max_count = design.curve[-1]
            if design.get_available_count(name, max_count) < max_count:
                raise NotEstimableError(f"{name} has too few models to follow the AUC")
        if kind in METRIC_KINDS and get_metric_spec(metric).is_at_fpr:
            run = calculator.get_scored_run(name, variant)
            smoothing = calculator.resolve_smoothing(run, variant["smoothing_choice"])
            nonmember_count = calculator.count_scored_records(run, smoothing)[1]
            if not get_metric_spec(metric).is_resolvable(nonmember_count):
                raise NotEstimableError(
                    f"there are too few non-members to resolve an FPR of {level:.1%}"
                )
        return calculator.get_statistic(metric, name, variant)

    def _apply_condition(
        self, variant: Variant, condition: Condition | None
    ) -> tuple[MetricCalculator, Variant]:
        """Return the setup and the variant that correspond to `variant` under `condition`."""
        design = self.calculator.design
        if condition is None:
            return self.calculator, variant
        if condition in _CURVE_INDICES:
            if not design.curve:
                raise NotEstimableError("there are too few models to follow the AUC")
            model_count = design.curve[_CURVE_INDICES[condition]]
            return self.calculator, {**variant, "n_models": str(model_count)}
        largest_size = max(design.values["train_size"], key=int)
        if condition == "larger" and largest_size != variant["train_size"]:
            return self.calculator, {**variant, "train_size": largest_size}
        if not (peer := self.peers.get(self._get_peer_name(condition))):
            raise NotEstimableError(f"it needs a setup with {_REQUIRED_SETUPS[condition]}")
        count = variant["n_models"]
        if count not in peer.design.values["n_models"] and int(count) not in peer.design.curve:
            raise NotEstimableError(f"the setup {peer.design.name} has no run with {count} models")
        names = "train_size", *peer.design.inapplicable
        return peer, {**variant, **{name: peer.design.readings["paper"][name] for name in names}}

    def _format_condition(self, condition: Condition | None, variant: Variant) -> str:
        if condition is None:
            return ""
        _, variant = self._apply_condition(variant, condition)
        if condition in _CURVE_INDICES:
            return f", {variant['n_models']} models"
        size = int(variant["train_size"])
        return f", {size:,} records" if condition == "larger" else ", unclipped"
