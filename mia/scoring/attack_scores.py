"""Score every attack in every variant of a design, with one fit per slice of models."""

from collections import defaultdict
from collections.abc import Hashable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from mia.audit_data import AuditData, ModelOutputs
from mia.scoring.bank_cache import BankCache
from mia.scoring.fit_functions import (
    ONLINE_ATTACKS,
    FittedAttack,
    FixedScores,
    fit_attack,
    fit_user_attack,
)
from mia.scoring.options import AttackOptions, get_attack_options
from mia.scoring.user_attacks import UserAttack
from mia.statistics.roc import ALPHAS, Ranking
from mia.study.attack_specs import AttackSpec, get_attack_spec
from mia.study.bank import Bank
from mia.study.design import (
    ExperimentDesign,
    ModelSlice,
    Variant,
    get_attack_run_key,
    get_oversampling_factor,
)
from mia.study.discrepancies import SMOOTHINGS


def get_smoothings(attack: str) -> tuple[str, ...]:
    """Return the smoothings of `attack`, or only "" if it has no threshold."""
    return SMOOTHINGS if get_attack_spec(attack).has_threshold else ("",)


@dataclass(eq=False)
class AttackRun:
    """One attack in one variant."""

    attack: str
    spec: AttackSpec
    variant: Variant
    options: AttackOptions
    target_bank: Bank
    model_slices: list[ModelSlice]
    # By smoothing and target. A target needs a scored member and a scored non-member.
    rankings: dict[str, dict[int, Ranking]] = field(default_factory=lambda: defaultdict(dict))
    # Scores (targets, records) by smoothing, NaN for a target without a ranking. They are kept for
    # the two readings only.
    scores: dict[str, np.ndarray] = field(default_factory=dict)
    # RMIA only: the targets on which all candidates for `a` tied.
    default_a_targets: set[int] = field(default_factory=set)

    @property
    def model_count(self) -> int:
        """The number of auxiliary models that one record uses."""
        if self.spec.bank_kind == "target" or not self.model_slices:
            return 0
        return (self.model_slices[0].stop - self.model_slices[0].start) // self.oversampling_factor

    @property
    def oversampling_factor(self) -> int:
        return get_oversampling_factor(self.variant) if self.spec.bank_kind == "distilled" else 1


# The runs that share one fit, each with the model slice of one target.
_FitGroup = list[tuple[AttackRun, ModelSlice]]


