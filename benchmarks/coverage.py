"""Measure the intervals' coverage and the false effect rate, in simulations with a known truth.

Run with `python -m benchmarks.coverage`. The first simulation samples Gaussian scores: a record
effect, shared by all targets and attacks, less a member's gain, plus noise. The second samples
margins and masks, and attacks each model with all the others, as `--target all` does.
"""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri

from mia.attacks.masks import select_unbiased_models
from mia.attacks.smoothing import ThresholdOptions
from mia.audit_data import AuditRecords, ModelOutputs
from mia.scoring.attack_scores import get_smoothings
from mia.scoring.fit_functions import AttackInputs, fit_attack
from mia.scoring.options import AttackOptions, FitOptions
from mia.statistics.decisions import Change, ClaimTest, classify_effect, decide_claim
from mia.statistics.estimators import (
    PairedSample,
    RocStatistic,
    Statistic,
    estimate_difference,
)
from mia.statistics.intervals import Estimate
from mia.statistics.metric_specs import get_metric_spec
from mia.statistics.roc import Ranking, Roc
from mia.study.discrepancies import SMOOTHINGS

# Attack R's AUC on Purchase100 II, and its gap to D, as the paper reports them.
AUC, GAP = 0.808, 0.023
FLIP_COUNT = 4
METRICS = ("auc", "tpr_at_fpr_0.01")


@dataclass(frozen=True)
class SimulatedAttack:
    """An attack on `sample`, with its `rankings` by smoothing and target."""

    sample: PairedSample
    rankings: list[dict[int, Ranking]]

    @classmethod
    def from_scores(cls, sample: PairedSample, scores: Sequence[np.ndarray]) -> SimulatedAttack:
        """Rank `scores` (smoothings, targets, records)."""
        return cls(sample, [dict(enumerate(map(Ranking.from_scores, rows))) for rows in scores])

    @cached_property
    def best_index(self) -> int:
        """The index of the smoothing with the highest mean AUC."""
        return int(self.compute_means("auc").argmax())

    def compute_means(self, metric: str) -> np.ndarray:
        """Return the mean of `metric` over targets (smoothings,)."""
        compute_value, get_indices = get_metric_spec(metric).compute_value, self.sample.get_indices
        values = [
            [compute_value(Roc(r, *get_indices(t, r.missing_masks))) for t, r in rankings.items()]
            for rankings in self.rankings
        ]
        return np.mean(values, axis=1)

    def build_statistic(self, metric: str = "auc") -> Statistic:
        """Return `metric` of the attack, under its best smoothing."""
        return RocStatistic(self.sample, self.rankings[self.best_index], get_metric_spec(metric))


@dataclass(frozen=True)
class SimulationConfig:
    target_count: int
    member_count: int = 1000
    # The standard deviation of an attack's true AUC between targets.
    target_std: float = 0.005
    # The fraction of a score's variance that is a record effect, common to all targets.
    record_fraction: float = 0.5
    # The fraction of a score's variance that is specific to its smoothing.
    smoothing_fraction: float = 0.05

    def sample_attacks(
        self, generator: np.random.Generator, aucs: list[float]
    ) -> list[SimulatedAttack]:
        """Return an attack with each true AUC in `aucs`, on one paired sample.

        All but the first choose among four equally good smoothings. That is the worst case: the
        choice gains only noise, and the first attack gains none to offset it.
        """
        shape = self.target_count, 2 * self.member_count
        is_member = np.broadcast_to(np.arange(shape[1]) < self.member_count, shape)
        is_member = generator.permuted(is_member, axis=1)
        sample = PairedSample(is_member)
        common_effects, attacks = generator.standard_normal(shape[1]), []
        for index, auc in enumerate(aucs):
            # Half of a record effect is specific to the attack and to the record's membership.
            effects = np.sqrt(0.5) * (common_effects + generator.standard_normal((2, shape[1])))
            scores = np.sqrt(self.record_fraction) * np.where(is_member, *effects)
            noise_fraction = 1 - self.record_fraction - self.smoothing_fraction
            scores += np.sqrt(noise_fraction) * generator.standard_normal(shape)
            target_aucs = generator.normal(auc, self.target_std, (self.target_count, 1))
            scores -= is_member * _compute_gain(target_aucs)
            noise = generator.standard_normal((len(SMOOTHINGS) if index else 1, *shape))
            smoothed_scores = scores + np.sqrt(self.smoothing_fraction) * noise
            attacks.append(SimulatedAttack.from_scores(sample, list(smoothed_scores)))
        return attacks

    def compute_true_value(self, auc: float, metric: str) -> float:
        """Return `metric`, the AUC or a TPR at an FPR, for an attack whose true AUC is `auc`."""
        if metric == "auc":
            return auc
        aucs = auc + self.target_std * ndtri(np.linspace(0, 1, 1001)[1:-1])
        return float(ndtr(_compute_gain(aucs) + ndtri(get_metric_spec(metric).level)).mean())


