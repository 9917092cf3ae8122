"""The checks that void a setup's verdicts or limit them, each with its severity."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
from scipy.special import ndtri

from mia.analysis.accuracies import BankGroup, group_banks
from mia.analysis.calculator import MetricCalculator
from mia.results.schema import Note
from mia.scoring.fit_functions import ONLINE_ATTACKS
from mia.statistics.estimators import estimate_mean
from mia.statistics.learning import MAX_ACCURACY_GAP, Accuracies
from mia.study.attack_specs import ATTACK_SPECS

Problem = Literal[
    "targets_at_chance",
    "auxiliary_bank_at_chance",
    "inverted_membership",
    "targets_only_memorize",
    "failed_models",
    "inverted_attack",
    "inverted_targets",
    "many_duplicates",
    "few_duplicates",
]
# A problem, and the sentences that describe it.
Diagnosis = tuple[Problem, str]

# In the order in which they are reported.
SEVERITIES: dict[Problem, Literal["invalid", "warning", "data"]] = {
    "inverted_membership": "invalid",
    "targets_at_chance": "invalid",
    "auxiliary_bank_at_chance": "invalid",
    "targets_only_memorize": "warning",
    "failed_models": "warning",
    "inverted_attack": "warning",
    "inverted_targets": "warning",
    "many_duplicates": "warning",
    "few_duplicates": "data",
}

# The probability that one attack on a target that leaks nothing is taken to be below an AUC of 0.5.
_INVERSION_ALPHA = 2e-4
# The z-score beyond which reference models have lower or higher losses on their members, and the
# number of models that the test reads.
_REFERENCE_Z_SCORE, _REFERENCE_MODEL_COUNT = 4.5, 32
_MEMBERSHIP_CONVENTION = "`keep` (or `member`) must be true for the records that a model trained on"
# Duplicates are a warning above both limits. This fraction lowers an AUC by at most 0.01.
_MAX_DUPLICATE_FRACTION, _MAX_DUPLICATE_COUNT = 0.02, 10


def check_validity(calculator: MetricCalculator) -> list[Note]:
    """Return a note for each problem of the setup of `calculator`, the most severe first."""
    diagnoses = [
        *_check_inversion(calculator),
        *_check_learning(calculator),
        *_check_duplicates(calculator),
    ]
    diagnoses.sort(key=lambda diagnosis: list(SEVERITIES).index(diagnosis[0]))
    return [
        Note(kind=SEVERITIES[problem], text=text, setup=calculator.design.name)
        for problem, text in diagnoses
    ]


def _check_learning(calculator: MetricCalculator) -> Iterator[Diagnosis]:
    for group in group_banks(calculator):
        if group.is_target and group.accuracies.is_mostly_at_chance:
            yield _describe_targets_at_chance(group)
        elif group.is_failed.any():
            yield _describe_failed_models(group)


def _describe_targets_at_chance(group: BankGroup) -> Diagnosis:
    accuracies = group.accuracies
    subject = "The target is" if len(accuracies.test) == 1 else "The targets are"
    text = f"{subject} at chance{_format_condition(group)}: {_format_accuracies(accuracies)}."
    if accuracies.fits_training_set.mean() > 0.5:
        return "targets_only_memorize", (
            f"{text} The training set is memorised and nothing generalises, so the AUCs do not "
            "carry over to a useful model. Check that the labels belong to the features."
        )
    # A single flip's banks serve that flip alone, so the readings' verdicts stand.
    return "failed_models" if group.flip else "targets_at_chance", (
        f"{text} Attacks cannot be compared on a model that failed to learn. Check the labels, "
        "the learning rate and the number of epochs."
    )


def _describe_failed_models(group: BankGroup) -> Diagnosis:
    accuracies = group.accuracies
    subject = (
        f"{group.is_failed.sum():,} of the {len(accuracies.test):,} {group.label} models"
        f"{_format_condition(group)}"
    )
    target_accuracy = f"{np.nanmedian(group.target_accuracies.test):.1%}"
    # Distilled models serve D alone, and a teacher with nearly flat outputs leaves them at chance.
    if group.is_at_chance.mean() > 0.5 and not (group.flip or group.is_distilled):
        return "auxiliary_bank_at_chance", (
            f"{subject} are at chance: {_format_accuracies(accuracies)}. The targets' test "
            f"accuracy is {target_accuracy}, so these models cannot calibrate an attack on them."
        )
    return "failed_models", (
        f"{subject} failed to learn as {'the other' if group.is_target else 'the'} targets did: "
        "their test accuracy is at chance, or over "
        f"{100 * MAX_ACCURACY_GAP:.0f} points from the targets'. Its median is "
        f"{np.median(accuracies.test[group.is_failed]):.1%}, against {target_accuracy}."
    )


def _format_condition(group: BankGroup) -> str:
    return f"{f' under {group.flip}' if group.flip else ''} at {group.train_size:,} records"


def _format_accuracies(accuracies: Accuracies) -> str:
    train, test, balanced, chance = (
        np.nanmedian(values)
        for values in (accuracies.train, accuracies.test, accuracies.balanced, accuracies.chance)
    )
    return (
        f"training accuracy {train:.1%}, test accuracy {test:.1%}, balanced test accuracy "
        f"{balanced:.1%}, where guessing gives {chance:.1%}"
    )


def _check_inversion(calculator: MetricCalculator) -> Iterator[Diagnosis]:
    variant = calculator.design.readings["paper"]
    aucs = {
        run.attack: estimate_mean(calculator.get_statistic("auc", run.attack, variant))
        for run in calculator.iter_scored_runs(variant)
    }
    inverted = [
        a for a, auc in aucs.items() if auc.value + auc.get_half_width(_INVERSION_ALPHA) < 0.5
    ]
    # Online LiRA stays above 0.5 if every mask is inverted, as IN and OUT are then swapped too.
    offline = [a for a in aucs if a in ATTACK_SPECS and a not in ONLINE_ATTACKS]
    is_target_inverted = 3 * len(set(inverted) & set(offline)) >= max(len(offline), 1)
    reference_z = _compute_reference_z_score(calculator)
    if is_target_inverted or reference_z < -_REFERENCE_Z_SCORE:
        values = ", ".join(f"{attack} {aucs[attack].value:.3f}" for attack in inverted)
        symptom = (
            f"These AUCs are significantly below 0.5: {values}."
            if is_target_inverted
            else "They have significantly higher losses on their members than on other records."
        )
        cause = _diagnose_inversion(calculator, is_target_inverted, reference_z)
        yield "inverted_membership", f"{cause} {symptom}"
        return
    yield from _check_inverted_targets(calculator)
    for attack in inverted:
        if attack not in ATTACK_SPECS:
            text = (
                f"The attack {attack} has an AUC of {aucs[attack].value:.3f}, significantly below "
                "0.5. Its function must return lower scores for members, so check their sign."
            )
            yield "inverted_attack", text


def _check_inverted_targets(calculator: MetricCalculator) -> Iterator[Diagnosis]:
    """Test each target of an audit, as a few inverted ones leave the mean AUC above 0.5."""
    design = calculator.design
    if not design.provided_counts or design.targets == 1:
        return
    run = calculator.get_scored_run("global", design.readings["paper"])
    aucs = calculator.get_curve_summary(run, "").metric_values["auc"]
    z_limit, inverted = ndtri(_INVERSION_ALPHA / design.targets), []
    for target, auc in zip(run.rankings[""], aucs, strict=True):
        members, nonmembers = map(len, calculator.get_indices(run, "", target))
        # Mann-Whitney's standard error for a target that leaks nothing.
        if auc < 0.5 + z_limit * np.sqrt((members + nonmembers + 1) / (12 * members * nonmembers)):
            inverted.append(str(target))
    if inverted:
        text = (
            "These targets, numbered from 0, have significantly higher losses on their members "
            f"than on other records: {', '.join(inverted)}. Their membership is probably inverted, "
            f"which lowers every mean: {_MEMBERSHIP_CONVENTION}."
        )
        yield "inverted_targets", text


def _compute_reference_z_score(calculator: MetricCalculator) -> float:
    """Return the z-score of the correlation of an audit's reference margins with their masks.

    Each record's and each model's mean is removed first. The result is 0 without such models.
    """
    banks = calculator.banks
    bank = banks.baseline_bank.get_sibling("keep_mask")
    if not calculator.design.provided_counts or bank not in banks.median_counts:
        return 0
    references = banks.load_models(bank).select_models(slice(_REFERENCE_MODEL_COUNT))
    margins, keep = references.margins[..., 0].astype(np.float64), references.keep.astype(float)
    for values in (margins, keep):
        values -= values.mean(axis=0)
        values -= values.mean(axis=1, keepdims=True)
    # Records are independent, so their sums give the standard error.
    products = (margins * keep).sum(axis=0)
    return float(products.sum() / (np.linalg.norm(products) + 1e-9))


def _diagnose_inversion(
    calculator: MetricCalculator, is_target_inverted: bool, reference_z: float
) -> str:
    if not calculator.design.provided_counts:
        return (
            "The targets have higher losses on their training records than on others, so training "
            "probably diverged or maximises the loss. Check the recipe."
        )
    owner = "target's" if calculator.design.targets == 1 else "targets'"
    if not is_target_inverted:
        return f"The reference models' membership is probably inverted: {_MEMBERSHIP_CONVENTION}."
    if reference_z > _REFERENCE_Z_SCORE:
        return f"The {owner} membership or scores are probably inverted: {_MEMBERSHIP_CONVENTION}."
    return (
        f"Membership is probably inverted: {_MEMBERSHIP_CONVENTION}. Otherwise the scores are "
        "swapped, such as confidences given as losses."
    )


def _check_duplicates(calculator: MetricCalculator) -> Iterator[Diagnosis]:
    design, banks = calculator.design, calculator.banks
    for train_size in design.values["train_size"]:
        bank = design.get_target_bank({**design.readings["paper"], "train_size": train_size})
        if (content_ids := banks.get_records(bank).content_ids) is None:
            continue
        is_member = banks.load_models(bank).keep[0]
        is_duplicate = np.isin(content_ids[~is_member], content_ids[is_member])
        if not (count := int(is_duplicate.sum())):
            continue
        text = (
            f"At {bank.train_size:,} records, {count:,} of the first target's "
            f"{len(is_duplicate):,} non-members {'has' if count == 1 else 'have'} an exact "
            "duplicate among its members."
        )
        if count > max(_MAX_DUPLICATE_COUNT, _MAX_DUPLICATE_FRACTION * len(is_duplicate)):
            yield (
                "many_duplicates",
                (
                    f"{text} No attack can tell the two apart, which lowers every AUC and inflates "
                    "the test accuracy. Remove duplicate rows, unless they are genuine."
                ),
            )
        else:
            yield "few_duplicates", text
