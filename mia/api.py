"""The Python API: arrays in, scores and pandas tables out. It loads neither torch nor Snakemake."""

import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path

from numpy.typing import ArrayLike

from mia.audit import audit_path, audit_runs
from mia.data.runs import Runs, read_arrays
from mia.data.runs.roles import TargetSelection
from mia.errors import InputError, ResultWarning
from mia.results.io import read_results
from mia.results.schema import Results
from mia.study.user_attacks import AttackFunction


class InvalidResultsError(InputError):
    """The audit ran, but a note of kind `invalid` invalidates its verdicts.

    `results` holds all that was computed. Its AUCs are valid.
    """

    def __init__(self, message: str, results: Results) -> None:
        super().__init__(message)
        self.results = results

    def __reduce__(self) -> tuple[type, tuple[str, Results]]:
        """Let a process pool return the exception to its caller."""
        return type(self), (str(self), self.results)


def audit_arrays(
    *,
    keep: ArrayLike,
    losses: ArrayLike | None = None,
    logits: ArrayLike | None = None,
    probabilities: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    population_losses: ArrayLike | None = None,
    population_labels: ArrayLike | None = None,
    distilled: Mapping[str, ArrayLike] | None = None,
    target: TargetSelection = -1,
    alphas: Iterable[float | str] = (),
    fprs: Iterable[float | str] = (),
    attacks: Mapping[str, AttackFunction] | None = None,
) -> Results:
    """Run every attack and scoring toggle that the arrays allow.

    Args:
        keep: (models, records), true where the model trained on the record.
        losses: (models, records), cross-entropy.
        logits: (models, records, classes). Requires `labels`.
        probabilities: (models, records, classes) with `labels`, or the true label's as
            (models, records).
        labels: (records,).
        population_losses: (models, population records), on records that no model trained on.
        population_labels: (population records,).
        distilled: The same keys, for Attack D's models.
        target: The index of the model to attack, a list of indices, or "all". Each target is
            attacked with the other models.
        alphas: Further alphas at which to report the FPR and the TPR, such as 0.02 or "2%".
        fprs: Further FPRs at which to report the TPR.
        attacks: Your own attacks by name, each a function or "module:function".

    Raises:
        InputError: An array cannot be used.
        InvalidResultsError: The verdicts are invalid. A milder problem is a `ResultWarning`.
    """
    runs = read_arrays(
        {
            "keep": keep,
            "losses": losses,
            "logits": logits,
            "probabilities": probabilities,
            "labels": labels,
            "population_losses": population_losses,
            "population_labels": population_labels,
        }
    )
    distilled_runs = _read_distilled(distilled, labels)
    results = audit_runs(
        runs,
        name="arrays",
        distilled=distilled_runs,
        target=target,
        alphas=alphas,
        fprs=fprs,
        attacks=attacks,
    )
    _report_notes(results, raise_if_invalid=True)
    return results


def audit_files(
    path: Path | str,
    *,
    distilled: Path | str | None = None,
    target: TargetSelection = None,
    alphas: Iterable[float | str] = (),
    fprs: Iterable[float | str] = (),
    attacks: Mapping[str, AttackFunction] | None = None,
) -> Results:
    """Return the results of `mia audit` without writing files. Raises and warns as `audit_arrays`.

    Args:
        path: A file or directory of runs in a supported format, or a stored bank.
        distilled: The same, for Attack D's models.
        target: The name or index of the model to attack, a list of them, or "all". The default
            depends on the format.
        alphas: As in `audit_arrays`.
        fprs: As in `audit_arrays`.
        attacks: As in `audit_arrays`.
    """
    results = audit_path(
        path, distilled=distilled, target=target, alphas=alphas, fprs=fprs, attacks=attacks
    )
    _report_notes(results, raise_if_invalid=True)
    return results


def open_results(folder: Path | str) -> Results:
    """Return the tables and per-record scores of the finished study or audit in `folder`.

    Each note of kind `invalid` or `warning` is issued as a `ResultWarning`.
    """
    results = read_results(folder)
    _report_notes(results, raise_if_invalid=False)
    return results


def _read_distilled(
    distilled: Mapping[str, ArrayLike] | None, labels: ArrayLike | None
) -> Runs | None:
    if distilled is not None and not isinstance(distilled, Mapping):
        raise InputError(
            "distilled must be a dict such as {'keep': ..., 'losses': ...}, but its type is "
            f"{type(distilled).__name__}."
        )
    return read_arrays({"labels": labels, **distilled}, "distilled") if distilled else None


def _report_notes(results: Results, *, raise_if_invalid: bool) -> None:
    """Issue the `warning` and `invalid` notes of `results` as warnings, or raise on the latter."""
    errors = []
    for note in results.facts.notes:
        is_ambiguous = note.setup and len(results.facts.setups) > 1
        text = f"{note.setup}: {note.text}" if is_ambiguous else note.text
        if note.kind == "invalid" and raise_if_invalid:
            errors.append(text)
        elif note.kind in ("invalid", "warning"):
            warnings.warn(text, ResultWarning, stacklevel=3)
    if errors:
        hint = "The AUCs are in this exception's attribute `results`."
        raise InvalidResultsError(" ".join([*errors, hint]), results)