def _compute_gain(auc: np.ndarray) -> np.ndarray:
    return np.sqrt(2) * ndtri(auc)


def decide_superiority(high: Statistic, low: Statistic, bound: float = 0) -> ClaimTest:
    """Test the claim that `high` exceeds `low` by more than `bound`."""
    return decide_claim([estimate_difference(((1, high), (-1, low)))], [bound], [""])


def _is_covered(estimate: Estimate, true_value: float) -> bool:
    return abs(estimate.value - true_value) <= estimate.get_half_width()


def measure_error_rates(
    config: SimulationConfig, run_count: int, flip_count: int = FLIP_COUNT
) -> dict[str, float]:
    """Return the fraction of `run_count` runs of `config` with each outcome, by column title.

    The claim's true contrast is exactly on its bound, where a false reversal is most probable, and
    none of its `flip_count` flips has a true effect.
    """
    generator = np.random.default_rng(1)
    true_gaps = {
        metric: config.compute_true_value(AUC + GAP, metric)
        - config.compute_true_value(AUC, metric)
        for metric in METRICS
    }
    outcomes = []
    for _ in range(run_count):
        weaker, *stronger = config.sample_attacks(generator, [AUC, *[AUC + GAP] * (flip_count + 1)])
        outcome = {}
        for metric, true_gap in true_gaps.items():
            terms = (1, stronger[0].build_statistic(metric)), (-1, weaker.build_statistic(metric))
            title = f"Coverage, {get_metric_spec(metric).title}"
            outcome[title] = _is_covered(estimate_difference(terms), true_gap)
        effects = _classify_flips(*(attack.build_statistic() for attack in (weaker, *stronger)))
        outcome["False reversal"] = "reverses" in effects
        outcome["False effect"] = bool(effects & {"reverses", "unsettles", "shifts"})
        outcomes.append(outcome)
    return {title: sum(row[title] for row in outcomes) / run_count for title in outcomes[0]}


def _classify_flips(weaker: Statistic, baseline: Statistic, *flipped: Statistic) -> set[str]:
    """Return the effects of `flipped` on the claim that `baseline` exceeds `weaker` by `GAP`."""
    before, effects = decide_superiority(baseline, weaker, GAP), set()
    for after in flipped:
        delta = estimate_difference(((1, after),), ((1, baseline),))
        change = Change.from_delta(delta, 0.01, len(flipped))
        effects.add(classify_effect(before, decide_superiority(after, weaker, GAP), [change])[0])
    return effects


def measure_power(config: SimulationConfig, run_count: int) -> float:
    """Return the fraction of `run_count` runs of `config` that detect the gap between D and R."""
    generator, detected_count = np.random.default_rng(3), 0
    for _ in range(run_count):
        weaker, stronger = config.sample_attacks(generator, [AUC, AUC + GAP])
        test = decide_superiority(stronger.build_statistic(), weaker.build_statistic())
        detected_count += test.verdict == "supported"
    return detected_count / run_count


@dataclass(frozen=True)
class SharedReferencesConfig:
    """An audit in which each model is a target, and a reference for all other targets."""

    model_count: int
    # Whether each record is in exactly half of the models, as in LiRA's runs.
    is_balanced: bool
    record_count: int = 600
    # The standard deviation between models of their log gain and of their log noise scale.
    model_std: float = 0.1

    def sample_models(self, generator: np.random.Generator) -> ModelOutputs:
        """Return models whose margin is a record effect, plus a member's gain, plus noise."""
        shape = self.model_count, self.record_count
        uniforms = generator.random(shape)
        keep = uniforms < (np.median(uniforms, axis=0) if self.is_balanced else 0.5)
        gains, scales = generator.lognormal(0, self.model_std, (2, self.model_count, 1))
        margins = generator.normal(2, 2, self.record_count) + scales * generator.normal(size=shape)
        margins += keep * gains * generator.exponential(1.5, self.record_count)
        return ModelOutputs(margins.astype(np.float32)[..., None], keep)


