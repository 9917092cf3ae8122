"""The subprocess behind `call_torch_process`: a JSON request on stdin, the response on stdout."""

import json
import os
import sys
from collections.abc import Callable
from typing import Any

from mia.errors import InputError
from mia.study.recipe import Recipe
from mia.workflow.environment import NO_GPU_REASON, add_import_directory
from mia.workflow.plan import Plan
lazy from mia.scoring.user_attacks import UserAttack
lazy from mia.training.devices import check_gpu, count_gpus
lazy from mia.training.probe import probe_recipe
lazy from mia.workflow.timing import measure_seconds_per_model


def inspect_gpus() -> tuple[int, str | None]:
    return count_gpus(), check_gpu() if count_gpus() else NO_GPU_REASON


def probe_recipes(plan_json: str, recipes: list[dict[str, Any]]) -> list[dict[str, Any]]:
    plan = _parse_plan(plan_json)
    # Synthetic records of 0 and 1 are valid indices for any embedding layer.
    dataset = plan.load_dataset(synthetic_maximum=1)
    return [probe_recipe(Recipe(**recipe), dataset) for recipe in recipes]


def probe_attacks(plan_json: str) -> None:
    for name, function in _parse_plan(plan_json).study.attacks.items():
        UserAttack(name, function).probe_function()


def time_banks(plan_json: str, bank_indices: list[int]) -> list[float]:
    plan = _parse_plan(plan_json)
    keys, dataset = list(plan.banks), plan.load_dataset()
    return [measure_seconds_per_model(plan, keys[index].bank, dataset) for index in bank_indices]


def _parse_plan(plan_json: str) -> Plan:
    plan = Plan.model_validate_json(plan_json)
    add_import_directory(plan.study_file.parent)
    return plan


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "inspect_gpus": inspect_gpus,
    "probe_recipes": probe_recipes,
    "probe_attacks": probe_attacks,
    "time_banks": time_banks,
}

if __name__ == "__main__":
    function_name, arguments = json.load(sys.stdin)
    # Redirect whatever a user's model prints to stderr.
    response_file = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    try:
        response, status = json.dumps(FUNCTIONS[function_name](*arguments)), 0
    except InputError as error:
        response, status = str(error), 1
    print(response, end="", file=response_file, flush=True)
    # A normal exit spends most of a second on unloading torch.
    os._exit(status)
