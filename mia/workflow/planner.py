"""Validate a study and build its `Plan`, before anything is downloaded or trained."""

import json
import sys
from collections.abc import Iterable
from typing import Literal

from mia.data import cache
from mia.data.cache import DataInfo
from mia.data.reading import hash_arrays
from mia.data.splits import check_train_size
from mia.errors import InputError
from mia.files import hash_json, write_text_atomically
from mia.study.loader import Options, find_study_file, load_study
from mia.study.planning import build_design, count_required_models
from mia.study.recipe import Recipe
from mia.study.settings import Study
from mia.workflow import code_hashes
from mia.workflow.environment import add_import_directory, call_torch_process, inspect_gpus
from mia.workflow.paths import DATA_DIRECTORY, PROBES_DIRECTORY, create_work_directory
from mia.workflow.plan import Plan, Probe, hash_recipe, is_built_in


def draft_plan(options: Options) -> Plan:
    """Return the plan, without jobs. A local data file is read; nothing is downloaded."""
    study, path = load_study(options), find_study_file(options.study).absolute()
    add_import_directory(path.parent)
    study = study.model_copy(update={"device": _resolve_device(study.device)})
    create_work_directory()
    data = cache.describe_dataset(study.data, DATA_DIRECTORY)
    _check_train_sizes(study, data)
    recipes = _list_recipes(study, data)
    # Downloads are verified against fixed checksums, so their settings identify them.
    source = data.model_dump() if study.data.path else study.data.model_dump()
    plan = Plan(
        options=options,
        study=study,
        study_file=path,
        data=data,
        data_source_hash=hash_json(source, code_hashes.hash_files(code_hashes.DATA_CODE)),
        training_code_hashes=code_hashes.hash_training_code(r.model for r in recipes),
        scoring_code_hash=code_hashes.hash_scoring_code(),
        attack_code_hashes=code_hashes.hash_attack_code(study.attacks),
    )
    if study.attacks:
        call_torch_process("probe_attacks", plan.model_dump_json())
    update = {"probes": _probe_recipes(plan, recipes), "scaling_hash": _hash_scaling(plan)}
    return plan.model_copy(update=update)


def complete_plan(draft: Plan, data: DataInfo) -> Plan:
    """Return `draft` with the prepared `data`, which determines the keys of its banks."""
    if draft.has_data:
        if data != draft.data:
            raise InputError("The data was edited during the run. Run the same command again.")
        return draft
    _check_train_sizes(draft.study, data)
    plan = Plan.model_validate(draft.model_dump() | {"data": data})
    # The draft probed the user's models on synthetic records only.
    _probe_recipes(plan, _list_recipes(plan.study, data))
    return plan.model_copy(update={"scaling_hash": _hash_scaling(plan)})


def _resolve_device(requested: Literal["auto", "cpu", "cuda"]) -> Literal["cpu", "cuda"]:
    if requested != "auto":
        return requested
    gpu_count, reason = inspect_gpus()
    if gpu_count and reason:
        print(f"Training on the CPU, since the GPU failed its check: {reason}", file=sys.stderr)
    return "cpu" if reason else "cuda"


def _check_train_sizes(study: Study, data: DataInfo) -> None:
    for setup in study.setups:
        try:
            check_train_size(data.records, max(setup.train_sizes), population=setup.population)
        except InputError as error:
            raise InputError(f"Setup {setup.name}: {error}") from None


def _list_recipes(study: Study, data: DataInfo) -> list[Recipe]:
    """Return the setups' recipes and those that their flips add."""
    images = len(data.record_shape) == 3
    designs = (build_design(setup, images=images, batch_norm=False) for setup in study.setups)
    return list(
        dict.fromkeys(bank.recipe for bank in count_required_models(designs) if bank.recipe)
    )


def _hash_scaling(plan: Plan) -> str:
    if not plan.has_data:
        return ""
    dataset = plan.load_dataset()
    return hash_arrays(dataset.mean, dataset.minimum, dataset.scale)[:16]


def _probe_recipes(plan: Plan, recipes: Iterable[Recipe]) -> dict[str, Probe]:
    """Probe each recipe, or raise InputError. Only probes of built-in models are cached."""
    code_hash = code_hashes.hash_files(code_hashes.PROBE_CODE)
    probes, uncached = {}, {}
    for recipe in recipes:
        model_hash = plan.training_code_hashes[recipe.model]
        name = hash_json(hash_recipe(recipe), model_hash, code_hash, plan.data_source_hash)
        if (path := PROBES_DIRECTORY / f"{name}.json").exists():
            probes[hash_recipe(recipe)] = Probe.model_validate_json(path.read_bytes())
        else:
            uncached[recipe] = path
    if uncached:
        requests = [recipe.model_dump(mode="json") for recipe in uncached]
        responses = call_torch_process("probe_recipes", plan.model_dump_json(), requests)
        for (recipe, path), response in zip(uncached.items(), responses, strict=True):
            probes[hash_recipe(recipe)] = Probe(**response)
            if is_built_in(recipe):
                write_text_atomically(path, json.dumps(response))
    return probes
