"""The comparison of two result directories."""

import pandas as pd

from mia.results.verify import list_differences


def test_verify_accepts_a_copy_and_rejects_a_reversed_verdict(result_directories):
    assert list_differences(*result_directories) == []
    path = result_directories[1] / "claims.csv"
    path.write_text(path.read_text().replace("supported", "contradicted", 1))
    assert list_differences(*result_directories) == [
        "made-up, p_matches_s, paper, best: supported against contradicted."
    ]


def test_verify_with_shifted_auc_reports_only_that_attack(result_directories):
    metrics = pd.read_csv(result_directories[1] / "metrics.csv", dtype=str)
    metrics["auc"] = metrics.auc.astype(float) - 0.15 * (metrics.attack == "R")
    metrics.to_csv(result_directories[1] / "metrics.csv", index=False)
    actual = list_differences(*result_directories)
    assert any("chance allows" in line for line in actual)
    assert all(", R, " in line for line in actual)


def test_verify_ignores_unresolvable_tpr(result_directories):
    metrics = pd.read_csv(result_directories[1] / "metrics.csv", dtype=str)
    metrics.loc[metrics.attack == "L", "tpr_at_fpr_0.001"] = "1"
    metrics.to_csv(result_directories[1] / "metrics.csv", index=False)
    assert list_differences(*result_directories) == []
