"""The fit of Dask arrays: one fit for each chunk of whole series, shared by all statistics."""

from collections.abc import Callable, Sequence
from functools import partial
from operator import methodcaller
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.sizeof import sizeof

from gpureg._containers.adapters import dask_arguments
from gpureg._containers.adapters.dask import limit_worker_threads, map_chunks
from gpureg._containers.adapters.dask_arguments import ArgumentStructure
from gpureg._containers.adapters.dask_chunks import plan_chunks, rechunk_array
from gpureg._lib.typing import Array
from gpureg._ols.array_fit import ArrayOLS
from gpureg._ols.host import copy_result_to_host
from gpureg._ols.interface import OLS, SingleSeries
from gpureg._ols.prediction_points import count_points
from gpureg._ols.queries import Prediction, Query
from gpureg._ols.sample import validate_weights
from gpureg._ols.wrappers.base import FitFunction
from gpureg._ols.wrappers.grouped import GroupedOLS
from gpureg._ols.wrappers.reindexed import ReindexedOLS


class DaskOLS(OLS):
    """A fit whose statistics are Dask arrays. Nothing is computed until they are."""

    _y: da.Array
    _axis: int
    _dry_run_fit: OLS  # The fit of arrays with no series, which gives each result's dtype and axes.
    _fits: da.Array  # It has the chunks of `_y`, but each chunk is a fit.

    def __init__(
        self, fit_function: FitFunction, y: da.Array, x: object, weights: object, axis: int
    ) -> None:
        dask_arguments.check_known_shape("y", y)
        structure, inputs = dask_arguments.flatten_arguments(
            partial(dask_arguments.align_to_y, y.shape, axis), x, weights
        )
        fit_chunk = partial(_fit_chunk, fit_function, structure, axis)
        with dask_arguments.explain_missing_client_gpu():
            dry_run_fit = fit_chunk(
                *(dask_arguments.make_dry_run_input(y.ndim, axis, a) for a in (y, *inputs))
            )
        _validate_eager_weights(structure, inputs)
        chunks = plan_chunks(y, axis, y.shape[axis])
        y, *inputs = (rechunk_array(array, chunks) for array in (y, *inputs))
        group_shape = (dry_run_fit._shape[axis],) if isinstance(dry_run_fit, GroupedOLS) else ()
        vars(self).update(
            _specification=dry_run_fit._specification,
            _shape=(*y.shape[:axis], *group_shape, *y.shape[axis + 1 :]),
            _y=y,
            _axis=axis,
            _dry_run_fit=dry_run_fit,
            _fits=_map_to_objects(fit_chunk, [y, *inputs]),
        )

    def _evaluate_query(self, query: Query) -> list[Any]:
        evaluate = methodcaller("_evaluate_query", query)
        dry_run_results = evaluate(self._dry_run_fit)
        result_lists = _map_to_objects(evaluate, [self._fits])
        has_last_axes = query.statistic in ("conf_int", "effects")
        return self._unpack_results(result_lists, dry_run_results, has_last_axes)

    def _evaluate_on_host(self, queries: Sequence[Query]) -> dict[str, list[Array]]:
        # One call computes all statistics, so that y is read once.
        (results,) = dask.compute({q.statistic: self._evaluate_query(q) for q in queries})
        return {
            statistic: [copy_result_to_host(statistic, array) for array in arrays]
            for statistic, arrays in results.items()
        }

    def _unpack_results(
        self, result_lists: da.Array, dry_run_results: Sequence[Array], has_last_axes: bool
    ) -> list[da.Array]:
        """Return a Dask array for each item of the lists that are the chunks of `result_lists`.

        `dry_run_results` are the same items from `_dry_run_fit`.
        """
        ndim, observation_axis, results = self._y.ndim, self._axis, []
        is_grouped = isinstance(self._dry_run_fit, GroupedOLS)
        for index, dry_run_result in enumerate(dry_run_results):
            # New axes have negative labels: -1 replaces the observations, and the others are last.
            axes = [-1 if axis == observation_axis else axis for axis in range(max(ndim, 2))]
            if not is_grouped and (has_last_axes or dry_run_result.ndim < len(axes)):
                del axes[observation_axis]
            axes += [-2, -3][: dry_run_result.ndim - len(axes)]
            sizes = zip(axes, dry_run_result.shape, strict=True)
            result = map_chunks(
                partial(_get_item, index),
                [axis for axis in axes if axis < ndim],
                [(result_lists, tuple(range(ndim)))],
                dask_arguments.make_meta(dry_run_result, self._y),
                new_axes={axis: size for axis, size in sizes if axis < 0},
            )
            results.append(result)
        return results

    def _predict_points(self, x: object, level: float, weights: object) -> Prediction:
        y, axis = self._y, self._axis

        def align_points(name: str, values: object) -> Array:
            array = dask_arguments.convert_regressor(name, values)
            if array.ndim < 2:
                return array
            shape = (*y.shape[:axis], count_points(array, y.ndim, axis), *y.shape[axis + 1 :])
            return dask_arguments.align_to_y(shape, axis, name, array)

        def make_dry_run_points(array: Array) -> Array:
            if array.ndim < 2:
                return dask_arguments.make_placeholder(array.shape, array.dtype)
            return dask_arguments.make_dry_run_input(y.ndim, axis, array)

        structure, inputs = dask_arguments.flatten_arguments(align_points, x, weights)
        predict_chunk = partial(_predict_chunk, structure, level)
        dry_run_results = predict_chunk(self._dry_run_fit, *map(make_dry_run_points, inputs))
        _validate_eager_weights(structure, inputs)
        chunked_inputs = [rechunk_array(array, self._plan_chunks(array)) for array in inputs]
        result_lists = _map_to_objects(predict_chunk, [self._fits, *chunked_inputs])
        return Prediction(*self._unpack_results(result_lists, dry_run_results, has_last_axes=False))

    def _plan_chunks(self, points: Array) -> list[tuple[int, ...]]:
        """Return chunks for `points` that hold the series of y's chunks, with all their points."""
        if points.ndim < 2:
            return [(size,) for size in points.shape]
        chunks = list(self._y.chunks)
        chunks[self._axis] = (points.shape[self._axis],)
        return chunks

    def _select_series(self, index: tuple[int, ...]) -> SingleSeries:
        raise TypeError("y is a Dask array, but its values are needed now; compute it first")


