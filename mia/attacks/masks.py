"""Remove what the auxiliary models' membership masks reveal about the target's.

In a balanced design such as LiRA's, each record is in the same number of models, the target
included. A member then has one IN reference fewer and one OUT reference more than a non-member,
and every statistic that depends on these counts separates the two without the target's outputs.
"""

from functools import lru_cache

import numpy as np

from mia.attacks.moments import count_models
lazy from mia.attacks import kernels

# The z-score of the correlation between IN count and membership above which masks are dependent.
# Independent masks exceed it in 6 of 100,000 audits.
_DEPENDENCE_Z_SCORE = 4
# The absolute correlation above which one model's mask is a copy or the complement of the target's.
_MAX_MASK_CORRELATION = 0.9


def select_unbiased_models(
    margins: np.ndarray, auxiliary_masks: np.ndarray, target_mask: np.ndarray
) -> np.ndarray | None:
    """Return a mask (models, records) of the models to use; None if all are unbiased.

    A model that trained on the target's records, or on their complement, is excluded, because its
    mask determines the target's. `equalize_counts` describes the parameters.
    """
    is_usable = np.abs(_correlate_masks(auxiliary_masks, target_mask)) <= _MAX_MASK_CORRELATION
    model_mask = np.repeat(is_usable[:, None], len(target_mask), axis=1)
    if is_count_dependent(auxiliary_masks[is_usable], target_mask):
        model_mask[is_usable] = equalize_counts(
            margins[is_usable], auxiliary_masks[is_usable], target_mask
        )
    return None if model_mask.all() else model_mask


def _correlate_masks(masks: np.ndarray, target_mask: np.ndarray) -> np.ndarray:
    """Return `_compute_correlation` for each row of `masks` (models, records), from counts."""
    rates, joint_rates = (
        np.array([np.count_nonzero(row) for row in rows]) / len(target_mask)
        for rows in (masks, masks & target_mask)
    )
    target_rate = target_mask.mean()
    scales = np.sqrt(rates * (1 - rates) * target_rate * (1 - target_rate))
    return (joint_rates - rates * target_rate) / np.where(scales > 0, scales, np.inf)


def _compute_correlation(values: np.ndarray, target_mask: np.ndarray) -> float:
    """Return Pearson's correlation of two arrays (records,), or 0 if either is constant."""
    is_constant = (values == values[0]).all() or (target_mask == target_mask[0]).all()
    return 0 if is_constant else float(np.corrcoef(values, target_mask)[0, 1])


def is_balanced(model_mask: np.ndarray) -> bool:
    """Whether the records' counts in `model_mask` (models, records) differ by at most one."""
    return bool(np.ptp(count_models(model_mask)) <= 1)


def is_count_dependent(auxiliary_masks: np.ndarray, target_mask: np.ndarray) -> bool:
    """Whether the IN counts of `auxiliary_masks` (models, records) predict `target_mask`."""
    limit = min(_DEPENDENCE_Z_SCORE / len(target_mask) ** 0.5, _MAX_MASK_CORRELATION)
    return abs(_compute_correlation(count_models(auxiliary_masks), target_mask)) > limit


def equalize_counts(
    margins: np.ndarray, auxiliary_masks: np.ndarray, target_mask: np.ndarray
) -> np.ndarray:
    """Return a model mask under which members and non-members have equally distributed counts.

    Each member is paired with the non-member at the same quantile of the IN count, and vice versa,
    and keeps the smaller IN count and the smaller OUT count of the pair. The excess models are
    drawn at random, since a fixed choice would reveal membership where models differ.

    Args:
        margins: (models, records). They only give the random values a canonical order, so that the
            result does not depend on the order of models or records.
        auxiliary_masks: bool, (models, records): the auxiliary models' membership masks.
        target_mask: bool, (records,): the target's membership mask.

    Returns:
        bool, (models, records): the models to use for each record.
    """
    record_ranks = margins.mean(axis=0, dtype=np.float64).argsort(kind="stable").argsort()
    tie_breakers, priorities = _sample_priorities(*auxiliary_masks.shape)
    counts = count_models(auxiliary_masks)
    return kernels.drop_surplus_models(
        np.ascontiguousarray(auxiliary_masks),
        counts - _pair_by_quantile(counts, target_mask, tie_breakers[record_ranks]),
        kernels.rank_models(np.ascontiguousarray(margins)),
        priorities,
        record_ranks,
    )


@lru_cache(1)
def _sample_priorities(model_count: int, record_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return seeded uniform values, (records,) and (records, models). All targets share them."""
    generator = np.random.default_rng(0)
    tie_breakers = generator.random(record_count)
    return tie_breakers, generator.random((model_count, record_count), np.float32).T.copy()


def _pair_by_quantile(
    counts: np.ndarray, target_mask: np.ndarray, tie_breakers: np.ndarray
) -> np.ndarray:
    """Return, per record, the same quantile of `counts` among records of opposite membership."""
    paired_counts = np.empty_like(counts)
    for subset in (target_mask, ~target_mask):
        ranks = np.lexsort((tie_breakers[subset], counts[subset])).argsort()
        other_counts = np.sort(counts[~subset])
        paired_counts[subset] = other_counts[
            ((ranks + 0.5) / len(ranks) * len(other_counts)).astype(int)
        ]
    return paired_counts
