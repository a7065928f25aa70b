"""Validate the arguments of `OLS.predict`, and lay them out like the sample."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from gpureg._lib.array_info import get_array_info
from gpureg._lib.typing import Array
from gpureg._math.model import Column
from gpureg._math.values import sum_values
from gpureg._ols.sample import ColumnParts, Sample, validate_weights
from gpureg._ols.specification import XStructure
from gpureg._types.regressors import align_regressor, convert_to_column_unit, unwrap_regressor
from gpureg._types.x_structure import name_regressors


class PredictionPoints(NamedTuple):
    """New values of the regressors, and their weights, with the points along the last axis."""

    regressors: list[ColumnParts]
    weights: Array
    is_scalar: bool  # Whether every argument was a number, so the results have no axis of points.


def prepare_points(
    sample: Sample, x_structure: XStructure, x: object, weights: object
) -> PredictionPoints:
    """Return `x` and `weights` in float64, in the units and on the device of `sample`."""
    array_info, axis = sample.array_info, sample.axis
    xp = array_info.xp
    arguments = _match_x_structure(x_structure, x) | {"weights": weights}
    inputs = {name: unwrap_regressor(name, values) for name, values in arguments.items()}
    y = xp.moveaxis(sample.y[0, ..., :1], -1, axis)
    point_counts = [
        count_points(regressor.array, y.ndim, axis)
        for regressor in inputs.values()
        if regressor.array.ndim
    ]
    point_count = max(point_counts, default=1)
    template = xp.broadcast_to(y, (*y.shape[:axis], point_count, *y.shape[axis + 1 :]))

    columns, fitted_columns = [], [*sample.model.columns[1 : len(inputs)], Column()]
    for (name, regressor), fitted_column in zip(inputs.items(), fitted_columns, strict=True):
        array, input_xp = regressor.array, get_array_info(regressor.array, name).xp
        array = array if array.ndim else input_xp.repeat(array[None], point_count)
        array = align_regressor(name, array, array_info, template, axis).array
        regressor = replace(regressor, array=input_xp.moveaxis(array, axis, -1)[None, ...])
        columns.append(convert_to_column_unit(name, regressor, fitted_column, array_info, y))
    validate_weights(new_weights := sum_values(columns.pop()))
    return PredictionPoints(columns, new_weights, is_scalar=not point_counts)


def count_points(array: Array, y_ndim: int, axis: int) -> int:
    """Return the length of a 1-D `array`, or else its size along `axis` when broadcast to y."""
    return array.shape[0] if array.ndim == 1 else ((1,) * y_ndim + array.shape)[axis - y_ndim]


def _match_x_structure(x_structure: XStructure, x: object) -> dict[str, object]:
    """Return the regressors in `x` by their names in errors, in the order of `x_structure`."""
    if isinstance(x_structure, dict):
        if not isinstance(x, Mapping) or set(x) != set(x_structure):
            raise ValueError(f"x must be a dict with the fit's keys, {list(x_structure)}")
        x = {key: x[key] for key in x_structure}
    elif isinstance(x_structure, tuple):
        if not isinstance(x, tuple) or len(x) != len(x_structure):
            raise ValueError(
                f"x must be a tuple of {len(x_structure)} regressors, as the fit's was"
            )
    elif x is None or isinstance(x, tuple | Mapping):
        raise ValueError("x must be one regressor, in no tuple or dict, as the fit's was")
    return name_regressors(x) if x_structure is None or x_structure else {}
