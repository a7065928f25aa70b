"""A live feed: initialise a stream from history, restore it from a file, then update it daily."""

from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

import gpureg

SAMPLE_PATH = files("gpureg") / "cli/data/sample_prices.csv"
prices = pd.read_csv(SAMPLE_PATH, index_col="Date", parse_dates=True)

stream = gpureg.Stream(20, stats=("slope", "r2"), min_periods=15)
stream.extend(prices.iloc[:-5])
with TemporaryDirectory() as directory:
    stream.save(Path(directory, "live.gpureg"))
    stream = gpureg.Stream.load(Path(directory, "live.gpureg"))

for day, closes in prices.iloc[-5:].iterrows():
    quotes = closes.sample(4, random_state=day.day)  # In any order, with one stock missing.
    fit = stream.update(quotes)
    print(f"{day:%Y-%m-%d}: {fit.r2.idxmax()} has the best-fitting trend, R2 = {fit.r2.max():.2f}")
