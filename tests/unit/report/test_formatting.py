"""Number formatting and row selection."""

import pytest

from mia.report.formatting import format_number, pivot_rows


@pytest.mark.parametrize(
    ("value", "unsigned", "signed"),
    [
        (0.8306, "0.831", "+0.831"),
        (-0.0234, "−0.023", "−0.023"),
        (0.00032, "0.0003", "+0.0003"),
        (0.0007, "0.0007", "+0.0007"),
        (-0.00001, "−0.00001", "−0.00001"),
        (-1e-17, "0.000", "0.000"),
        (0.0, "0.000", "0.000"),
        (float("nan"), "–", "–"),
    ],
)
def test_format_number_keeps_sign_and_magnitude(value, unsigned, signed):
    assert (format_number(value), format_number(value, signed=True)) == (unsigned, signed)


def test_pivot_rows_orders_rows_by_key_with_none_for_absent_keys():
    rows = [{"attack": "R"}, {"attack": "S"}]
    assert pivot_rows(rows, "attack", "SPR") == [rows[1], None, rows[0]]
