"""Small runs in the authors' layout, and what the authors' scripts compute from them.

The runs are small MLPs trained for this project on scikit-learn's digits, with 8% of the labels
randomised. The expected values come from the authors' unmodified scripts at commit 295e7e37.

`reference/` has 29 reference models, `distill/` 15 distilled models and `lira/` 15 models with
balanced masks; each ends with the same target. Logits cover 240 records, labels and masks 1,797.

- `expected.json`: AUC, best balanced accuracy, and the TPR at the last ROC point below FPR 0.001.
- `expected.npz`: scores per record (lower means member), and the stored losses, target last.
- `expected_x8.*`: the same with every logit times 8 in float32, which saturates the softmax.
"""

import shutil
import tarfile
from pathlib import Path

import numpy as np
from scipy.special import logsumexp

FILE_FORMATS = ("folder", "npz", "csv", "privacy_meter")


def extract_runs(output_directory):
    """Extract the runs to `output_directory`; return the three sets' parent directory."""
    with tarfile.open(Path(__file__).parents[1] / "fixtures" / "authors_runs.tar.xz") as archive:
        archive.extractall(output_directory, filter="data")
    return Path(output_directory) / "digits"


def load_arrays(runs_directory):
    """Return keep (models, records), logits (models, records, views, classes) and labels."""
    models = sorted(runs_directory.glob("experiment-*"))
    logits = np.array([np.load(max(model.glob("logits/*.npy")))[:, 0] for model in models])
    record_count = logits.shape[1]
    keep = np.array([np.load(model / "keep.npy")[:record_count] for model in models])
    return keep, logits, np.load(runs_directory / "y_train.npy")[:record_count]


def compute_losses(runs_directory):
    """Return the cross-entropy (models, records) of the first view, in float64."""
    _, logits, labels = load_arrays(runs_directory)
    first_view = logits[:, :, 0].astype(np.float64)
    # Subtracting the true label's logit first preserves the precision of small losses.
    return logsumexp(first_view - first_view[:, np.arange(len(labels)), labels, None], axis=-1)


def write_runs(file_format, runs_directory, output_directory):
    """Write one set of runs into `output_directory` as `file_format`; return the path to audit.

    The default target is the same in each format. Only "folder" keeps the mirrored view.
    """
    output_directory.mkdir(parents=True, exist_ok=True)
    writers = {"npz": _write_npz, "csv": _write_csv, "privacy_meter": _write_privacy_meter}
    if file_format == "folder":
        return shutil.copytree(runs_directory, output_directory / runs_directory.name)
    return writers[file_format](runs_directory, output_directory / runs_directory.name)


def write_saturated_runs(runs_directory, output_directory):
    """Copy one set of runs into `output_directory` with every logit times 8 in float32."""
    copy_directory = write_runs("folder", runs_directory, output_directory)
    for path in copy_directory.glob("*/logits/*.npy"):
        np.save(path, np.load(path) * np.float32(8))
    return copy_directory


def _write_npz(runs_directory, base_path):
    keep, logits, labels = load_arrays(runs_directory)
    np.savez(base_path.with_suffix(".npz"), keep=keep, logits=logits[:, :, 0], labels=labels)
    return base_path.with_suffix(".npz")


def _write_csv(runs_directory, base_path):
    keep, _, labels = load_arrays(runs_directory)
    rows = [
        f"{model},{record},{int(keep[model, record])},{loss:.17g},{labels[record]}\n"
        for (model, record), loss in np.ndenumerate(compute_losses(runs_directory))
    ]
    base_path.with_suffix(".csv").write_text("model,record,member,loss,label\n" + "".join(rows))
    return base_path.with_suffix(".csv")


def _write_privacy_meter(runs_directory, base_path):
    """Write the target at index 0, as Privacy Meter does. No two masks are complements."""
    log_directory = base_path.with_name(f"{base_path.name}-log")
    for name in ("models", "signals"):
        (log_directory / name).mkdir(parents=True)
    np.save(
        log_directory / "models" / "memberships.npy",
        np.roll(load_arrays(runs_directory)[0], 1, axis=0),
    )
    np.save(
        log_directory / "signals" / "rmia_signals.npy",
        np.roll(np.exp(-compute_losses(runs_directory)), 1, axis=0).T,
    )
    return log_directory
