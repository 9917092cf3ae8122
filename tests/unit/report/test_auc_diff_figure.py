"""The plot of the AUC diff is correct when it is used without its table."""

import re

from mia.report.sections.auc_diff import build_auc_diff_figure
from mia.report.setup_results import split_by_setup
from tests.support.synthetic import get_extra_count_results


def test_plot_labels_only_the_row_in_which_d_has_fewer_models():
    svg = build_auc_diff_figure(*split_by_setup(get_extra_count_results())).svg
    assert re.findall(r">([^<>]*\(D:[^<>]*)<", svg) == ["n_models=60 (D: 15 models)"]
