"""Each value of a discrepancy has a function, and changes the scores."""

import numpy as np
import pytest

from mia.scoring.options import OPTION_OVERRIDES
from mia.study.discrepancies import load_discrepancies
from tests.support.result_rows import get_best_rows
from tests.support.synthetic import (
    evaluate_synthetic_data,
    make_synthetic_audit_data,
    make_synthetic_design,
)

ENTRIES = load_discrepancies().by_id


@pytest.fixture(scope="module")
def flipped_metrics():
    """Margins so far apart that every scoring step has something to act on."""
    design = make_synthetic_design(
        train_sizes=(200, 300), targets=1, flips=["distilled_sharing", "reference_split"]
    )
    audit_data = make_synthetic_audit_data([design])
    bank = design.get_target_bank(design.readings["paper"])
    audit_data.banks[bank].margins[:, :40] += np.arange(20, 60)[:, None]
    return evaluate_synthetic_data([design], audit_data).tables["metrics"].query("target == 0")


@pytest.mark.parametrize(
    "name",
    [e.id for e in ENTRIES.values() if e.stage == "scoring" or e.role == "toggle"]
    + ["distilled_sharing"],
)
def test_discrepancy_values_give_different_aucs(flipped_metrics, name):
    if name == "smoothing_choice":
        deltas = get_best_rows("shifts").query("discrepancy == @name and metric == 'auc'")
        assert (deltas.groupby("value").delta.agg(np.ptp) > 0).sum() == 5
        return
    rows = flipped_metrics[flipped_metrics[name] != ""].drop_duplicates(
        ["attack", "smoothing", *ENTRIES]
    )
    rest = ["attack", "smoothing", *(other for other in ENTRIES if other != name)]
    aucs = rows.pivot(index=rest, columns=name, values="auc")
    baseline = aucs.pop(make_synthetic_design(train_sizes=200).readings["paper"][name])
    assert len(aucs.columns) >= 1
    for value, column in aucs.items():
        assert (column - baseline).notna().any()
        assert ((column - baseline).abs().max() == 0) == (value == "max_alpha"), value


def test_option_overrides_name_only_catalog_values():
    assert all(value in ENTRIES[name].values for name, value in OPTION_OVERRIDES)
