"""The fit of a wide table whose calendar has dates that its rows lack."""

from dataclasses import replace
from typing import Any

from gpureg._containers.long_format.blocks import DenseBlock, plan_blocks
from gpureg._containers.long_format.execution import LongColumns
from gpureg._containers.long_format.rows import RowIndex
from gpureg._lib.array_info import get_array_info
from gpureg._lib.devices import use_device_of
from gpureg._lib.typing import Array
from gpureg._ols.queries import Prediction, Query
from gpureg._ols.wrappers.base import FitFunction, OLSWrapper
from gpureg._types.regressors import (
    Regressor,
)
from gpureg._types.x_structure import map_regressors


class ReindexedOLS(OLSWrapper):
    """A fit with a missing value at each absent date. `fitted` and `resid` keep the rows of `y`.

    `max_lag` is the largest distance in positions between observations that the fit relates.
    """

    _columns: LongColumns
    _block: DenseBlock

    def __init__(
        self, fit_function: FitFunction, rows: RowIndex, max_lag: int,
        y: Array, x: object, weights: object, axis: int,
    ) -> None:  # fmt: skip
        columns = LongColumns(y, axis)
        (block,) = plan_blocks(rows, max_lag + 1)

        def restore_axes(array: Array) -> Array:
            return get_array_info(array).xp.moveaxis(array[..., 0, :], -1, axis)

        def restore_regressor(_: str, regressor: Regressor) -> Regressor:
            return replace(regressor, array=restore_axes(regressor.array))

        with use_device_of(columns.array_info, y):
            x = map_regressors(restore_regressor, columns.scatter_regressors(block, x))
            weights = map_regressors(
                restore_regressor, columns.scatter_regressors(block, weights, "weights")
            )
            inner_fit = fit_function(restore_axes(block.scatter_rows(columns.y)), x, weights, axis)
        super().__init__(inner_fit, _columns=columns, _block=block)

    def _evaluate_query(self, query: Query) -> list[Any]:
        results = self._inner_fit._evaluate_query(query)
        return list(map(self._gather_rows, results)) if query.is_per_observation else results

    def _gather_rows(self, result: Array) -> Array:
        """Drop the absent dates from a `result` with a value for each position."""
        columns, block = self._columns, self._block
        with use_device_of(columns.array_info, columns.y):
            dense = columns.array_info.xp.moveaxis(result, columns.axis, -1)[..., None, :]
            return columns.assemble_result([(block, block.gather_rows(dense))])

    def _predict_points(self, x: object, level: float, weights: object) -> Prediction:
        return self._inner_fit._predict_points(x, level, weights)
