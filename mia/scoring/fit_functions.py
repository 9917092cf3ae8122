"""The fit function of each attack family. One fit serves all threshold options and smoothings."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from mia.attacks import lira, loss_attacks, rmia
from mia.attacks.masks import is_balanced
from mia.attacks.moments import count_models, find_constant_records
from mia.attacks.out_losses import LogitGetter
from mia.attacks.smoothing import LossTest
from mia.audit_data import AuditRecords, ModelOutputs
from mia.scoring.options import AttackOptions, FitOptions
from mia.scoring.user_attacks import UserAttack
from mia.statistics.roc import compute_auc
from mia.study.attack_specs import get_attack_spec

# From (attack name, options, smoothing) to scores (targets, records). Lower means member, and NaN
# means that the record cannot be scored.
FittedAttack = Callable[[str, AttackOptions, str], np.ndarray]
# The attacks that need models that trained on the audited record.
ONLINE_ATTACKS = ("lira_online", "lira_online_fixed")


@dataclass(frozen=True)
class AttackInputs:
    """Target models, and the auxiliary models that are used against all of them."""

    targets: ModelOutputs
    auxiliary: ModelOutputs
    records: AuditRecords
    options: FitOptions
    # Attack P's population records per class.
    p_per_class: int
    # bool, (models, records): the auxiliary models that each record may use. None allows all.
    allowed_mask: np.ndarray | None
    # RMIA's `a` if the auxiliary models cannot select one.
    default_rmia_a: float
    # Set if several targets share the transformed signal of their auxiliary models.
    get_logits: LogitGetter | None = None

    def restrict_mask(self, model_mask: np.ndarray) -> np.ndarray:
        """Return `model_mask` (models, records) without the models that `allowed_mask` excludes."""
        return model_mask if self.allowed_mask is None else model_mask & self.allowed_mask

    def select_record_models(self) -> np.ndarray:
        """Return the auxiliary models (models, records) that count under `reference_split`."""
        return self.restrict_mask(self.options.model_mask(self.auxiliary.keep))

    def compute_signal(self, margins: np.ndarray) -> np.ndarray:
        """Return the first view (..., records) of the signal of `margins` (..., records, views)."""
        return self.options.signal(margins)[..., 0]


@dataclass(frozen=True, eq=False)
class FixedScores:
    """A fitted attack whose `scores` (targets, records) depend on no option after the fit."""

    scores: np.ndarray
    # RMIA only: whether all candidates for `a` tied, so that `default_rmia_a` was used.
    uses_default_a: bool = False

    def __call__(self, attack: str, options: AttackOptions, smoothing: str) -> np.ndarray:
        return self.scores


def fit_attack(attack: str, inputs: AttackInputs) -> FittedAttack:
    """Fit the family of `attack` to `inputs`."""
    return FIT_FUNCTIONS[get_attack_spec(attack).family](inputs)


def fit_user_attack(attack: UserAttack, inputs: AttackInputs) -> FittedAttack:
    """Call `attack` once for each target of `inputs`, with the models and the mask of Attack R."""
    arguments = (
        inputs.auxiliary.margins[..., 0],
        inputs.select_record_models(),
        inputs.records.labels,
    )
    return FixedScores(
        np.stack([attack.score_records(row, *arguments) for row in inputs.targets.margins[..., 0]])
    )


def _wrap_loss_test(test: LossTest) -> FittedAttack:
    return lambda attack, options, smoothing: test.compute_score(smoothing, options.threshold)


def _fit_shadow(inputs: AttackInputs) -> FittedAttack:
    records, shadow, assign_groups = inputs.records, inputs.auxiliary, inputs.options.groups
    assert records.labels is not None
    target, groups = inputs.compute_signal(inputs.targets.margins), assign_groups(records.labels)
    if shadow.held_out is None or records.held_out_labels is None:
        # Without a population, each shadow model's non-members replace it.
        signal, out_mask = inputs.compute_signal(shadow.margins), inputs.restrict_mask(~shadow.keep)
        return _wrap_loss_test(
            loss_attacks.fit_attack_s(target, groups, signal, groups, out_mask, inputs.get_logits)
        )
    signal = inputs.compute_signal(shadow.held_out[..., None])
    return _wrap_loss_test(
        loss_attacks.fit_attack_s(target, groups, signal, assign_groups(records.held_out_labels))
    )


def _fit_population(inputs: AttackInputs) -> FittedAttack:
    records, targets, assign_groups = inputs.records, inputs.targets, inputs.options.groups
    labels, population_labels = records.labels, records.held_out_labels
    if targets.full_dataset_margins is not None and records.population:
        rows, population_labels = records.population[inputs.p_per_class]
        population = targets.full_dataset_margins[:, rows]
    else:
        assert targets.held_out is not None
        population = targets.held_out
    if labels is None or population_labels is None:
        if assign_groups is not loss_attacks.assign_single_group:
            return FixedScores(np.full(targets.keep.shape, np.nan))
        labels, population_labels = (np.zeros(a.shape[1], int) for a in (targets.keep, population))
    tests = [
        loss_attacks.fit_attack_p(
            signal, assign_groups(labels), population_signal, assign_groups(population_labels)
        )
        for signal, population_signal in zip(
            inputs.compute_signal(targets.margins),
            inputs.compute_signal(population[..., None]),
            strict=True,
        )
    ]
    return lambda attack, options, smoothing: np.stack(
        [test.compute_score(smoothing, options.threshold) for test in tests]
    )


def _fit_per_record(fit_test: Callable[..., LossTest], inputs: AttackInputs) -> FittedAttack:
    signals = map(inputs.compute_signal, (inputs.targets.margins, inputs.auxiliary.margins))
    return _wrap_loss_test(fit_test(*signals, inputs.select_record_models(), inputs.get_logits))


def _fit_lira(inputs: AttackInputs) -> FittedAttack:
    fit_options, references = inputs.options, inputs.auxiliary
    target, signal = map(fit_options.signal, (inputs.targets.margins, references.margins))
    masks = [_select_lira_samples(inputs, mask) for mask in (references.keep, ~references.keep)]
    in_fit, out_fit = (lira.Gaussians(*fit_options.gaussians(signal, mask)) for mask in masks)
    is_in_constant, is_out_constant = (
        find_constant_records(references.margins[..., 0], mask, fit.std[:, 0] == 0)
        for mask, fit in zip(masks, (in_fit, out_fit), strict=True)
    )

    def compute_scores(attack: str, options: AttackOptions, smoothing: str) -> np.ndarray:
        if attack == "lira_online_fixed":
            stds = options.fixed_stds(in_fit.fixed_std, out_fit.fixed_std)
            return lira.score_online(target, in_fit, out_fit, stds)
        if attack == "lira_offline_fixed":
            return lira.score_offline(target, out_fit, out_fit.fixed_std, options.offline_test)
        if attack == "lira_online":
            scores = lira.score_online(target, in_fit, out_fit, (in_fit.std, out_fit.std))
            return np.where(is_in_constant | is_out_constant, np.nan, scores)
        scores = lira.score_offline(target, out_fit, out_fit.std, options.offline_test)
        return np.where(is_out_constant, np.nan, scores)

    return compute_scores


def _select_lira_samples(inputs: AttackInputs, model_mask: np.ndarray) -> np.ndarray:
    """Return the models that LiRA fits, of the IN or OUT models `model_mask` (models, records)."""
    if inputs.allowed_mask is not None:
        # A model that no record may use, such as the target's complement, is never a sample.
        model_mask = model_mask & inputs.allowed_mask.any(axis=1, keepdims=True)
    limit = _get_sample_limit(model_mask)
    samples = inputs.options.samples(model_mask, limit)
    # Equal counts reveal nothing, and on balanced masks these are the authors' samples.
    if inputs.allowed_mask is None or not np.ptp(count_models(samples)):
        return samples
    return inputs.options.samples(inputs.restrict_mask(model_mask), limit)


def _get_sample_limit(model_mask: np.ndarray) -> int:
    """Return the count to which the authors' script truncates each column of `model_mask`.

    The script takes the smallest count over all records, and runs on balanced masks, where counts
    differ by at most one. On independent masks the smallest count (about 4 of 29) would weaken LiRA
    in a way that the authors' runs do not, so the limit is half the models, as in those runs.
    """
    limit = count_models(model_mask).min() if is_balanced(model_mask) else len(model_mask) // 2
    return max(2, int(limit))


def _fit_global_threshold(inputs: AttackInputs) -> FittedAttack:
    return FixedScores(lira.score_global_threshold(inputs.options.signal(inputs.targets.margins)))


def _fit_rmia(inputs: AttackInputs) -> FittedAttack:
    references, targets = inputs.auxiliary, inputs.targets
    margins = inputs.compute_signal(references.margins)
    selected_a = rmia.select_a(margins, references.keep, compute_auc, inputs.default_rmia_a)
    a = inputs.default_rmia_a if selected_a is None else selected_a
    log_out = rmia.compute_log_out_probability(margins, inputs.restrict_mask(~references.keep))
    ratios = rmia.compute_log_ratio(inputs.compute_signal(targets.margins), log_out, a)
    if references.held_out is None or targets.held_out is None:
        scores = rmia.score_ratios(ratios)
    else:
        population_log_out = rmia.compute_log_out_probability(references.held_out)
        population_ratios = rmia.compute_log_ratio(targets.held_out, population_log_out, a)
        scores = np.stack(list(map(rmia.score_ratios, ratios, population_ratios, strict=True)))
    return FixedScores(scores, uses_default_a=selected_a is None)


# By `AttackSpec.family`.
FIT_FUNCTIONS: dict[str, Callable[[AttackInputs], FittedAttack]] = {
    "S": _fit_shadow,
    "P": _fit_population,
    "R": partial(_fit_per_record, loss_attacks.fit_attack_r),
    "D": partial(_fit_per_record, loss_attacks.fit_attack_d),
    "L": partial(_fit_per_record, loss_attacks.fit_attack_l),
    "lira": _fit_lira,
    "global": _fit_global_threshold,
    "rmia": _fit_rmia,
}
