"""One fit for each group of a long table's rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpureg._containers.long_format.blocks import DenseBlock, plan_blocks
from gpureg._containers.long_format.execution import LongColumns
from gpureg._containers.long_format.rows import RowIndex
from gpureg._lib.devices import use_device_of
from gpureg._lib.sequences import is_masked
from gpureg._lib.typing import Array
from gpureg._lib.unwrapping import restore_mask
from gpureg._ols.interface import OLS, SingleSeries
from gpureg._ols.pivot import pivot_inputs
from gpureg._ols.queries import Prediction, Query
from gpureg._ols.wrappers.base import FitFunction
from gpureg._types.regressors import unwrap_regressor
from gpureg._types.x_structure import count_slopes, map_regressors


class GroupedOLS(OLS):
    """A fit in which the groups, sorted by label, replace the axis of the rows.

    The groups are pivoted into dense blocks, and each block has one inner fit. `max_lag` is the
    largest distance in positions between observations that a fit relates. `uses_gram` is as in
    `pivot_inputs`.
    """

    _columns: LongColumns
    _blocks: list[DenseBlock]
    _block_fits: list[OLS]
    _group_indices: Array  # The index of each sorted group among the series of all blocks.

    def __init__(
        self, fit_function: FitFunction, rows: RowIndex, max_lag: int,
        y: Array, x: object, weights: object, axis: int, *, uses_gram: bool,
    ) -> None:  # fmt: skip
        columns, blocks, block_fits = LongColumns(y, axis), [], []
        max_parameter_count = 1 + count_slopes(x)
        with use_device_of(columns.array_info, y):
            for block in plan_blocks(rows, max_lag + 1, min_length=max_parameter_count):
                inputs = pivot_inputs(columns, block, x, weights, uses_gram)
                block_fits.append(fit_function(*inputs, -1))
                blocks.append(block)
        series_indices = np.argsort(np.concatenate([block.series_indices for block in blocks]))
        vars(self).update(
            _specification=block_fits[0]._specification,
            _shape=(*y.shape[:axis], len(series_indices), *y.shape[axis + 1 :]),
            _columns=columns,
            _blocks=blocks,
            _block_fits=block_fits,
            _group_indices=series_indices[rows.sort_series()],
        )

    def _evaluate_query(self, query: Query) -> list[Any]:
        combine = self._gather_rows if query.is_per_observation else self._concat_groups
        results = (fit._evaluate_query(query) for fit in self._block_fits)
        return [combine(block_results) for block_results in zip(*results, strict=True)]

    def _gather_rows(self, block_results: Sequence[Array]) -> Array:
        """Combine each block's results for its observations into one for each row of y."""
        columns, pairs = self._columns, zip(self._blocks, block_results, strict=True)
        with use_device_of(columns.array_info, columns.y):
            return columns.assemble_result(
                [(block, block.gather_rows(result)) for block, result in pairs]
            )

    def _concat_groups(self, block_results: Sequence[Array]) -> Array:
        """Combine each block's results for its series into one for each sorted group."""
        columns, group_axis = self._columns, self._columns.y.ndim - 1
        xp = np if isinstance(block_results[0], np.ndarray) else columns.array_info.xp
        with use_device_of(columns.array_info, columns.y):
            unmasked = [np.ma.getdata(r) if is_masked(r) else r for r in block_results]
            result = xp.concat(unmasked, axis=group_axis)
            result = xp.take(result, xp.asarray(self._group_indices), axis=group_axis)
        result = xp.moveaxis(result, group_axis, columns.axis)
        return result if result.dtype == object else restore_mask(result, columns.original_y)

    def _predict_points(self, x: object, level: float, weights: object) -> Prediction:
        def validate_points(name: str, values: object) -> None:
            if unwrap_regressor(name, values).array.ndim > 1:
                raise ValueError(f"{name} must be a number or one series, for a fit with by=")

        map_regressors(validate_points, x)
        validate_points("weights", weights)
        predictions = (fit._predict_points(x, level, weights) for fit in self._block_fits)
        return Prediction(*map(self._concat_groups, zip(*predictions, strict=True)))

    def _select_series(self, index: tuple[int, ...]) -> SingleSeries:
        axis = self._columns.axis
        series_index = int(self._group_indices[index[axis]])
        for block, fit in zip(self._blocks, self._block_fits, strict=True):
            if series_index < len(block.series_indices):
                return fit._select_series((*index[:axis], *index[axis + 1 :], series_index))
            series_index -= len(block.series_indices)
        raise AssertionError("every group is in a block")
