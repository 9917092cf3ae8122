"""Find a study by name or path, merge it with the one it extends, and apply the command line."""

import os
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from mia.errors import InputError
from mia.study.recipe import Recipe
from mia.study.settings import Setup, Study
from mia.study.validation import ROOT, Settings, format_unknown_name, read_yaml, validate_settings

STUDIES_DIRECTORY = ROOT / "workflow" / "studies"
MAX_EXTENDS_DEPTH = 100

_PATH_OPTIONS = ("study", "data", "out")
# An anchor, tag, block or comment in an unquoted value. `mia run` quotes its values.
_YAML_SYNTAX = re.compile(r"""[&!|>]|(?!\s*["']).*\s#""")
_STUDY_KEYS = [key for key in Study.model_fields if key not in ("name", "cuts")]
_SETUP_KEYS = [key for key in Setup.model_fields if key != "name"]


class Options(Settings):
    """The keys of `snakemake --config`."""

    study: str = "default"
    data: Path | None = None
    out: Path | None = None
    setup: str | None = Field(None, coerce_numbers_to_str=True)
    max_train_size: int | None = Field(None, ge=1)
    max_models: int | None = Field(None, ge=2)
    targets: int | None = Field(None, ge=1)
    seed: int | None = Field(None, ge=0)
    device: Literal["auto", "cpu", "cuda"] | None = None
    precision: Literal["float32", "bfloat16"] | None = None


def parse_options(config: Mapping[str, Any]) -> Options:
    """Validate Snakemake's `config`, whose paths must be the text that was typed."""
    values = dict(config)
    for key in _PATH_OPTIONS:
        if key in values:
            _check_path_option(key, values[key])
        if values.get(key):
            values[key] = _expand_user(values[key])
    return validate_settings(Options, values, "--config")


def _check_path_option(key: str, value: Any) -> None:
    """Snakemake parses a value as a number or as YAML, which drops `_` and all after ` #`."""
    typed_values = dict(item.split("=", 1) for item in sys.argv if "=" in item)
    text = typed_values.get(key, "").strip("'\"")
    if value in (None, ""):
        if key == "out":
            raise InputError("--config: out is empty. Give a directory, or omit out.")
    elif isinstance(value, int | float):
        raise InputError(
            f"--config: Snakemake read {key} as {value!r}, which is not a path. "
            f"Write {key}=./{text or 'NAME'}"
        )
    elif not isinstance(value, str | Path) or _YAML_SYNTAX.match(text):
        raise InputError(
            f"--config: Snakemake read {key} as the YAML value {value!r}, which is not the path "
            "as it was typed. Pass it to `mia run`, which quotes it."
        )


def _expand_user(path: object) -> str:
    """Unlike `Path.expanduser`, accept a name such as `~data.csv`, which names no user."""
    return os.path.expanduser(str(path))  # noqa: PTH111


def list_built_in_studies() -> list[str]:
    """Return the names of the studies in `workflow/studies/`, sorted."""
    return sorted(path.stem for path in STUDIES_DIRECTORY.glob("*.yaml"))


def find_study_file(name: str, directory: Path = Path()) -> Path:
    """Return the file for `name`, a built-in study or a path relative to `directory`."""
    if name in list_built_in_studies():
        return STUDIES_DIRECTORY / f"{name}.yaml"
    path = directory / _expand_user(name)
    if path.is_file():
        return path
    if path.suffix in (".yaml", ".yml"):
        raise InputError(f"{path}: no such study file.")
    raise InputError(format_unknown_name("study", name, list_built_in_studies()))


def load_study(options: Options) -> Study:
    """Return the study that `options` select, with their overrides applied."""
    path = find_study_file(options.study)
    raw_config = _read_with_base(path, ())
    setup_defaults = {key: raw_config.pop(key) for key in _SETUP_KEYS if key in raw_config}
    raw_setups = raw_config.get("setups") or [{"name": path.stem}]
    setups = [_merge_settings(setup_defaults, setup, path) for setup in raw_setups]
    study = validate_settings(
        Study, {"title": path.stem, **raw_config, "name": path.stem, "setups": setups}, path
    )
    return _apply_options(options, study)


