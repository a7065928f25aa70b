"""Fixtures for the tests of the readers."""

import pytest

from tests.support.command_layouts import WINDOW_LENGTH


@pytest.fixture
def run_slope(run_gpureg):
    """Return a function that runs `gpureg slope` with the output that `assert_slopes` checks."""
    command = f"slope --win {WINDOW_LENGTH} --out out.parquet"
    return lambda arguments, status=0: run_gpureg(f"{command} {arguments}", status)
