"""Carry the codes of `absorb` and `clusters` inside `x`, so that wrappers treat them as regressors.

A wrapper scatters, chunks or exports each regressor, which is exactly what the codes need.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gpureg._containers import keys
from gpureg._containers.base import Table
from gpureg._containers.categories import EncodedLabels, encode_argument
from gpureg._ols.specification import XStructure
from gpureg._types.x_structure import map_regressors, pack_like_x


@dataclass(frozen=True)
class _CodesKey:
    """The key of an array of codes in `x`. It equals no key of the caller's."""

    index: int


class CategoryLayout(NamedTuple):
    """The structure of the caller's `x`, and the number of categories of each array of codes."""

    x_structure: XStructure = None
    absorbed_sizes: tuple[int, ...] = ()
    cluster_sizes: tuple[int, ...] = ()  # It has one item with `clusters`.

    @property
    def sizes(self) -> tuple[int, ...]:
        return (*self.absorbed_sizes, *self.cluster_sizes)

    def split_codes(self, x: object) -> tuple[object, list[object]]:
        """Return the caller's `x`, and the arrays of codes that `attach_codes` added to it."""
        if not self.sizes:
            return x, []
        assert isinstance(x, dict)
        values, count = list(x.values()), len(self.sizes)
        return pack_like_x(self.x_structure, values[:-count]), values[-count:]


def encode_categories(
    table: Table, absorb: object, clusters: object
) -> tuple[list[EncodedLabels], list[EncodedLabels]]:
    """Return the columns of `absorb`, and that of `clusters` if there is one."""
    is_empty = isinstance(absorb, list | tuple) and not absorb
    absorbed = [] if is_empty else keys.list_keys(absorb, table.has_column)
    if len(clustered := keys.list_keys(clusters, table.has_column)) > 1:
        raise ValueError(f"clusters has {len(clustered)} columns, but clustering is one-way")
    return (
        [
            encode_argument(table, f"absorb[{index}]" if absorbed[1:] else "absorb", column)
            for index, column in enumerate(absorbed)
        ],
        [encode_argument(table, "clusters", column) for column in clustered],
    )


def attach_codes(
    x: object, absorbed: Sequence[EncodedLabels], clustered: Sequence[EncodedLabels]
) -> tuple[object, CategoryLayout]:
    """Return `x` with the codes as further regressors, and the layout that separates them again."""
    if x is None or not (absorbed or clustered):
        return x, CategoryLayout()
    items = x if isinstance(x, Mapping) else dict(enumerate(x if isinstance(x, tuple) else (x,)))
    codes = {_CodesKey(i): labels.codes for i, labels in enumerate([*absorbed, *clustered])}
    layout = CategoryLayout(
        map_regressors(lambda *_: None, x),
        tuple(labels.category_count for labels in absorbed),
        tuple(labels.category_count for labels in clustered),
    )
    return {**items, **codes}, layout
