"""Prices in long format, as parallel arrays."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from types import MappingProxyType
from typing import NamedTuple, Self

import numpy as np

from gpureg._lib.typing import Array


class Rows(NamedTuple):
    """One row per price. `stock_indices` index `tickers`; `extras` are other columns.

    Those that have an entry in `categories` hold indices into it, as floats with NaN for a blank.
    """

    tickers: list[str]
    stock_indices: Array
    dates: Array
    prices: Array
    extras: dict[str, Array]
    categories: Mapping[str, list[str]] = MappingProxyType({})

    def select_rows(self, index: slice | Array) -> Self:
        """Return the rows at `index`, which is a slice, a mask or an array of indices."""
        return self._replace(
            stock_indices=self.stock_indices[index],
            dates=self.dates[index],
            prices=self.prices[index],
            extras={name: values[index] for name, values in self.extras.items()},
        )

    def compute_offsets(self) -> Array:
        """Return the index of each stock's first row, and the row count. Rows must be sorted."""
        return np.searchsorted(self.stock_indices, np.arange(len(self.tickers) + 1, dtype=np.int32))

    def find_repeats(self) -> Array:
        """Return whether each sorted row but the first has the previous one's stock and date."""
        is_same_stock = self.stock_indices[1:] == self.stock_indices[:-1]
        return np.asarray(is_same_stock & (self.dates[1:] == self.dates[:-1]))

    def drop_unused_tickers(self) -> Self:
        """Return the same rows, without the tickers that have none."""
        is_present = np.zeros(len(self.tickers), bool)
        is_present[self.stock_indices] = True
        if is_present.all():
            return self
        tickers = [self.tickers[index] for index in np.flatnonzero(is_present)]
        new_indices = np.cumsum(is_present, dtype=np.int32) - 1
        return self._replace(tickers=tickers, stock_indices=new_indices[self.stock_indices])


def concatenate_rows(parts: Sequence[Rows]) -> Rows:
    """Return the rows of all `parts`, with sorted tickers. A ticker may be in several parts."""
    tickers = sorted({ticker for part in parts for ticker in part.tickers})
    index_by_ticker = {ticker: index for index, ticker in enumerate(tickers)}
    stock_indices = [
        np.array([index_by_ticker[ticker] for ticker in part.tickers], np.int32)[part.stock_indices]
        for part in parts
    ]
    parts = _share_categories(parts)
    if len(parts) == 1:
        return parts[0]._replace(tickers=tickers, stock_indices=stock_indices[0])
    extras = {
        name: np.concat(
            [part.extras.get(name, np.broadcast_to(np.nan, len(part.dates))) for part in parts]
        )
        for name in {name for part in parts for name in part.extras}
    }
    dates = np.concat([part.dates for part in parts])
    prices = np.concat([part.prices for part in parts])
    return Rows(tickers, np.concat(stock_indices), dates, prices, extras, parts[0].categories)


def _share_categories(parts: Sequence[Rows]) -> list[Rows]:
    """Return `parts` with one sorted list of labels for each column of categories."""
    categories = {
        name: sorted({label for part in parts for label in part.categories.get(name, ())})
        for name in {name for part in parts for name in part.categories}
    }
    indices_by_name = {
        name: {label: index for index, label in enumerate(labels)}
        for name, labels in categories.items()
    }

    def convert_codes(part: Rows, name: str) -> Array:
        new_codes = np.array([*map(indices_by_name[name].get, part.categories[name]), np.nan])
        return new_codes[np.nan_to_num(part.extras[name], nan=-1).astype(np.intp)]

    return [
        part._replace(
            extras=part.extras | {name: convert_codes(part, name) for name in part.categories},
            categories=categories,
        )
        for part in parts
    ]


def sort_rows(rows: Rows) -> Rows:
    """Return `rows` in a stable order by stock and then by date, without unused tickers."""
    rows = _sort_by_stock(rows.drop_unused_tickers())
    is_same_stock = rows.stock_indices[1:] == rows.stock_indices[:-1]
    if not (is_same_stock & (rows.dates[1:] < rows.dates[:-1])).any():
        return rows
    orders = [
        start + np.argsort(rows.dates[start:stop].view(np.int64), kind="stable")
        for start, stop in pairwise(rows.compute_offsets())
    ]
    return rows.select_rows(np.concat(orders))


def _sort_by_stock(rows: Rows) -> Rows:
    if (rows.stock_indices[1:] >= rows.stock_indices[:-1]).all():
        return rows
    # NumPy uses a radix sort for keys of up to 16 bits.
    keys = rows.stock_indices.astype(np.min_scalar_type(len(rows.tickers)))
    return rows.select_rows(np.argsort(keys, kind="stable"))
