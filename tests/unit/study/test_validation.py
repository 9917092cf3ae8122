"""Study files and `--config` values that YAML or Snakemake would misread."""

import re
import sys
from pathlib import Path

import pytest
from snakemake.cli import parse_config

from mia.errors import InputError
from mia.study.loader import MAX_EXTENDS_DEPTH, Options, load_study, parse_options


@pytest.fixture
def load_text(tmp_path):
    def load_text(text, base="default"):
        (tmp_path / "study.yaml").write_text(f"extends: {base}\n{text}\n")
        return load_study(Options(study=str(tmp_path / "study.yaml")))

    return load_text


@pytest.fixture
def parse_arguments(monkeypatch):
    def parse_arguments(*arguments):
        monkeypatch.setattr(sys, "argv", ["snakemake", "--config", *arguments])
        return parse_options(parse_config(arguments))

    return parse_arguments


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("targets: 3\nseed: 1\ntargets: 4", "line 4: the key 'targets' is repeated from line 2"),
        ("recipe: {epochs: 2}\n'recipe': {momentum: 0}", "the key 'recipe' is repeated"),
        ("setups: [{name: a, recipe: {epochs: 2, epochs: 3}}]", "the key 'epochs' is repeated"),
        ("train_sizes: [12,500]", "line 2: train_sizes: 12,500 could be one number"),
        ("train_sizes: [900, 2,500]", "Write 2500 without"),
        ("train_sizes: [100,000]", "Write 100000 without"),
        ("n_models: [2,500, 29]", "Write 2500 without"),
        ("train_sizes: 12,500", "write 12,500 as a whole number"),
        ("train_sizes: [10.000]", "write 10.000 as a whole number"),
        ("data: {records: 20.000}", "write 20.000 as a whole number"),
        ("recipe: {optimiser: adam}", "would inherit learning_rate 1.0, which was chosen for sgd"),
        ("recipe: {extends: cifar10-wrn, optimiser: sgd}", "0.001, which was chosen for adam"),
        ("setups: [{name: a, recipe: {optimiser: adam}}]", "Set learning_rate too"),
        ("recipe: {epochs: 1e9}", "epochs is 1,000,000,000, above the limit of 100,000"),
        ("recipe: {epochs: 9000}\ntrain_sizes: 1000000", "above the limit of 1,000 for"),
        ("reseeded: 1000000000", "reseeded: Input should be less than or equal to 100000"),
        ("leave_out: {models: 1e9}", "models: Input should be less than or equal to 100000"),
        ("data: {records: 1e12}", "records: Input should be less than or equal to 1000000000"),
        (f"n_models: {list(range(2, 99))}", "at most 50 items"),
        ("recipe: {clip_norm: yes}", "clip_norm: must be a number"),
        ("recipe: {epochs: 1:30}", "valid integer"),
        ("data: [1]", "'data' must be one path"),
        ("data:", "'data' must be one path"),
        ("data: {path: [a.csv, b.csv]}", "'data' must be one path"),
        ("data: {name: mnist}\nsetups: [1]", "'setups' must be a list"),
        ("recipe: [1]", "recipe: Input should be a valid dictionary"),
        ("seed: 2027-13-45", "cannot be read as YAML"),
        ("train_sizes: []", "at least 1 item"),
        ("train_sizes:", "at least 1 item"),
    ],
)
def test_load_study_rejects_ambiguous_or_invalid_value(load_text, text, message):
    with pytest.raises(InputError, match=rf"study\.yaml.*{re.escape(message)}"):
        load_text(text)


def test_load_study_rejects_malformed_base(load_text, tmp_path):
    (tmp_path / "base.yaml").write_text("data: [1]")
    with pytest.raises(InputError, match=r"base\.yaml: 'data' must be one path"):
        load_text("data: {name: mnist}", base="base.yaml")
    with pytest.raises(InputError, match="'extends' must be one study's name"):
        load_text("", base="[default, quick]")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[12, 500]", (12, 500)),
        ("[250,500]", (250, 500)),
        ("[1000,1500]", (1000, 1500)),
        ("[12_500, 1e4, 0750]", (12_500, 10_000, 750)),
    ],
)
def test_load_study_reads_unambiguous_train_sizes(load_text, text, expected):
    assert load_text(f"leave_out: null\ntrain_sizes: {text}").setups[0].train_sizes == expected


def test_load_study_supports_anchors_and_merge_keys(load_text):
    study = load_text(
        "setups:\n- &first {name: a, targets: 2, n_models: [15,999]}\n- {<<: *first, name: b}"
    )
    settings = [(setup.name, setup.targets, setup.n_models) for setup in study.setups]
    assert settings == [("a", 2, (15, 999)), ("b", 2, (15, 999))]


def test_load_study_keeps_names_as_text(load_text, tmp_path):
    study = load_text("title: 1.10\ndata: {path: 2027_01_08, label: no, drop_columns: [007, on]}")
    assert (study.title, study.data.path) == ("1.10", tmp_path / "2027_01_08")
    assert (study.data.label, study.data.drop_columns) == ("no", ("007", "on"))


def test_load_study_accepts_optimiser_with_its_learning_rate(load_text):
    recipe = load_text("recipe: {optimiser: adam, learning_rate: 1e-3}").setups[0].recipe
    assert (recipe.optimiser, recipe.learning_rate) == ("adam", 0.001)
    assert load_text("recipe: {optimiser: sgd}").setups[0].recipe.learning_rate == 1


def test_load_study_limits_extends_depth(load_text, tmp_path):
    for depth in range(1, MAX_EXTENDS_DEPTH + 1):
        base = f"{depth - 1}.yaml" if depth > 1 else "default"
        (tmp_path / f"{depth}.yaml").write_text(f"extends: {base}\nseed: {depth}")
    assert load_text("", base=f"{MAX_EXTENDS_DEPTH - 1}.yaml").seed == MAX_EXTENDS_DEPTH - 1
    with pytest.raises(InputError, match=r"study\.yaml: 'extends' is nested deeper than the limit"):
        load_text("", base=f"{MAX_EXTENDS_DEPTH}.yaml")


@pytest.mark.parametrize("text", ["targets: 0", "train_sizes: [3]"])
def test_load_study_reports_single_error_for_invalid_setup(load_text, text):
    with pytest.raises(InputError, match=r"greater than or equal to \d+, but is \d$") as error:
        load_text(text)
    assert "Tuple" not in str(error.value)


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("out=2027_01_08", "Write out=./2027_01_08"),
        ("out=1.10", "Write out=./1.10"),
        ("out=True", "Write out=./True"),
        ("data=007", "Write data=./007"),
        ("study=1e3", "Write study=./1e3"),
        ("out=run #2", "the YAML value 'run'"),
        ("out=[final]", "the YAML value ['final']"),
        ("out=", "out is empty"),
    ],
)
def test_parse_options_rejects_path_changed_by_snakemake(parse_arguments, argument, message):
    with pytest.raises(InputError, match=re.escape(message)):
        parse_arguments(argument)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("./2027_01_08", Path("2027_01_08")),
        ("2027-01-08", Path("2027-01-08")),
        (' "run #2" ', Path("run #2")),
        ("~/results", Path.home() / "results"),
    ],
)
def test_parse_options_keeps_output_directory(parse_arguments, text, expected):
    assert parse_arguments(f"out={text}").out == expected
