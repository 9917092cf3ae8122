"""The data set cache, with the stand-in and custom data sets."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from mia.data import cache
from mia.data.cache import PLACEHOLDER_DIGEST, describe_dataset, load_dataset, prepare_dataset
from mia.data.datasets import standin
from mia.errors import InputError
from mia.study.data_source import DataSource

X = np.array([[0.5, 10, 7], [1.5, 30, 7], [2.5, 20, 7], [-0.5, 60, 7]])
Y = np.array([0, 1, 1, 0])
CSV = "a,Kind,b,c\n0.5,ant,10,7\n1.5,bee,30,7\n2.5,bee,20,7\n-0.5,ant,60,7\n"


@pytest.fixture
def load_custom(tmp_path):
    def load_custom(content, name=None, **settings):
        path = tmp_path / (name or ("my data.csv" if isinstance(content, str) else "my data.npz"))
        if isinstance(content, str):
            path.write_bytes(content.encode())
            settings = {"label": "kind", **settings}
        else:
            np.savez(path, **content)
        source = DataSource(name="file", path=path, **settings)
        return load_dataset(prepare_dataset(source, tmp_path / "store"), tmp_path / "store")

    return load_custom


def test_prepare_dataset_generates_fixed_learnable_standin(tmp_path):
    source = DataSource(name="standin", records=9000)
    planned = describe_dataset(source, tmp_path)
    assert (planned.digest, list(tmp_path.iterdir())) == (PLACEHOLDER_DIGEST, [])
    info = prepare_dataset(source, tmp_path)
    assert describe_dataset(source, tmp_path) == info
    assert info.model_copy(update={"digest": PLACEHOLDER_DIGEST, "notes": ()}) == planned
    assert info.stand_in and "synthetic" in info.title
    # Published results depend on these records.
    assert info.digest[:16] == "c07f8bbd62b66452"
    data = load_dataset(info, tmp_path)
    assert (np.unique(data.x).tolist(), len(np.unique(data.y))) == ([0, 1], 100)
    x, y = standin.generate_records(2000)
    assert np.array_equal(x, data.x[:2000]) and np.array_equal(y, data.y[:2000])
    centered = data.x - data.mean
    model = LogisticRegression(tol=0.01).fit(centered[:2000], y)
    assert 0.4 < model.score(centered[2000:], data.y[2000:]) < 0.8


def test_load_dataset_returns_stored_arrays_and_scaling(load_custom):
    data = load_custom({"x": X, "y": Y})
    assert (data.info.title, data.info.records, data.info.classes) == ("my data.npz", 4, 2)
    assert (data.x.dtype, data.y.dtype, data.x.flags.writeable) == (np.float32, np.int64, False)
    assert (data.x.tolist(), data.y.tolist()) == (X.tolist(), Y.tolist())
    np.testing.assert_allclose(data.mean, [1, 30, 7])
    np.testing.assert_allclose(data.scale, [1 / 3, 1 / 50, 1])


@pytest.mark.parametrize(
    ("input_scaling", "expected"),
    [
        ("centered", [[-1 / 6, -0.4, 0], [1 / 6, 0, 0], [0.5, -0.2, 0], [-0.5, 0.6, 0]]),
        ("unit_range", [[1 / 3, 0, 0], [2 / 3, 0.4, 0], [1, 0.2, 0], [0, 1, 0]]),
        ("none", X),
    ],
)
def test_get_scaling_gives_known_inputs(load_custom, input_scaling, expected):
    data = load_custom({"x": X, "y": Y})
    offset, scale = data.get_scaling(input_scaling)
    assert (offset.dtype, scale.dtype) == (np.float32, np.float32)
    np.testing.assert_allclose((data.x - offset) * scale, expected, atol=1e-6)


def test_get_scaling_maps_each_channel_to_unit_range(load_custom):
    images = np.zeros((4, 5, 5, 2), np.uint8) + np.uint8([10, 100])
    images[1, 2, 3] = 20, 250
    offset, scale = load_custom({"x": images, "y": Y}).get_scaling("unit_range")
    assert offset.tolist() == [10, 100]
    np.testing.assert_allclose(scale, [1 / 10, 1 / 150])


@pytest.mark.parametrize(
    "content",
    [
        {"x": np.asfortranarray(X, np.float32), "y": Y + 1.0},
        {"features": X, "labels": np.eye(2)[Y]},
        {"x_train": X[:3], "y_train": Y[:3], "x_test": X[3:], "y_test": Y[3:]},
        CSV,
        "\ufeffA title\r\n" + CSV.replace(",", ";").replace(".", ",").replace("\n", "\r\n\r\n"),
        CSV.replace("ant", "9.0", 1).replace("ant", "9").replace("bee", "10"),
        "," + CSV.strip().replace("\n", "\nindex,"),
    ],
)
def test_prepare_dataset_digest_is_independent_of_file_format(load_custom, content):
    assert (
        load_custom(content).info.digest == load_custom({"x": X, "y": Y}, "plain.npz").info.digest
    )


def test_prepare_dataset_encodes_boolean_cells_as_bits(load_custom):
    data = load_custom("a,kind\nTRUE,1\nfalse,2\nyes,2\n0,1\n")
    assert (data.x.dtype, data.x.ravel().tolist()) == (np.uint8, [1, 0, 1, 0])


@pytest.mark.parametrize("channels", [1, 3])
def test_prepare_dataset_stores_images_with_channels_last(load_custom, channels):
    images = np.random.default_rng(0).integers(0, 256, (4, 30, 20, channels), np.uint8)
    layouts = [images, images.transpose(0, 3, 1, 2).astype(float)]
    for x in layouts + [images[..., 0]] * (channels == 1):
        data = load_custom({"x": x, "y": Y})
        assert data.x.dtype == np.uint8 and np.array_equal(data.x, images)
        np.testing.assert_allclose(data.mean, images.mean(axis=(0, 1, 2)), rtol=1e-6)
        np.testing.assert_allclose(data.scale, [1 / 255] * channels)


def test_prepare_dataset_with_records_keeps_first_rows(load_custom):
    data = load_custom(CSV, records=3)
    assert data.x.tolist() == X[:3].tolist()
    assert "first 3 of the file's 4 records" in data.info.notes[-1]


def test_prepare_dataset_reads_again_only_after_file_changes(load_custom, monkeypatch, tmp_path):
    read_calls, read_source = [], cache.read_source
    monkeypatch.setattr(cache, "read_source", lambda *a: read_calls.append(a) or read_source(*a))
    digest = load_custom(CSV).info.digest
    assert (load_custom(CSV).info.digest, len(read_calls)) == (digest, 1)
    assert load_custom(CSV.replace("60", "61")).info.digest != digest
    (tmp_path / "store" / digest[:16] / "x.npy").unlink()
    assert (load_custom(CSV).x.tolist(), len(read_calls)) == (X.tolist(), 3)


def test_prepare_dataset_removes_temporary_file_of_killed_process(load_custom, tmp_path):
    (stale_path := tmp_path / "store/0123/4567.partial").parent.mkdir(parents=True)
    stale_path.touch()
    load_custom(CSV)
    assert not stale_path.exists()


@pytest.mark.parametrize("name", ["labels.py", "formats/table.py", "datasets/new/reader.py"])
def test_prepare_dataset_writes_new_manifest_after_reader_changes(
    load_custom, monkeypatch, tmp_path, name
):
    (reader_path := tmp_path / "package" / name).parent.mkdir(parents=True)
    monkeypatch.setattr(cache, "__file__", str(tmp_path / "package" / "cache.py"))
    for code in ("old", "old", "new"):
        reader_path.write_text(code)
        load_custom({"x": X, "y": Y})
    assert len(list(tmp_path.glob("store/sources/*.json"))) == 2


@pytest.mark.parametrize(
    ("content", "settings", "message"),
    [
        ({"x": X}, {}, "needs the arrays 'x' and 'y', but holds 'x'"),
        ({"x": X, "y": Y[:3]}, {}, "one row per record"),
        ({"x": X[:, 0], "y": Y}, {}, r"must be \(records, features\)"),
        ({"x": np.where(X == 20, np.nan, X), "y": Y}, {}, "record 2 holds nan"),
        ({"x": X, "y": Y.astype(object)}, {}, "pickled"),
        ({"x": X, "y": Y * 0}, {}, "at least two classes"),
        (CSV, {"records": 5}, "has 4 records, but the study asks for 5"),
        (CSV, {"label": None}, "name its label column"),
        (CSV, {"label": "kinds"}, "no column 'kinds'. The nearest is 'kind'"),
        (CSV.replace("30", "many"), {}, "row 3, column 'b': 'many' is not a number"),
        (CSV.replace("ant", "1").replace("bee", "1.5"), {}, "row 3: the label 1.5"),
    ],
)
def test_prepare_dataset_rejects_invalid_data(load_custom, content, settings, message):
    with pytest.raises(InputError, match=f"my data.*{message}"):
        load_custom(content, **settings)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"name": "minst"}, "unknown data set 'minst'. Did you mean 'mnist'"),
        ({"name": "mnist", "drop_columns": ["id"]}, "'drop_columns' names columns"),
        ({"name": "standin", "records": 10**9}, "more than the limit of 4,000,000,000"),
        ({"name": "file"}, "needs a 'path'"),
        ({"name": "file", "path": "."}, "is a directory"),
        ({"name": "mnist", "path": "absent.npz"}, "absent.npz: no such file"),
        ({"name": "mnist", "label": "digit"}, "mnist has none"),
        ({"name": "mnist", "records": 70_001}, "has 70,000 records"),
        ({"name": "standin", "path": "real.npz"}, "generates a stand-in and reads no data"),
    ],
)
def test_describe_dataset_rejects_invalid_settings(tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        describe_dataset(DataSource(**settings), tmp_path)
