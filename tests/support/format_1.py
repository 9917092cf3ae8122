"""A result directory of format 1, as the first release published it."""

import tarfile
import tempfile
from functools import cache
from pathlib import Path

from mia.results.io import read_results

# From the citation.bib that was published with it.
PUBLISHED_CONTENT_ID = "d6991be88c77"


@cache
def read_published_format_1_results():
    """Return the study cifar10-laptop, on 20,000 records. Callers must not modify it."""
    path = Path(__file__).parents[1] / "fixtures/format-1/cifar10-laptop.tar.xz"
    with tempfile.TemporaryDirectory() as directory, tarfile.open(path) as archive:
        archive.extractall(directory)
        return read_results(Path(directory, "cifar10-laptop"))
