"""The content-addressed store of banks.

A bank's directory is named by a hash of everything that determines its models. It holds shards:
self-contained `.npz` files of consecutive models, checked by the archive's CRC-32 of each array.
"""

import hashlib
import io
import json
import os
import re
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np

from mia.errors import InputError
from mia.files import write_atomically
from mia.study.bank import Bank
from mia.study.validation import Settings

FORMAT = 1
# A target's outputs on all records, from which distilled models learn. Scoring never loads them.
LOGITS = "logits"

_HEADER = "header"
_SHARD_NAME = re.compile(r"(\d+)-(\d+)\.npz")
_PER_MODEL_ARRAYS = (
    *("margins", "keep", "held_out", "everywhere"),
    *("train_accuracy", "test_accuracy", "balanced_accuracy"),
)


class CorruptShardError(InputError):
    def __init__(self, path: Path, cause: object) -> None:
        super().__init__(f"{path}: corrupt shard ({cause}).")


class BankKey(Settings):
    """Everything that determines a bank's models."""

    bank: Bank
    # Digests of the records, of their scaling into inputs, and of the code that trains on them.
    data: str
    scaling: str
    code: str
    seed: int
    device: Literal["cpu", "cuda"]
    precision: str

    @cached_property
    def name(self) -> str:
        digest = hashlib.sha256(f"{FORMAT}{self.model_dump_json()}".encode()).hexdigest()
        return f"{self.bank.label.replace(' ', '-')}-{self.bank.train_size}-{digest[:16]}"

    @property
    def teachers(self) -> BankKey:
        """The key of the targets, which differs from that of a distilled bank in `bank` alone."""
        return BankKey(**self.model_dump(exclude={"bank"}), bank=self.bank.get_sibling("target"))


@dataclass(frozen=True)
class Shard:
    """The models `start` to `stop` (exclusive) of a bank."""

    path: Path
    start: int
    stop: int

    @cached_property
    def header(self) -> dict[str, Any]:
        header = json.loads(self.read_array(_HEADER).item())
        if header["format"] > FORMAT:
            raise InputError(
                f"{self.path}: format={header['format']} is newer than the supported "
                f"format={FORMAT}. Upgrade mia-repro."
            )
        if (header["start"], header["stop"]) != (self.start, self.stop):
            raise CorruptShardError(
                self.path, f"its header has start={header['start']}, stop={header['stop']}"
            )
        return header

    @cached_property
    def fingerprint(self) -> int:
        """The CRC of the logits. It changes if a retrained target rounds differently."""
        with self._open_archive() as archive:
            return archive.getinfo(f"{LOGITS}.npy").CRC

    def read_array(self, name: str) -> np.ndarray:
        # Only reading a member to its end checks its CRC, which `np.load` need not do.
        with self._open_archive() as archive:
            return np.load(io.BytesIO(archive.read(f"{name}.npy")), allow_pickle=False)

    def verify_checksums(self) -> None:
        with self._open_archive() as archive:
            for name in self.header["arrays"]:
                with archive.open(f"{name}.npy") as member:
                    while member.read(2**20):
                        pass

    @contextmanager
    def _open_archive(self) -> Iterator[zipfile.ZipFile]:
        with self.path.open("rb") as file:
            try:
                with zipfile.ZipFile(file) as archive:
                    yield archive
            except InputError, MemoryError:
                raise
            except Exception as error:  # A changed byte can make zipfile raise almost anything.
                raise CorruptShardError(self.path, error) from error


def list_shards(directory: Path) -> list[Shard]:
    """Return the shards in `directory` by first model, the longest first."""
    matches = ((path, _SHARD_NAME.fullmatch(path.name)) for path in directory.glob("*.npz"))
    shards = [Shard(path, int(match[1]), int(match[2])) for path, match in matches if match]
    return sorted(shards, key=lambda shard: (shard.start, -shard.stop))


def find_missing_ranges(shards: Iterable[Shard], start: int, stop: int) -> list[tuple[int, int]]:
    """Return the model ranges from `start` to `stop` that none of the sorted `shards` holds."""
    missing = []
    for shard in shards:
        if start < min(shard.start, stop):
            missing.append((start, min(shard.start, stop)))
        start = max(start, shard.stop)
    return missing + [(start, stop)] * (start < stop)


