"""Validation of the alphas and FPRs at which a study or an audit reports further metrics."""

from collections.abc import Iterable
from decimal import Decimal
from typing import Annotated, Any

from pydantic import BeforeValidator

from mia.errors import InputError

# Of `alphas`, and of `fprs`. Each level adds columns to every row of the metric tables.
MAX_LEVEL_COUNT = 20


def parse_levels(values: Any, name: str) -> tuple[float, ...]:
    """Return the distinct levels in `values`, ascending. An `InputError` starts with `name`.

    `values` is None, one level or several. A level is a number, or text such as "0.01" or "1%".
    """
    try:
        return _convert_levels(values)
    except ValueError as error:
        raise InputError(f"{name}: {error}.") from None


def _convert_levels(values: Any) -> tuple[float, ...]:
    if values is None:
        return ()
    is_collection = isinstance(values, Iterable) and not isinstance(values, str | dict)
    levels = sorted(set(map(_convert_level, values if is_collection else [values])))
    if len(levels) > MAX_LEVEL_COUNT:
        raise ValueError(f"has {len(levels):,} levels, above the limit of {MAX_LEVEL_COUNT}")
    return tuple(levels)


def _convert_level(value: object) -> float:
    text = str(value).strip()
    try:
        # Decimal division makes "0.7%" the same float as 0.007.
        level = float(Decimal(text.removesuffix("%")) / (100 if text.endswith("%") else 1))
    except ArithmeticError:
        level = 0
    if not 0 < level < 1:
        raise ValueError(
            f"expected a number strictly between 0 and 1, such as 0.01 or 1%, but got {text!r:.60}"
        )
    return level


Levels = Annotated[tuple[float, ...], BeforeValidator(_convert_levels)]
