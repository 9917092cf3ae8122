"""Experiment designs, and the banks that they require."""

from dataclasses import replace

import pytest

from mia.study.attack_specs import ATTACK_SPECS
from mia.study.discrepancies import load_discrepancies
from mia.study.loader import Options, load_study
from mia.study.planning import build_design, count_required_models
from tests.support.synthetic import RECIPE, make_synthetic_design


def test_build_design_gives_full_grid_and_model_counts_for_default_study():
    (setup,) = load_study(Options()).setups
    design = build_design(setup, images=False, batch_norm=False)
    toggles = ["loss", "combine", "reference_split", "n_models", "train_size"]
    assert (
        len({tuple(v[name] for name in toggles) for v in design.iter_grid()}) == 2 * 3 * 3 * 3 * 2
    )
    code = design.readings["code"]
    assert [code[name] for name in toggles] == [
        "exp_neg_p",
        "max_alpha",
        "keep_mask_pooled",
        "29",
        "5000",
    ]
    assert [model_slice.start for model_slice in design.get_model_slices("R", code)] == list(
        range(0, 290, 29)
    )
    distilled = [n for bank, n in count_required_models([design]).items() if bank.distillation]
    assert sorted(distilled) == [29] * 28 + [999] * 12


def test_build_design_without_population_falls_back_to_keep_mask_out():
    design = make_synthetic_design(population=False, n_models=(15, 29))
    assert design.readings["paper"]["reference_split"] == "keep_mask_out"
    assert [design.readings[reading]["n_models"] for reading in ("paper", "code")] == ["15", "29"]
    assert {bank.sample for bank in count_required_models([design])} == {"target", "keep_mask"}


def test_get_model_slices_returns_distinct_bank_per_training_flip():
    entries = [entry for entry in load_discrepancies().discrepancies if entry.sets]
    recipe = RECIPE.model_copy(update={"clip_norm": 2.0, "optimiser": "adam"})
    setup = (
        load_study(Options())
        .setups[0]
        .model_copy(update={"recipe": recipe, "flips": [e.id for e in entries]})
    )
    design = build_design(setup, images=True, batch_norm=True)
    flips = [{**design.readings["paper"], e.id: value} for e in entries for value in e.sets]
    model_slices = {
        design.get_model_slices("D", variant)[0] for variant in (design.readings["paper"], *flips)
    }
    # One value of `clipping` is the recipe's own, and so gives the paper reading's bank.
    assert len(model_slices) == len(flips) == 10
    assert {model_slice.bank.recipe.model for model_slice in model_slices} == {
        "small_mlp",
        "wrn28_2",
        "cnn32_3_mean",
    }


@pytest.mark.parametrize("template", ["S", "P", "R", "D", "L", "rmia"])
def test_get_model_slices_follows_bank_kind_of_new_attack(monkeypatch, template):
    monkeypatch.setitem(ATTACK_SPECS, "new", replace(ATTACK_SPECS[template], name="new"))
    design = make_synthetic_design(leave_out={"members": 25})
    for variant in design.readings.values():
        expected = design.get_model_slices(template, variant)
        assert expected and design.get_model_slices("new", variant) == expected


def test_distilled_models_limits_d_alone_and_gives_it_every_target():
    design = make_synthetic_design(n_models=(999, 29, 15), targets=5, distilled_models=29)
    paper = design.readings["paper"]
    counts = {
        attack: [models.stop - models.start for models in design.get_model_slices(attack, paper)]
        for attack in "SRD"
    }
    assert counts == {"S": [999] * 5, "R": [999] * 5, "D": [29] * 5}
    assert {n for bank, n in count_required_models([design]).items() if bank.distillation} == {29}
    assert design.get_model_slices("D", {**paper, "n_models": "15"})[0].stop == 15


@pytest.mark.parametrize(("teachers", "expected"), [(1, (1, 1)), (4, (3, 4)), (9, (3, 5))])
def test_teachers_limits_targets_of_d_alone(teachers, expected):
    design = make_synthetic_design(
        n_models=(60, 29), targets=5, distilled_targets=3, teachers=teachers
    )
    for variant, count in zip(design.readings.values(), expected, strict=True):
        assert [models.target for models in design.get_model_slices("D", variant)] == [
            *range(count)
        ]
        assert len(design.get_model_slices("R", variant)) == 5
    banks = count_required_models([design])
    assert {b.distillation.teacher for b in banks if b.distillation} == {*range(expected[1])}


@pytest.mark.parametrize(("clip_per", "other"), [("example", "batch"), ("batch", "example")])
def test_readings_follow_recipe_clipping_and_flip_to_other_kind(clip_per, other):
    recipe = RECIPE.model_copy(update={"clip_norm": 2, "clip_per": clip_per})
    design = make_synthetic_design(recipe=recipe, flips="clipping")
    for variant in design.readings.values():
        assert variant["clipping"] == f"per_{clip_per}"
        assert design.get_target_bank(variant).recipe == recipe
    flips = {key[1]: v for key, v in design.get_flips("paper").items() if key[0] == "clipping"}
    assert list(flips) == [f"per_{other}"]
    assert design.get_target_bank(flips[f"per_{other}"]).recipe.clip_per == other
    assert make_synthetic_design(recipe=recipe).values["clipping"] == (f"per_{clip_per}",)


def test_reference_models_extends_only_the_paper_readings_population_bank():
    settings = {"train_sizes": (1000, 2000), "n_models": (29, 15), "flips": "soft_labels"}
    plain, extended = (
        make_synthetic_design(**settings, reference_models=count) for count in (None, 999)
    )
    bank = plain.get_target_bank(plain.readings["paper"]).get_sibling("population")
    assert count_required_models([extended]) == count_required_models([plain]) | {bank: 999}
    assert (extended.axes, extended.readings) == (plain.axes, plain.readings)
    assert ("n_models", "999") in plain.untested.keys() - extended.untested.keys()
    assert ("n_models", "999") not in extended.get_flips("code")
    flipped = extended.get_flips("paper")["n_models", "999"]
    for attack in extended.attacks:
        model_slices = extended.get_model_slices(attack, flipped)
        if attack in ("S", "R"):
            assert [(models.start, models.stop) for models in model_slices] == [(0, 999)] * 3
        else:
            assert model_slices == plain.get_model_slices(attack, plain.readings["paper"])


def test_reference_models_below_n_models_is_refused():
    with pytest.raises(ValueError, match="reference_models is 20, below the 29 of n_models"):
        make_synthetic_design(n_models=(15, 29), reference_models=20)


def test_reference_models_that_n_models_lists_adds_nothing():
    design = make_synthetic_design(n_models=(29, 15), reference_models=29)
    assert design.values["n_models"] == design.axes["n_models"] == ("29", "15")
