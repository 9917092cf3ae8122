"""The named data sets, from synthetic files of their layouts and a server on loopback."""

import gzip
import hashlib
import io
import pickle
import struct
import tarfile
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
from torchvision.datasets import CIFAR10, MNIST

from mia.data.cache import describe_dataset, load_dataset, prepare_dataset
from mia.data.datasets import purchase
from mia.data.datasets.registry import DATASETS, DatasetSpec
from mia.data.reading import hash_arrays
from mia.errors import InputError
from mia.study.data_source import DataSource

RNG = np.random.default_rng(0)
BITS, LABELS = RNG.integers(0, 2, (200, 600)), np.arange(200) % 100
IMAGES, DIGITS = RNG.integers(0, 256, (30, 32, 32, 3), np.uint8), np.arange(30) % 10
GRAYSCALE = IMAGES[:, :28, :28, :1]


@pytest.fixture
def server_directory(tmp_path, monkeypatch):
    """A directory served on loopback. All download URLs point to it."""
    directory = tmp_path / "site"
    directory.mkdir()
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=directory))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}/"
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(purchase, "URLS", (f"{url}gone.tgz", f"{url}dataset_purchase.tgz"))
    monkeypatch.setattr(MNIST, "mirrors", [url])
    monkeypatch.setattr(CIFAR10, "url", url + CIFAR10.filename)
    yield directory
    server.shutdown()
    server.server_close()


@pytest.fixture
def load_named(server_directory, tmp_path):
    def load_named(name, path=None, **settings):
        info = prepare_dataset(DataSource(name=name, path=path, **settings), tmp_path / "store")
        return load_dataset(info, tmp_path / "store")

    return load_named


def compute_md5(content):
    return hashlib.md5(content).hexdigest()


def write_tgz(path, members):
    with tarfile.open(path, "w:gz", compresslevel=1) as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return path


def format_purchase_rows(bits=BITS, labels=LABELS + 1):
    rows = np.column_stack([labels, bits]).tolist()
    return "".join(",".join(map(str, row)) + "\n" for row in rows).encode()


def test_purchase100_download_is_cached_and_matches_local_copies(
    load_named, server_directory, tmp_path
):
    members = {"._dataset_purchase": b"other", "dataset_purchase": format_purchase_rows()}
    archive = write_tgz(server_directory / "dataset_purchase.tgz", members)
    data = load_named("purchase100")
    assert np.array_equal(data.x, BITS) and np.array_equal(data.y, LABELS)
    assert data.info.source_sha256 == hashlib.sha256(archive.read_bytes()).hexdigest()
    assert "200 of Purchase100's 197,324" in data.info.notes[0]
    assert "checked for its shape and labels only" in data.info.notes[1]
    moved = archive.rename(tmp_path / "copy.tgz")
    assert len(load_named("purchase100", records=150).x) == 150
    (tmp_path / "bare").write_bytes(format_purchase_rows())
    np.savez(tmp_path / "common.npz", features=BITS, labels=np.eye(100)[LABELS])
    for path in (moved, tmp_path / "bare", tmp_path / "common.npz"):
        assert load_named("purchase100", path).info.digest == data.info.digest


def test_purchase100_download_discards_corrupt_archive(load_named, server_directory):
    archive = write_tgz(
        server_directory / "dataset_purchase.tgz", {"dataset_purchase": format_purchase_rows()}
    )
    valid_content = archive.read_bytes()
    for content in (valid_content[:5000], b"<html>Please log in</html>"):
        archive.write_bytes(content)
        with pytest.raises(InputError, match=r"could not be downloaded.*data=PATH"):
            load_named("purchase100")
    archive.write_bytes(valid_content)
    assert load_named("purchase100").info.records == 200


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"other": b"1"}, "no file named dataset_purchase"),
        ({"dataset_purchase": format_purchase_rows(BITS[:, 1:])}, "a label and 600 bits"),
        ({"dataset_purchase": format_purchase_rows(labels=LABELS)}, "row 1 has the label 0"),
        ({"dataset_purchase": format_purchase_rows(BITS * 2)}, "values from 0 to 2"),
    ],
)
def test_purchase100_reader_rejects_other_data(load_named, tmp_path, members, message):
    with pytest.raises(InputError, match=message):
        load_named("purchase100", write_tgz(tmp_path / "other.tgz", members))


@pytest.mark.parametrize(
    ("name", "file"),
    [("purchase100", "dataset_purchase"), ("mnist", "t10k-labels"), ("cifar10", "cifar-10-python")],
)
def test_prepare_dataset_names_url_after_failed_download(load_named, tmp_path, name, file):
    assert not describe_dataset(DataSource(name=name), tmp_path).stand_in
    with pytest.raises(InputError, match=f"could not be downloaded.*Fetch .*{file}.*data=PATH"):
        load_named(name)


