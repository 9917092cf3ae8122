import numpy as np
import pytest

from mia.errors import InputError
from mia.study.levels import MAX_LEVEL_COUNT, parse_levels
from mia.study.loader import Options, load_study


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (None, ()),
        (0.05, (0.05,)),
        ("0.7%", (0.007,)),
        (["1 %", 0.01, "1e-4"], (0.0001, 0.01)),
        (np.array([0.2, 0.1], np.float32), (0.1, 0.2)),
    ],
)
def test_parse_levels_returns_distinct_ascending_fractions(values, expected):
    assert parse_levels(values, "alphas") == expected


@pytest.mark.parametrize("value", [0, 1, 5, -0.1, "100%", "0,01", "nan", True, None, [0.1], ""])
def test_parse_levels_refuses_value_outside_open_unit_interval(value):
    with pytest.raises(InputError, match="--fpr: expected a number strictly between 0 and 1"):
        parse_levels([value], "--fpr")


def test_parse_levels_refuses_count_above_limit():
    assert len(parse_levels(np.linspace(0.1, 0.9, MAX_LEVEL_COUNT), "fprs")) == MAX_LEVEL_COUNT
    with pytest.raises(InputError, match="21 levels, above the limit of 20"):
        parse_levels(np.linspace(0.1, 0.9, MAX_LEVEL_COUNT + 1), "fprs")


def test_load_study_reads_levels_and_names_invalid_key(tmp_path):
    path = tmp_path / "study.yaml"
    path.write_text("extends: quick\nalphas: [3%, 1e-4]\nfprs: 0.25\n")
    study = load_study(Options(study=str(path)))
    assert (study.alphas, study.fprs) == ((0.0001, 0.03), (0.25,))

    path.write_text("extends: quick\nfprs: [1]\n")
    with pytest.raises(InputError, match=r"study\.yaml: fprs: expected a number"):
        load_study(Options(study=str(path)))
