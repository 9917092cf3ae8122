"""Privacy Meter log directories that cover only some of their models or records."""

import numpy as np
import pytest
from scipy.special import expit, logit

from mia.data.runs import read_runs
from mia.errors import InputError

RECORD_COUNT, SAMPLE_SIZE = 1000, 400


def sample_memberships(generator):
    """Return (4, RECORD_COUNT): complementary pairs, from one in-place shuffle each."""
    order, masks = np.arange(RECORD_COUNT), []
    for _ in range(2):
        generator.shuffle(order)
        mask = np.isin(np.arange(RECORD_COUNT), order[: RECORD_COUNT // 2])
        masks += [mask, ~mask]
    return np.array(masks)


def write_log(directory, memberships, records, *, model_count=4, leakage=1.5):
    """Write signals for `records` of the first `model_count` models. Return their margins."""
    keep = memberships[:model_count, records]
    margins = leakage * keep + np.random.default_rng(0).normal(size=keep.shape)
    for name in ("models", "signals", "report/exp"):
        (directory / name).mkdir(parents=True)
    np.save(directory / "models/memberships.npy", memberships)
    np.save(directory / "signals/rmia_signals.npy", expit(margins).T)
    return margins


def write_downsampled_log(directory, seed, *, is_reloaded=False):
    generator = np.random.RandomState(seed)
    memberships = sample_memberships(generator)
    if is_reloaded:
        generator.seed(seed)
    groups = np.where(memberships[0])[0], np.where(~memberships[0])[0]
    sample = np.concatenate(
        [generator.choice(group, SAMPLE_SIZE // 2, replace=False) for group in groups]
    )
    write_log(directory, memberships, sample)
    return memberships, sample


MEMBERSHIPS = sample_memberships(np.random.RandomState(0))


def test_read_runs_takes_first_models_of_reused_log_directory(tmp_path):
    margins = write_log(tmp_path, MEMBERSHIPS, slice(None), model_count=2)
    np.save(tmp_path / "signals/rmia_signals_pop.npy", [[0.25, 0.75, 0.5, 0.5]])
    runs = read_runs(tmp_path)
    np.testing.assert_array_equal(runs.keep, MEMBERSHIPS[:2])
    np.testing.assert_allclose(runs.margins[..., 0], margins, atol=1e-6)
    np.testing.assert_allclose(runs.population_margins, logit([[0.25], [0.75]]))


@pytest.mark.parametrize("has_report", [False, True])
def test_read_runs_takes_first_records_of_dp_audit(tmp_path, has_report):
    write_log(tmp_path, MEMBERSHIPS, slice(SAMPLE_SIZE), leakage=0 if has_report else 1.5)
    for name in ("attack_result_average_dp", "exp/attack_result_0") if has_report else ():
        np.savez(tmp_path / "report" / name, memberships=MEMBERSHIPS[0, :SAMPLE_SIZE])
    np.testing.assert_array_equal(read_runs(tmp_path).keep, MEMBERSHIPS[:, :SAMPLE_SIZE])


@pytest.mark.parametrize("is_reloaded", [False, True])
def test_read_runs_recovers_downsampled_records_from_default_seed(tmp_path, is_reloaded):
    memberships, sample = write_downsampled_log(tmp_path, 12345, is_reloaded=is_reloaded)
    # The report of an earlier DP audit in the same directory.
    np.savez(tmp_path / "report/attack_result_average_dp", memberships=memberships[0, :SAMPLE_SIZE])
    np.savez(tmp_path / "report/exp/attack_result_0", memberships=memberships[0, sample])
    runs = read_runs(tmp_path)
    np.testing.assert_array_equal(runs.record_names, sample)
    np.testing.assert_array_equal(runs.keep, memberships[:, sample])


def test_read_runs_requires_configuration_for_another_seed(tmp_path):
    _, sample = write_downsampled_log(tmp_path, 7)
    with pytest.raises(InputError, match=r"400 of the 1,000 records.*run\.random_seed"):
        read_runs(tmp_path)
    (tmp_path / "cifar10.yaml").write_text("run:\n  random_seed: 7\n")
    np.testing.assert_array_equal(read_runs(tmp_path).record_names, sample)


def test_read_runs_reads_logged_rmia_a_for_each_target(tmp_path):
    write_log(tmp_path, MEMBERSHIPS, slice(None))
    assert read_runs(tmp_path).rmia_a_by_target == {}
    (tmp_path / "report/log_time_analysis.log").write_text(
        "".join(
            f"INFO     offline_a=0.90: AUC 0.6\nINFO     The best offline_a is {a}\n"
            f"INFO     Auditing the privacy risks of target model {target} costs 0.2 seconds\n"
            for target, a in enumerate((0.4, 1.0))
        )
    )
    assert read_runs(tmp_path).rmia_a_by_target == {0: 0.4, 1: 1.0}
