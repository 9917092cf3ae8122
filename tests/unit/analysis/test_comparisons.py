"""A user-defined attack's rows in the result tables."""

import numpy as np
import pytest
from scipy.stats import norm
from sklearn.metrics import roc_auc_score

import mia
from mia.analysis.comparisons import BASELINES

GENERATOR = np.random.default_rng(0)
KEEP = GENERATOR.random((31, 400)) < 0.5
MARGINS = GENERATOR.normal(0, 2, 400) + KEEP + GENERATOR.normal(size=KEEP.shape)


def score_calibrated(*, target_margins, reference_margins, reference_mask, **unused):
    return reference_margins.mean(axis=0, where=reference_mask) - target_margins


@pytest.fixture(scope="module")
def results():
    attacks = {"mine": score_calibrated, "inverted": lambda **inputs: -score_calibrated(**inputs)}
    with pytest.warns(UserWarning, match="check their sign"):
        return mia.audit_arrays(keep=KEEP, losses=np.logaddexp(0, -MARGINS), attacks=attacks)


def compute_wins(scores):
    """Return (members, non-members): 1 where the member has the lower score, 0.5 for a tie."""
    return (np.sign(scores[~KEEP[-1]] - scores[KEEP[-1], None]) + 1) / 2


@pytest.mark.parametrize("baseline", ["R", "lira_online", "lira_offline_fixed"])
def test_comparison_of_aucs_equals_paired_delong_test(results, baseline):
    first, second = (results.records()[f"{name}_paper"].to_numpy() for name in ("mine", baseline))
    wins = compute_wins(first) - compute_wins(second)
    variance = sum(wins.mean(axis=axis).var() / wins.shape[1 - axis] for axis in (0, 1))
    rows = results.tables["comparisons"].query("reading == 'paper' and attack == 'mine'")
    (row,) = rows.query("baseline == @baseline and metric == 'auc'").itertuples()
    assert row.delta == pytest.approx(wins.mean(), abs=1e-8)
    assert row.baseline_estimate == pytest.approx(roc_auc_score(KEEP[-1], -second), abs=1e-8)
    assert row.high - row.delta == pytest.approx(norm.ppf(0.975) * np.sqrt(variance), abs=2e-8)


def test_comparisons_cover_each_scored_baseline_and_mark_unresolvable_levels(results):
    table = results.tables["comparisons"]
    assert set(table.attack) == {"mine", "inverted"}
    assert set(table.baseline) == set(BASELINES) - {"D"}
    assert set(table.query("remark == 'not resolvable'").metric) == {"tpr_at_fpr_0.001"}


@pytest.mark.parametrize("name", ["metrics", "summary", "shifts", "grid_attacks", "roc"])
def test_user_attack_has_rows_in_each_attack_table(results, name):
    assert "mine" in set(results.tables[name].attack)


def test_inverted_user_attack_gets_a_warning_and_voids_nothing(results):
    (note,) = (note for note in results.facts.notes if note.kind in ("invalid", "warning"))
    assert (note.kind, note.text.split()[:3]) == ("warning", ["The", "attack", "inverted"])
