"""Offline RMIA (Zarifzadeh et al. 2024), following Privacy Meter. Lower scores mean member."""

from collections.abc import Callable

import numpy as np

from mia.attacks.losses import compute_log_probability
from mia.attacks.moments import iter_chunks, prepare_arrays
lazy from mia.attacks import kernels

A_VALUES = tuple(step / 10 for step in range(11))
# The default of `offline_a` in Privacy Meter's `modules/mia/attacks/rmia.py`.
DEFAULT_A = 0.3


def compute_log_out_probability(
    margins: np.ndarray, model_mask: np.ndarray | None = None
) -> np.ndarray:
    """Return the log of each record's mean probability over its OUT models; NaN if it has none.

    `margins` and `model_mask`, which selects the OUT models, are (models, records). The mean is
    taken relative to the largest probability, so it never underflows, and the mean of equal
    probabilities is exact for every model count.
    """
    margins, mask = prepare_arrays(margins, model_mask)
    counts, _, maxima = kernels.find_extrema(margins, mask, 0, margins.shape[1])
    maxima = np.where(counts > 0, maxima, np.float64(0))
    # The odds are scaled by exp(`shifts`), so those of the largest probability never overflow.
    shifts, sums = np.minimum(maxima, 0), np.empty(len(counts))
    min_odds, unit = np.exp(shifts - maxima), np.exp(shifts)
    for chunk in iter_chunks(len(counts), len(margins)):
        odds = kernels.subtract_from_shifts(margins, chunk.start, shifts[chunk])
        sums[chunk] = kernels.sum_relative_differences(
            np.exp(odds, out=odds), mask, chunk.start, min_odds[chunk], unit[chunk]
        )
    with np.errstate(invalid="ignore"):
        return compute_log_probability(maxima) + np.log1p(sums / counts)


def compute_log_ratio(margins: np.ndarray, log_out: np.ndarray, a: float) -> np.ndarray:
    """Return log(p / ((1 + `a`) m / 2 + (1 - `a`) / 2)).

    p is the probability for `margins` (..., records), and `log_out` (records,) is log m.
    """
    return compute_log_probability(margins.astype(np.float64)) - _compute_log_marginal(log_out, a)


def _compute_log_marginal(log_out: np.ndarray, a: float) -> np.ndarray:
    return log_out if a == 1 else np.log1p((1 + a) / 2 * np.expm1(log_out))


def score_ratios(ratios: np.ndarray, population_ratios: np.ndarray | None = None) -> np.ndarray:
    """Return the negated fraction of `population_ratios` (population records,) below `ratios`.

    `ratios` is (..., records). Without `population_ratios`, the scores are the negated `ratios`.
    """
    if population_ratios is None:
        return -ratios
    fractions = np.searchsorted(np.sort(population_ratios), ratios) / len(population_ratios)
    return np.where(np.isnan(ratios), np.nan, -fractions)


def select_a(
    margins: np.ndarray,
    membership_mask: np.ndarray,
    compute_auc: Callable[[np.ndarray, np.ndarray], float],
    default_a: float = DEFAULT_A,
) -> float | None:
    """Return the `a` with the highest AUC on a validation model; None if all candidates tie.

    The validation model is the reference model with the median mean margin, so the result does not
    depend on the order of models. The other reference models attack it. The target is never used.

    Args:
        margins: (models, records), from the reference models.
        membership_mask: bool, (models, records), true where the model trained on the record.
        compute_auc: Maps scores and a membership mask, both (records,), to an AUC.
        default_a: Of several best candidates, the nearest to this value is returned.
    """
    index = np.argsort(margins.mean(axis=1, dtype=np.float64))[len(margins) // 2]
    model_mask = ~membership_mask
    model_mask[index] = False
    log_out = compute_log_out_probability(margins, model_mask)
    log_p = compute_log_probability(margins[index].astype(np.float64))
    scores_by_a = (score_ratios(log_p - _compute_log_marginal(log_out, a)) for a in A_VALUES)
    aucs = np.array([compute_auc(scores, membership_mask[index]) for scores in scores_by_a])
    is_best = aucs > aucs.max() - 1e-12
    if is_best.all():
        return None
    return float(min(np.compress(is_best, A_VALUES), key=lambda a: abs(a - default_a)))
