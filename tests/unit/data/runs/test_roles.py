"""Selection of the target, its reference models and its distilled models."""

import numpy as np
import pytest

from mia.data.runs import read_arrays, read_runs, select_distilled, split_target
from mia.errors import InputError

GENERATOR = np.random.default_rng(0)
KEEP = GENERATOR.random((6, 200)) < 0.5
LOSSES = np.logaddexp(0, -GENERATOR.normal(2, 2, 200) - KEEP - GENERATOR.normal(size=KEEP.shape))


def read_named_models(directory, names):
    rows = [
        f"{name},{record},{KEEP[model, record]},{LOSSES[model, record]}\n"
        for model, name in enumerate(names.split())
        for record in range(20)
    ]
    (directory / "runs.csv").write_text("model,record,member,loss\n" + "".join(rows))
    return read_runs(directory / "runs.csv")


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("run2 run10 run9", "run10"),
        ("production", "production"),
        ("A_Target ref0 ref1", "A_Target"),
        ("myTargetModel ref0", "myTargetModel"),
        ("target non-target zeta", "target"),
        ("target shadow_of_target_0 shadow_of_target_1", "target"),
    ],
)
def test_split_target_selects_named_or_last_interchangeable_model(tmp_path, names, expected):
    runs = read_named_models(tmp_path, names)
    assert runs.model_names[split_target(runs, None).target] == expected


@pytest.mark.parametrize(
    "names",
    [
        "production ref0 ref1",
        "production non-target",
        "victim NonTarget ref0",
        "victim untargeted",
        "victim target_ref",
        "target0 target1 ref0",
    ],
)
def test_split_target_requires_target_when_names_are_ambiguous(tmp_path, names):
    runs = read_named_models(tmp_path, names)
    with pytest.raises(InputError, match=r"runs\.csv.*--target"):
        split_target(runs, None)
    name = names.split()[0]
    assert runs.model_names[split_target(runs, name).target] == name


@pytest.mark.parametrize(
    ("mask", "losses", "cause"),
    [
        (KEEP[5], LOSSES[5], "a copy of the target"),
        (KEEP[5], LOSSES[5].round(3), "a copy of the target"),
        (KEEP[1], LOSSES[5].astype(np.float16), "a copy of the target"),
        (KEEP[5], LOSSES[1], "trained on exactly the target's members"),
        (~KEEP[5], LOSSES[1], "trained on exactly the target's non-members"),
    ],
)
def test_split_target_excludes_reference_derived_from_target(mask, losses, cause):
    arrays = {"keep": KEEP.copy(), "losses": LOSSES.copy()}
    arrays["keep"][1], arrays["losses"][1] = mask, losses
    roles = split_target(read_arrays(arrays), None)
    assert roles.references.tolist() == [0, 2, 3, 4]
    assert roles.exclusions == {cause: ["1"]}


@pytest.mark.parametrize(
    "losses",
    [np.full(KEEP.shape, 2.0), LOSSES[[0] * 6], LOSSES * 1e-9, LOSSES + 300],
    ids=["constant", "independent of training", "saturated", "large"],
)
def test_split_target_keeps_references_that_only_resemble_target(losses):
    roles = split_target(read_arrays({"keep": KEEP, "losses": losses}), None)
    assert (roles.references.tolist(), roles.exclusions) == ([0, 1, 2, 3, 4], {})


def test_select_distilled_excludes_copy_of_target_stored_with_another_mask():
    runs = read_arrays({"keep": KEEP, "losses": LOSSES})
    distilled = read_arrays({"keep": np.zeros((3, 200)), "probabilities": np.exp(-LOSSES[3:])})
    assert select_distilled(distilled, runs, 4).tolist() == [0, 2]
