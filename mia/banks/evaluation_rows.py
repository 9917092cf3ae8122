"""The records on which the models of a bank are evaluated."""

import numpy as np

from mia.data.splits import Split
from mia.study.bank import Bank


def get_evaluation_rows(bank: Bank, split: Split) -> np.ndarray:
    """Return all rows for a target; else the audited rows, and the held-out rows if needed."""
    if bank.sample == "target":
        return np.arange(len(split.audited) + len(split.held_out) + len(split.population))
    if bank.distillation or bank.sample not in ("population", "keep_mask", "reseeded"):
        return split.audited
    return np.concatenate([split.audited, split.held_out])