def _validate_eager_weights(structure: ArgumentStructure, inputs: Sequence[Array]) -> None:
    """Validate weights that are not in Dask. The others are validated when they are computed."""
    _, weights = dask_arguments.unflatten_arguments(structure, inputs)
    if weights is not None and not isinstance(weights, da.Array):
        validate_weights(weights)


def _map_to_objects(function: Callable[..., object], arrays: Sequence[da.Array]) -> da.Array:
    """Return an array with the chunks of `arrays[0]`, each of which is a result of `function`."""
    axes = tuple(range(arrays[0].ndim))
    # An array of lower rank has only one chunk.
    inputs = [(array, axes[: array.ndim]) for array in arrays]
    return map_chunks(function, axes, inputs, np.empty(0, object))


def _fit_chunk(
    fit_function: FitFunction, structure: ArgumentStructure, axis: int, y: Array, *inputs: Array
) -> OLS:
    limit_worker_threads()
    x, weights = dask_arguments.unflatten_arguments(structure, inputs)
    return fit_function(y, x, weights, axis)


def _predict_chunk(
    structure: ArgumentStructure, level: float, fit: OLS, *inputs: Array
) -> list[Array]:
    x, weights = dask_arguments.unflatten_arguments(structure, inputs)
    return list(fit._predict_points(x, level, weights))


def _get_item(index: int, chunks: list[list[Array]]) -> Array:
    """Return a result from `chunks`, which lie along the axis of the observations. There is one."""
    return chunks[0][index]


# A fit holds its observations, which a worker must count to know when to spill to disk.


@sizeof.register(ArrayOLS)
def _measure_array_fit(fit: ArrayOLS) -> int:
    return int(sizeof([*fit._sample.arrays, *(c.codes for c in fit._sample.categories)]))


@sizeof.register(GroupedOLS)
def _measure_grouped_fit(fit: GroupedOLS) -> int:
    return sum(map(sizeof, fit._block_fits))


@sizeof.register(ReindexedOLS)
def _measure_reindexed_fit(fit: ReindexedOLS) -> int:
    return int(sizeof(fit._inner_fit))
