"""The rank of the dummies that `absorb` stands for, which the degrees of freedom need."""

from collections.abc import Sequence
from math import prod

import numpy as np

from gpureg._lib.array_info import get_array_info
from gpureg._lib.devices import from_host, to_host
from gpureg._lib.typing import Array
from gpureg._ols.categories import Categories, Grouping

# With three or more columns, the rank comes from the eigenvalues of a matrix with a row for each
# category outside the largest column.
MAX_MATRIX_ORDER = 4096
MIN_EIGENVALUE = 1e-10
MAX_CONTINGENCY_SIZE = 2**22  # The cells of a contingency table that are held at a time.


def compute_dummy_rank(absorbed: Sequence[Categories], weights: Array) -> Array:
    """Return the rank of each series' dummies, over its observations of positive weight."""
    info = get_array_info(weights)
    shape = np.broadcast_shapes(weights.shape, *(c.codes.shape for c in absorbed))
    if len(absorbed) == 1:
        return Grouping(absorbed[0], shape).count_nonempty(weights)
    is_present = np.broadcast_to(to_host(info, weights > 0), shape)
    on_host = [c._replace(codes=to_host(get_array_info(c.codes), c.codes)) for c in absorbed]
    if len(absorbed) == 2:
        first, second = (Grouping(categories, shape) for categories in on_host)
        ranks = _compute_two_way_ranks(first, second, is_present)
    else:
        columns = [np.broadcast_to(c.codes, shape) for c in on_host]
        ranks = np.empty(shape[:-1])
        for index in np.ndindex(shape[:-1]):
            ranks[index] = _compute_multiway_rank([c[index][is_present[index]] for c in columns])
    return from_host(info, ranks, weights)


def _compute_two_way_ranks(first: Grouping, second: Grouping, is_present: Array) -> Array:
    """Return the number of categories minus the number of connected components.

    The categories are the nodes of a graph, in which each observation is an edge.
    """
    is_edge = is_present.ravel()
    sources, targets = first.indices[is_edge], first.size + second.indices[is_edge]
    roots = np.arange(first.size + second.size)
    while len(sources):
        np.minimum.at(roots, np.maximum(sources, targets), np.minimum(sources, targets))
        while not np.array_equal(grandparents := roots[roots], roots):
            roots = grandparents
        sources, targets = roots[sources], roots[targets]
        is_crossing = sources != targets
        sources, targets = sources[is_crossing], targets[is_crossing]
    # Each component has one root, and a category without observations is a component.
    is_child = roots != np.arange(len(roots))
    return first.sum_series(is_child[: first.size]) + second.sum_series(is_child[first.size :])


def _compute_multiway_rank(columns: list[Array]) -> int:
    """Return the rank of the dummies of `columns`, the codes of one series' observations."""
    if not len(columns[0]):
        return 0
    *others, largest = sorted((np.unique_inverse(codes)[1] for codes in columns), key=np.max)
    *offsets, order = np.cumsum([0, *(codes.max() + 1 for codes in others)]).tolist()
    if order > MAX_MATRIX_ORDER:
        raise ValueError(
            f"absorb has {order:,} categories outside its largest column, but with three or more "
            f"columns the limit is {MAX_MATRIX_ORDER:,}; drop a column that is nested in another, "
            "or pass the smallest as dummies in x"
        )
    dummies = np.stack(others) + np.array(offsets)[:, None]

    def tabulate_pairs(rows: Array, columns: Array, row_count: int) -> Array:
        shape = (row_count, order)
        return np.bincount((rows * order + columns).ravel(), minlength=prod(shape)).reshape(shape)

    # The Gram matrix of the other columns' dummies, demeaned within the largest column.
    gram = sum((tabulate_pairs(rows, dummies, order) for rows in dummies), np.zeros((order, order)))
    norms, counts = np.sqrt(gram.diagonal()), np.bincount(largest)
    step = MAX_CONTINGENCY_SIZE // order
    for start in range(0, len(counts), step):
        is_selected, selected_counts = (
            largest // step == start // step,
            counts[start : start + step],
        )
        rows = largest[is_selected] - start
        table = tabulate_pairs(rows, dummies[:, is_selected], len(selected_counts))
        gram -= table.T @ (table / selected_counts[:, None])
    eigenvalues = np.linalg.eigvalsh(gram / norms / norms[:, None])
    return len(counts) + int(np.count_nonzero(eigenvalues > MIN_EIGENVALUE))