class AttackScores:
    """The rankings of all attack runs of a design."""

    def __init__(
        self,
        design: ExperimentDesign,
        audit_data: AuditData,
        thread_count: int = 1,
        alphas: tuple[float, ...] = ALPHAS,
    ) -> None:
        """Score the runs of `design` on `audit_data`, with `thread_count` fits at a time.

        Each ranking gets a cutoff for each of `alphas`.
        """
        self.alphas = alphas
        self._user_attacks = {
            name: UserAttack(name, function) for name, function in design.user_attacks.items()
        }
        self.design, self.banks = design, BankCache(design, audit_data)
        self.runs = {
            get_attack_run_key(*pair): self._create_run(*pair) for pair in design.list_attack_runs()
        }
        for variant in design.readings.values():
            for attack in design.attacks:
                run = self.get_run(attack, variant)
                shape = self.get_membership_mask(run).shape
                run.scores = {smoothing: np.empty(shape) for smoothing in get_smoothings(attack)}
        self._reseeded_fits: dict[tuple[Hashable, ...], FittedAttack] = {}
        with ThreadPoolExecutor(thread_count) as executor:
            for bank, groups in self._group_runs_by_fit().items():
                # Loaded here, so that the threads only read the cache.
                self.banks.load_models(bank.get_sibling("target"))
                self.banks.load_auxiliary_models(bank)
                targets = {models.target for group in groups.values() for _, models in group}
                list(executor.map(partial(self.banks.equalize_masks, bank), targets))
                # In the order of targets, whose selected models are then cached.
                ordered = sorted(groups.values(), key=lambda group: group[0][1].target)
                list(executor.map(self._score_group, ordered))
        if design.reseeded:
            # Loaded before any table needs them, so that the validity checks cover them.
            self.banks.load_models(self.banks.baseline_bank.get_sibling("reseeded"))
        # Threads finish in any order, and no result may depend on it.
        for run in self.runs.values():
            run.rankings = {s: dict(sorted(ranks.items())) for s, ranks in run.rankings.items()}
            for smoothing, scores in run.scores.items():
                ranked_targets = run.rankings.get(smoothing, {})
                scores[[t for t in range(len(scores)) if t not in ranked_targets]] = np.nan

    def get_run(self, attack: str, variant: Variant) -> AttackRun:
        """Return the run of `attack` in `variant`, which the design must list."""
        return self.runs[get_attack_run_key(attack, variant)]

    def get_membership_mask(self, run: AttackRun) -> np.ndarray:
        """Return the membership (targets, records) of the targets of `run`."""
        return self.banks.load_models(run.target_bank).keep

    def score_reseeded_models(self, run: AttackRun, smoothing: str) -> np.ndarray:
        """Return the scores (copies, records) of the first target's reseeded copies.

        They are attacked with that target's models in `run`, under `smoothing`.
        """
        key = run.attack, run.model_slices[0], run.options.fit, run.oversampling_factor
        if key not in self._reseeded_fits:
            # A fit holds its bank, so each attack keeps one. At most S, P and R alternate.
            fits = self._reseeded_fits
            other_keys = [other for other in fits if other[0] != run.attack][-2:]
            fits = self._reseeded_fits = {other: fits[other] for other in other_keys}
            fits[key] = self._fit_run(run, run.model_slices[0], self.banks.reseeded_models)
        return self._reseeded_fits[key](run.attack, run.options, smoothing)

    def explain_missing_scores(self, run: AttackRun) -> str:
        """Return why `run` has no target with a scored member and a scored non-member."""
        attack = run.attack
        if not run.model_slices:
            return "leave-out models exist for the paper reading's first target alone"
        if "population" in run.spec.required_inputs:
            records = self.banks.get_records(run.target_bank)
            has_labels = records.labels is not None and records.held_out_labels is not None
            if run.variant["p_threshold"] == "per_class" and not has_labels:
                return "a threshold per class needs labels for the audited and population records"
            return f"{attack} has too few distinct population losses to set a threshold"
        in_count, out_count = self.banks.median_counts[run.model_slices[0].bank]
        if attack in ONLINE_ATTACKS and in_count < 2 <= out_count:
            return (
                f"{attack} has {'too few' if in_count else 'no'} IN models: it needs two reference "
                "models that trained on the audited record"
            )
        if out_count < 2:
            return f"{attack} has too few OUT models to score any record"
        return f"{attack} has no member and non-member with two distinct losses from its models"

    def _create_run(self, attack: str, variant: Variant) -> AttackRun:
        spec, model_slices = get_attack_spec(attack), self.design.get_model_slices(attack, variant)
        options = get_attack_options(attack, variant)
        if limit := options.fit.model_limit:
            model_slices = [s._replace(stop=min(s.stop, s.start + limit)) for s in model_slices]
        return AttackRun(
            attack,
            spec,
            variant,
            options,
            self.design.get_target_bank(variant),
            # Leave-out banks are merged into one, which the first slice represents.
            model_slices[:1] if spec.bank_kind == "leave_out" else model_slices,
        )

    def _group_runs_by_fit(self) -> dict[Bank, dict[Hashable, _FitGroup]]:
        groups: dict[Bank, dict[Hashable, _FitGroup]] = defaultdict(lambda: defaultdict(list))
        # The user's attacks come first, so that one that fails does so early.
        for run in sorted(self.runs.values(), key=lambda run: run.attack not in self._user_attacks):
            for model_slice in run.model_slices:
                key = (
                    run.spec.family,
                    model_slice.start,
                    model_slice.stop,
                    run.options.fit,
                    run.oversampling_factor,
                    # In an audit, the usable models depend on the target.
                    model_slice.target if self.design.provided_counts else None,
                )
                groups[model_slice.bank][key].append((run, model_slice))
        return groups

    def _fit_run(
        self, run: AttackRun, model_slice: ModelSlice, targets: ModelOutputs
    ) -> FittedAttack:
        inputs = self.banks.build_inputs(
            model_slice, targets, run.options.fit, run.oversampling_factor
        )
        if user_attack := self._user_attacks.get(run.attack):
            return fit_user_attack(user_attack, inputs)
        return fit_attack(run.attack, inputs)

    def _score_group(self, group: _FitGroup) -> None:
        target_indices = sorted({model_slice.target for _, model_slice in group})
        targets = self.banks.load_models(group[0][0].target_bank).select_models(target_indices)
        fitted_attack = self._fit_run(*group[0], targets)
        cache: dict[Hashable, tuple[np.ndarray, list[Ranking | None]]] = {}
        for run, model_slice in group:
            row = target_indices.index(model_slice.target)
            if isinstance(fitted_attack, FixedScores) and fitted_attack.uses_default_a:
                run.default_a_targets.add(model_slice.target)
            for smoothing in get_smoothings(run.attack):
                options = (
                    run.options.threshold.normalize_for(smoothing) if smoothing else run.options
                )
                if (key := (run.attack, smoothing, options)) not in cache:
                    scores = fitted_attack(run.attack, run.options, smoothing)
                    pairs = zip(scores, targets.keep, strict=True)
                    cache[key] = scores, [_rank_scores(*pair, self.alphas) for pair in pairs]
                scores, rankings = cache[key]
                if ranking := rankings[row]:
                    run.rankings[smoothing][model_slice.target] = ranking
                    if run.scores:
                        run.scores[smoothing][model_slice.target] = scores[row]


def _rank_scores(
    scores: np.ndarray, is_member: np.ndarray, alphas: tuple[float, ...]
) -> Ranking | None:
    """Return the ranking of `scores` (records,), or None if no member or non-member has one."""
    membership = is_member[~np.isnan(scores)]
    has_both = membership.any() and not membership.all()
    return Ranking.from_scores(scores, alphas) if has_both else None