def _read_with_base(path: Path, children: tuple[Path, ...]) -> dict[str, Any]:
    """Return the settings in `path`, merged into those of its base. `children` extend `path`."""
    if path.resolve() in children:
        raise InputError(f"{path}: the study extends itself.")
    if len(children) > MAX_EXTENDS_DEPTH:
        raise InputError(
            f"{children[0]}: 'extends' is nested deeper than the limit of {MAX_EXTENDS_DEPTH} "
            "files. Merge some of them."
        )
    raw_config = _read_study_file(path)
    if (base_name := raw_config.pop("extends", None)) is None:
        return raw_config
    try:
        base_path = find_study_file(base_name, path.parent)
    except InputError as error:
        raise InputError(f"{path}: extends: {error}") from None
    base = _read_with_base(base_path, (*children, path.resolve()))
    base.pop("title", None)
    base_data_name = base.get("data", {}).get("name")
    if raw_config.get("data", {}).get("name", base_data_name) != base_data_name:
        # The data set differs, so the base's record count and paper setup do not apply.
        for settings in (base, *base.get("setups", [])):
            settings.pop("data", None)
            settings.pop("paper", None)
    if "setups" not in raw_config and "setups" in base:
        overrides = {key: value for key, value in raw_config.items() if key in _SETUP_KEYS}
        base["setups"] = [_merge_settings(setup, overrides, path) for setup in base["setups"]]
    return _merge_settings(base, raw_config, path)


def _read_study_file(path: Path) -> dict[str, Any]:
    """Return one file's settings, with named recipes expanded and the data's path absolute."""
    raw_config = read_yaml(path)
    _check_structure(raw_config, path)
    raw_config = _expand_recipe(raw_config, path)
    if "setups" in raw_config:
        raw_config["setups"] = [_expand_recipe(setup, path) for setup in raw_config["setups"] or []]
    if isinstance(raw_config.get("data"), str):
        raw_config["data"] = {"path": raw_config["data"]}
    if data_path := raw_config.get("data", {}).get("path"):
        location = path.parent / _expand_user(data_path)
        raw_config["data"] = {"name": "file", **raw_config["data"], "path": location.absolute()}
    return raw_config


def _check_structure(raw_config: dict[str, Any], path: Path) -> None:
    """Check the keys, and the types that merging depends on. Pydantic checks the merged values."""
    valid_keys = ["extends", *_STUDY_KEYS, *_SETUP_KEYS]
    for key in raw_config:
        if key not in valid_keys:
            raise InputError(f"{path}: {format_unknown_name('key', key, valid_keys)}")
    if not isinstance(raw_config.get("extends"), str | None):
        raise InputError(f"{path}: 'extends' must be one study's name or one file's path.")
    data = raw_config.get("data", {})
    if not isinstance(data.get("path") or "" if isinstance(data, dict) else data, str):
        raise InputError(
            f"{path}: 'data' must be one path, or a mapping such as {{path: data.csv, label: y}}."
        )
    setups = raw_config.get("setups") or []
    if not isinstance(setups, list) or not all(isinstance(setup, dict) for setup in setups):
        raise InputError(f"{path}: 'setups' must be a list, with a name and settings in each item.")


def _expand_recipe(raw_config: dict[str, Any], path: Path) -> dict[str, Any]:
    """Expand `recipe: NAME` and `recipe: {extends: NAME, ...}` in a study's or setup's settings."""
    recipe = raw_config.get("recipe")
    recipe = {"extends": recipe} if isinstance(recipe, str) else recipe
    if isinstance(recipe, dict) and recipe.get("training_function") and "extends" not in recipe:
        # The base's model and optimiser do not apply.
        return {**raw_config, "recipe": _ReplacingDict(recipe)}
    if not isinstance(recipe, dict) or "extends" not in recipe:
        return raw_config
    changes, recipes = dict(recipe), read_yaml(ROOT / "workflow" / "recipes.yaml")
    if (name := str(changes.pop("extends"))) not in recipes:
        raise InputError(f"{path}: {format_unknown_name('recipe', name, recipes)}")
    _check_learning_rate(recipes[name], changes, path)
    return {**raw_config, "recipe": _ReplacingDict(recipes[name] | changes)}


class _ReplacingDict(dict[str, Any]):
    """A mapping that replaces the one it is merged into."""


def _merge_settings(base: dict[str, Any], changes: dict[str, Any], path: Path) -> dict[str, Any]:
    """Return `base` with `changes`, from the file `path`, applied to it and its nested mappings."""
    merged = type(base)(base)
    for key, value in changes.items():
        is_nested = type(value) is dict and isinstance(base.get(key), dict)
        if is_nested and key == "recipe":
            _check_learning_rate(base[key], value, path)
        merged[key] = _merge_settings(base[key], value, path) if is_nested else value
    return merged


