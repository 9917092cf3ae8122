"""Time contenders in turn, and describe the machine.

A case is a function without arguments that sets up its data and returns a `Benchmark`. Any module
of this package may list cases, by name, in `CASES`. Such a module imports heavy libraries inside
its cases, so that they do not count towards the memory of the others.
"""

import os
import platform
import resource
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Implementation:
    name: str
    run: Callable[[], object]
    # How many units of work one run does. Times are per unit.
    units: int = 1


@dataclass(frozen=True)
class Benchmark:
    title: str
    ours: Implementation
    baselines: tuple[Implementation, ...] = ()
    unit: str = "run"
    repeats: int = 5
    # False where one run takes so long that warming up would make no difference.
    needs_warm_up: bool = True
    # The operations that one unit needs, and a function that measures the peak rate per second.
    flops: float | None = None
    peak: Callable[[Callable[[], float]], float] | None = None
    accelerator: str | None = None


def measure_case(case: Callable[[], Benchmark], cpu_time: bool) -> dict[str, Any]:
    """Return the timings of `case`. The peak memory is only valid in a new process."""
    clock = time.process_time if cpu_time else time.perf_counter
    benchmark = case()
    contenders = (benchmark.ours, *benchmark.baselines)
    # Ours goes first, so that the peak so far is its own.
    first_round = [_measure_seconds(benchmark.ours, clock)]
    memory = _get_peak_megabytes()
    first_round += [_measure_seconds(baseline, clock) for baseline in benchmark.baselines]
    rounds = [] if benchmark.needs_warm_up else [first_round]
    while len(rounds) < benchmark.repeats:
        rounds.append([_measure_seconds(implementation, clock) for implementation in contenders])
    peak = benchmark.peak(clock) if benchmark.peak else None
    ours = statistics.median(times[0] for times in rounds)
    return {
        "title": benchmark.title,
        "unit": benchmark.unit,
        "repeats": benchmark.repeats,
        "accelerator": benchmark.accelerator,
        "peak_memory_mb": memory,
        "peak_gflops": peak and peak / 1e9,
        "contenders": [
            _summarize_times(
                implementation,
                times,
                ours,
                benchmark.flops / peak if benchmark.flops and peak else None,
            )
            for implementation, times in zip(contenders, zip(*rounds, strict=True), strict=True)
        ],
    }


def describe_hardware() -> dict[str, Any]:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return {
        "processor": names[0] if names else platform.processor(),
        "cores": os.cpu_count(),
        "system": f"{platform.system()} {platform.machine()}",
        "python": platform.python_version(),
        "torch": version("torch"),
        "numpy": version("numpy"),
    }


def _measure_seconds(contender: Implementation, clock: Callable[[], float]) -> float:
    start = clock()
    contender.run()
    return (clock() - start) / contender.units


def _summarize_times(
    contender: Implementation, times: tuple[float, ...], ours: float, at_peak: float | None
) -> dict[str, Any]:
    median = statistics.median(times)
    return {
        "name": contender.name,
        "units": contender.units,
        "median_s": median,
        "min_s": min(times),
        "max_s": max(times),
        "times_ours": median / ours,
        "share_of_peak": at_peak and at_peak / median,
    }


def _get_peak_megabytes() -> float:
    """Return the largest resident size of this process or of one that it started."""
    scopes = (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    largest = max(resource.getrusage(scope).ru_maxrss for scope in scopes)
    return largest / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
