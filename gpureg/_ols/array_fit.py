"""`ArrayOLS`, the fit of plain arrays, to which every wrapper finally delegates."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from gpureg._lib.devices import use_device_of
from gpureg._lib.typing import Array
from gpureg._lib.unwrapping import restore_mask
from gpureg._ols.category_arguments import CategoryLayout
from gpureg._ols.diagnostics import compute_breusch_pagan
from gpureg._ols.estimates import Estimates
from gpureg._ols.gram import compute_resid_by_kernel
from gpureg._ols.host import to_host_float64
from gpureg._ols.interface import OLS, SingleSeries
from gpureg._ols.prediction_points import prepare_points
from gpureg._ols.queries import Prediction, Query
from gpureg._ols.residuals import ResidualFunction, compute_fitted, compute_resid, map_residuals
from gpureg._ols.sample import Sample, create_sample
from gpureg._ols.solver import solve_sample
from gpureg._ols.specification import Covariance, Specification
from gpureg._types.arguments import Engine
from gpureg._types.x_structure import pack_like_x

DEFAULT_LEVEL = 0.95  # The confidence level of `ci_low` and `ci_high`.


def fit_arrays(
    y: Array,
    x: object,
    weights: object,
    axis: int,
    *,
    fit_intercept: bool,
    cov: Covariance,
    lags: int | None,
    engine: Engine,
    layout: CategoryLayout,
) -> "ArrayOLS":
    """Fit unlabelled arrays, as `gpureg.ols` does. `layout` describes the codes in `x`."""
    sample = create_sample(y, x, weights, axis, fit_intercept, engine, layout)
    x_structure = pack_like_x(layout.split_codes(x)[0], [None] * len(sample.model.regressors))
    with use_sample_device(sample):
        estimates = Estimates(sample, solve_sample(sample), cov, lags)
    specification = Specification(sample.model, x_structure, cov, lags, len(sample.absorbed))
    return ArrayOLS(specification, estimates)


@contextmanager
def use_sample_device(sample: Sample) -> Iterator[None]:
    """Select the device of `sample`, and let 0 / 0 be NaN without a warning."""
    with use_device_of(sample.array_info, sample.y), np.errstate(all="ignore"):
        yield


class ArrayOLS(OLS):
    """Evaluates queries with `Estimates`, and converts the results to the caller's layout."""

    _sample: Sample
    _estimates: Estimates

    def __init__(self, specification: Specification, estimates: Estimates) -> None:
        vars(self).update(
            _specification=specification,
            _shape=tuple(estimates.sample.y.shape[1:-1]),
            _sample=estimates.sample,
            _estimates=estimates,
        )

    def _evaluate_query(self, query: Query) -> list[Any]:
        with use_sample_device(self._sample):
            match query.statistic:
                case "fitted":
                    return [self._map_observations(compute_fitted)]
                case "resid":
                    resid = compute_resid_by_kernel(self._sample, self._estimates.solution)
                    if resid is None:
                        return [self._map_observations(compute_resid)]
                    return [self._sample.export_observations(resid)]
                case "reason":
                    return [self._estimates.find_reasons()[0]]
            return [self._export_result(array) for array in self._compute_arrays(query)]

    def _compute_arrays(self, query: Query) -> list[Array]:
        """Return the numeric statistics of each series that `query` requests."""
        estimates, solution = self._estimates, self._estimates.solution
        match query:
            case Query("slope"):
                return self._split_slopes(estimates.coefficients)
            case Query("stderr" | "tstat" | "pvalue" as name):
                return self._split_slopes(getattr(estimates, name))
            case Query("ci_low"):
                return self._split_slopes(estimates.compute_intervals(DEFAULT_LEVEL)[..., 0])
            case Query("ci_high"):
                return self._split_slopes(estimates.compute_intervals(DEFAULT_LEVEL)[..., 1])
            case Query("corr"):
                return self._split_slopes(estimates.compute_correlations())
            case Query("intercept") if estimates.has_intercept:
                return [estimates.coefficients[..., 0]]
            case Query("intercept"):  # It is 0, or NaN for a series without a fit.
                return [solution.total_weight - solution.total_weight]
            case Query("intercept_stderr" | "intercept_tstat" | "intercept_pvalue" as name):
                if not estimates.has_intercept:
                    raise ValueError("this fit has no intercept to test, since fit_intercept=False")
                return [getattr(estimates, name.removeprefix("intercept_"))[..., 0]]
            case Query("effects"):
                return [estimates.compute_effects()]
            case Query("conf_int", (level,)):
                return [estimates.compute_intervals(level)]
            case Query("breusch_pagan", (koenker,)):
                return list(compute_breusch_pagan(self._sample, solution, bool(koenker)))
        return [getattr(estimates, query.statistic)]  # One of `MODEL_STATISTICS`.

    def _split_slopes(self, array: Array) -> list[Array]:
        """Return an array for each regressor, from a last axis that may begin with an intercept."""
        start = array.shape[-1] - self._specification.regressor_count
        return [array[..., index] for index in range(start, array.shape[-1])]

    def _export_result(self, array: Array) -> Any:
        """Copy `array` to the caller's dtype and array type, without the sample's first axis."""
        sample, array_info = self._sample, self._sample.array_info
        array = array_info.xp.astype(array[0, ...], sample.dtype, copy=True)
        return restore_mask(array, sample.y)[()] if array_info.library == "numpy" else array

    def _map_observations(self, function: ResidualFunction) -> Array:
        """Return the result of `function` for each observation, in the layout of the caller's y."""
        sample, out = self._sample, self._sample.allocate_observations()
        map_residuals(sample, self._estimates.solution, function, 5 + len(sample.arrays), out)
        return sample.export_observations(out)

    def _predict_points(self, x: object, level: float, weights: object) -> Prediction:
        sample, xp = self._sample, self._sample.array_info.xp
        with use_sample_device(sample):
            points = prepare_points(sample, self._specification.x_structure, x, weights)
            results = (
                array[..., 0] if points.is_scalar else xp.moveaxis(array, -1, 1 + sample.axis)
                for array in self._estimates.compute_prediction(points, level)
            )
            return Prediction(*map(self._export_result, results))

    def _select_series(self, index: tuple[int, ...]) -> SingleSeries:
        def select_row(array: Array) -> Array:
            sizes = array.shape[1:-1]  # A shared regressor has axes of size 1.
            own_index = tuple(i if size > 1 else 0 for i, size in zip(index, sizes, strict=True))
            key: tuple[int | slice, ...] = (slice(None), *own_index, slice(None))
            return array[key]

        sample = replace(
            self._sample.map_arrays(select_row),
            engine="array",
            axis=0,
            dtype=self._sample.array_info.dtype,
        )
        # The series is not solved again, so a write to the inputs since the fit is still detected.
        solution = self._estimates.solution
        solution = replace(solution, packed=select_row(solution.packed))
        y, *columns = (
            to_host_float64(array)[0] / column.unit
            for array, column in zip(sample.arrays, sample.model.columns, strict=True)
        )
        weights = columns.pop() if sample.model.has_sample_weights else None
        with use_sample_device(sample):
            estimates = Estimates(sample, solution, self.cov, self.lags)
        return SingleSeries(ArrayOLS(self._specification, estimates), y, columns, weights)
