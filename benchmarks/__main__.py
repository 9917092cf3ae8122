"""Time this project against its baselines, each case in a process of its own."""

import argparse
import json
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from benchmarks import interfaces, scoring, training
from benchmarks.harness import describe_hardware, measure_case

# These modules import lazily, since a case's process inherits this one's peak memory.
CASES = interfaces.CASES | scoring.CASES | training.CASES
FORMAT_VERSION = 1
ROW = "  {:<28} {:>10} {:>21} {:>10} {:>8}"


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.epilog = f"Cases: {', '.join(CASES)}."
    parser.add_argument(
        "patterns", nargs="*", metavar="CASE", help="a name or a pattern (default: all but gpu-*)"
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the figures here")
    parser.add_argument(
        "--cpu-time", action="store_true", help="count CPU time, for one process on a busy machine"
    )
    options = parser.parse_args()
    for pattern in options.patterns:
        if not any(fnmatch(name, pattern) for name in CASES):
            parser.error(f"no case matches {pattern!r}. {parser.epilog}")

    machine, clock = describe_hardware(), "cpu" if options.cpu_time else "wall"
    figures: dict[str, Any] = {}
    report = {"version": FORMAT_VERSION, "hardware": machine, "clock": clock, "cases": figures}
    print(", ".join(f"{key}: {value}" for key, value in machine.items()) + f", clock: {clock}")
    for name, case in CASES.items():
        if not _is_selected(name, options.patterns):
            continue
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            figures[name] = process.submit(measure_case, case, options.cpu_time).result()
        print(_format_table(name, figures[name]), flush=True)
        if options.json:
            options.json.parent.mkdir(parents=True, exist_ok=True)
            options.json.write_text(json.dumps(report, indent=2) + "\n")


def _is_selected(name: str, patterns: list[str]) -> bool:
    return any(fnmatch(name, p) for p in patterns) if patterns else not name.startswith("gpu-")


def _format_table(name: str, figures: dict[str, Any]) -> str:
    notes = [f"our peak memory {figures['peak_memory_mb']:,.0f} MB"]
    if figures["peak_gflops"]:
        notes.append(f"peak product {figures['peak_gflops']:,.0f} GFLOP/s")
    if figures["accelerator"]:
        notes.append(figures["accelerator"])
    lines = [
        f"\n{name}: {figures['title']}\n  ({', '.join(notes)})",
        ROW.format(f"seconds per {figures['unit']}", "median", "range", "x ours", "of peak"),
    ]
    for implementation in figures["contenders"]:
        peak_fraction = (
            f"{implementation['share_of_peak']:.0%}" if implementation["share_of_peak"] else ""
        )
        time_range = f"{implementation['min_s']:.4g} to {implementation['max_s']:.4g}"
        median, ratio = f"{implementation['median_s']:.4g}", f"{implementation['times_ours']:.2f}"
        lines.append(ROW.format(implementation["name"], median, time_range, ratio, peak_fraction))
    return "\n".join(lines)


if __name__ == "__main__":
    main()
