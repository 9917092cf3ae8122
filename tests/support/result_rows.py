"""Selection of rows from result tables."""

import pandas as pd

from tests.support.synthetic import get_synthetic_results


def get_best_rows(name, results=None):
    table = (results or get_synthetic_results()).tables[name]
    return table[table.smoothing == "best"] if "smoothing" in table else table


def get_single_row(table, **values):
    (row,) = table[(table[list(values)] == pd.Series(values)).all(axis=1)].itertuples()
    return row
