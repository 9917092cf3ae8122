"""Runs as arrays: margins, .npz files and the Python API."""

import io
import tracemalloc
import zipfile

import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp

from mia.data.runs import read_arrays, read_runs, select_distilled, split_target
from mia.errors import InputError

KEEP = np.array([[1, 0, 1, 0], [0, 1, 1, 0], [1, 1, 0, 0]], bool)
LOSSES = np.arange(1, 13).reshape(3, 4) / 10
LOGITS = np.random.default_rng(0).normal(0, 3, (3, 4, 3))
LABELS = np.array([0, 2, 1, 2])


def read_keyword_arrays(**arrays):
    return read_arrays(arrays)


def replace_value(array, index, value):
    copy = array.astype(float)
    copy[index] = value
    return copy


def make_npy_header(shape):
    file = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        file, {"descr": "<f4", "fortran_order": False, "shape": shape}
    )
    return file.getvalue()


def test_read_arrays_margins_match_scipy_across_chunks_and_views():
    rng = np.random.default_rng(1)
    logits, labels = rng.normal(0, 20, (2, 900, 2, 100)), rng.integers(0, 100, 900)
    runs = read_keyword_arrays(keep=np.ones((2, 900)), logits=logits, labels=labels)
    is_true_class = np.arange(100) == labels[:, None, None]
    expected = (logits * is_true_class).sum(-1) - logsumexp(logits, axis=-1, b=~is_true_class)
    assert runs.margins.dtype == np.float32
    np.testing.assert_allclose(runs.margins, expected, rtol=1e-6)
    np.testing.assert_array_equal(runs.correct, logits[:, :, 0].argmax(-1) == labels)


def test_read_arrays_margins_are_exact_when_softmax_saturates():
    gaps = np.array([-801, -800, -37, 17, 37, 800, 801], np.float32)
    logits = np.stack([gaps, np.zeros(7, np.float32)], axis=-1)[None]
    runs = read_keyword_arrays(keep=np.ones((1, 7)), logits=logits, labels=np.zeros(7))
    assert runs.margins.ravel().tolist() == gaps.tolist()


def test_read_arrays_converts_losses_to_log_odds_and_clips_zero_loss():
    runs = read_keyword_arrays(
        keep=np.ones((1, 6)), losses=[[800, np.log(4), np.log(2), 1e-300, 0, -0.0]]
    )
    *finite, zero, negative_zero = runs.margins.ravel()
    np.testing.assert_allclose(finite, [-800, -np.log(3), 0, 300 * np.log(10)], atol=1e-4)
    assert finite[-1] < zero == negative_zero < np.inf
    assert runs.warnings[0].startswith("2 of the 6 outputs")
    assert runs.correct is None


@pytest.mark.parametrize("labels", [[0, 1, 1], [1.0, 2.0, 2.0], [-1, 1, 1], ["no", "yes", "yes"]])
@pytest.mark.parametrize("shape", [(1, 3), (1, 3, 1)])
def test_read_arrays_assigns_single_logit_to_second_class(labels, shape):
    runs = read_keyword_arrays(keep=[[1, 0, 1]], logits=np.reshape([2, 3, 0], shape), labels=labels)
    assert runs.margins.ravel().tolist() == [-2, 3, 0]
    assert runs.correct.tolist() == [[False, True, False]]


@pytest.mark.parametrize(
    "labels",
    [
        LABELS + 1,
        LABELS.astype(float),
        LABELS[:, None],
        np.eye(3)[LABELS],
        ["2", "10", "9.0", "10"],
        [b"ant", b"cat", b"bee", b"cat"],
        pd.Series(["ant", "cat", "bee", "cat"]),
    ],
)
def test_read_arrays_normalizes_each_label_encoding(labels):
    runs = read_keyword_arrays(keep=KEEP, logits=LOGITS, labels=labels)
    assert runs.labels.tolist() == LABELS.tolist()
    assert runs.digest == read_keyword_arrays(keep=KEEP, logits=LOGITS, labels=LABELS).digest


def test_read_arrays_notes_absent_label_zero():
    assert read_keyword_arrays(keep=KEEP, logits=LOGITS, labels=LABELS).notes == ()
    assert "label 0" in read_keyword_arrays(keep=KEEP, logits=LOGITS, labels=[1, 1, 2, 2]).notes[0]


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("convert", [np.asarray, np.asfortranarray, lambda a: a.astype(">f8")])
def test_read_runs_on_npz_matches_read_arrays(tmp_path, save, convert):
    path = tmp_path / "Zoë's runs.npz"
    unused = np.array([{"pickled": True}])
    save(
        path,
        keep=convert(KEEP),
        logits=convert(LOGITS),
        losses=LOSSES,
        labels=LABELS,
        config=unused,
    )
    runs = read_runs(path)
    assert runs.digest == read_keyword_arrays(keep=KEEP, logits=LOGITS, labels=LABELS).digest
    assert (runs.model_names, runs.default_target) == (("0", "1", "2"), 2)