def _attack_all_targets(models: ModelOutputs, attacks: Sequence[str]) -> list[SimulatedAttack]:
    """Run each of `attacks` on each of `models`, with the other models as references."""
    options = AttackOptions(FitOptions(), ThresholdOptions())
    records = AuditRecords(np.arange(models.keep.shape[1]), None)
    scores: dict[str, list[list[np.ndarray]]] = {attack: [] for attack in attacks}
    for index, is_member in enumerate(models.keep):
        target, references = map(
            models.select_models, ([index], np.arange(len(models.keep)) != index)
        )
        mask = select_unbiased_models(references.margins[..., 0], references.keep, is_member)
        inputs = AttackInputs(target, references, records, options.fit, 0, mask, 0)
        for attack in attacks:
            fitted = fit_attack(attack, inputs)
            scores[attack].append([fitted(attack, options, s)[0] for s in get_smoothings(attack)])
    sample = PairedSample(models.keep)
    return [
        SimulatedAttack.from_scores(sample, list(np.stack(rows, axis=1)))
        for rows in scores.values()
    ]


def measure_shared_coverage(config: SharedReferencesConfig, run_count: int) -> dict[str, float]:
    """Return the coverage over `run_count` runs of `config`, by column title.

    Each run has new models and records. An interval's true value is the mean over all runs under
    the smoothing that its own run selects, as each smoothing has a different FPR.
    """
    generator, runs = np.random.default_rng(4), []
    for _ in range(run_count):
        r, lira = _attack_all_targets(config.sample_models(generator), ("R", "lira_online_fixed"))
        columns = {
            "AUC(R)": ("auc", [(1, r)]),
            "AUC(LiRA)": ("auc", [(1, lira)]),
            "Their difference": ("auc", [(1, r), (-1, lira)]),
            "TPR(LiRA) at 1%": ("tpr_at_fpr_0.01", [(1, lira)]),
            "FPR(R) at 0.05": ("fpr_at_alpha_0.05", [(1, r)]),
        }
        runs.append(
            {title: (r.best_index, *_measure_sum(*pair)) for title, pair in columns.items()}
        )
    coverages = {}
    for title in runs[0]:
        indices, estimates, means = zip(*(run[title] for run in runs), strict=True)
        true_values = np.mean(means, axis=0)[list(indices)]
        coverages[title] = sum(map(_is_covered, estimates, true_values, strict=True)) / run_count
    return coverages


def _measure_sum(
    metric: str, terms: Sequence[tuple[float, SimulatedAttack]]
) -> tuple[Estimate, np.ndarray]:
    """Return the estimate of the weighted sum `terms` of `metric`, and its values (smoothings,)."""
    statistics = tuple((weight, attack.build_statistic(metric)) for weight, attack in terms)
    means = (weight * attack.compute_means(metric) for weight, attack in terms)
    return estimate_difference(statistics), sum(means, np.zeros(len(SMOOTHINGS)))


def _print_row(settings: dict[str, object], rates: dict[str, float], has_header: bool) -> None:
    cells = settings | {title: f"{rate:.1%}" for title, rate in rates.items()}
    if has_header:
        print(f"\n| {' | '.join(cells)} |\n{'|---' * len(cells)}|")
    print(f"| {' | '.join(map(str, cells.values()))} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=300)
    run_count = parser.parse_args().runs
    for index, (count, std) in enumerate([(1, 0), (3, 0), (3, 0.02), (10, 0), (10, 0.02)]):
        rates = measure_error_rates(SimulationConfig(count, target_std=std), run_count)
        _print_row({"Targets": count, "SD": std}, rates, not index)
    for index, masks in enumerate(("independent", "balanced")):
        config = SharedReferencesConfig(12, is_balanced=masks == "balanced")
        _print_row({"Masks": masks}, measure_shared_coverage(config, run_count), not index)
    for std in (0.002, 0.005):
        power = measure_power(SimulationConfig(3, member_count=5000, target_std=std), run_count)
        print(f"The gap is detected in {power:.0%} of runs: 3 targets, 5,000 members, SD {std}")


if __name__ == "__main__":
    main()
