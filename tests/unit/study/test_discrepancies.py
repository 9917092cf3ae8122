"""The catalog of discrepancies."""

import pytest

from mia.errors import InputError
from mia.study.attack_specs import ATTACK_SPECS, AttackSpec
from mia.study.discrepancies import Discrepancy, get_affecting_discrepancies, load_discrepancies
from mia.study.validation import validate_settings


def test_discrepancy_rejects_reading_with_unknown_value():
    entry = load_discrepancies().by_id["loss"].model_dump()
    with pytest.raises(InputError, match="unknown value 'hinge'"):
        validate_settings(
            Discrepancy, entry | {"readings": {"paper": "hinge", "code": "exp_neg_p"}}, ""
        )


def test_get_permalink_resolves_relative_and_absolute_paths():
    catalog = load_discrepancies()
    assert catalog.get_permalink("plot.py:86-97").endswith("/2022_enhanced_mia/plot.py#L86-L97")
    assert catalog.get_permalink("/a/b.py:3").endswith(f"/blob/{catalog.commit}/a/b.py#L3")


def test_get_affecting_discrepancies_matches_catalog_for_listed_attacks():
    catalog = load_discrepancies()
    for attack in catalog.by_id["train_size"].attacks:
        expected = {entry.id for entry in catalog.discrepancies if attack in entry.attacks}
        assert set(get_affecting_discrepancies(attack)) == expected - {"smoothing_choice"}


@pytest.mark.parametrize(
    ("bank_kind", "bank_discrepancies"),
    [("target", []), ("keep_mask", ["n_models"]), ("reference", ["n_models", "reference_split"])],
)
def test_get_affecting_discrepancies_follows_bank_kind_of_unlisted_attack(
    monkeypatch, bank_kind, bank_discrepancies
):
    # The name is unique per case, because the function is cached.
    name = f"unlisted_{bank_kind}"
    monkeypatch.setitem(ATTACK_SPECS, name, AttackSpec(name, name, bank_kind, ()))
    expected = {"train_size", "recipe", "inference_mode", "clipping", "adam_epsilon"}
    assert set(get_affecting_discrepancies(name)) == {*expected, *bank_discrepancies}
