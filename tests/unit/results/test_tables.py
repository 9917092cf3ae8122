"""The validation of rows against the schema."""

import pytest

from mia.results.tables import build_table
from tests.support.synthetic import get_synthetic_results


@pytest.mark.parametrize(
    ("columns", "message"),
    [({"delta": 0.5, "detla": 0.5}, r"unknown columns \['detla'\]"), ({}, r"lacks \['delta'\]")],
)
def test_build_table_with_misspelt_or_missing_column_raises(columns, message):
    row = {"setup": "a", "reading": "paper", "attack": "R", "step": "record", "low": 0, "high": 1}
    facts = get_synthetic_results().facts
    assert build_table("split_steps", [row | {"delta": 0.5}], facts).delta[0] == 0.5
    with pytest.raises(ValueError, match=message):
        build_table("split_steps", [row | columns], facts)
