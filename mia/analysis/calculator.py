"""A setup's statistics, by attack, variant and smoothing. Each is computed once."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property

import numpy as np
from scipy.special import logit

from mia.analysis.curves import CurveSummary, summarize_curves
from mia.audit_data import AuditData
from mia.scoring.attack_scores import AttackRun, AttackScores, get_smoothings
from mia.scoring.options import PUBLISHED_SMOOTHINGS
from mia.statistics.estimators import (
    AgreementStatistic,
    MembershipIndices,
    NotEstimableError,
    PairedSample,
    RecordMeanStatistic,
    RocStatistic,
    Statistic,
)
from mia.statistics.metric_specs import get_metric_spec, list_metric_names, parse_metric
from mia.statistics.roc import ALPHAS, Ranking
from mia.study.design import ExperimentDesign, Variant, get_attack_run_key
from mia.study.paper import load_paper

# Section 5.4: an attack detects a record if it flags it at this alpha in this fraction of copies.
VULNERABLE_ALPHA, VULNERABLE_FRACTION = 0.3, 0.8


class MetricCalculator:
    def __init__(
        self,
        design: ExperimentDesign,
        audit_data: AuditData,
        samples: dict[int, PairedSample],
        thread_count: int = 1,
        metrics: Sequence[str] = list_metric_names(),
    ) -> None:
        """Score `design` on `audit_data` with `thread_count` threads.

        `samples` is keyed by training size, and is filled here. A study's setups share it, so that
        setups of one size are paired. `metrics` names the ROC metrics to tabulate.
        """
        self.design, self._samples, self._metrics = design, samples, metrics
        levels = (spec.level for spec in map(get_metric_spec, metrics) if spec.needs_threshold)
        alphas = tuple(sorted({*ALPHAS, *levels}))
        self.scores = AttackScores(design, audit_data, thread_count, alphas=alphas)
        # The variants of the tables `summary`, `roc` and `comparisons`, by `reading`.
        self.summarized_variants = {**design.readings, "same_signal": design.same_signal}
        self.banks = self.scores.banks
        # The paper's figures for this setup, if it has any.
        self.paper_setup = load_paper().setups.get(design.paper or "")
        self._summaries: dict[tuple[Ranking, ...], CurveSummary] = {}
        self._best_smoothings: dict[AttackRun, str] = {}
        self._statistics: dict[tuple[object, ...], Statistic] = {}
        self._detected_masks: dict[tuple[AttackRun, str], np.ndarray] = {}
        for bank in dict.fromkeys(run.target_bank for run in self.scores.runs.values()):
            targets = self.banks.load_models(bank)
            sample = samples.setdefault(bank.train_size, PairedSample(targets.keep))
            sample.is_member = max(sample.is_member, targets.keep, key=len)
        reading_runs = {run: variant for _, variant, run in self.iter_reading_runs()}
        tabulated_runs = (self.scores.get_run(*pair) for pair in design.list_tabulated_runs())
        with ThreadPoolExecutor(thread_count) as executor:
            list(executor.map(self._measure_reading_run, reading_runs, reading_runs.values()))
            # This summarizes the curves of the flips and of the grid.
            list(executor.map(self.resolve_smoothing, (r for r in tabulated_runs if r.rankings)))

    def _measure_reading_run(self, run: AttackRun, variant: Variant) -> None:
        """Cache the curves and the metrics of `run` in one pass, as they share each ROC curve."""
        for smoothing in run.rankings:
            self.get_curve_summary(run, smoothing)
            fixed_variant = {**variant, "smoothing_choice": smoothing}
            for name in self.list_metrics(run):
                statistic = self.get_statistic(name, run.attack, fixed_variant)
                statistic.get_values(tuple(statistic.missing_masks.items()))
        # Only the best smoothing's scores are published.
        smoothing = self.resolve_smoothing(run)
        run.scores = {smoothing: run.scores[smoothing]}

    def _get_sample(self, run: AttackRun) -> PairedSample:
        return self._samples[run.target_bank.train_size]

    def get_scored_run(self, attack: str, variant: Variant) -> AttackRun:
        """Return the run of `attack` in `variant`. Raise NotEstimableError if it has no scores."""
        if attack in self.design.missing_attacks:
            raise NotEstimableError(f"it needs {attack}: {self.design.missing_attacks[attack]}")
        if not (run := self.scores.runs.get(get_attack_run_key(attack, variant))):
            raise NotEstimableError(
                "the larger or unclipped side of the comparison is not run with this flip"
            )
        if not run.rankings:
            raise NotEstimableError(self.scores.explain_missing_scores(run))
        return run

    def iter_scored_runs(self, variant: Variant) -> Iterator[AttackRun]:
        """Yield the run of each attack that has scores in `variant`."""
        for attack in self.design.attacks:
            with suppress(NotEstimableError):
                yield self.get_scored_run(attack, variant)

    def iter_reading_runs(self) -> Iterator[tuple[str, Variant, AttackRun]]:
        """Yield each reading's name and variant, once for each of its scored runs."""
        for reading, variant in self.design.readings.items():
            yield from ((reading, variant, run) for run in self.iter_scored_runs(variant))

    def resolve_smoothing(self, run: AttackRun, choice: str = "best") -> str:
        """Return the smoothing of `run` under `choice`, a value of `smoothing_choice`."""
        if not run.spec.has_threshold:
            return ""
        if choice == "published":
            choice = PUBLISHED_SMOOTHINGS.get(run.attack, "best")
        if choice != "best":
            return choice
        if run not in self._best_smoothings:
            aucs = {
                smoothing: self.get_curve_summary(run, smoothing).metric_values["auc"].sum()
                for smoothing in get_smoothings(run.attack)
            }
            # Rounded, so that a tie goes to the first smoothing on any machine.
            self._best_smoothings[run] = max(aucs, key=lambda smoothing: round(aucs[smoothing], 12))
        return self._best_smoothings[run]

    def get_rankings(self, attack: str, variant: Variant) -> dict[int, Ranking]:
        """Return the rankings of `attack` by target, under the smoothing that `variant` selects."""
        run = self.get_scored_run(attack, variant)
        return run.rankings[self.resolve_smoothing(run, variant["smoothing_choice"])]

    def get_indices(self, run: AttackRun, smoothing: str, target: int) -> MembershipIndices:
        """Return the members and non-members of `target` that `run` scores under `smoothing`."""
        masks = run.rankings[smoothing][target].missing_masks
        return self._get_sample(run).get_indices(target, masks)

    def list_metrics(self, run: AttackRun) -> list[str]:
        """Return the tabulated metrics that the attack of `run` has."""
        return [
            name
            for name in self._metrics
            if run.spec.has_threshold or not get_metric_spec(name).needs_threshold
        ]

    def get_curve_summary(self, run: AttackRun, smoothing: str) -> CurveSummary:
        """Return the metrics and the mean ROC curve of the scored `run` under `smoothing`."""
        rankings = run.rankings[smoothing]
        if (key := tuple(rankings.values())) not in self._summaries:
            sample = self._get_sample(run)
            self._summaries[key] = summarize_curves(sample, rankings, self.list_metrics(run))
        return self._summaries[key]

    def get_statistic(self, metric: str, operand: str, variant: Variant) -> Statistic:
        """Return `metric` of `operand` in `variant`, or raise NotEstimableError.

        `operand` is an attack for a ROC metric, a pair `A-B` for `agreement_<alpha>`, and a group
        of `get_vulnerable_groups` for `vulnerability`.
        """
        kind, level = parse_metric(metric)
        if kind == "vulnerability":
            return self._get_vulnerability(operand, variant)
        attacks = operand.split("-") if kind == "agreement" else [operand]
        rankings = [self.get_rankings(attack, variant) for attack in attacks]
        # Runs that differ only in options without effect hold the same `Ranking` objects.
        key = (metric, *(ranking for by_target in rankings for ranking in by_target.values()))
        if key not in self._statistics:
            sample = self._get_sample(self.get_scored_run(attacks[0], variant))
            statistic = (
                AgreementStatistic(sample, rankings[0], rankings[1], level)
                if kind == "agreement"
                else RocStatistic(sample, rankings[0], get_metric_spec(metric))
            )
            # Equal terms cancel by identity, so all threads must get one object.
            self._statistics.setdefault(key, statistic)
        return self._statistics[key]

    def count_scored_records(self, run: AttackRun, smoothing: str) -> np.ndarray:
        """Return the fewest members and non-members (2,) of a target in `run` under `smoothing`."""
        indices = (self.get_indices(run, smoothing, target) for target in run.rankings[smoothing])
        return np.min([list(map(len, pair)) for pair in indices], axis=0)

    def get_vulnerable_groups(self, variant: Variant) -> Mapping[str, np.ndarray]:
        """Return section 5.4's groups in `variant`, as masks (records,) of the first target."""
        if not self.design.reseeded:
            raise NotEstimableError("it needs reseeded copies of a target, which were not trained")
        is_member = self.scores.get_membership_mask(self.get_scored_run("L", variant))[0]
        s, p, r = (self._find_detected_records(attack, variant) & is_member for attack in "SPR")
        return {
            "only_r": r & ~s & ~p,
            "all_right": r & s & p,
            "random": is_member,
            "only_s_and_p": s & p & ~r,
        }

    def _find_detected_records(self, attack: str, variant: Variant) -> np.ndarray:
        run = self.get_scored_run(attack, variant)
        key = run, self.resolve_smoothing(run, variant["smoothing_choice"])
        if key not in self._detected_masks:
            # All smoothings at once, while the run's fit is cached.
            for smoothing in get_smoothings(attack):
                scores = self.scores.score_reseeded_models(run, smoothing)
                flagged_fractions = (scores <= logit(VULNERABLE_ALPHA)).mean(axis=0)
                self._detected_masks[run, smoothing] = flagged_fractions >= VULNERABLE_FRACTION
        return self._detected_masks[key]

    def _get_vulnerability(self, group: str, variant: Variant) -> Statistic:
        group_mask = self.get_vulnerable_groups(variant)[group]
        if not group_mask.any():
            raise NotEstimableError(f"no record falls in the group {group}")
        indices = np.flatnonzero(group_mask & ~np.isnan(self._record_aucs))
        if len(indices) < 5:
            raise NotEstimableError(
                f"fewer than 5 records of the group {group} have leave-out models"
            )
        statistic = RecordMeanStatistic(
            self._get_sample(self.get_scored_run("L", variant)), indices, self._record_aucs[indices]
        )
        return self._statistics.setdefault(("vulnerability", indices.tobytes()), statistic)

    @cached_property
    def _record_aucs(self) -> np.ndarray:
        """(records,): the AUC between each record's IN and OUT margins; NaN without leave-outs.

        Attack L's threshold is per record, so its AUC on a group is the mean of these.
        """
        out_models, in_models = self.banks.leave_out_models, self.banks.reseeded_models
        aucs = np.full(out_models.keep.shape[1], np.nan)
        for index in np.flatnonzero(~out_models.keep[0]):
            signs = np.sign(in_models.margins[:, index] - out_models.margins[:, index, 0])
            aucs[index] = (signs.mean(dtype=np.float64) + 1) / 2
        return aucs
