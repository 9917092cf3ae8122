"""Writing and reading of result directories."""

import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from mia.errors import InputError
from mia.results.io import read_results
from tests.support.result_rows import get_single_row
from tests.support.synthetic import get_synthetic_results


def test_read_results_after_write_returns_equal_results(result_directories):
    stored, results = read_results(result_directories[0]), get_synthetic_results()
    assert stored.facts == results.facts
    for name, table in results.tables.items():
        pd.testing.assert_frame_equal(stored.tables[name], table)
    records = stored.records(target=2)
    row = get_single_row(results.tables["metrics"], attack="rmia", reading="code", target=2)
    assert roc_auc_score(records.member, -records.rmia_code) == pytest.approx(row.auc)


def test_read_results_with_newer_format_or_missing_table_raises(result_directories):
    facts = result_directories[0] / "results.json"
    facts.write_text(facts.read_text().replace('"format": 2', '"format": 3', 1))
    with pytest.raises(InputError, match="needs a newer release"):
        read_results(result_directories[0])
    (result_directories[1] / "claims.csv").unlink()
    with pytest.raises(InputError, match=r"claims\.csv"):
        read_results(result_directories[1])
