"""A study resolved against its data, its code and the device: its banks, cache keys and jobs."""

from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mia.banks.store import BankKey, BankStore
from mia.data import cache
from mia.data.cache import PLACEHOLDER_DIGEST, DataInfo, Dataset
from mia.data.datasets.registry import DATASETS
from mia.files import hash_json
from mia.study.design import ExperimentDesign
from mia.study.loader import Options
from mia.study.planning import build_design, count_required_models
from mia.study.recipe import BUILT_IN_MODELS, Recipe
from mia.study.settings import Study
from mia.study.validation import Settings
from mia.workflow.paths import BANKS_DIRECTORY, DATA_DIRECTORY, RESULTS_DIRECTORY

STORE = BankStore(BANKS_DIRECTORY)


class Probe(Settings):
    """The result of `probe_recipe`. `flops` counts the forward pass of one record."""

    flops: int
    parameters: int
    batch_norm: bool
    fingerprint: str
    # The measured training time of a `training_function`, whose operations cannot be counted.
    seconds_per_record: float | None = None


class ShardSpec(NamedTuple):
    """Models `start` to `stop` (exclusive) of the bank at `bank_index` in `Plan.banks`."""

    bank_index: int
    start: int
    stop: int
    estimated_seconds: float


class Job(Settings):
    """One job of the rule `train`. `teacher_jobs` names the jobs that it depends on."""

    shards: tuple[ShardSpec, ...]
    teacher_jobs: tuple[str, ...] = ()


class Plan(Settings):
    """Everything that the jobs of one study need.

    In a draft, `data.digest` is a placeholder until a published data set has been prepared. `key`
    and `jobs` do not depend on it, so the job graph is complete before any download.
    """

    options: Options
    # `study.device` is never `auto`.
    study: Study
    study_file: Path
    data: DataInfo
    # Identifies the data whether or not it has been prepared.
    data_source_hash: str
    # By model name.
    training_code_hashes: dict[str, str]
    scoring_code_hash: str
    # By name of a user's attack. It enters the key of the results, and no bank's.
    attack_code_hashes: dict[str, str] = {}
    scaling_hash: str = ""
    # By `hash_recipe`.
    probes: dict[str, Probe] = {}
    jobs: dict[str, Job] = {}
    is_cluster_run: bool = False
    # Makes each new draft differ: Snakemake ignores a newer input file with the same checksum.
    drafted_at: float = 0

    @classmethod
    def read(cls, path: Path) -> Plan:
        return cls.model_validate_json(path.read_bytes())

    @property
    def has_data(self) -> bool:
        return self.data.digest != PLACEHOLDER_DIGEST

    @cached_property
    def designs(self) -> list[ExperimentDesign]:
        images = len(self.data.record_shape) == 3
        return [
            build_design(
                setup,
                images=images,
                batch_norm=self.get_probe(setup.recipe).batch_norm,
                user_attacks=self.study.attacks,
            )
            for setup in self.study.setups
        ]

    @cached_property
    def banks(self) -> dict[BankKey, int]:
        """The model count of each bank, targets first."""
        fields = self.study.model_dump(include={"seed", "device", "precision"})
        fields |= {"data": self.data.digest, "scaling": self.scaling_hash}
        return {
            BankKey(bank=bank, code=self._hash_model(bank.recipe), **fields): model_count
            for bank, model_count in count_required_models(self.designs).items()
            if bank.recipe
        }

    @cached_property
    def key(self) -> str:
        """A hash of everything that determines the results. It covers no path."""
        study = self.study.model_dump(mode="json", exclude={"data": {"path"}})
        models = sorted({key.code for key in self.banks})
        # A list keeps the order of the attacks, which is the order of their rows.
        attacks = list(self.attack_code_hashes.items())
        return hash_json(study, self.data_source_hash, models, self.scoring_code_hash, attacks)

    @property
    def directory(self) -> Path:
        return RESULTS_DIRECTORY / self.key

    @property
    def scored_directory(self) -> Path:
        return self.directory / "scored"

    def get_probe(self, recipe: Recipe) -> Probe:
        return self.probes[hash_recipe(recipe)]

    def load_dataset(self, synthetic_maximum: int | None = None) -> Dataset:
        """Return the prepared data, or else random integers up to `synthetic_maximum`.

        By default that is the data set's own maximum, which decides the training backend.
        """
        if self.has_data:
            return cache.load_dataset(self.data, DATA_DIRECTORY)
        generator, shape = np.random.default_rng(0), (self.data.records, *self.data.record_shape)
        maximum = synthetic_maximum or DATASETS[self.data.name].max_value
        x = generator.integers(maximum, size=shape, dtype=np.uint8, endpoint=True)
        y = generator.integers(self.data.classes, size=self.data.records)
        statistics = (np.full(shape[-1], value, "f4") for value in (maximum / 2, 0, 1 / maximum))
        return Dataset(self.data, x, y, *statistics)

    def _hash_model(self, recipe: Recipe) -> str:
        """A user's model function may read any file, so its source does not determine it."""
        code_hash = self.training_code_hashes[recipe.model]
        if is_built_in(recipe):
            return code_hash
        return hash_json(code_hash, self.get_probe(recipe).fingerprint)


def is_built_in(recipe: Recipe) -> bool:
    return recipe.model in BUILT_IN_MODELS


def hash_recipe(recipe: Recipe) -> str:
    """Omits `inference`: whether a study varies it is only known after the probe."""
    return hash_json(recipe.model_dump(mode="json", exclude={"inference"}))
