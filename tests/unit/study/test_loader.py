"""Study inheritance and the `--config` options."""

import pytest

from mia.errors import InputError
from mia.study.loader import Options, list_built_in_studies, load_study, parse_options
from mia.study.paper import load_paper


def load_study_text(tmp_path, text):
    (tmp_path / "mine.yaml").write_text(text)
    return load_study(Options(study=str(tmp_path / "mine.yaml")))


def test_built_in_studies_match_every_paper_setup():
    studies = [
        load_study(Options(study=name)) for name in ("purchase100", "cifar10", "cifar100", "mnist")
    ]
    setups = {setup.name: setup for study in studies for setup in study.setups}
    assert setups.keys() == load_paper().setups.keys()
    for name, reported in load_paper().setups.items():
        assert setups[name].train_sizes[0] == reported.train_size
        assert setups[name].n_models[0] == (reported.n_models or 999)
        assert reported.recipe.items() <= setups[name].recipe.model_dump().items()
    assert len([load_study(Options(study=name)) for name in list_built_in_studies()]) == 13


def test_load_study_inherits_unset_keys_from_base(tmp_path):
    study = load_study_text(
        tmp_path,
        "extends: default\ndata: {path: my data.csv, label: y}\n"
        "recipe: {model: 'mine:build', learning_rate: 1e-3}\ntrain_sizes: 1000\n",
    )
    (setup,) = study.setups
    assert (study.data.name, study.data.path) == ("file", tmp_path / "my data.csv")
    assert (setup.recipe.learning_rate, setup.recipe.epochs, setup.targets) == (0.001, 5, 10)
    assert (setup.paper, setup.train_sizes, study.title) == (None, (1000,), "mine")


def test_load_study_applies_top_level_override_to_every_base_setup(tmp_path):
    study = load_study_text(tmp_path, "extends: cifar10\nn_models: 8\nrecipe: {epochs: 2}\n")
    assert {(s.n_models, s.recipe.epochs) for s in study.setups} == {((8,), 2)}
    assert [s.recipe.model for s in study.setups] == ["alexnet", "alexnet", "vgg3", "wrn28_2"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("extends: default\ntarget: 3", "unknown key 'target'. Did you mean 'targets'"),
        ("extends: default\nrecipe: {epoch: 3}", "Did you mean 'epochs'"),
        ("extends: defualt", "Did you mean 'default'"),
        ("extends: default\nrecipe: mnist-cn", "Did you mean 'mnist-cnn'"),
        ("extends: default\nflips: [recipe=script]", "Did you mean 'scripts'"),
        ("extends: default\ntargets: 0", "targets: Input should be greater"),
        ("extends: default\nsetups: 3", "must be a list"),
        ("extends: mine.yaml", "extends itself"),
        ("extends: default\nformat: 2", "format"),
        ("a: [", "cannot be read as YAML"),
        ("", "key: value"),
    ],
)
def test_load_study_names_cause_of_invalid_setting(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        load_study_text(tmp_path, text)


def test_load_study_records_scale_reduction_in_name_and_cuts():
    study = load_study(parse_options({"max_models": "20", "targets": 2}))
    assert (study.name, study.setups[0].n_models) == ("default--models-20--targets-2", (20, 15))
    assert len(study.cuts) == 2
    assert load_study(parse_options({"max_models": 999, "targets": 10})).name == "default"


def test_max_models_limits_reference_models(tmp_path):
    load_study_text(tmp_path, "extends: default\nn_models: 15\nreference_models: 999")
    (path,) = tmp_path.glob("*.yaml")
    (setup,) = load_study(Options(study=str(path), max_models=50)).setups
    assert (setup.n_models, setup.reference_models) == ((15,), 50)


def test_load_study_with_setup_option_keeps_only_that_setup():
    study = load_study(parse_options({"study": "cifar10", "setup": "cifar10-iii"}))
    assert study.setups == (load_study(Options(study="cifar10")).setups[2],)
    assert study.name == "cifar10--setup-cifar10-iii"
    assert study.cuts == ("This run covers only the setup cifar10-iii of the study.",)


@pytest.mark.parametrize(("option", "suffix"), [("../a b", "..-a-b"), (2, "2")])
def test_load_study_with_setup_option_gives_valid_directory_name(tmp_path, option, suffix):
    load_study_text(tmp_path, "extends: default\nsetups: [{name: ../a b}, {name: 2}]")
    study = load_study(parse_options({"study": str(tmp_path / "mine.yaml"), "setup": option}))
    assert [setup.name for setup in study.setups] == [str(option)]
    assert study.name == f"mine--setup-{suffix}"


def test_load_study_with_max_train_size_drops_larger_sizes():
    study = load_study(Options(max_train_size=9999))
    assert (study.name, study.setups[0].train_sizes) == ("default--records-9999", (5000,))
    assert study.cuts == ("This run omits the study's training sizes above 9,999.",)


def test_load_study_applies_max_train_size_to_selected_setup_only():
    study = load_study(Options(study="cifar10", setup="cifar10-i", max_train_size=2500))
    assert study.name == "cifar10--setup-cifar10-i"


def test_load_study_is_unchanged_by_options_that_exclude_nothing():
    expected = load_study(Options())
    assert load_study(Options(setup=expected.setups[0].name, max_train_size=10_000)) == expected


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"study": "cifar10", "setup": "CIFAR10-IV"}, "unknown setup .* Did you mean 'cifar10-iv'"),
        ({"max_train_size": 4999}, "max_train_size=4999: .* train on 5,000 records"),
        ({"max_train_size": 0}, "max_train_size: Input should be greater"),
    ],
)
def test_load_study_rejects_invalid_setup_or_max_train_size(config, message):
    with pytest.raises(InputError, match=message):
        load_study(parse_options(config))
