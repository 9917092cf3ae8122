"""Each model's seed, training rows and labels, from the study's seed, the bank and the index."""

import hashlib

import numpy as np

from mia.data.splits import Split
from mia.study.bank import Bank, Distillation


def derive_model_seed(seed: int, bank: Bank, index: int) -> int:
    """Return the seed for the initialisation and batch order of model `index` of `bank`."""
    return int(_create_generator(seed, bank, index, "training").integers(2**63))


def sample_training_rows(seed: int, bank: Bank, index: int, split: Split) -> np.ndarray:
    """Return the rows of `split` that model `index` of `bank` trains on, in random order."""
    if bank.sample in ("reseeded", "leave_out"):
        rows = sample_training_rows(seed, bank.get_sibling("target"), 0, split)
        return np.delete(rows, slice(*bank.left_out)) if bank.left_out else rows
    if bank.sample == "whole_data":
        candidates = np.concatenate([split.audited, split.population])
    else:
        candidates = split.population if bank.sample == "population" else split.audited
    return _create_generator(seed, bank, index, "sample").choice(
        candidates, bank.train_size, replace=False
    )


def compute_soft_labels(logits: np.ndarray, distillation: Distillation, seed: int) -> np.ndarray:
    """Convert a teacher's `logits` (records, classes) to the labels that distilled models learn."""
    if distillation.temperature == 0:
        labels = np.zeros_like(logits)
        labels[np.arange(len(logits)), logits.argmax(axis=1)] = 1
    else:
        labels = logits - logits.max(axis=1, keepdims=True)
        labels /= np.float32(distillation.temperature)
        np.exp(labels, out=labels)
        labels /= labels.sum(axis=1, keepdims=True)
    uniform_draws = np.random.default_rng([seed, distillation.teacher]).random(len(labels))
    labels[uniform_draws < distillation.unlabelled] = 0
    return labels


def _create_generator(seed: int, bank: Bank, index: int, purpose: str) -> np.random.Generator:
    # The recipe and the kind of labels are omitted, so that flipping them is a paired change.
    teacher = bank.distillation.teacher if bank.distillation else None
    name = repr((bank.sample, bank.train_size, teacher, bank.left_out, purpose))
    return np.random.default_rng([seed, index, *hashlib.sha256(name.encode()).digest()[:8]])
