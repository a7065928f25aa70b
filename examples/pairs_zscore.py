"""A pair's spread, in standard deviations of the 60 days before it.

A z-score whose window includes the latest value saturates: `gpureg.zscore(spread, 60)` is at most
59 / sqrt(60), however large the move. So today's prices are scored with yesterday's fit.
"""

from importlib.resources import files

import pandas as pd

import gpureg

SAMPLE_PATH = files("gpureg") / "cli/data/sample_prices.csv"
prices = pd.read_csv(SAMPLE_PATH, index_col="Date", parse_dates=True)


def compute_spread_zscore(y: pd.Series, x: pd.Series) -> pd.Series:
    """Return each day's residual from the previous day's fit, over that fit's `resid_std`."""
    fit = gpureg.regress(y, 60, x=x, stats=("slope", "intercept", "resid_std")).to_frame().shift()
    return (y - fit["intercept"] - fit["slope"] * x) / fit["resid_std"]


z = compute_spread_zscore(prices["IBM"], prices["MSFT"])

print(z.loc[z.abs().nlargest(5).index].round(2))
