"""Recover which records a Privacy Meter audit used, when it used fewer than all of them.

A DP audit uses the first records. `audit.data_size` draws a sample from NumPy's global generator,
which is replayed here. The log directory stores neither the sample nor the seed, so a candidate is
accepted only if the stored outputs confirm it.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import yaml

from mia.data.formats.npy import open_npz
from mia.data.reading import wrap_read_errors
from mia.errors import InputError

# `run.random_seed` in every configuration that Privacy Meter ships.
DEFAULT_SEED = 12345
# Under a wrong sample the statistic is standard normal: it exceeds 6 with probability 1e-9.
_MIN_Z_SCORE = 6


def recover_sample(
    directory: Path, memberships: np.ndarray, signals: np.ndarray, location: str
) -> tuple[np.ndarray, str]:
    """Return the audited records' indices into `memberships` (models, all records), and a note.

    `signals` is (first models, audited records), with higher values for a better fit. `directory`
    is the log directory. Error messages start with `location`.
    """
    model_count, size = signals.shape
    keep, total = memberships[:model_count], memberships.shape[1]
    if _is_dp_audit(directory) or _compute_z_score(signals, keep[:, :size]) > _MIN_Z_SCORE:
        return np.arange(size), f"The signals cover the first {size:,} of {total:,} records."
    for seed in _list_seeds(directory):
        for sample in _replay_samples(seed, memberships, size):
            # Models 0 and 1 have the same masks under every candidate.
            if _compute_z_score(signals[2:], keep[2:, sample]) > _MIN_Z_SCORE:
                return sample, (
                    f"Privacy Meter audited a sample of {size:,} of the {total:,} records. It was "
                    f"drawn again from the seed {seed}, and the models' outputs confirm it."
                )
    raise InputError(
        f"{location}: covers {size:,} of the {total:,} records. The audit was downsampled, and the "
        "outputs confirm no sample that a known seed gives. If run.random_seed was not "
        f"{DEFAULT_SEED}, copy the audit's YAML configuration into {directory}. Otherwise remove "
        "this file and run the audit again without audit.data_size."
    )


def _is_dp_audit(directory: Path) -> bool:
    """Return whether a DP audit finished, and no later audit of a sample replaced its results."""
    report = directory / "report"
    dp_path, latest_path = (
        report / "attack_result_average_dp.npz",
        report / "exp/attack_result_0.npz",
    )
    if not (dp_path.exists() and latest_path.exists()):
        return dp_path.exists()
    with open_npz(dp_path) as dp_result, open_npz(latest_path) as latest_result:
        dp_mask, latest_mask = (
            np.ravel(result.get("memberships", ())) for result in (dp_result, latest_result)
        )
    return np.array_equal(dp_mask[: len(latest_mask)], latest_mask)


def _list_seeds(directory: Path) -> list[int]:
    """Return `run.random_seed` of each YAML file in `directory`, then the default."""
    seeds = []
    for path in sorted([*directory.glob("*.yaml"), *directory.glob("*.yml")]):
        try:
            with wrap_read_errors(path):
                config = yaml.safe_load(path.read_bytes())
        except yaml.YAMLError as error:
            raise InputError(f"{path}: is not valid YAML ({error}).") from error
        match config:
            case {"run": {"random_seed": int(seed)}} if 0 <= seed < 2**32:
                seeds.append(seed)
    return [*seeds, DEFAULT_SEED]


def _replay_samples(seed: int, memberships: np.ndarray, size: int) -> Iterator[np.ndarray]:
    """Yield the sample of a run that trained the models, and that of a run that loaded them."""
    groups = np.flatnonzero(memberships[0]), np.flatnonzero(~memberships[0])
    if size % 2 or min(map(len, groups)) < size // 2:
        return
    # Training shuffles all records once for each pair of models.
    for shuffle_count in (len(memberships) // 2, 0):
        generator = np.random.RandomState(seed)
        for _ in range(shuffle_count):
            generator.permutation(memberships.shape[1])
        yield np.concatenate(
            [generator.choice(group, size // 2, replace=False) for group in groups]
        )


def _compute_z_score(signals: np.ndarray, keep: np.ndarray) -> float:
    """Return how far IN models outscore OUT models, in standard errors over records.

    Both arrays are (models, records).
    """
    if len(signals) < 2:
        return 0
    signs = np.sign((signals * (keep - keep.mean(axis=0))).sum(axis=0))
    return float(signs.sum() / np.sqrt(np.count_nonzero(signs) or 1))
