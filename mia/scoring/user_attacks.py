"""Call a user's own attack function, and validate its scores."""

import inspect
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from mia.errors import InputError
from mia.study.user_attacks import AttackFunction, format_function
from mia.user_code import import_function, wrap_user_errors

_PROBE_MODEL_COUNT, _PROBE_RECORD_COUNT, _PROBE_CLASS_COUNT = 16, 200, 2
# Scoring runs in threads, and a user's function need not be thread-safe.
_CALL_LOCK = threading.Lock()


class UserAttack:
    """The attack `name`, whose `function` is imported on construction."""

    def __init__(self, name: str, function: AttackFunction) -> None:
        self._label = f"{name} ({format_function(function)})"
        with wrap_user_errors(self._label, "be imported", kind="Attack"):
            self._function = import_function(function) if isinstance(function, str) else function

    def score_records(
        self,
        target_margins: np.ndarray,
        reference_margins: np.ndarray,
        reference_mask: np.ndarray,
        labels: np.ndarray | None,
    ) -> np.ndarray:
        """Return the function's scores (records,), or raise `InputError`.

        The function gets read-only copies, with the margins as float64.

        Args:
            target_margins: (records,).
            reference_margins: (models, records).
            reference_mask: bool, (models, records): the models that count for each record.
            labels: (records,), or None if the runs of an audit have none.
        """
        arguments = {
            "target_margins": _copy_read_only(target_margins, np.float64),
            "reference_margins": _copy_read_only(reference_margins, np.float64),
            "reference_mask": _copy_read_only(reference_mask, np.bool),
            "labels": None if labels is None else _copy_read_only(labels, np.int64),
        }
        action = f"score {len(target_margins):,} records with {len(reference_margins):,} models"
        contract = (
            f" It gets the read-only keyword arguments {', '.join(arguments)}"
            f"{' (None for these runs)' * (labels is None)}, and must return numbers of shape "
            f"{target_margins.shape}, one per record."
        )
        with _CALL_LOCK, wrap_user_errors(self._label, action, kind="Attack", advice=contract):
            result = self._function(**arguments)
            scores = np.ma.filled(np.ma.array(result, np.float64, copy=True), np.nan)
        if scores.shape != target_margins.shape:
            problem = "None" if result is None else f"the shape {scores.shape}"
        elif np.isnan(scores).all():
            problem = "NaN for every record"
        else:
            return scores
        raise InputError(
            f"Attack {self._label} cannot {action}: it returned {problem}"
            f"{_format_definition(self._function)}.{contract}"
        )

    def probe_function(self) -> None:
        """Score a small synthetic input with both kinds of mask, or raise `InputError`."""
        generator = np.random.default_rng(0)
        is_member = generator.random((_PROBE_MODEL_COUNT + 1, _PROBE_RECORD_COUNT)) < 0.5
        margins = generator.normal(size=is_member.shape) + is_member
        labels = np.arange(_PROBE_RECORD_COUNT) % _PROBE_CLASS_COUNT
        for mask in (~is_member[1:], np.ones_like(is_member[1:])):
            self.score_records(margins[0], margins[1:], mask, labels)


def _copy_read_only(array: np.ndarray, dtype: type) -> np.ndarray:
    copy: np.ndarray = array.astype(dtype)
    copy.flags.writeable = False
    return copy


def _format_definition(function: Callable[..., Any]) -> str:
    """Return the file and line at which `function` is defined, or "" if it has no Python code."""
    code = getattr(inspect.unwrap(function), "__code__", None)
    return f" ({Path(code.co_filename).name}, line {code.co_firstlineno})" if code else ""
