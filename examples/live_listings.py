"""Replay a long table day by day, while stocks list and delist, and preview each forming bar."""

from importlib.resources import files

import pandas as pd

import gpureg

wide = pd.read_csv(files("gpureg") / "cli/data/sample_prices.csv", parse_dates=["Date"])[-60:]
table = wide.melt("Date", var_name="ticker", value_name="close")
listed, delisted = wide.columns[1:3]  # One stock lists late, and another stops trading.
is_unlisted = (table.ticker == listed) & (table.Date < wide.Date.iloc[35])
is_delisted = (table.ticker == delisted) & (table.Date > wide.Date.iloc[45])
table = table[~is_unlisted & ~is_delisted]

stream = gpureg.Stream(20, stats="slope", min_periods=10, new="add")
is_history = table.Date < wide.Date.iloc[30]
stream.extend(table[is_history], by="ticker", time="Date")
for day, rows in table[~is_history].groupby("Date"):
    closes = rows.set_index("ticker").close.rename(day)
    forming = stream.update(closes * 1.01, commit=False)  # The stream is unchanged.
    fit = stream.update(closes)
    if day == wide.Date.iloc[45]:
        stream.drop(delisted)
print(pd.DataFrame({"slope": fit.slope, "if 1% higher": forming.slope}))
