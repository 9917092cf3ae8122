"""Audits of several targets, each against the other models."""

import numpy as np
import pandas as pd
import pytest

import mia
from mia import audit
from mia.data.runs import read_arrays
from mia.data.runs.roles import find_teacher, split_targets

GENERATOR = np.random.default_rng(0)
# Balanced masks, on which the mask corrections apply. Model 1 is the complement of model 0.
KEEP = GENERATOR.random((18, 200)).argsort(axis=0) < 9
KEEP = np.concatenate([[np.arange(200) % 2 == 0, np.arange(200) % 2 == 1], KEEP])
LOSSES = np.logaddexp(0, -GENERATOR.normal(size=KEEP.shape) - 2 * KEEP)
ARRAYS = {"keep": KEEP, "losses": LOSSES, "labels": np.arange(200) % 3}
DISTILLED = {"keep": KEEP[2:8], "losses": GENERATOR.exponential(size=(6, 200))}


def get_target_rows(results, target):
    metrics = results.tables["metrics"]
    # These describe the whole audit: its median training size and its largest reference count.
    rows = metrics[metrics.target == target].drop(columns=["train_size", "n_models", "models"])
    return rows.drop(columns="target").reset_index(drop=True)


def test_each_target_has_rows_of_its_single_target_audit():
    results = mia.audit_arrays(**ARRAYS, target=[1, -1], distilled=DISTILLED)
    first = mia.audit_arrays(**ARRAYS, target=1)
    teacher = mia.audit_arrays(**ARRAYS, distilled=DISTILLED)
    for index, expected in enumerate([first, teacher]):
        pd.testing.assert_frame_equal(get_target_rows(results, index), get_target_rows(expected, 0))
        columns = ["member", "lira_online_code", "rmia_paper"]
        pd.testing.assert_frame_equal(results.records(index)[columns], expected.records()[columns])
    assert results.records(0).D_paper.isna().all() and results.records(1).D_paper.notna().any()


def test_audit_of_all_targets_limits_grid_but_not_readings(monkeypatch):
    monkeypatch.setattr(audit, "GRID_RECORD_LIMIT", 0)
    arrays = {"keep": KEEP[:7], "losses": LOSSES[:7]}
    results = mia.audit_arrays(**arrays, target="all")
    metrics = results.tables["metrics"].query("attack == 'R'")
    assert set(metrics.target[metrics.reading != ""]) == set(range(7))
    assert set(metrics.target[metrics.reading == ""]) == {0, 1, 2}
    notes = " ".join(note.text for note in results.facts.notes)
    assert "with 5 to 6 of the other models" in notes and "covers 3 of them (0, 1, 2)" in notes
    assert "D has" not in notes


def test_audit_of_several_targets_is_invariant_to_thread_count(monkeypatch):
    results = []
    for thread_count in (1, 4):
        monkeypatch.setattr(audit.os, "cpu_count", lambda count=thread_count: count)
        results.append(mia.audit_arrays(keep=KEEP[:7], losses=LOSSES[:7], target=[0, 2, 3]))
    for name, table in results[0].tables.items():
        pd.testing.assert_frame_equal(results[1].tables[name], table, check_exact=True)
    np.testing.assert_equal(results[0].scores, results[1].scores)


@pytest.mark.parametrize(
    ("selection", "expected"),
    [("all", [0, 2, 3]), (["all"], [0, 2, 3]), ([3, "0", -1], [3, 0]), (np.arange(2, 4), [2, 3])],
)
def test_split_targets_selects_distinct_auditable_models(selection, expected):
    runs = read_arrays({"keep": KEEP[:4] & (np.arange(4) != 1)[:, None], "losses": LOSSES[:4]})
    assert [roles.target for roles in split_targets(runs, selection)] == expected
    with pytest.raises(mia.InputError, match="target is empty"):
        split_targets(runs, [])


def test_find_teacher_prefers_copy_and_refuses_to_guess():
    runs, distilled = read_arrays(ARRAYS), read_arrays(DISTILLED)
    with_copy = read_arrays(DISTILLED | {"losses": [LOSSES[3], *DISTILLED["losses"][1:]]})
    assert find_teacher(with_copy, runs, range(20)) == 3
    assert find_teacher(distilled, runs, range(20)) == 19
    with pytest.raises(mia.InputError, match="which of the 2 targets"):
        find_teacher(distilled, runs, [0, 3])
