"""Train consecutive models of a bank, and arrange their outputs as the arrays of shards."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from mia.banks.evaluation_rows import get_evaluation_rows
from mia.banks.sampling import derive_model_seed, sample_training_rows
from mia.banks.store import LOGITS, BankKey
from mia.data.cache import Dataset
from mia.data.labels import compute_balanced_accuracy
from mia.data.splits import Split, split_records
from mia.study.bank import Bank
from mia.training.config import TrainedModel, TrainingConfig
from mia.training.trainer import train_models


def build_training_config(
    bank: Bank, dataset: Dataset, evaluation_rows: np.ndarray, **options: Any
) -> TrainingConfig:
    """Return the configuration for `bank` on `dataset`. `options` are its remaining fields."""
    assert bank.recipe
    scaling = dataset.get_scaling(bank.recipe.input_scaling)
    data = dataset.x, dataset.y, dataset.info.classes
    return TrainingConfig(*data, *scaling, bank.recipe, evaluation_rows, bank.views, **options)


def train_shards(
    key: BankKey, indices: range, dataset: Dataset, soft_labels: np.ndarray | None, device: str
) -> Iterator[dict[str, np.ndarray]]:
    """Yield one shard for the models `indices`, or one per target, whose logits are large.

    `soft_labels` is (records, classes) for a distilled bank, and otherwise None.
    """
    bank, split = key.bank, split_records(len(dataset.y), key.bank.train_size, key.seed)
    is_target = bank.sample == "target"
    config = build_training_config(
        bank,
        dataset,
        get_evaluation_rows(bank, split),
        soft_labels=soft_labels,
        keep_logits=is_target,
        # A training function gets NumPy arrays, and chooses its own device.
        device="cpu" if bank.recipe and bank.recipe.training_function else device,
        precision=key.precision,
    )
    seeds = [derive_model_seed(key.seed, bank, index) for index in indices]
    samples = [sample_training_rows(key.seed, bank, index, split) for index in indices]
    pairs = zip(train_models(config, seeds, samples), samples, strict=True)
    models = (_build_model_arrays(config, split, model, sample) for model, sample in pairs)
    records = {"rows": split.audited.astype(np.uint32), "labels": dataset.y[split.audited]}
    for group in ([model] for model in models) if is_target else [list(models)]:
        yield {name: np.stack([model[name] for model in group]) for name in group[0]} | records


def _build_model_arrays(
    config: TrainingConfig, split: Split, model: TrainedModel, sample: np.ndarray
) -> dict[str, np.ndarray]:
    """Return a shard's arrays, without the model axis, for `model`, trained on rows `sample`."""
    is_member = np.zeros(len(config.y), bool)
    is_member[sample] = True
    is_test = ~is_member[config.evaluation_rows]
    correct, labels = model.correct[is_test], config.y[config.evaluation_rows[is_test]]
    arrays = {
        "keep": is_member[split.audited],
        "train_accuracy": np.array(model.train_accuracy),
        "test_accuracy": correct.mean(),
        "balanced_accuracy": np.array(compute_balanced_accuracy(correct, labels)),
    }
    if model.logits is not None:
        return arrays | {
            "margins": model.margins[split.audited],
            "held_out": model.margins[split.held_out, 0],
            "everywhere": model.margins[:, 0],
            LOGITS: model.logits,
        }
    audited, held_out = np.split(model.margins, [len(split.audited)])
    return arrays | {"margins": audited} | ({"held_out": held_out[:, 0]} if len(held_out) else {})