def test_mnist_reader_accepts_download_archives_and_root_directory(
    load_named, server_directory, tmp_path, monkeypatch
):
    resources = []
    for prefix, part in (("train", slice(20)), ("t10k", slice(20, None))):
        for kind, array in (
            ("images-idx3", GRAYSCALE[part, ..., 0]),
            ("labels-idx1", DIGITS[part]),
        ):
            header = struct.pack(f">{array.ndim + 1}I", 0x800 + array.ndim, *array.shape)
            path = server_directory / f"{prefix}-{kind}-ubyte.gz"
            path.write_bytes(gzip.compress(header + array.astype(np.uint8).tobytes()))
            resources.append((path.name, compute_md5(path.read_bytes())))
    monkeypatch.setattr(MNIST, "resources", resources)
    root = tmp_path / "store" / "downloads"
    for path in (None, server_directory, root):
        data = load_named("mnist", path)
        assert np.array_equal(data.x, GRAYSCALE) and np.array_equal(data.y, DIGITS)
    assert len(list(server_directory.iterdir())) == 4
    (root / "MNIST/raw/t10k-images-idx3-ubyte").write_bytes(b"")
    with pytest.raises(InputError, match="incomplete or corrupt"):
        load_named("mnist", root)


def test_cifar_reader_requires_matching_checksums(
    load_named, server_directory, tmp_path, monkeypatch
):
    rows = IMAGES.transpose(0, 3, 1, 2).reshape(30, -1)
    members = {
        "train": pickle.dumps({"data": rows[:20], "labels": DIGITS[:20].tolist()}),
        "test": pickle.dumps({"data": rows[20:], "labels": DIGITS[20:].tolist()}),
        "meta": pickle.dumps({"names": list("abcdefghij")}),
    }
    archive_members = {
        f"{CIFAR10.base_folder}/{name}": content for name, content in members.items()
    }
    archive = write_tgz(server_directory / CIFAR10.filename, archive_members)
    with pytest.raises(InputError, match="is not the published archive"):
        load_named("cifar10", archive)
    monkeypatch.setattr(CIFAR10, "tgz_md5", compute_md5(archive.read_bytes()))
    for name in ("train", "test"):
        monkeypatch.setattr(CIFAR10, f"{name}_list", [[name, compute_md5(members[name])]])
    meta = {"filename": "meta", "key": "names", "md5": compute_md5(members["meta"])}
    monkeypatch.setattr(CIFAR10, "meta", meta)
    root = tmp_path / "store" / "downloads"
    for path in (None, archive, server_directory, root):
        data = load_named("cifar10", path, records=25)
        assert np.array_equal(data.x, IMAGES[:25]) and np.array_equal(data.y, DIGITS[:25])
        assert "the first 25 of CIFAR-10's 60,000" in data.info.notes[0]
    (root / CIFAR10.base_folder / "test").write_bytes(members["train"])
    with pytest.raises(InputError, match="incomplete or corrupt"):
        load_named("cifar10", root)


def test_dataset_spec_alone_defines_new_dataset(load_named, tmp_path, monkeypatch):
    x, y = BITS[:, :7].astype(np.uint8), LABELS % 4
    (tmp_path / "bits.bin").write_bytes(x.tobytes())
    spec = DatasetSpec(
        title="Bits",
        credit="A test",
        record_count=200,
        record_shape=(7,),
        class_count=4,
        max_value=1,
        content_digests=(hash_arrays(x, y),),
        download=lambda _: tmp_path / "bits.bin",
        read=lambda path: (np.fromfile(path, np.uint8).reshape(-1, 7), y),
    )
    monkeypatch.setitem(DATASETS, "bits", spec)
    assert describe_dataset(DataSource(name="bits"), tmp_path).records == 200
    data = load_named("bits")
    assert (data.info.title, data.info.notes, data.x.tolist()) == ("Bits", (), x.tolist())
    np.savez(tmp_path / "copy.npz", x=x, y=y)
    assert load_named("bits", tmp_path / "copy.npz").info.notes == ()


def test_prepare_dataset_with_records_samples_every_class_of_sorted_copy(load_named, tmp_path):
    np.savez(tmp_path / "sorted.npz", x=BITS, y=np.sort(LABELS))
    data = load_named("purchase100", tmp_path / "sorted.npz", records=100)
    assert data.y.tolist() == list(range(100))
    assert "random sample of 100 of Purchase100's" in data.info.notes[0]


def test_prepare_dataset_keeps_class_count_and_notes_unverified_copy(load_named, tmp_path):
    np.savez(tmp_path / "copy.npz", x=IMAGES, y=DIGITS)
    info = load_named("cifar100", tmp_path / "copy.npz").info
    assert info.classes == 100
    assert "from 30 of CIFAR-100's 60,000" in info.notes[0]
    assert "shape and labels only" in info.notes[1]


@pytest.mark.parametrize(
    ("name", "x", "y", "message"),
    [
        ("mnist", IMAGES, DIGITS, r"shape \(32, 32, 3\), but MNIST"),
        ("mnist", GRAYSCALE / 255, DIGITS, "integers from 0 to 255"),
        ("cifar10", IMAGES, np.arange(30), "cannot be matched to 10 classes"),
        ("cifar100", IMAGES.repeat(4, 0), DIGITS.repeat(4), "has 10 classes"),
    ],
)
def test_prepare_dataset_rejects_copy_of_other_data(load_named, tmp_path, name, x, y, message):
    np.savez(tmp_path / "copy.npz", x=x, y=y)
    with pytest.raises(InputError, match=message):
        load_named(name, tmp_path / "copy.npz")