def iter_covering_shards(
    shards: Iterable[Shard], model_count: int
) -> Iterator[tuple[Shard, int, int]]:
    """Yield (shard, start, stop) so that each of the first `model_count` models occurs once."""
    next_index = 0
    for shard in shards:
        if shard.start <= next_index < (stop := min(shard.stop, model_count)):
            yield shard, next_index, stop
            next_index = stop


def read_models(directory: Path, shards: list[Shard], model_count: int) -> dict[str, np.ndarray]:
    """Return the arrays of the first `model_count` models, reading one shard at a time."""
    if missing := find_missing_ranges(shards, 0, model_count):
        raise InputError(f"{directory}: models {missing[0][0]} to {missing[0][1] - 1} are missing.")
    arrays: dict[str, np.ndarray] = {}
    for shard, start, stop in iter_covering_shards(shards, model_count):
        for name in (name for name in _PER_MODEL_ARRAYS if name in shard.header["arrays"]):
            array = shard.read_array(name)[start - shard.start : stop - shard.start]
            if name == "keep":
                array = np.unpackbits(array, axis=1, count=arrays["margins"].shape[1]).view(bool)
            if name not in arrays:
                arrays[name] = np.empty((model_count, *array.shape[1:]), array.dtype)
            arrays[name][start:stop] = array
    if "everywhere" in arrays:
        arrays["full_dataset_margins"] = arrays.pop("everywhere")
    return arrays


@dataclass(frozen=True)
class BankStore:
    root: Path

    def get_directory(self, key: BankKey) -> Path:
        return self.root / key.name

    def find_teacher(self, key: BankKey) -> Shard | None:
        """Return the shard of the target that the distilled bank `key` learns from, if stored."""
        if not key.bank.distillation:
            return None
        index = key.bank.distillation.teacher
        shard = Shard(self._get_shard_path(key.teachers, index, index + 1), index, index + 1)
        return shard if shard.path.exists() else None

    def list_valid_shards(self, key: BankKey) -> list[Shard]:
        """Return the shards of `key`, without those distilled from a target that was replaced."""
        shards = list_shards(self.get_directory(key))
        if not key.bank.distillation:
            return shards
        teacher = self.find_teacher(key)
        return [s for s in shards if teacher and s.header["teacher"] == teacher.fingerprint]

    def load_models(self, key: BankKey, model_count: int) -> dict[str, np.ndarray]:
        return read_models(self.get_directory(key), self.list_valid_shards(key), model_count)

    def save_shard(
        self, key: BankKey, start: int, arrays: Mapping[str, np.ndarray], **metadata: object
    ) -> None:
        """Atomically store `arrays` as the models from `start`, with `metadata` in the header."""
        stop = start + len(arrays["margins"])
        header = {"format": FORMAT, "folder": key.name, "key": key.model_dump(mode="json")}
        header |= {"start": start, "stop": stop, "arrays": list(arrays), **metadata}
        stored: dict[str, Any] = {**arrays, "keep": np.packbits(arrays["keep"], axis=1)}
        stored[_HEADER] = np.array(json.dumps(header).encode())
        path = self._get_shard_path(key, start, stop)
        # Distilled models may already have learnt from a stored target.
        if LOGITS in arrays and path.exists():
            return
        with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
            np.savez(file, **stored)
            file.flush()
            os.fsync(file.fileno())

    def remove_corrupt_shards(
        self, key: BankKey, checked_at: float = 0
    ) -> Iterator[CorruptShardError]:
        """Remove each corrupt shard and yield its error. Files older than `checked_at` pass."""
        for partial_path in self.get_directory(key).glob("*.partial"):
            partial_path.unlink(missing_ok=True)
        for shard in list_shards(self.get_directory(key)):
            try:
                if shard.header["folder"] != key.name:
                    raise CorruptShardError(shard.path, "it belongs to another bank")
                if shard.path.stat().st_ctime >= checked_at:
                    shard.verify_checksums()
            except CorruptShardError as error:
                shard.path.unlink()
                yield error

    def _get_shard_path(self, key: BankKey, start: int, stop: int) -> Path:
        return self.get_directory(key) / f"{start:06}-{stop:06}.npz"