def test_read_runs_peak_memory_is_below_size_of_logits(tmp_path):
    logits = np.ones((64, 500, 100), np.float32)
    np.savez(tmp_path / "r.npz", keep=np.ones((64, 500)), logits=logits, labels=np.zeros(500))
    tracemalloc.start()
    read_runs(tmp_path / "r.npz")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < logits.nbytes / 4


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"losses": LOSSES.T}, r"'keep' has the shape \(3, 4\) and 'losses' \(4, 3\)"),
        (
            {"losses": replace_value(LOSSES, (1, 2), np.nan)},
            "'losses', model 1, record 2: holds nan",
        ),
        (
            {"losses": replace_value(LOSSES, (2, 0), -0.5)},
            "model 2, record 0: holds -0.5.*negative",
        ),
        ({"losses": replace_value(LOSSES, (0, 3), np.inf)}, "model 0, record 3: holds inf"),
        ({"losses": LOSSES.astype(str)}, "must hold real numbers"),
        ({"losses": np.array([[1.0], [1.0, 2.0]], object)}, "'losses': holds pickled"),
        (
            {"losses": LOSSES, "keep": replace_value(KEEP, (0, 1), 2)},
            r"'keep': holds 2.0 at \[0, 1\]",
        ),
        ({"losses": LOSSES[:0], "keep": KEEP[:0]}, "is empty"),
        ({"loss": LOSSES}, "needs the arrays.*holds 'keep', 'loss'"),
        ({"logits": LOGITS}, "'logits' with 'labels'"),
        ({"logits": LOGITS, "labels": LABELS[:3]}, "one label per record"),
        ({"logits": LOGITS, "labels": [0, 1, 2, 3]}, "cannot be matched to 3 classes"),
        ({"logits": LOGITS, "labels": [0, 1, np.nan, 2]}, "record 2: the label nan"),
        ({"losses": LOSSES, "labels": [0, 1, np.nan, 2]}, "'labels', record 2"),
        (
            {"logits": replace_value(LOGITS, (1, 3, 0), np.nan), "labels": LABELS},
            "model 1, record 3",
        ),
    ],
)
def test_read_runs_rejects_invalid_arrays(tmp_path, arrays, message):
    np.savez(tmp_path / "bad.npz", **{"keep": KEEP, **arrays})
    with pytest.raises(InputError, match=rf"bad\.npz.*{message}"):
        read_runs(tmp_path / "bad.npz")


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ((100_000, 100_000, 2), "more than the limit"),
        ((2, 100_000, 100_000), "logits of one model are more than the limit"),
        ((4_000, 100_000, 10), "truncated"),
    ],
)
def test_read_runs_rejects_invalid_size_from_array_header(tmp_path, shape, message):
    with zipfile.ZipFile(tmp_path / "big.npz", "w") as archive:
        for name, array_shape in {"keep": shape[:2], "logits": shape, "labels": shape[1:2]}.items():
            archive.writestr(f"{name}.npy", make_npy_header(array_shape))
    with pytest.raises(InputError, match=message):
        read_runs(tmp_path / "big.npz")


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_read_runs_on_corrupt_npz_raises_or_returns_same_digest(tmp_path, save):
    path, rng = tmp_path / "runs.npz", np.random.default_rng(2)
    save(path, keep=KEEP, losses=LOSSES)
    content, digest = path.read_bytes(), read_runs(path).digest
    for index in range(0, len(content), 3):
        path.write_bytes(content[:index])
        with pytest.raises(InputError, match=r"runs\.npz"):
            read_runs(path)
        path.write_bytes(content[:index] + rng.bytes(1) + content[index + 1 :])
        try:
            assert read_runs(path).digest == digest
        except InputError as error:
            assert "runs.npz" in str(error)


@pytest.mark.parametrize(
    ("target", "index", "references"), [(None, 2, [0, 1]), ("1", 1, [0, 2]), (-3, 0, [1, 2])]
)
def test_split_target_uses_other_models_as_references(target, index, references):
    target_index, reference_indices, _ = split_target(
        read_keyword_arrays(keep=KEEP, losses=LOSSES), target
    )
    assert (target_index, reference_indices.tolist()) == (index, references)


@pytest.mark.parametrize(("value", "message"), [(0, "no members"), (1, "no non-members")])
def test_split_target_rejects_target_without_members_or_nonmembers(value, message):
    with pytest.raises(InputError, match=message):
        split_target(read_keyword_arrays(keep=replace_value(KEEP, 2, value), losses=LOSSES), None)


def test_select_distilled_excludes_target_by_content_and_rejects_other_records():
    runs = read_keyword_arrays(keep=KEEP, losses=LOSSES, labels=LABELS)
    distilled = read_keyword_arrays(
        keep=KEEP[[2, 2, 0]], losses=[LOSSES[2] + 0.1, LOSSES[2], LOSSES[0]]
    )
    assert select_distilled(distilled, runs, 2).tolist() == [0, 2]
    for other, message in [
        (read_keyword_arrays(keep=KEEP[2:], losses=LOSSES[2:]), "no distilled models"),
        (read_keyword_arrays(keep=KEEP[:, :3], losses=LOSSES[:, :3]), "has 3 records"),
        (
            read_keyword_arrays(keep=KEEP, losses=LOSSES, labels=[0, 1, 2, 2]),
            "record 1 has the label '1'",
        ),
    ]:
        with pytest.raises(InputError, match=message):
            select_distilled(other, runs, 2)
