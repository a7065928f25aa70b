"""Build an index that selects along one axis."""

from types import EllipsisType

type Index = tuple[int | slice | EllipsisType, ...]


def index_along_axis(axis: int, selection: int | slice) -> Index:
    """Return the index that applies `selection` to the non-negative `axis`, and keeps the rest."""
    return (*(slice(None),) * axis, selection, ...)
