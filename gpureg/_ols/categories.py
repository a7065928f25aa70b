"""The category codes of `absorb` and `clusters`, and sums over each series' categories."""

from math import nan, prod
from typing import NamedTuple

from gpureg._lib.array_info import get_array_info
from gpureg._lib.typing import Array, Shape


class Categories(NamedTuple):
    """The category of each observation: `codes` below `size`, or negative for a missing label."""

    codes: Array
    size: int


class Grouping:
    """A partition of an array of `shape`, with a group for each category of each series.

    The observations lie along the last axis. One with a missing label joins the first group of its
    series, so its value must be 0 in every sum.
    """

    def __init__(self, categories: Categories, shape: Shape) -> None:
        self.xp = xp = get_array_info(categories.codes).xp
        self.shape, self._category_count = shape, max(categories.size, 1)
        self._series_count = prod(shape[:-1])
        offsets = xp.arange(self._series_count).reshape(*shape[:-1], 1) * self._category_count
        self.indices = xp.broadcast_to(offsets + xp.maximum(categories.codes, 0), shape).ravel()
        self.size, self._cells = self._series_count * self._category_count, None
        if self._category_count > shape[-1]:  # Only the groups that have observations are kept.
            self._cells, self.indices = xp.unique_inverse(self.indices)
            self.size = len(self._cells)

    def sum_groups(self, values: Array) -> Array:
        """Return the sum of `values` in each group, as a flat array."""
        flat_values = self.xp.broadcast_to(values, self.shape).ravel()
        return self.xp.bincount(self.indices, flat_values, self.size)

    def expand_groups(self, group_values: Array) -> Array:
        """Return the value of each observation's group, in an array of `shape`."""
        return group_values.take(self.indices).reshape(self.shape)

    def pack_groups(self, group_values: Array) -> Array:
        """Return each series' `group_values` along a last axis, padded with zeros."""
        if self._cells is None:
            return self.tabulate_groups(group_values)
        xp, series_indices = self.xp, self.series_indices
        ranks = xp.arange(self.size) - xp.searchsorted(series_indices, series_indices)
        table = xp.zeros((self._series_count, self.shape[-1]))
        table[series_indices, ranks] = group_values
        return table.reshape(self.shape)

    def tabulate_groups(self, group_values: Array, fill_value: float = nan) -> Array:
        """Return `group_values` with the series' axes, and a last axis of all categories."""
        table = group_values
        if self._cells is not None:
            table = self.xp.full(self._series_count * self._category_count, fill_value)
            table[self._cells] = group_values
        return table.reshape(*self.shape[:-1], self._category_count)

    @property
    def series_indices(self) -> Array:
        """The flat index of each group's series."""
        cells = self.xp.arange(self.size) if self._cells is None else self._cells
        return cells // self._category_count

    def sum_series(self, group_values: Array) -> Array:
        """Return the sum of `group_values` over the groups of each series."""
        values = group_values.astype(self.xp.float64, copy=False)
        sums = self.xp.bincount(self.series_indices, values, self._series_count)
        return sums.reshape(self.shape[:-1])

    def count_nonempty(self, weights: Array) -> Array:
        """Return the number of each series' groups that have a positive weight, as float64."""
        return self.sum_series(self.sum_groups(weights) > 0)
