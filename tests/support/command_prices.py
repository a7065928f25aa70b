"""The random walks that the tests of the fitting commands read from `wide.csv`."""

import numpy as np
import pandas as pd

DAYS = pd.bdate_range("2024-01-15", periods=30, name="date")
PRICES = pd.DataFrame(
    100 + np.random.default_rng(0).normal(size=(30, 4)).cumsum(axis=0),
    DAYS,
    ["A", "B", "MKT", "SMB"],
)
RETURNS = PRICES.pct_change()
