"""Stored synthetic results."""

import shutil

import pytest

from mia.results.io import write_results
from tests.support.synthetic import get_synthetic_results


@pytest.fixture(scope="session")
def stored_directory(tmp_path_factory):
    write_results(get_synthetic_results(), directory := tmp_path_factory.mktemp("results"))
    return directory


@pytest.fixture
def result_directories(stored_directory, tmp_path):
    """Two copies of `stored_directory` that a test may modify."""
    return tuple(shutil.copytree(stored_directory, tmp_path / name) for name in "ab")
