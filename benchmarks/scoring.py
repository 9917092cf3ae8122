"""Attack benchmarks on synthetic margins. Each implementation gets its native input format."""

from functools import partial

import numpy as np

from benchmarks.harness import Benchmark, Implementation
lazy from benchmarks import scoring_baselines
lazy from mia.api import audit_arrays
lazy from mia.attacks import rmia
lazy from mia.attacks.lira import Gaussians, fit_mean_gaussians, score_offline, score_online
lazy from mia.attacks.loss_attacks import fit_attack_r
lazy from mia.attacks.smoothing import ThresholdOptions
lazy from mia.study.discrepancies import SMOOTHINGS


def make_synthetic_margins(model_count: int, record_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return random margins and membership masks, both (`model_count`, `record_count`)."""
    generator = np.random.default_rng(0)
    keep = generator.integers(2, size=(model_count, record_count), dtype=np.uint8).view(bool)
    margins = generator.standard_normal((model_count, record_count), np.float32)
    margins += 3 + 2 * generator.standard_normal(record_count, np.float32)
    margins += keep
    return margins, keep


def build_smoothing_benchmark(
    model_count: int, record_count: int, with_baselines: bool = True
) -> Benchmark:
    """Time the four smoothings of Attack R with `model_count` reference models."""
    margins = make_synthetic_margins(model_count + 1, record_count)[0]

    def compute_scores() -> list[np.ndarray]:
        test = fit_attack_r(margins[0], margins[1:])
        return [
            test.compute_alpha(smoothing, ThresholdOptions(ends=(0, 1000)))
            for smoothing in SMOOTHINGS
        ]

    title = f"Four smoothings of R, D or L, {model_count:,} models by {record_count:,} records"
    if not with_baselines:
        return Benchmark(title, Implementation("mia-repro", compute_scores), repeats=3)
    losses = np.logaddexp(0, -margins, dtype=np.float64)
    baseline_functions = {
        "per-record loop": scoring_baselines.score_smoothings_per_record,
        "plain NumPy": scoring_baselines.score_smoothings_vectorized,
    }
    np.testing.assert_allclose(
        [alphas[:500] for alphas in compute_scores()],
        scoring_baselines.score_smoothings_per_record(losses[0, :500], losses[1:, :500]),
        atol=1e-7,
    )
    baselines = tuple(
        Implementation(name, partial(run, losses[0], losses[1:]))
        for name, run in baseline_functions.items()
    )
    return Benchmark(title, Implementation("mia-repro", compute_scores), baselines, repeats=3)


def build_lira_benchmark() -> Benchmark:
    """Time online and offline LiRA, including the Gaussian fits."""
    margins, keep = make_synthetic_margins(257, 50_000)
    target, views = margins[:1, :, None], margins[1:, :, None]

    def compute_scores() -> list[np.ndarray]:
        in_fit, out_fit = (
            Gaussians(*fit_mean_gaussians(views, mask)) for mask in (keep[1:], ~keep[1:])
        )
        stds = in_fit.std, out_fit.std
        return [
            score_online(target, in_fit, out_fit, stds),
            score_offline(target, out_fit, out_fit.std),
        ]

    baseline = Implementation(
        "plain NumPy", partial(scoring_baselines.score_lira, margins[0], margins[1:], keep[1:])
    )
    return Benchmark(
        "LiRA, 256 models by 50,000 records",
        Implementation("mia-repro", compute_scores),
        (baseline,),
    )


def build_rmia_benchmark() -> Benchmark:
    """Time RMIA at a fixed `a`."""
    margins, keep = make_synthetic_margins(257, 50_000)
    population = np.random.default_rng(1).random(5000)

    def compute_scores() -> np.ndarray:
        ratios = rmia.compute_log_ratio(
            margins[0], rmia.compute_log_out_probability(margins[1:], ~keep[1:]), 0.3
        )
        return rmia.score_ratios(ratios, np.log(population))

    run = partial(scoring_baselines.score_rmia, margins[0], margins[1:], keep[1:], population)
    title = "RMIA, 256 models by 50,000 records, 5,000 population records"
    return Benchmark(
        title, Implementation("mia-repro", compute_scores), (Implementation("pairwise NumPy", run),)
    )


def build_all_targets_benchmark(
    model_count: int, record_count: int, *, is_balanced: bool = False, with_baseline: bool = False
) -> Benchmark:
    """Time an audit of each of `model_count` models. The baseline computes a small part of it.

    With `is_balanced`, each record is in exactly half of the models, as in LiRA's runs.
    """
    margins, keep = make_synthetic_margins(model_count, record_count)
    if is_balanced:
        margins -= keep
        keep = np.random.default_rng(1).random(keep.shape).argsort(axis=0) < model_count // 2
        margins += keep
    arrays = {"keep": keep, "losses": np.logaddexp(0, -margins)}
    run = partial(audit_arrays, **arrays, labels=np.arange(record_count) % 10, target="all")
    baseline = Implementation(
        "plain NumPy loop (only the AUCs of pooled R and LiRA)",
        partial(scoring_baselines.compute_aucs_per_target, margins, keep),
    )
    title = f"An audit of all targets, {model_count:,} models by {record_count:,} records"
    return Benchmark(
        title + ", with balanced masks" * is_balanced,
        Implementation("mia-repro", run),
        (baseline,) * with_baseline,
        repeats=1,
        needs_warm_up=False,
    )


CASES = {
    "score": partial(build_smoothing_benchmark, 999, 50_000),
    "score-29-models": partial(build_smoothing_benchmark, 29, 50_000),
    "score-untuned": partial(build_smoothing_benchmark, 173, 12_345),
    "score-alone": partial(build_smoothing_benchmark, 999, 50_000, False),
    "score-10x-records": partial(build_smoothing_benchmark, 999, 500_000, False),
    "score-10x-models": partial(build_smoothing_benchmark, 9990, 50_000, False),
    "score-lira": build_lira_benchmark,
    "score-rmia": build_rmia_benchmark,
    "audit-all-targets": partial(build_all_targets_benchmark, 64, 50_000, with_baseline=True),
    "audit-all-targets-balanced": partial(
        build_all_targets_benchmark, 64, 50_000, is_balanced=True
    ),
    "audit-all-targets-10x": partial(build_all_targets_benchmark, 64, 500_000),
}
