"""Separators and codes for missing values."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from gpureg.cli.readers.prices import read_prices
from tests.support.command_layouts import read_contents


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_sentinel_is_rejected_until_the_missing_option_declares_it(dtype):
    columns = {"A": [-99.99, -98.5, -95], "B": [-100.5, -999, -101]}
    table = pd.DataFrame(columns, pd.date_range("2024-01-15", periods=3), dtype=dtype)
    with pytest.raises(ValueError, match=r"for 'A' .* pass --missing -99\.99 if"):
        read_contents(table)
    with pytest.raises(ValueError, match=r"for 'B' .* pass --missing -999 if"):
        read_contents(table, missing=["-99.99"])
    for missing, expected in [
        (["none"], list(columns.values())),
        (["-999", "none"], [columns["A"], [-100.5, np.nan, -101]]),
        (["-99.99", "-999"], [[np.nan, -98.5, -95], [-100.5, np.nan, -101]]),
    ]:
        np.testing.assert_allclose(read_contents(table, missing=missing).values, expected, 1e-6)


def test_sentinel_in_an_extra_column_is_rejected():
    Path("input.csv").write_text("date,ticker,close,SMB\n2024-01-15,A,1,-99.99\n")
    with pytest.raises(ValueError, match="may be a code"):
        read_prices(Path("input.csv"), extra_names=["SMB"])


@pytest.mark.parametrize(
    "content",
    [
        "date,A\n2024-01-15,987\n2024-01-16,1.012\n",
        "date;A\n2024-01-15;1.987\n2024-01-16;2.012\n",
        "date,A\n15.01.2024,1.987\n16.01.2024,2.012\n",
    ],
)
def test_point_that_may_group_thousands_is_rejected(content):
    with pytest.raises(ValueError, match="--decimal"):
        read_contents(content)
    assert read_contents("date,A\n2024-01-15,1.987\n").values == 1.987


def test_stock_column_with_leading_text_is_not_skipped():
    table = pd.DataFrame({"A": 1, "B": ".5"}, pd.date_range("2024-01-15", periods=70))
    assert read_contents(table.to_csv()).values[1, -1] == 0.5
    with pytest.raises(ValueError, match="--missing"):
        read_contents(table.assign(B=["unlisted"] * 69 + ["5"]).to_csv())
