"""Convert the state of a stream that was saved in an earlier format version."""

from typing import Any

import numpy as np

from gpureg._lib.typing import Array
from gpureg._math.underflow import MIN_SAFE_CHANGE

WEIGHT_PAIRS_ROW = "sum(&)"  # This row needs format version 3.
VARIATION_ROW = "sum(~)"  # This row needs format version 4.


def migrate_state(header: dict[str, Any], state: Array) -> tuple[dict[str, Any], Array]:
    """Return `header` and `state` with the rows that this release uses.

    Before version 3, an unbounded "std" stored Σw² and the number of nonzero weights. Those two
    rows are replaced with Σwᵢwⱼ.
    """
    row_names = header.get("rows", ())
    if "sum(*)" not in row_names or "std" not in header["stats"]:
        return header, state
    rows = dict(zip(row_names, state.swapaxes(0, 1), strict=True))
    weight_pairs = np.maximum(rows["sum()"] ** 2 - rows["sum(*)"], 0) / 2
    rows[WEIGHT_PAIRS_ROW] = np.where(rows.pop("sum(+)") > 1, weight_pairs, 0)
    row_names = [
        WEIGHT_PAIRS_ROW if name == "sum(*)" else name for name in row_names if name in rows
    ]
    return header | {"rows": row_names}, np.stack([rows[name] for name in row_names], axis=1)


def _infer_variation(row_names: list[str], state: Array) -> Array:
    """Return the `VARIATION_ROW` of a file without one, which is 0 unless the newest y is tiny."""
    newest_y, total_weight = (state[:, row_names.index(name)] for name in ("y[0]", "sum()"))
    return np.where((newest_y != 0) & (abs(newest_y) < MIN_SAFE_CHANGE), total_weight, 0)


def add_variation_row(row_names: list[str], state: Array) -> tuple[list[str], Array]:
    """Return `row_names` and `state` with an inferred `VARIATION_ROW` before the last row."""
    state = np.insert(state, -1, _infer_variation(row_names, state), axis=1)
    return [*row_names[:-1], VARIATION_ROW, row_names[-1]], state


def drop_inferable_rows(row_names: list[str], state: Array) -> tuple[list[str], Array]:
    """Return `row_names` and `state` without `VARIATION_ROW`, if loading would infer its values."""
    if VARIATION_ROW not in row_names:
        return row_names, state
    index = row_names.index(VARIATION_ROW)
    if not np.array_equal(state[:, index], _infer_variation(row_names, state)):
        return row_names, state
    return row_names[:index] + row_names[index + 1 :], np.delete(state, index, axis=1)
