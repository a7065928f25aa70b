"""The names that a saved stream gives to its columns and to the rows of its state array.

Every string literal here is part of the file format, and must never change. Internal names are
mapped to them explicitly, so a renamed field or marker has no effect on the files.
"""

from typing import TypedDict

from gpureg._engines.interface import Job
from gpureg._engines.range_interface import RangeJob
from gpureg._math.accumulators.base import Accumulator
from gpureg._math.accumulators.combined import CombinedAccumulator
from gpureg._math.accumulators.first_time import FirstTimeAccumulator
from gpureg._math.accumulators.summation import SumAccumulator
from gpureg._math.model import Column, Model
from gpureg._math.sums import (
    NOBS,
    NONZERO_WEIGHT_COUNT,
    SQUARED_WEIGHT,
    SQUARED_WINDOW_WEIGHT,
    VARIATION,
    WEIGHT_PAIRS,
    WINDOW_WEIGHT,
)

_SAVED_MARKERS = {
    NOBS[0]: "#",
    NONZERO_WEIGHT_COUNT[0]: "+",
    SQUARED_WEIGHT[0]: "*",
    WEIGHT_PAIRS[0]: "&",
    VARIATION[0]: "~",
    WINDOW_WEIGHT[0]: "%",
    SQUARED_WINDOW_WEIGHT[0]: "$",
}
_CUMULATIVE_DECAY_ROW = "fade"
_FIRST_TIME_ROW = "first"


class SavedColumn(TypedDict):
    """An entry of the header's "columns"."""

    parts: int
    unit: float
    rounding: float
    times: str


def encode_column(column: Column) -> SavedColumn:
    """Return the header entry for `column`."""
    return {
        "parts": column.part_count,
        "unit": column.unit,
        "rounding": column.rounding_error,
        "times": column.time_dtype,
    }


def decode_column(saved: SavedColumn) -> Column:
    """Return the column that the header entry `saved` describes."""
    return Column(
        part_count=saved["parts"],
        unit=saved["unit"],
        rounding_error=saved["rounding"],
        time_dtype=saved["times"],
    )


def get_row_names(job: Job | RangeJob) -> list[str]:
    """Return the saved name of each row of the state array that a stream of `job` exports."""
    if isinstance(job, RangeJob) or job.algorithm == "scan":
        return _name_fields(job.accumulator)
    model, saved_names = job.accumulator.model, _map_factor_names(job.accumulator.model)
    names = [saved_names[name] for name in model.column_names] + ["w"] * model.has_sample_weights
    return [
        f"{name}[{index}]"
        for name, column in zip(names, model.columns, strict=True)
        for index in range(column.part_count)
    ]


def _name_fields(accumulator: Accumulator) -> list[str]:
    """Return the saved name of each field in a state of `accumulator`."""
    if isinstance(accumulator, FirstTimeAccumulator):
        return [*_name_fields(accumulator.inner), _FIRST_TIME_ROW]
    if isinstance(accumulator, CombinedAccumulator):
        return [
            f"alone:{name}" if part is accumulator.univariate else name
            for part in accumulator.parts
            for name in _name_fields(part)
        ]
    assert isinstance(accumulator, SumAccumulator)
    saved_names = _map_factor_names(accumulator.model)
    reference_rows = [
        f"{saved_names[name]}[{index}]"
        for name in accumulator.reference_columns
        for index in range(accumulator.reference_sizes[name])
    ]
    sum_rows = [
        f"sum({' '.join(saved_names[name] for name in term)})" for term in accumulator.stored_terms
    ]
    return [*reference_rows, *sum_rows] + [_CUMULATIVE_DECAY_ROW] * accumulator.model.has_decay


def _map_factor_names(model: Model) -> dict[str, str]:
    """Return the saved name of each factor that a term of `model` can have."""
    y_name, *x_names = model.column_names
    regressor_names = {name: f"x{index}" for index, name in enumerate(x_names)}
    return {"t": "t", y_name: "y", **regressor_names, **_SAVED_MARKERS}
