"""Read a stored bank of any release as runs to audit, whatever its key."""

from pathlib import Path

from mia.banks.store import list_shards, read_models
from mia.data.runs import Runs
from mia.data.runs.container import make_index_names


def is_bank(path: Path) -> bool:
    return path.is_dir() and bool(list_shards(path))


def read_bank(directory: Path) -> Runs:
    """Read the bank in `directory`. Its last model is the default target."""
    shards = list_shards(directory)
    model_count = max(shard.stop for shard in shards)
    models, labels = read_models(directory, shards, model_count), shards[0].read_array("labels")
    return Runs(
        source=str(directory),
        margins=models["margins"],
        keep=models["keep"],
        model_names=make_index_names(model_count),
        default_target=model_count - 1,
        record_names=shards[0].read_array("rows"),
        labels=labels,
        label_names=make_index_names(labels.max() + 1),
    )
