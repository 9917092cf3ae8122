"""The function that implements each scoring value of a discrepancy.

This is the only module that imports `reference_code_compat`.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from scipy.special import logit

from mia.attacks import lira, loss_attacks
from mia.attacks.losses import CROSS_ENTROPY, Elementwise, make_loss
from mia.attacks.smoothing import (
    LossTest,
    ThresholdOptions,
    combine_max_threshold,
    combine_min_threshold,
    compute_exact_tail,
)
from mia.errors import InputError
from mia.study.design import Variant
from mia.study.discrepancies import (
    SMOOTHINGS,
    DiscrepancyCatalog,
    get_affecting_discrepancies,
    load_discrepancies,
)
from mia.study.validation import format_unknown_name
from reference_code_compat import lira as reference_lira
from reference_code_compat import thresholds as reference_thresholds


@dataclass(frozen=True)
class FitOptions:
    """The options that affect an attack's fit. Variants with equal options share the fit."""

    # From margins (..., records, views) to the signal that the attack uses.
    signal: Elementwise = lira.select_first_view
    # From membership masks (models, records) to the models that each record uses.
    model_mask: Elementwise = loss_attacks.select_out_models
    # From labels (records,) to the groups of records that share a threshold.
    groups: Elementwise = np.asarray
    # From LiRA's IN or OUT mask, and a limit on the count per record, to the models that it fits.
    samples: Callable[[np.ndarray, int], np.ndarray] = lira.select_all_samples
    gaussians: lira.GaussianFitter = lira.fit_mean_gaussians
    # If set, only this many of the auxiliary models are used, the first ones.
    model_limit: int | None = None


@dataclass(frozen=True)
class AttackOptions:
    """All scoring options of one attack in one variant."""

    fit: FitOptions
    threshold: ThresholdOptions
    fixed_stds: lira.FixedStdSelector = lira.get_separate_stds
    offline_test: lira.OfflineTest = lira.score_one_sided


# By (discrepancy id, value): the fields of `FitOptions`, `ThresholdOptions` or `AttackOptions` that
# the value replaces.
OverrideTable = Mapping[tuple[str, str], Mapping[str, Any]]


def _combine_max_alpha(test: LossTest, options: ThresholdOptions) -> np.ndarray:
    return reference_thresholds.combine_max_alpha(
        test.compute_score("linear", options), test.compute_score("logit", options)
    )


def _fit_median_gaussians(
    margins: np.ndarray, model_mask: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    mean, std, _ = lira.fit_mean_gaussians(margins, model_mask)
    return reference_lira.center_on_medians(margins, model_mask, mean, std)


# The defaults are the paper reading, so only its values need no entry.
OPTION_OVERRIDES: OverrideTable = {
    ("loss", "cross_entropy"): {"loss": CROSS_ENTROPY},
    ("loss", "exp_neg_p"): {"loss": make_loss(reference_thresholds.compute_exp_neg_p)},
    ("combine", "min_threshold"): {"combine": combine_min_threshold},
    ("combine", "max_alpha"): {"combine": _combine_max_alpha},
    ("combine", "max_threshold"): {"combine": combine_max_threshold},
    ("reference_split", "keep_mask_pooled"): {"model_mask": reference_thresholds.select_all_models},
    ("reference_split", "whole_data"): {"model_mask": reference_thresholds.select_all_models},
    ("linear_ends", "padded"): {"ends": reference_thresholds.PADDING},
    ("linear_ends", "observed_only"): {"ends": None},
    ("tail", "exact"): {"tail": compute_exact_tail},
    ("tail", "rounded"): {"tail": lambda z: logit(reference_thresholds.compute_rounded_tail(z))},
    ("lira_fit", "medians"): {
        "signal": reference_lira.floor_margins,
        "samples": reference_lira.select_first_samples,
        "gaussians": _fit_median_gaussians,
        "fixed_stds": reference_lira.duplicate_in_std,
    },
    ("lira_offline", "two_sided"): {"offline_test": reference_lira.score_two_sided},
    ("lira_models", "fifteen"): {"model_limit": reference_lira.MODEL_COUNT},
    ("p_threshold", "per_model"): {"groups": loss_attacks.assign_single_group},
    ("p_threshold", "per_class"): {"groups": reference_thresholds.assign_class_groups},
    ("s_rule", "logistic"): {"groups": reference_thresholds.assign_logistic_groups},
}

# `smoothing_choice`: the smoothings behind the two AUCs that the authors published.
PUBLISHED_SMOOTHINGS = {"R": "logit", "D": "mean"}


def get_attack_options(attack: str, variant: Variant) -> AttackOptions:
    """Return the options of `attack` under the values of `variant`."""
    overrides: dict[str, Any] = {}
    for name in get_affecting_discrepancies(attack):
        overrides |= OPTION_OVERRIDES.get((name, variant[name]), {})
    fit_fields, threshold_fields = (
        {
            field.name: overrides.pop(field.name)
            for field in fields(option_class)
            if field.name in overrides
        }
        for option_class in (FitOptions, ThresholdOptions)
    )
    return AttackOptions(
        FitOptions(**fit_fields), ThresholdOptions(**threshold_fields), **overrides
    )


def validate_overrides(table: OverrideTable, catalog: DiscrepancyCatalog) -> None:
    """Raise an `InputError` unless `table` implements exactly the values of `catalog`.

    A value without its function would be scored as the paper reading, and reported as harmless.
    """
    errors = [*_find_unknown_names(table, catalog), *_find_missing_overrides(table, catalog)]
    if errors:
        raise InputError(
            "OPTION_OVERRIDES in mia/scoring/options.py does not match discrepancies.yaml:\n  "
            + "\n  ".join(errors)
        )


def _find_unknown_names(table: OverrideTable, catalog: DiscrepancyCatalog) -> Iterator[str]:
    field_names = [
        field.name
        for option_class in (FitOptions, ThresholdOptions, AttackOptions)
        for field in fields(option_class)
    ]
    for (name, value), overrides in table.items():
        if name not in catalog.by_id:
            yield format_unknown_name("discrepancy", name, catalog.by_id)
        elif value not in catalog.by_id[name].values:
            yield f"{name}: {format_unknown_name('value', value, catalog.by_id[name].values)}"
        for field_name in sorted(overrides.keys() - field_names):
            yield f"{name}={value}: {format_unknown_name('field', field_name, field_names)}"


def _find_missing_overrides(table: OverrideTable, catalog: DiscrepancyCatalog) -> Iterator[str]:
    for entry in catalog.discrepancies:
        implemented = {entry.readings["paper"]}
        if entry.id == "smoothing_choice":
            implemented = {"best", "published", *SMOOTHINGS}
        for value in entry.values if entry.stage == "scoring" else ():
            if value not in implemented and not table.get((entry.id, value)):
                yield f"{entry.id}={value} has no function. Add {(entry.id, value)} to the table."


validate_overrides(OPTION_OVERRIDES, load_discrepancies())
