"""Measure the effect of a small population on Attack R under the paper reading.

Run with `python -m benchmarks.population` in a checkout. It trains about 100 small MLPs on the
stand-in. The targets and the audited records stay the same; only the population changes.
"""

import numpy as np
import yaml
from sklearn.metrics import roc_auc_score

from benchmarks.training import RECIPES
from mia.attacks.loss_attacks import fit_attack_r
from mia.attacks.smoothing import ThresholdOptions
from mia.data.datasets import standin
from mia.study.recipe import Recipe
from mia.training.trainer import TrainingConfig, train_models

TRAIN_SIZE, TARGET_COUNT, MODEL_COUNT = 2500, 10, 29
POPULATION_SIZES = (10_000, 50_000, 190_000)
AUDITED_ROWS = np.arange(2 * TRAIN_SIZE)


def train_bank(
    config: TrainingConfig, rows: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Train `count` models with `config` on samples of `rows`.

    Returns their margins and their membership, both (models, audited records).
    """
    generator = np.random.default_rng(len(rows))
    samples = [generator.choice(rows, TRAIN_SIZE, replace=False) for _ in range(count)]
    models = train_models(config, generator.integers(2**63, size=count).tolist(), samples)
    margins = np.stack([model.margins[:, 0] for model in models])
    return margins, np.stack([np.isin(AUDITED_ROWS, sample) for sample in samples])


def main() -> None:
    x, y = standin.generate_records(len(AUDITED_ROWS) + max(POPULATION_SIZES))
    recipe = Recipe(**yaml.safe_load(RECIPES.read_text())["standin-small-mlp"])
    config = TrainingConfig(
        x, y, standin.CLASS_COUNT, x.mean(axis=0), np.ones(x.shape[1]), recipe, AUDITED_ROWS
    )
    targets, is_member = train_bank(config, AUDITED_ROWS, TARGET_COUNT)
    for size in POPULATION_SIZES:
        reference, _ = train_bank(config, len(AUDITED_ROWS) + np.arange(size), MODEL_COUNT)
        alphas = fit_attack_r(targets, reference).compute_alpha("logit", ThresholdOptions())
        auc = np.mean([roc_auc_score(*pair) for pair in zip(is_member, -alphas, strict=True)])
        fpr = np.mean(alphas[~is_member] <= 0.05)
        print(f"Population {size:>7,}: AUC {auc:.3f}, FPR at alpha 0.05 {fpr:.3f}")


if __name__ == "__main__":
    main()
