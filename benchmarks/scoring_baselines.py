"""Straightforward NumPy implementations of the attacks, as baselines.

`target` is (records,). `reference`, `margins` and `keep` are (models, records).
"""

import numpy as np
from scipy.special import expit, ndtr
from scipy.stats import mannwhitneyu, norm


def _compute_logit(losses: np.ndarray) -> np.ndarray:
    return np.log(np.exp(-losses) / (1 - np.exp(-losses)))


def score_smoothings_per_record(target: np.ndarray, reference: np.ndarray) -> list[np.ndarray]:
    """Return the four smoothings' alphas for the losses `target` and `reference`.

    As in the authors' script, no result is reused, and the linear smoothing loops over records.
    """

    def score_linear() -> np.ndarray:
        padded = np.concatenate([reference.T, np.tile([0, 1000], (len(target), 1))], axis=1)
        levels = np.linspace(0, 1, padded.shape[1])
        pairs = zip(target, padded, strict=True)
        return np.array([np.interp(loss, np.sort(out), levels) for loss, out in pairs])

    def score_logit() -> np.ndarray:
        out = _compute_logit(reference)
        return 1 - norm.cdf(_compute_logit(target), out.mean(axis=0), out.std(axis=0) + 1e-30)

    return [
        score_linear(),
        score_logit(),
        np.maximum(score_linear(), score_logit()),
        (score_linear() + score_logit()) / 2,
    ]


def score_smoothings_vectorized(target: np.ndarray, reference: np.ndarray) -> list[np.ndarray]:
    """Return the same alphas with array operations only, without sorting or recomputing."""
    below = reference <= target
    lower = np.where(below, reference, 0).max(axis=0)
    upper = np.where(below, 1000, reference).min(axis=0)
    linear = (below.sum(axis=0) + (target - lower) / (upper - lower)) / (len(reference) + 1)
    out = _compute_logit(reference)
    logit = ndtr((out.mean(axis=0) - _compute_logit(target)) / (out.std(axis=0) + 1e-30))
    return [linear, logit, np.maximum(linear, logit), (linear + logit) / 2]


def score_lira(target: np.ndarray, margins: np.ndarray, keep: np.ndarray) -> list[np.ndarray]:
    """Return the online and offline LiRA scores of the margins `target`."""
    masked_margins = (np.where(mask, margins.astype(float), np.nan) for mask in (keep, ~keep))
    in_fit, out_fit = (
        norm(np.nanmean(values, axis=0), np.nanstd(values, axis=0)) for values in masked_margins
    )
    return [out_fit.logpdf(target) - in_fit.logpdf(target), out_fit.logsf(target)]


def compute_aucs_per_target(margins: np.ndarray, keep: np.ndarray) -> np.ndarray:
    """Return the AUCs (models, 6) of R's smoothings and of LiRA, with each model as the target."""
    losses, aucs = np.logaddexp(0, -margins, dtype=np.float64), []
    for target, is_member in enumerate(keep):
        is_reference = np.arange(len(keep)) != target
        scores = np.array(
            score_smoothings_vectorized(losses[target], losses[is_reference])
            + score_lira(margins[target], margins[is_reference], keep[is_reference])
        )
        pair_counts = mannwhitneyu(scores[:, ~is_member], scores[:, is_member], axis=1).statistic
        aucs.append(pair_counts / is_member.sum() / (~is_member).sum())
    return np.array(aucs)


def score_rmia(
    target: np.ndarray, margins: np.ndarray, keep: np.ndarray, population: np.ndarray
) -> np.ndarray:
    """Compare each record's ratio with all ratios in `population` pairwise, at a = 0.3."""
    out = (expit(margins.astype(float)) * ~keep).sum(axis=0) / (~keep).sum(axis=0)
    ratios = expit(target) / (1.3 * out / 2 + 0.7 / 2)
    return (ratios[:, None] > population).mean(axis=1)
