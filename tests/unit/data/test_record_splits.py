"""The split into audited, held-out and population records."""

import numpy as np
import pytest

from mia.data.splits import check_train_size, select_population_per_class, split_records
from mia.errors import InputError


def test_select_population_per_class_excludes_audited_records():
    split, labels = split_records(1000, 100, 0), (np.arange(1000) < 50).astype(int)
    rows = select_population_per_class(split, labels, 300)
    assert np.bincount(labels[rows]).tolist() == [300, 50 - labels[split.audited].sum()]


def test_check_train_size_reports_maximum_size_on_small_dataset():
    with pytest.raises(InputError, match="at most 1,431"):
        check_train_size(5010, 5000, population=True)
    split = split_records(5010, 1431, 0)
    assert len(split.population) >= 1431
