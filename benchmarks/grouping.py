"""Measure how far Attack L with members left out in groups is from exact leave-one-out.

Run with `python -m benchmarks.grouping` in a checkout. It trains about 3,000 small MLPs. A second
grouped run, with groups one smaller and so with other models, shows the effect of sampling alone.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import yaml

import mia

STUDY = {"extends": "default", "train_sizes": 5000, "n_models": 29, "targets": 1, "reseeded": 0}
MEMBER_COUNT, MODEL_COUNT = 100, 29


def run_attack_l(group_size: int) -> tuple[float, np.ndarray]:
    """Run Attack L with groups of `group_size` members.

    Returns its AUC under the logit smoothing, and a mask (members,) of those that the best
    smoothing flags at alpha 0.3.
    """
    with tempfile.TemporaryDirectory() as directory:
        study_path, output_directory = Path(directory, "grouping.yaml"), Path(directory, "out")
        leave_out = {"members": MEMBER_COUNT, "group": group_size, "models": MODEL_COUNT}
        study_path.write_text(yaml.safe_dump(STUDY | {"leave_out": leave_out}))
        command = [sys.executable, "-m", "mia", "run", study_path, "--out", output_directory]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        results = mia.open_results(output_directory)
    rows = results.tables["metrics"].query("attack == 'L' and smoothing == 'logit'")
    alphas = results.records().query("member")["L_paper"].dropna()
    return rows.query("reading == 'paper'")["auc"].item(), alphas.to_numpy() <= 0.3


def main() -> None:
    (exact, exact_flags), (grouped, flags), (repeated, repeated_flags) = map(
        run_attack_l, (1, 50, 49)
    )
    print(f"AUC: exact {exact:.3f}, groups of 50 {grouped:.3f}, groups of 49 {repeated:.3f}")
    print(f"Agreement on members, exact and grouped: {np.mean(exact_flags == flags):.0%}")
    print(f"Agreement on members, the two grouped runs: {np.mean(flags == repeated_flags):.0%}")


if __name__ == "__main__":
    main()
