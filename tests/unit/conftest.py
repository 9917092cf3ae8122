"""Synthetic results that the tests of several units read."""

import pytest

from tests.support.synthetic import (
    evaluate_synthetic_data,
    make_synthetic_audit_data,
    make_synthetic_design,
)


@pytest.fixture(scope="session")
def small_study():
    """The design, the audit data and the results of a study in which D has two of four targets."""
    design = make_synthetic_design(
        train_sizes=300, n_models=(60, 29), targets=4, distilled_targets=2
    )
    audit_data = make_synthetic_audit_data([design])
    return design, audit_data, evaluate_synthetic_data([design], audit_data)
