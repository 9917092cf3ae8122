"""The table `accuracies`: each group of banks' accuracy, and its count of failed models."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mia.analysis.calculator import MetricCalculator
from mia.analysis.rows import Row
from mia.statistics.learning import Accuracies, find_models_at_chance, find_outliers
from mia.study.bank import Bank
from mia.study.discrepancies import get_affecting_discrepancies, load_discrepancies


@dataclass(frozen=True)
class BankGroup:
    """The banks of one kind, flip and training size, with the targets that they serve."""

    label: str
    # The single flip that needs these banks; "" for the banks of the readings and the grid.
    flip: str
    train_size: int
    is_distilled: bool
    accuracies: Accuracies
    target_accuracies: Accuracies

    @property
    def is_target(self) -> bool:
        return self.label == "target"

    @property
    def is_at_chance(self) -> np.ndarray:
        """bool, (models,). If the targets are at chance, that is reported for them alone."""
        if self.is_target and self.accuracies.is_mostly_at_chance:
            return self.accuracies.is_at_chance
        return find_models_at_chance(self.accuracies, self.target_accuracies)

    @property
    def is_failed(self) -> np.ndarray:
        """bool, (models,): at chance, or far from the targets' test accuracy."""
        return self.is_at_chance | find_outliers(
            self.accuracies, self.target_accuracies, is_distilled=self.is_distilled
        )


def group_banks(calculator: MetricCalculator) -> Iterator[BankGroup]:
    """Yield the loaded banks of `calculator` that have accuracies, grouped as reported."""
    accuracies, flips = calculator.banks.accuracies, _map_banks_to_flips(calculator)
    groups: dict[tuple[str, str, Bank], list[Bank]] = defaultdict(list)
    for bank in accuracies:
        flip = flips.get(bank) or flips.get(bank.get_sibling("target"), "")
        groups[bank.label, flip, bank.get_sibling("target")].append(bank)
    for (label, flip, target_bank), banks in groups.items():
        combined = Accuracies.concatenate_models([accuracies[bank] for bank in banks])
        is_distilled = banks[0].distillation is not None
        # An audit may have logits for its distilled models and only losses for its target.
        target_accuracies = accuracies.get(target_bank, combined)
        yield BankGroup(
            label, flip, target_bank.train_size, is_distilled, combined, target_accuracies
        )


def compute_accuracy_rows(calculator: MetricCalculator) -> Iterator[Row]:
    """Yield the rows of `accuracies` for the setup of `calculator`."""
    for group in group_banks(calculator):
        yield {
            "bank": group.label,
            "variant": group.flip,
            "train_size": group.train_size,
            "models": len(group.accuracies.test),
            "train_accuracy": group.accuracies.train.mean(),
            "test_accuracy": group.accuracies.test.mean(),
            "failed": group.is_failed.sum(),
        }


def _map_banks_to_flips(calculator: MetricCalculator) -> dict[Bank, str]:
    """Return the flip that each bank is trained for; "" for the readings and the grid."""
    flips: dict[Bank, str] = {}
    training_flips = load_discrepancies().list_training_flips(calculator.design.readings["paper"])
    for run in calculator.scores.runs.values():
        name = " ".join(
            f"{key}={value}"
            for key, value in training_flips
            if run.variant[key] == value and key in get_affecting_discrepancies(run.attack)
        )
        for bank in (run.target_bank, *(model_slice.bank for model_slice in run.model_slices)):
            flips[bank] = min(flips.get(bank, name), name, key=len)
    return flips
