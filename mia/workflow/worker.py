"""The rule `train`: train and store the shards of one job that the store lacks."""

import time
from functools import cached_property, lru_cache

import numpy as np

from mia.banks.sampling import compute_soft_labels
from mia.banks.store import LOGITS, BankKey, find_missing_ranges
from mia.errors import InputError
from mia.workflow.environment import NO_GPU_REASON, get_processor_name
from mia.workflow.plan import STORE, Plan, is_built_in

# A job whose shards are all stored never imports torch.
lazy from mia.training.devices import TORCH_VERSION, check_gpu, count_gpus, get_gpu_name
lazy from mia.training.probe import fingerprint_model
lazy from mia.training.shards import train_shards


class Worker:
    def __init__(self, plan: Plan, job_name: str) -> None:
        self._plan, self._job_name, self._dataset = plan, job_name, plan.load_dataset()

    def run(self) -> list[dict[str, object]]:
        """Complete the job's model ranges, and return them as the entries of its manifest."""
        keys, manifest = list(self._plan.banks), list[dict[str, object]]()
        for bank_index, start, stop, _ in self._plan.jobs[self._job_name].shards:
            self._complete_range(keys[bank_index], start, stop)
            manifest.append({"bank": keys[bank_index].name, "start": start, "stop": stop})
        return manifest

    @cached_property
    def _device(self) -> str:
        """Local jobs run concurrently, so the job's index spreads them over the GPUs."""
        if self._plan.study.device == "cpu":
            return "cpu"
        if self._plan.is_cluster_run and (reason := check_gpu() if count_gpus() else NO_GPU_REASON):
            raise InputError(f"device=cuda: {reason.rstrip('.')}. Use device=cpu.")
        return f"cuda:{list(self._plan.jobs).index(self._job_name) % count_gpus()}"

    @cached_property
    def _hardware(self) -> str:
        return get_processor_name() if self._device == "cpu" else get_gpu_name(self._device)

    def _complete_range(self, key: BankKey, start: int, stop: int) -> None:
        if distillation := key.bank.distillation:
            # If another local job has not stored the teacher yet, waiting would be no faster.
            self._complete_range(key.teachers, distillation.teacher, distillation.teacher + 1)
        for gap in find_missing_ranges(STORE.list_valid_shards(key), start, stop):
            self._train_range(key, *gap)

    def _train_range(self, key: BankKey, start: int, stop: int) -> None:
        teacher = STORE.find_teacher(key)
        teacher_checksum = teacher.fingerprint if teacher else None
        metadata = {"hardware": self._hardware, "torch": TORCH_VERSION, "teacher": teacher_checksum}
        self._check_fingerprint(key)
        start_time, labels = time.perf_counter(), _compute_soft_labels(key)
        for arrays in train_shards(key, range(start, stop), self._dataset, labels, self._device):
            self._check_fingerprint(key)
            STORE.save_shard(
                key, start, arrays, seconds=time.perf_counter() - start_time, **metadata
            )
            print(f"Stored {key.name}, from model {start}.", flush=True)
            start, start_time = start + len(arrays["margins"]), time.perf_counter()
            del arrays  # Otherwise the logits of two targets would be in memory at once.

    def _check_fingerprint(self, key: BankKey) -> None:
        """Refuse to store a user's model that differs from the one in the bank's key."""
        recipe, data = key.bank.recipe, self._plan.data
        assert recipe
        # A training function's fingerprint depends on rounding, which differs between nodes.
        if is_built_in(recipe) or (recipe.training_function and self._plan.is_cluster_run):
            return
        fingerprint = fingerprint_model(recipe, data.record_shape, data.classes)
        if fingerprint != self._plan.get_probe(recipe).fingerprint:
            raise InputError(
                f"Model {recipe.model} has a different structure or initial weights than when the "
                "run began. If a file that it reads was edited, run the same command again. "
                "Otherwise draw its random numbers from torch's global generator, which is seeded."
            )


@lru_cache(maxsize=1)
def _compute_soft_labels(key: BankKey) -> np.ndarray | None:
    teacher = STORE.find_teacher(key)
    if not (teacher and key.bank.distillation):
        return None
    return compute_soft_labels(teacher.read_array(LOGITS)[0], key.bank.distillation, key.seed)
