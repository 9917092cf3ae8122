"""The table `games`: an attack's false positives in each of the paper's four games (section 3).

A game is a matrix of trials on non-members, with a row for each unit (model or record) that the
game holds fixed. Averaged over rows, the games estimate nearly the same FPR. They differ in their
guarantee: an attack built for a game keeps alpha in every row. So each game also gives the FPR on
its worst tenth of rows, selected on half of the trials and evaluated on the other half.
"""

from collections.abc import Iterator
from functools import cache

import numpy as np
from scipy.special import expit

from mia.analysis.calculator import MetricCalculator
from mia.analysis.rows import Row
from mia.attacks.loss_attacks import fit_attack_r
from mia.attacks.smoothing import ThresholdOptions
from mia.scoring.attack_scores import AttackRun
lazy from mia.statistics import kernels

ALPHA = 0.05


def estimate_game_fpr(alphas: np.ndarray) -> Row:
    """Return the columns `fpr`, `trials` and, with two rows or more, `worst_tenth`.

    `alphas` (fixed units, trials) is the smallest alpha that flags a trial; NaN for no trial.
    """
    # Each is (2, rows): the half that selects rows, and the half that evaluates them.
    counts, flagged_counts, alpha_sums = kernels.sum_alternate_trials(alphas, ALPHA)
    indices = np.flatnonzero(counts[1])
    row: Row = {"fpr": flagged_counts.sum() / counts.sum(), "trials": int(counts.sum())}
    if len(indices) > 1:
        fprs, mean_alphas = (
            s[0, indices] / counts[0, indices] for s in (flagged_counts, alpha_sums)
        )
        worst_indices = indices[np.lexsort((mean_alphas, -fprs))[: -(-len(indices) // 10)]]
        row["worst_tenth"] = flagged_counts[1, worst_indices].sum() / counts[1, worst_indices].sum()
    return row


@cache
def simulate_ideal_fpr(model_count: int, smoothing: str, options: ThresholdOptions) -> float:
    """Return Attack R's FPR under `smoothing` and `options`, with `model_count` OUT models.

    The simulated margins are exchangeable and Gaussian.
    """
    generator, record_count = np.random.default_rng(0), max(2000, 400_000 // model_count)
    targets = generator.standard_normal((10, record_count), np.float32)
    test = fit_attack_r(targets, generator.standard_normal((model_count, record_count), np.float32))
    return float((test.compute_alpha(smoothing, options) <= ALPHA).mean())


def compute_game_rows(calculator: MetricCalculator) -> Iterator[Row]:
    """Yield the rows of `games` for the setup of `calculator`."""
    for reading, _, run in calculator.iter_reading_runs():
        if run.spec.has_threshold:
            smoothing = calculator.resolve_smoothing(run)
            for game, alphas in _build_trial_matrices(calculator, run, smoothing).items():
                yield estimate_game_fpr(alphas) | {
                    "reading": reading,
                    "attack": run.attack,
                    "game": game,
                    "own_game": game == run.spec.game,
                    "ideal": _get_ideal_fpr(run, smoothing),
                }


def _get_ideal_fpr(run: AttackRun, smoothing: str) -> float:
    # A threshold that records share is fitted on so many losses that it keeps alpha.
    if run.spec.game in ("general", "fixed_model"):
        return ALPHA
    is_halved = (
        run.spec.bank_kind != "leave_out" and run.variant["reference_split"] == "keep_mask_out"
    )
    options = ThresholdOptions(ends=run.options.threshold.ends)
    return simulate_ideal_fpr(
        max(2, run.model_count // (2 if is_halved else 1)), smoothing, options
    )


def _build_trial_matrices(
    calculator: MetricCalculator, run: AttackRun, smoothing: str
) -> dict[str, np.ndarray]:
    """Return the argument of `estimate_game_fpr` for each game that `run` has trials for."""
    is_member, targets = calculator.scores.get_membership_mask(run), list(run.rankings[smoothing])
    alphas = run.scores[smoothing][targets]
    np.putmask(expit(alphas, out=alphas), is_member[targets], np.nan)
    matrices = {"general": alphas.reshape(1, -1), "fixed_model": alphas}
    if len(targets) > 1:
        matrices["fixed_record"] = alphas.T
    if calculator.design.reseeded:
        reseeded_scores = calculator.scores.score_reseeded_models(run, smoothing)
        matrices["fixed_record_and_data"] = expit(reseeded_scores[:, ~is_member[0]].T)
    return matrices
