"""The authors' and Privacy Meter's directory layouts, and the same runs in every format."""

import shutil

import numpy as np
import pytest

from mia.data.runs import read_runs, select_distilled, split_target
from mia.errors import InputError
from tests.support import authors_runs


@pytest.fixture(scope="module")
def digits_directory(tmp_path_factory):
    return authors_runs.extract_runs(tmp_path_factory.mktemp("authors"))


@pytest.fixture
def runs_directory(digits_directory, tmp_path):
    return authors_runs.write_runs("folder", digits_directory / "lira", tmp_path)


@pytest.fixture
def log_directory(tmp_path):
    for name in ("models", "signals"):
        (tmp_path / name).mkdir()
    memberships = np.array([[1, 1, 0], [0, 0, 1], [1, 0, 1], [0, 1, 0]], bool)
    np.save(tmp_path / "models/memberships.npy", memberships)
    signals = np.float32([[0.5, 0.75, 1, 0.25], [0, 0.5, 0.5, 0.5], [0.5, 0.5, 1, 0.5]])
    np.save(tmp_path / "signals/rmia_signals.npy", signals)
    np.save(tmp_path / "signals/rmia_signals_pop.npy", signals[:2])
    return tmp_path


@pytest.mark.parametrize("name", ["reference", "distill"])
def test_read_runs_margins_match_losses_stored_by_authors(digits_directory, name):
    runs = read_runs(digits_directory / name)
    probabilities = np.exp(-np.logaddexp(0, -runs.margins[..., 0].astype(float)))
    stored = np.load(digits_directory / "expected.npz")[f"{name}_losses"]
    np.testing.assert_allclose(np.exp(-probabilities), stored, atol=1e-6)
    assert runs.margins.shape[1:] == (240, 2)
    assert runs.model_names[runs.default_target] == "experiment-z_target_model"


@pytest.mark.parametrize("file_format", authors_runs.FILE_FORMATS)
def test_read_runs_returns_same_runs_for_each_format(digits_directory, tmp_path, file_format):
    expected = read_runs(digits_directory / "reference")
    runs = read_runs(authors_runs.write_runs(file_format, digits_directory / "reference", tmp_path))
    target, references, _ = split_target(runs, None)
    order = [*references, target]
    # A probability in float64 loses digits of a large margin.
    is_precise = expected.margins[..., 0] < (20 if file_format == "privacy_meter" else np.inf)
    actual = runs.margins[order, :, 0]
    np.testing.assert_allclose(actual[is_precise], expected.margins[is_precise, 0], atol=1e-5)
    np.testing.assert_array_equal(runs.keep[order], expected.keep)
    assert select_distilled(read_runs(digits_directory / "distill"), runs, target).tolist() == list(
        range(15)
    )


def test_read_runs_keeps_margins_of_saturated_logits_distinct(digits_directory, tmp_path):
    margins = read_runs(
        authors_runs.write_saturated_runs(digits_directory / "lira", tmp_path)
    ).margins[-1, :, 0]
    assert 100 < margins.max() < np.inf
    assert len(np.unique(margins)) == 240


def test_select_distilled_rejects_models_of_another_target(digits_directory):
    with pytest.raises(InputError, match="differs from the audited target"):
        select_distilled(
            read_runs(digits_directory / "distill"), read_runs(digits_directory / "reference"), 0
        )


def test_read_runs_uses_latest_epoch_and_warns_on_mismatch(runs_directory):
    before = read_runs(runs_directory)
    (latest,) = runs_directory.glob("experiment-0_16/logits/*.npy")
    np.save(latest.with_name("99.npy"), np.load(latest) * 2)
    assert read_runs(runs_directory).digest == before.digest
    np.save(latest.with_name("101.npy"), np.zeros_like(np.load(latest)))
    after = read_runs(runs_directory)
    np.testing.assert_allclose(after.margins[0], -np.log(9))
    assert "different epochs, 100 to 101" in after.warnings[0]


def make_array_rewriter(transform):
    return lambda path: np.save(path, transform(np.load(path)))


