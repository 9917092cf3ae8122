"""Readers of the model outputs that `mia audit` takes, with one module per format."""

from mia.data.runs.container import Runs
from mia.data.runs.dispatch import read_runs
from mia.data.runs.npz import read_arrays
from mia.data.runs.roles import select_distilled, split_target

__all__ = ["Runs", "read_arrays", "read_runs", "select_distilled", "split_target"]
