"""What the names of models and records imply: their order, and the default target."""

import re
from collections.abc import Sequence

_DIGITS = re.compile(r"[0-9]+")
_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_TARGET_WORDS = {"target", "targetmodel"}
# A name with one of these mentions the target without being it: non-target, shadow_of_target.
_OTHER_ROLE = re.compile(
    r"no[nt]?|un|off|without|except|for|from|of|vs|aux|auxiliary|refs?|references?|shadows?"
    r"|students?|distil\w*"
)


def get_natural_sort_key(name: str) -> tuple[str, str]:
    """Return a key that sorts "run2" before "run10"."""
    return _DIGITS.sub(lambda digits: digits[0].zfill(32), name.casefold()), name


def find_named_target(names: Sequence[str]) -> int | None:
    """Return the index of the model that `names` calls the target, if there is exactly one."""
    matches = [index for index, name in enumerate(names) if _is_target_name(name)]
    return matches[0] if len(matches) == 1 else None


def find_default_target(names: Sequence[str]) -> int | None:
    """Return the index of the named target, or of the last of interchangeable models, or None.

    Models are interchangeable if their `names` differ in numbers alone.
    """
    if len({_DIGITS.sub("0", name) for name in names}) == 1:
        return len(names) - 1
    return find_named_target(names)


def _is_target_name(name: str) -> bool:
    words = {word.casefold() for word in _WORDS.findall(name)}
    return bool(words & _TARGET_WORDS) and not any(map(_OTHER_ROLE.fullmatch, words))