@pytest.mark.parametrize(
    ("name", "corrupt", "message"),
    [
        ("*-3_16/logits", shutil.rmtree, "-3_16: this model has no logits"),
        ("*-3_16/keep.npy", lambda path: path.unlink(), "-3_16/keep.npy: no such file"),
        (
            "*-3_16/keep.npy",
            make_array_rewriter(lambda keep: keep[:100]),
            "keep.npy: .*cover 240 records",
        ),
        (
            "*-3_16/keep.npy",
            make_array_rewriter(lambda keep: keep[:900]),
            "keep.npy: .*1,797 labels",
        ),
        (
            "*-3_16/logits/*",
            make_array_rewriter(lambda logits: logits[:9]),
            r"-3_16/.*shape \(9, 1, 2, 10\)",
        ),
        (
            "*-3_16/logits/*",
            make_array_rewriter(lambda logits: logits * np.nan),
            "-3_16/.*record 0: holds nan",
        ),
        ("*-3_16/logits/*", lambda p: p.write_bytes(p.read_bytes()[:-4]), "-3_16/.*4 bytes short"),
        (
            "y_train.npy",
            make_array_rewriter(lambda labels: labels.astype(object)),
            "y_train.npy: holds pickled",
        ),
        ("y_train.npy", lambda path: path.unlink(), "y_train.npy: no such file"),
    ],
)
def test_read_runs_rejects_corrupt_model_directory(runs_directory, name, corrupt, message):
    corrupt(next(runs_directory.glob(name)))
    with pytest.raises(InputError, match=message):
        read_runs(runs_directory)


@pytest.mark.parametrize("has_labels", [False, True])
def test_read_runs_reads_lira_pytorch_layout_in_numeric_order(
    digits_directory, tmp_path, has_labels
):
    keep, logits, labels = authors_runs.load_arrays(digits_directory / "lira")
    expected = read_runs(digits_directory / "lira")
    for index in range(len(keep)):
        (directory := tmp_path / str(index)).mkdir()
        np.save(directory / "keep.npy", keep[index])
        np.save(directory / "logits.npy", logits[index])
        np.save(directory / "scores.npy", expected.margins[index].astype(float))
    if has_labels:
        np.save(tmp_path / "y_train.npy", labels)
    runs = read_runs(tmp_path)
    assert (runs.digest, runs.model_names[runs.default_target]) == (expected.digest, "15")
    assert (runs.labels is not None) == has_labels
    (tmp_path / "3" / (name := "logits.npy" if has_labels else "scores.npy")).unlink()
    with pytest.raises(InputError, match=f"3.*{name}"):
        read_runs(tmp_path)


def test_read_runs_error_for_invalid_path_names_cause(digits_directory):
    for path, message in [
        (digits_directory, "Did you mean .*distill"),
        (digits_directory / "lira/y_train.npy", "not read from .npy files"),
        (digits_directory / "absent", "no such file or directory"),
    ]:
        with pytest.raises(InputError, match=message):
            read_runs(path)


def test_read_runs_converts_privacy_meter_probabilities_to_finite_margins(log_directory):
    runs = read_runs(log_directory)
    margins = runs.margins[..., 0]
    np.testing.assert_allclose(margins[[1, 3], 0], [np.log(3), -np.log(3)])
    assert -np.inf < margins[0, 1] < -np.log(3) - 0.5
    assert np.log(3) + 0.5 < margins[2, 0] == margins[2, 2] < np.inf
    assert runs.notes[0].startswith("5 of the 20 outputs")


@pytest.mark.parametrize(("target", "references"), [(None, [2, 3]), (3, [0, 1])])
def test_split_target_excludes_complementary_model(log_directory, target, references):
    assert split_target(read_runs(log_directory), target)[1].tolist() == references


def test_read_runs_requires_file_path_when_signal_files_differ(log_directory):
    other = shutil.copy(
        log_directory / "signals/rmia_signals.npy", log_directory / "signals/loss_signals.npy"
    )
    assert read_runs(log_directory).margins.shape == (4, 3, 1)
    np.save(other, np.full((3, 4), 0.5))
    with pytest.raises(InputError, match="different signals"):
        read_runs(log_directory)
    assert not read_runs(other).margins.any()


def test_read_runs_reads_privacy_meter_signals_above_one_as_losses(log_directory):
    np.save(log_directory / "signals/loss_signals.npy", np.full((3, 4), np.log(4)))
    runs = read_runs(log_directory / "signals/loss_signals.npy")
    np.testing.assert_allclose(runs.margins, -np.log(3))
    assert "read as losses" in runs.notes[0]


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        (lambda signals: signals[:2], r"2 of the 3 records.*downsampled.*audit\.data_size"),
        (lambda signals: signals.T, r"must be \(records, models\)"),
        (lambda signals: signals - 0.25, "model 0, record 1: holds -0.25"),
    ],
)
def test_read_runs_rejects_invalid_privacy_meter_signals(log_directory, transform, message):
    make_array_rewriter(transform)(log_directory / "signals/rmia_signals.npy")
    with pytest.raises(InputError, match=message):
        read_runs(log_directory)
