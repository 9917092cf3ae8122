"""The training records, seeds and soft labels of each bank."""

import numpy as np
import pytest

from mia.banks.sampling import compute_soft_labels, derive_model_seed, sample_training_rows
from mia.data.splits import split_records
from mia.study.bank import Distillation
from mia.study.planning import count_required_models
from tests.support.synthetic import make_synthetic_design


def test_sample_training_rows_follows_sample_kind_of_each_bank():
    design = make_synthetic_design(flips="reference_split", leave_out={"members": 25}, reseeded=2)
    split = split_records(5000, 1000, seed=3)
    assert len({*split.audited, *split.held_out, *split.population}) == 5000
    target_rows = set(
        sample_training_rows(3, design.get_target_bank(design.readings["paper"]), 0, split)
    )
    left_out = []
    for bank in count_required_models([design]):
        rows, next_rows = (set(sample_training_rows(3, bank, index, split)) for index in (0, 1))
        audited = len(rows & set(split.audited))
        assert not rows & set(split.held_out)
        assert derive_model_seed(3, bank, 0) not in (
            derive_model_seed(3, bank, 1),
            derive_model_seed(4, bank, 0),
        )
        if bank.sample in ("reseeded", "leave_out"):
            assert rows == next_rows <= target_rows
            left_out += target_rows - rows
        else:
            assert rows != next_rows and len(rows) == 1000
            expected = {"population": 0, "whole_data": 500}.get(bank.sample, 1000)
            assert audited == pytest.approx(expected, rel=0.15)
    assert len(left_out) == len(set(left_out)) == 25


def test_compute_soft_labels_applies_temperature_and_unlabelled_fraction():
    logits = np.tile(np.log([1, 16], dtype=np.float32), (5000, 1))

    def compute_labels(**settings):
        return compute_soft_labels(logits, Distillation(teacher=0, **settings), seed=0)

    assert compute_labels()[0] == pytest.approx([1 / 17, 16 / 17])
    assert compute_labels(temperature=4)[0] == pytest.approx([1 / 3, 2 / 3])
    assert compute_labels(temperature=0)[0].tolist() == [0, 1]
    assert compute_labels(unlabelled=0.1).sum(axis=1).mean() == pytest.approx(0.9, abs=0.02)
