"""A Privacy Meter log directory: memberships, and the true label's probabilities."""

import re
from pathlib import Path

import numpy as np

from mia.data.formats.npy import StoredArray, load_numeric_array, open_npy
from mia.data.reading import hash_input_file, wrap_read_errors
from mia.data.runs import margins
from mia.data.runs.container import (
    Runs,
    build_runs,
    check_margin_count,
    make_index_names,
    read_membership_mask,
)
from mia.data.runs.privacy_meter_sample import recover_sample
from mia.errors import InputError

SIGNALS_SUFFIX = "_signals.npy"

_LOGGED_A = re.compile(
    rb"The best offline_a is (0\.\d|1\.0)\b.*?privacy risks of target model (\d+) costs", re.DOTALL
)


def is_log_directory(path: Path) -> bool:
    """Return whether the directory `path` has Privacy Meter's memberships or signals."""
    return (path / "models" / "memberships.npy").exists() or (path / "signals").is_dir()


def read_log(path: Path) -> Runs:
    """Read the runs at `path`: a log directory, or one of its signal files."""
    file = _find_signals_file(path) if path.is_dir() else path.absolute()
    directory = file.parents[1]
    stored, stored_keep = open_npy(file), open_npy(directory / "models" / "memberships.npy")
    _check_shapes(stored, stored_keep)
    memberships = read_membership_mask(stored_keep, stored_keep.location)
    signals = load_numeric_array(stored, stored.location).T
    # For its LOSS algorithm, an earlier Privacy Meter stored losses under the same name.
    may_be_losses = file.name == f"loss{SIGNALS_SUFFIX}"
    are_losses = may_be_losses and bool(signals.max() > 1)
    result = margins.read_record_signals(signals, str(file), are_losses=are_losses)
    notes = []
    if may_be_losses:
        kind = "losses, since a value" if are_losses else "probabilities, since no value"
        notes.append(f"{file.name} was read as {kind} exceeds 1.")
    keep, sample = memberships[: len(signals)], None
    if len(keep) < len(memberships):
        notes.append(f"The signals cover the first {len(keep):,} of {len(memberships):,} models.")
    if signals.shape[1] < keep.shape[1]:
        fit = np.negative(signals, dtype=np.float64) if are_losses else signals
        sample, note = recover_sample(directory, memberships, fit, stored.location)
        keep = keep[:, sample]
        notes.append(note)
    return build_runs(
        source=str(path),
        margins=result[..., None],
        keep=keep,
        model_names=make_index_names(len(keep)),
        # The model that Privacy Meter itself audits first.
        default_target=0,
        record_names=sample,
        population_margins=_read_population(file, len(keep), are_losses),
        rmia_a_by_target=_read_rmia_a(directory),
        notes=tuple(notes),
    )


def _read_population(signals_file: Path, model_count: int, are_losses: bool) -> np.ndarray | None:
    """Return margins (`model_count`, population records), if there are population signals."""
    path = signals_file.with_stem(f"{signals_file.stem}_pop")
    if not path.exists():
        return None
    stored = open_npy(path)
    if len(stored.shape) != 2 or stored.shape[1] < model_count:
        raise InputError(
            f"{path}: has the shape {stored.shape}, but must be (population records, "
            f"{model_count} models). Remove it, or let Privacy Meter compute it again."
        )
    check_margin_count(stored.shape, stored.location)
    signals = load_numeric_array(stored, stored.location).T[:model_count]
    return margins.read_record_signals(signals, stored.location, are_losses=are_losses)


def _read_rmia_a(directory: Path) -> dict[int, float]:
    """Return the `offline_a` that Privacy Meter logged for each target, by the target's index."""
    path = directory / "report" / "log_time_analysis.log"
    if not path.exists():
        return {}
    with wrap_read_errors(path):
        return {int(target): float(a) for a, target in _LOGGED_A.findall(path.read_bytes())}


def _find_signals_file(log_directory: Path) -> Path:
    # A range attack's signals are of altered records.
    files = sorted(
        file
        for file in log_directory.glob(f"signals/[!.]*{SIGNALS_SUFFIX}")
        if not file.name.endswith(f"_ramia{SIGNALS_SUFFIX}")
    )
    if not files:
        raise InputError(
            f"{log_directory}: has no signals/<algorithm>{SIGNALS_SUFFIX}. "
            "Let its audit finish first."
        )
    if len(files) > 1 and len(set(map(hash_input_file, files))) > 1:
        raise InputError(
            f"{log_directory}: holds different signals ({', '.join(file.name for file in files)}). "
            f"Give the one to audit instead of the directory, such as {files[0]}."
        )
    return files[0]


def _check_shapes(signals: StoredArray, memberships: StoredArray) -> None:
    """Check `signals` (records, models) against `memberships` (models, records).

    `signals` may cover fewer records, and in a reused log directory fewer models.
    """
    check_margin_count(memberships.shape, memberships.location)
    check_margin_count(signals.shape, signals.location)
    is_matrix = len(signals.shape) == len(memberships.shape) == 2
    if not is_matrix or np.greater(signals.shape, memberships.shape[::-1]).any():
        raise InputError(
            f"{signals.location}: has the shape {signals.shape}, and {memberships.location} has "
            f"{memberships.shape}. They must be (records, models) and (models, records)."
        )
