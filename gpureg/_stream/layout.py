"""The layout that a stream's first call fixes, and the conversion of later inputs to it."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from math import prod
from typing import Final, Literal, NamedTuple

import numpy as np

from gpureg._lib.array_info import ArrayInfo, get_array_info
from gpureg._lib.typing import Array, Shape
from gpureg._math.model import Column
from gpureg._math.values import sum_values
from gpureg._stream.labels import take_or_missing
from gpureg._stream.long_table import Cells
from gpureg._stream.timestamps import TimeFormat
from gpureg._types.regressors import (
    Regressor,
    align_regressor,
    convert_to_column_unit,
    validate_weights_column,
)
from gpureg._types.x_structure import attach_weights, map_regressors, name_regressors, strip_weights

CHUNK_SIZE = 2**17  # The number of values of a history that are converted at a time.
REGRESSOR: Final = "regressor"
# `x` with each regressor replaced by `REGRESSOR`. It is None for a fit on time.
type XStructure = Literal["regressor"] | tuple[str, ...] | dict[Hashable, str] | None


class InputLayout(NamedTuple):
    """The properties that all inputs of a stream share."""

    series_shape: Shape  # The shape of y in one time step.
    x_structure: XStructure
    columns: tuple[Column, ...]  # Of y, of each regressor, and of any weights.
    has_weights: bool
    time_format: TimeFormat | None  # None unless the window is measured in time.

    @property
    def series_count(self) -> int:
        return prod(self.series_shape)


@dataclass(frozen=True)
class RowReader:
    """Converts ranges of the time steps of one call to the float64 rows of `layout`."""

    layout: InputLayout
    info: ArrayInfo  # Of y.
    inputs: dict[str, Regressor]  # y and the regressors, by their names in errors. Time is last.
    positions: Array | None = None  # The position of each time step, if the call skips some dates.
    cells: Cells | None = None  # If it is set, `inputs` are the columns of a long table.

    @property
    def position_count(self) -> int:
        """The number of positions in the call, including skipped dates."""
        if self.positions is None:
            return self.cells.step_count if self.cells else int(self.inputs["y"].array.shape[-1])
        return int(self.positions[-1]) + 1

    @property
    def has_layout_dtypes(self) -> bool:
        """Whether the inputs need no conversion of units, so that `read_inputs` cannot raise."""
        return _describe_columns(self.inputs) == self.layout.columns

    @property
    def chunk_length(self) -> int:
        """The number of positions to convert at a time."""
        return max(1, CHUNK_SIZE // max(self.layout.series_count, 1))

    def read_inputs(self, start: int, stop: int) -> list[Array]:
        """Return the positions `start:stop` of each engine input. Each broadcasts to y."""
        selection = self._select_time_steps(start, stop)
        if not self.cells or isinstance(selection, slice):
            return self.read_selection(selection)
        arrays = self.read_selection(self.cells.locate_rows(selection).ravel())
        return [self.info.xp.reshape(array, (self.cells.series_count, -1)) for array in arrays]

    def read_selection(self, selection: slice | Array) -> list[Array]:
        """Return each engine input at `selection` along its last axis, and missing values at -1."""
        arrays = []
        for (name, values), column in zip(self.inputs.items(), self.layout.columns, strict=True):
            if isinstance(selection, slice):
                array = values.array[..., selection]
            else:
                array = take_or_missing(values.array, selection, values.array.ndim - 1)
            arrays += self._convert_to_column(name, replace(values, array=array), column)
        return arrays

    def copy_rows(self, start: int, rows: Array) -> None:
        """Fill `rows`, of shape (positions, inputs, series), from the position `start` on."""
        xp, row_count, series_count = self.info.xp, rows.shape[0], self.layout.series_count
        for index, array in enumerate(self.read_inputs(start, start + row_count)):
            broadcast = xp.broadcast_to(array, (*self.layout.series_shape, row_count))
            rows[:, index, :series_count] = xp.reshape(broadcast, (series_count, -1)).T

    def _select_time_steps(self, start: int, stop: int) -> slice | Array:
        """Return the indices in the inputs of the positions `start:stop`, with -1 if skipped."""
        if self.positions is None and not self.cells:
            return slice(start, stop)
        requested = np.arange(start, min(stop, self.position_count))
        if self.positions is None:
            return requested
        indices = np.searchsorted(self.positions, requested)
        return np.where(self.positions[indices] == requested, indices, -1)

    def _convert_to_column(self, name: str, values: Regressor, column: Column) -> list[Array]:
        """Return the `column.part_count` arrays that sum to `values`, in the unit of `column`."""
        xp, y = self.info.xp, self.inputs["y"].array
        high, *low = convert_to_column_unit(name, values, column, self.info, y)
        if column.part_count == 2:
            return [high, low[0] if low else xp.zeros_like(high)]
        if low and name != "weights" and xp.any(xp.abs(low[0]) >= 1):
            raise TypeError(
                f"{name} has values that float64 cannot represent, but this stream stores it as "
                "float64; start the stream with its own dtype, and mask the missing values"
            )
        return [sum_values([high, *low])]


def create_row_reader(
    layout: InputLayout | None,
    y: Array,
    x: object,
    series_shape: Shape,
    time_format: TimeFormat | None,
) -> RowReader:
    """Validate `y` and `x`, whose time is last, against `layout`. If it is None, they define it.

    `x` includes any weights.
    """
    info, regressors = get_array_info(y), name_regressors(x)
    has_weights, x = "weights" in regressors, strip_weights(x)
    x_structure: XStructure = map_regressors(lambda *_: REGRESSOR, x)
    if layout:
        _check_structure(layout, series_shape, x_structure, has_weights)
        if isinstance(x, Mapping) and isinstance(layout.x_structure, dict):
            ordered = {key: x[key] for key in layout.x_structure}
            regressors = name_regressors(attach_weights(ordered, regressors.get("weights")))
    inputs = {"y": Regressor(y, Column())}
    for name, values in regressors.items():
        inputs[name] = align_regressor(name, values, info, y, y.ndim - 1)
    if has_weights:
        inputs["weights"] = validate_weights_column(inputs["weights"])
    if not layout:
        columns = _describe_columns(inputs)
        layout = InputLayout(series_shape, x_structure, columns, has_weights, time_format)
    return RowReader(layout, info, inputs)


def _check_structure(
    layout: InputLayout, series_shape: Shape, x_structure: XStructure, has_weights: bool
) -> None:
    if has_weights != layout.has_weights:
        actual, expected = ("given", "none") if has_weights else ("None", "them")
        raise ValueError(
            f"weights is {actual}, but this stream's first call had {expected}; pass weights in "
            "every call or in none"
        )
    if series_shape != layout.series_shape:
        raise ValueError(
            f"y has values for series of shape {series_shape}, but this stream's have shape "
            f"{layout.series_shape}; pass NaN for a series that has no value"
        )
    if x_structure != layout.x_structure:
        raise ValueError(
            f"x is {_format_structure(x_structure)}, but this stream's is "
            f"{_format_structure(layout.x_structure)}"
        )


def _format_structure(x_structure: XStructure) -> str:
    if isinstance(x_structure, dict):
        return f"a dict of {list(x_structure)}"
    if isinstance(x_structure, tuple):
        return f"a tuple of {len(x_structure)}"
    return "None" if x_structure is None else "one regressor"


def _describe_columns(inputs: dict[str, Regressor]) -> tuple[Column, ...]:
    return tuple(
        values.column._replace(part_count=1 if name == "weights" else _count_parts(values.array))
        for name, values in inputs.items()
    )


def _count_parts(array: Array) -> int:
    """Return 2 if the dtype of `array` has more precision than float64, and otherwise 1.

    The dtype decides, not the values, since later values may need both parts.
    """
    xp = get_array_info(array).xp
    is_64_bit_integer = xp.isdtype(array.dtype, "integral") and xp.iinfo(array.dtype).bits == 64
    return 2 if is_64_bit_integer or getattr(array, "itemsize", 0) > 8 else 1