def _check_learning_rate(recipe: dict[str, Any], changes: dict[str, Any], path: Path) -> None:
    """Refuse `changes` that replace the optimiser of `recipe` but inherit its learning rate."""
    inherited = recipe.get("optimiser", Recipe.model_fields["optimiser"].default)
    optimiser = changes.get("optimiser", inherited)
    if optimiser != inherited and "learning_rate" in recipe.keys() - changes.keys():
        raise InputError(
            f"{path}: recipe: 'optimiser: {optimiser}' would inherit learning_rate "
            f"{recipe['learning_rate']}, which was chosen for {inherited}. Set learning_rate too."
        )


def _apply_options(options: Options, study: Study) -> Study:
    """Return `study` with `options` applied.

    Each option that changes the results adds a suffix to `name`, which names the output directory.
    """
    raw_config, suffixes, cuts = study.model_dump(), [], []
    if options.data:
        if study.data.name == "standin":
            raise InputError(
                f"data={options.data}: the study '{study.name}' generates its stand-in data. "
                "For real Purchase100 use study=purchase100-laptop; for your own data, write a "
                "study file."
            )
        raw_config["data"]["path"] = Path(_expand_user(options.data)).absolute()
    for key in ("seed", "precision"):
        if (value := getattr(options, key)) not in (None, raw_config[key]):
            raw_config[key] = value
            suffixes.append(f"{key}-{value}")
    setups = _select_setups(raw_config["setups"], options.setup)
    if options.setup and len(study.setups) > 1:
        suffixes.append(f"setup-{re.sub(r'[^\w.-]', '-', options.setup)}")
        cuts.append(f"This run covers only the setup {options.setup} of the study.")
    if (size := options.max_train_size) and any(max(s["train_sizes"]) > size for s in setups):
        setups = [_limit_train_sizes(setup, size) for setup in setups]
        suffixes.append(f"records-{size}")
        cuts.append(f"This run omits the study's training sizes above {size:,}.")
    if (count := options.max_models) and any(_limit_model_counts(s, count) != s for s in setups):
        setups = [_limit_model_counts(setup, count) for setup in setups]
        suffixes.append(f"models-{count}")
        cuts.append(f"This run was cut to at most {count} auxiliary models per bank.")
    if (count := options.targets) and any(setup["targets"] != count for setup in setups):
        if any(count < setup["targets"] for setup in setups):
            cuts.append(f"This run was cut to {count} target model{'s' * (count > 1)}.")
        setups = [setup | {"targets": count} for setup in setups]
        suffixes.append(f"targets-{count}")
    raw_config |= {
        "name": "--".join([study.name, *suffixes]),
        "setups": setups,
        "cuts": cuts,
        "device": options.device or study.device,
    }
    return validate_settings(Study, raw_config, "--config")


def _select_setups(setups: Sequence[dict[str, Any]], name: str | None) -> list[dict[str, Any]]:
    """Return the setup `name` as a list of one, or all `setups` if `name` is not set."""
    names = [setup["name"] for setup in setups]
    if name and name not in names:
        raise InputError(f"--config: {format_unknown_name('setup', name, names)}")
    return [setup for setup in setups if not name or setup["name"] == name]


def _limit_train_sizes(setup: dict[str, Any], max_size: int) -> dict[str, Any]:
    """Return `setup` without its training sizes above `max_size`. The first size is required."""
    if (first_size := setup["train_sizes"][0]) > max_size:
        raise InputError(
            f"max_train_size={max_size}: the readings of setup {setup['name']} train on "
            f"{first_size:,} records. Raise it, or select another setup with setup=NAME."
        )
    return setup | {"train_sizes": [size for size in setup["train_sizes"] if size <= max_size]}


def _limit_model_counts(setup: dict[str, Any], max_count: int) -> dict[str, Any]:
    """Return `setup` with at most `max_count` auxiliary models in each bank."""
    leave_out, reference_count = setup["leave_out"], setup["reference_models"]
    return setup | {
        "n_models": tuple(min(count, max_count) for count in setup["n_models"]),
        "reference_models": reference_count and min(reference_count, max_count),
        "reseeded": min(setup["reseeded"], max_count),
        "leave_out": leave_out and leave_out | {"models": min(leave_out["models"], max_count)},
    }
