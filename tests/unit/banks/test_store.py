import random
import shutil
import zipfile

import numpy as np
import pytest

from mia.banks import store as store_module
from mia.banks.store import (
    LOGITS,
    BankKey,
    BankStore,
    CorruptShardError,
    find_missing_ranges,
    list_shards,
)
from mia.banks.stored_runs import is_bank, read_bank
from mia.errors import InputError
from mia.study.bank import Bank, Distillation
from mia.study.recipe import Recipe

RECORD_COUNT = 21
RECIPE = Recipe(model="small_mlp", learning_rate=0.1, batch_size=4, epochs=1)


def make_key(sample="keep_mask", distillation=None, recipe=RECIPE, **changes):
    bank = Bank(sample=sample, train_size=10, recipe=recipe, distillation=distillation)
    settings = {"data": "d", "scaling": "s", "code": "c", "seed": 0, "device": "cpu"}
    return BankKey(bank=bank, **settings | {"precision": "float32"} | changes)


def make_arrays(start, stop):
    index, record = np.ogrid[start:stop, :RECORD_COUNT]
    return {
        "margins": (100 * index + record).astype("f4")[..., None],
        "keep": (index + record) % 3 == 0,
        "held_out": np.arange(start, stop, dtype="f4")[:, None],
        "train_accuracy": np.arange(start, stop) / 100,
        "rows": np.arange(RECORD_COUNT) + 7,
        "labels": np.arange(RECORD_COUNT) % 2,
    }


@pytest.fixture
def store(tmp_path):
    store = BankStore(tmp_path)
    for start, stop in ((0, 4), (2, 7), (3, 5), (7, 9)):
        store.save_shard(make_key(), start, make_arrays(start, stop))
    return store


@pytest.mark.parametrize("count", [1, 4, 6, 9])
def test_overlapping_shards_load_each_model_once(store, count):
    loaded = store.load_models(make_key(), count)
    for name in ("margins", "keep", "held_out", "train_accuracy"):
        np.testing.assert_array_equal(loaded[name], make_arrays(0, count)[name], strict=True)
    assert "full_dataset_margins" not in loaded


def test_load_models_raises_for_missing_models(store):
    with pytest.raises(InputError, match="models 9 to 11 are missing"):
        store.load_models(make_key(), 12)


def test_missing_ranges_match_brute_force(tmp_path):
    rng = random.Random(0)
    for trial in range(100):
        directory = tmp_path / str(trial)
        directory.mkdir()
        ranges = [sorted(rng.sample(range(30), 2)) for _ in range(rng.randrange(5))]
        for start, stop in ranges:
            (directory / f"{start}-{stop}.npz").touch()
        first, last = sorted(rng.sample(range(30), 2))
        missing = [
            i
            for gap in find_missing_ranges(list_shards(directory), first, last)
            for i in range(*gap)
        ]
        assert missing == [i for i in range(first, last) if not any(a <= i < b for a, b in ranges)]


def test_each_key_field_changes_bank_name():
    changes = {"data": "e", "scaling": "t", "code": "d", "seed": 1, "device": "cuda"}
    changes |= {"precision": "bfloat16", "recipe": RECIPE.model_copy(update={"epochs": 2})}
    changes |= {"sample": "population", "distillation": Distillation(teacher=0)}
    names = {make_key(**{name: value}).name for name, value in changes.items()}
    assert len(names | {make_key().name}) == len(changes) + 1


def test_corrupt_byte_is_detected_or_harmless(tmp_path):
    store, key = BankStore(tmp_path), make_key()
    store.save_shard(key, 0, make_arrays(0, 2))
    (shard,) = store.list_valid_shards(key)
    content, detected_count = shard.path.read_bytes(), 0
    positions = range(0, len(content), 5)
    for position in positions:
        flipped = content[:position] + bytes([content[position] ^ 0x41]) + content[position + 1 :]
        shard.path.write_bytes(flipped)
        if errors := list(store.remove_corrupt_shards(key)):
            assert str(shard.path) in str(errors[0])
            assert not shard.path.exists()
            detected_count += 1
            continue
        # The archive's dates and the like are under no checksum, and are never read.
        loaded = store.load_models(key, 2)
        for name in ("margins", "keep", "held_out", "train_accuracy"):
            np.testing.assert_array_equal(loaded[name], make_arrays(0, 2)[name])
    assert detected_count > 0.8 * len(positions)


@pytest.mark.parametrize("length", [0, 100, -1])
def test_truncated_shard_raises_and_is_removed(store, length):
    path = store.list_valid_shards(make_key())[-1].path
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(CorruptShardError, match=path.name):
        store.load_models(make_key(), 9)
    assert len(list(store.remove_corrupt_shards(make_key()))) == 1
    assert find_missing_ranges(store.list_valid_shards(make_key()), 0, 9) == [(7, 9)]


def test_misnamed_shard_is_removed(store):
    path, other = store.list_valid_shards(make_key())[0].path, make_key(seed=1)
    shutil.copy(path, path.with_name("000009-000013.npz"))
    store.get_directory(other).mkdir()
    shutil.copy(path, store.get_directory(other))
    assert "start=0, stop=4" in str(*store.remove_corrupt_shards(make_key()))
    assert "another bank" in str(*store.remove_corrupt_shards(other))


def test_newer_format_raises_and_is_kept(store, monkeypatch):
    directory = store.get_directory(key := make_key())
    monkeypatch.setattr(store_module, "FORMAT", 0)
    with pytest.raises(InputError, match="format=1 is newer"):
        list(store.remove_corrupt_shards(key))
    assert len(list_shards(directory)) == 4


def test_failed_write_leaves_no_file(tmp_path, monkeypatch):
    def raise_disk_full(*_, **__):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(zipfile.ZipFile, "open", raise_disk_full)
    with pytest.raises(OSError, match="No space"):
        BankStore(tmp_path).save_shard(make_key(), 0, make_arrays(0, 2))
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_distilled_shards_require_matching_teacher_fingerprint(tmp_path):
    store, key = BankStore(tmp_path), make_key(distillation=Distillation(teacher=1))

    def retrain_teacher(logit):
        if teacher := store.find_teacher(key):
            teacher.path.unlink()
        store.save_shard(key.teachers, 1, make_arrays(1, 2) | {LOGITS: np.full((1, 30, 2), logit)})

    retrain_teacher(0.5)
    store.save_shard(key, 0, make_arrays(0, 3), teacher=store.find_teacher(key).fingerprint)
    retrain_teacher(0.5001)
    assert not store.list_valid_shards(key)
    retrain_teacher(0.5)
    assert len(store.list_valid_shards(key)) == 1


def test_read_bank_returns_stored_arrays(store):
    assert not is_bank(store.root)
    runs = read_bank(store.get_directory(make_key()))
    np.testing.assert_array_equal(runs.margins, make_arrays(0, 9)["margins"])
    np.testing.assert_array_equal(runs.keep, make_arrays(0, 9)["keep"])
    assert (runs.default_target, runs.record_names[0], runs.label_names) == (8, 7, ("0", "1"))
