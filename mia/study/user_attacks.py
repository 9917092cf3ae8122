"""Validation of the names and functions of a user's own attacks. Nothing is imported here."""

import re
from collections.abc import Callable, Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator

from mia.errors import InputError
from mia.study.attack_specs import ATTACK_SPECS

# `module:function`, or in the API also the function itself.
AttackFunction = str | Callable[..., Any]

MAX_USER_ATTACKS = 20
MAX_NAME_LENGTH = 30

# A name becomes part of column names, array keys and figure ids.
_NAME_PATTERN = re.compile(rf"[A-Za-z][A-Za-z0-9_]{{0,{MAX_NAME_LENGTH - 1}}}")
# The built-in attacks and their families, and the other columns of `Results.records`.
_RESERVED_NAMES = (
    *(name for spec in ATTACK_SPECS.values() for name in (spec.name, spec.family)),
    *("record", "member", "label", "target", "setup"),
)


def parse_user_attacks(attacks: Any, name: str) -> dict[str, AttackFunction]:
    """Return `attacks`, validated, or {} for None. An `InputError` starts with `name`."""
    try:
        return _convert_attacks(attacks)
    except ValueError as error:
        raise InputError(f"{name}: {error}.") from None


def _convert_attacks(attacks: Any) -> dict[str, AttackFunction]:
    if attacks is None:
        return {}
    if not isinstance(attacks, Mapping):
        raise ValueError('expected a mapping such as {"calibrated": "my_attack:score_records"}')
    if len(attacks) > MAX_USER_ATTACKS:
        raise ValueError(f"has {len(attacks):,} attacks, above the limit of {MAX_USER_ATTACKS}")
    used_names = {name.lower(): name for name in _RESERVED_NAMES}
    for name, function in attacks.items():
        _check_function(name, function)
        subject = f"the name {name!r:.60} of {format_function(function)}"
        if not isinstance(name, str) or not _NAME_PATTERN.fullmatch(name):
            raise ValueError(
                f"{subject} must start with a letter and have at most {MAX_NAME_LENGTH} ASCII "
                "letters, digits and underscores"
            )
        if name.lower() in used_names:
            raise ValueError(
                f"{subject} clashes with the attack or column {used_names[name.lower()]!r}. "
                "Choose another name"
            )
        used_names[name.lower()] = name
    return dict(attacks)


def _check_function(name: object, function: object) -> None:
    module_name, _, function_name = str(function).partition(":")
    parts = (*module_name.split("."), function_name)
    if callable(function) or (all(map(str.isidentifier, parts)) and parts[-2] != "py"):
        return
    raise ValueError(
        f"{name!s:.60} must be module:function, such as my_attack:score_records for the file "
        f"my_attack.py, but is {function!r:.60}"
    )


def format_function(function: AttackFunction) -> str:
    """Return `function` as `module:function`. A callable object is named by its class."""
    if isinstance(function, str):
        return function
    named = function if hasattr(function, "__qualname__") else type(function)
    return f"{named.__module__}:{named.__qualname__}"


UserAttacks = Annotated[dict[str, str], BeforeValidator(_convert_attacks)]
