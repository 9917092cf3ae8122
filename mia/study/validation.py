"""Validated settings, and the YAML files that they are read from."""

import difflib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic_core import ErrorDetails

from mia.errors import InputError
from mia.study.yaml_nodes import AmbiguousYamlError, normalize_document

_PACKAGE = Path(__file__).parents[1]
# The directory with the Snakefile: inside the package in a wheel, else the checkout.
ROOT = _PACKAGE / "shipped" if (_PACKAGE / "shipped").is_dir() else _PACKAGE.parent
MAX_YAML_BYTES = 10**6

_NUMBER_TYPES = (int, float, int | None, float | None)


class Settings(BaseModel):
    """Immutable, hashable, and strict about unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, raw_config: Any) -> Any:
        if isinstance(raw_config, dict):
            for key, value in raw_config.items():
                if key not in cls.model_fields:
                    raise ValueError(format_unknown_name("key", key, cls.model_fields))
                # Pydantic would read `clip_norm: true` as 1.
                if value is True and cls.model_fields[key].annotation in _NUMBER_TYPES:
                    raise ValueError(f"{key}: must be a number, not true or yes")
        return raw_config


def convert_to_list(value: Any) -> Any:
    """Wrap a scalar `value` in a list, and convert None to an empty list."""
    if value is None:
        return []
    return value if isinstance(value, list | tuple) else [value]


def format_unknown_name(kind: str, name: object, valid_names: Iterable[str]) -> str:
    """Return the error message for an unknown `name` of a `kind`, with the nearest valid name."""
    names = list(valid_names)
    nearest = difflib.get_close_matches(str(name).lower(), names, n=1)
    hint = f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(names)}."
    return f"unknown {kind} '{name}'. {hint}"


def read_yaml(path: Path) -> dict[str, Any]:
    """Return the mapping in the file at `path`. Repeated keys and ambiguous numbers are errors."""
    try:
        if path.stat().st_size > MAX_YAML_BYTES:
            raise yaml.YAMLError(f"it is larger than the limit of {MAX_YAML_BYTES:,} bytes.")
        content = _parse_yaml(path.read_bytes())
    except AmbiguousYamlError as error:
        raise InputError(f"{path}, {error}") from None
    except yaml.reader.ReaderError:
        raise InputError(f"{path}: is not UTF-8 text. Save it as UTF-8.") from None
    except (OSError, ValueError, yaml.YAMLError) as error:
        raise InputError(f"{path}: cannot be read as YAML: {error}") from None
    if not isinstance(content, dict):
        raise InputError(f"{path}: expected lines of the form 'key: value'.")
    return content


def _parse_yaml(content: bytes) -> Any:
    loader = yaml.CSafeLoader(content)
    if (root := loader.get_single_node()) is None:
        return None
    normalize_document(root)
    return loader.construct_document(root)


def validate_settings[S: Settings](model: type[S], raw_config: Any, origin: object) -> S:
    """Validate `raw_config` as `model`. The `InputError` names `origin` and every error."""
    try:
        return model.model_validate(raw_config)
    except ValidationError as error:
        messages = (_format_error(item) for item in error.errors() if not _is_secondary(item))
        raise InputError(f"{origin}: " + "; ".join(messages)) from None


def _is_secondary(error: ErrorDetails) -> bool:
    """Whether a tuple is too short only because Pydantic discarded its invalid items."""
    return error["type"] == "too_short" and len(error["input"]) >= error["ctx"]["min_length"]


def _format_error(error: ErrorDetails) -> str:
    message = error["msg"].removeprefix("Value error, ")
    if error["type"] != "value_error" and isinstance(error["input"], str | int | float):
        message += f", but is {error['input']!r:.60}"
    return ": ".join([*map(str, error["loc"]), message])
