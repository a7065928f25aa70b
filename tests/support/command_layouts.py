"""Two stocks that the reader's tests write in many layouts, and their expected slopes."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from gpureg.cli.readers.options import ReadOptions
from gpureg.cli.readers.prices import read_prices

DAYS = pd.bdate_range("2025-03-03", periods=6, name="date")
CLOSES = pd.DataFrame(
    {"007": [20.5, 21, 23.125, 22, 26, 25.5], "XY": [90, 88.5, 89, 85, 81.25, 82]}, DAYS
)
LONG = CLOSES.melt(var_name="ticker", value_name="close", ignore_index=False).reset_index()
CLOSE = CLOSES["XY"].to_numpy()
VOLUME = np.array([7, 900, 13, 4000, 2, 650])
WINDOW_LENGTH = 4


def fit_last_window(values):
    return np.polyfit(range(WINDOW_LENGTH), np.asarray(values)[-WINDOW_LENGTH:], 1)[0]


SLOPES = {ticker: fit_last_window(CLOSES[ticker]) for ticker in CLOSES}
SINGLE_SLOPE = {"input": SLOPES["XY"]}


def assert_slopes(expected, last_date=DAYS[-1]):
    rows = pd.read_parquet("out.parquet")
    assert rows.groupby("ticker")["slope"].last().to_dict() == pytest.approx(expected)
    assert pd.Timestamp(rows["date"].max()) == pd.Timestamp(last_date)


def write_csv(columns, path="input.csv", **keywords):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pd.DataFrame(columns).to_csv(path, index=False, **keywords)


def read_contents(*contents, **options):
    """Write each text or data frame in `contents` to a file, and read them all with `options`."""
    paths = [Path(f"{index}.csv") for index in range(len(contents))]
    for path, content in zip(paths, contents, strict=True):
        if isinstance(content, str):
            path.write_text(content)
        else:
            content.to_parquet(path)
    return read_prices(paths, ReadOptions(**options))
