"""Fixtures for the tests of the subcommands."""

import pandas as pd
import pytest

from tests.support.command_prices import PRICES


@pytest.fixture(autouse=True)
def wide_csv(working_directory):
    PRICES.to_csv("wide.csv")


@pytest.fixture
def fetch_results(run_gpureg):
    """Return a function that runs a command and returns its `--out` table, by ticker and date."""

    def run_command(command):
        run_gpureg(f"{command} --out out.parquet")
        table = pd.read_parquet("out.parquet")
        return table.assign(date=pd.to_datetime(table.date)).set_index(["ticker", "date"])

    return run_command
