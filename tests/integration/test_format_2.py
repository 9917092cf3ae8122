"""A result directory of format 2 opens whole."""

import tarfile
from pathlib import Path

from mia.report.citation import compute_content_id
from mia.results.io import read_results


def test_format_2_results_open_with_their_published_content_id(tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "fixtures/format-2/results.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    results = read_results(tmp_path / "audit")
    assert results.facts.format == 2
    assert set(results.tables["metrics"].target) == {0, 1}
    assert results.tables["metrics"]["tpr_at_fpr_0.25"].notna().all()
    assert compute_content_id(results) == "9ac20f39734e"
