"""Copies of the checkout in which the real workflow runs a tiny study."""

import os

import pytest

from tests.support.checkout import Checkout, create_checkout_once

# Tests run in parallel, so each uses one core.
os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture
def checkout(tmp_path):
    """A checkout in which nothing has run."""
    return Checkout.copy_sources(tmp_path)


@pytest.fixture(scope="session")
def session_checkout(tmp_path_factory):
    """A checkout in which the tiny study has run on one core, once for all test processes."""
    return create_checkout_once(tmp_path_factory, "tiny", Checkout.run_snakemake)


@pytest.fixture
def completed_checkout(session_checkout, tmp_path):
    """A copy of `session_checkout` that a test may modify."""
    return session_checkout.copy_to(tmp_path)
