"""Audit data without training: margins sampled from a simple model of memorisation."""

import zlib
from functools import cache

import numpy as np

from mia.audit_data import AuditData, AuditRecords, ModelOutputs
from mia.banks.sampling import sample_training_rows
from mia.data.splits import select_population_per_class, split_records
from mia.results.evaluate import evaluate_designs
from mia.results.schema import DatasetMetadata
from mia.study.planning import build_design, count_required_models
from mia.study.recipe import Recipe
from mia.study.settings import EquivalenceMargins, Setup

RECIPE = Recipe(model="small_mlp", learning_rate=1, batch_size=64, epochs=1)


def make_synthetic_design(**settings):
    defaults = {"name": "made-up", "recipe": RECIPE, "train_sizes": 1000, "n_models": (29, 15)}
    setup = Setup.model_validate(defaults | {"targets": 3} | settings)
    return build_design(setup, images=False, batch_norm=False)


def make_synthetic_audit_data(designs, seed=0):
    """A margin sums a record effect, a gain if trained on, a training set effect, and noise.

    Distilled, reseeded and leave-out models inherit a target's training set effect, which D and L
    exploit.
    """
    banks = count_required_models(designs)
    record_count = 5 * max(bank.train_size for bank in banks)
    generator = np.random.default_rng(seed)
    labels, record_effect = (
        generator.integers(5, size=record_count),
        2 + 2 * generator.standard_normal(record_count),
    )
    gain = np.log1p(np.exp(3 - record_effect / 2)) * generator.uniform(0.3, 1, record_count)

    def sample_noise(*name):
        return np.random.default_rng([seed, zlib.crc32(repr(name).encode())]).normal(
            size=record_count
        )

    def simulate_model(bank, index, split):
        is_trained = np.isin(
            np.arange(record_count), sample_training_rows(seed, bank, index, split)
        )
        source = bank.sample, index
        if bank.distillation or bank.sample in ("reseeded", "leave_out"):
            source = "target", bank.distillation.teacher if bank.distillation else 0
        dataset_effect, model_noise = (
            sample_noise(bank.train_size, *source),
            sample_noise(bank, index),
        )
        if bank.distillation:
            dataset_effect = 0.8 * dataset_effect + 0.6 * sample_noise("quirk", bank, index)
        strength = 30 / np.sqrt(bank.train_size) * (0.5 if bank.recipe.clip_norm else 1)
        return (
            record_effect + is_trained * gain * strength + dataset_effect + 0.7 * model_noise
        ).astype(np.float32), is_trained

    models, pools = {}, {}
    for bank, count in banks.items():
        split = split_records(record_count, bank.train_size, seed)
        margins, is_trained = map(
            np.array, zip(*(simulate_model(bank, i, split) for i in range(count)), strict=True)
        )
        is_correct = margins > 0
        models[bank] = ModelOutputs(
            margins[:, split.audited, None],
            is_trained[:, split.audited],
            margins[:, split.held_out],
            margins if bank.sample == "target" else None,
            is_correct.mean(axis=1, where=is_trained),
            is_correct.mean(axis=1, where=~is_trained),
        )
        rows = select_population_per_class(split, labels, designs[0].p_per_class)
        population = {designs[0].p_per_class: (rows, labels[rows])}
        pools[bank.train_size] = AuditRecords(
            split.audited, labels[split.audited], labels[split.held_out], population
        )
    return AuditData(models, pools)


def evaluate_synthetic_data(designs, audit_data, **levels):
    data = DatasetMetadata(title="Made-up margins", stand_in=True, records=7500, digest="0" * 64)
    metadata = {"kind": "study", "name": "made-up", "title": "A made-up study", "data": data}
    return evaluate_designs(
        designs,
        audit_data,
        margins=EquivalenceMargins(),
        notes=[],
        seed=0,
        precision="float32",
        **levels,
        **metadata,
    )


@cache
def get_extra_count_results():
    """Results in which S and R have a flip to 60 models, and all else has 15."""
    design = make_synthetic_design(
        paper="purchase100-ii", train_sizes=500, n_models=15, reference_models=60
    )
    return evaluate_synthetic_data([design], make_synthetic_audit_data([design]))


@cache
def get_synthetic_results():
    design = make_synthetic_design(
        paper="purchase100-ii",
        train_sizes=(1000, 1500),
        leave_out={"members": 200, "group": 20, "models": 10},
        reseeded=10,
    )
    return evaluate_synthetic_data([design], make_synthetic_audit_data([design]))
