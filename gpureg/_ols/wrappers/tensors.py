"""The fit of torch or JAX arrays, which NumPy or CuPy computes on views of their memory."""

from typing import Any

import numpy as np

from gpureg._containers.adapters import tensors
from gpureg._containers.registry import TENSOR_ADAPTERS
from gpureg._lib.tracing import DETACH_HINT
from gpureg._lib.typing import Array
from gpureg._ols.queries import Prediction, Query
from gpureg._ols.wrappers.base import FitFunction, OLSWrapper


class TensorOLS(OLSWrapper):
    """A fit whose results are in the library and on the device of `y`."""

    # An empty tensor on the device of y, since y may be deleted or moved after the fit.
    _placeholder: Array

    def __init__(
        self, fit_function: FitFunction, y: Array, x: object, weights: object, axis: int
    ) -> None:
        if tensors.is_any_traced(y, x, weights):
            raise TypeError(
                "ols chooses its steps by the values, so it cannot be traced or differentiated; "
                f"use regress(y, {y.shape[axis]}, x=x), whose one window is the whole series, or "
                f"{DETACH_HINT}"
            )
        adapter = TENSOR_ADAPTERS.get(y)
        with adapter.use_export_context(y):
            x, weights = (
                tensors.export_regressors(y, x),
                tensors.export_regressors(y, weights, "weights"),
            )
            inner_fit = fit_function(tensors.export_tensor(y), x, weights, axis)
        super().__init__(inner_fit, _placeholder=adapter.create_placeholder(y))

    def _import_result(self, result: Array | np.generic) -> Array:
        array = np.asarray(result) if isinstance(result, np.generic) else result
        return TENSOR_ADAPTERS.get(self._placeholder).wrap_result(array, self._placeholder)

    def _evaluate_query(self, query: Query) -> list[Any]:
        results = self._inner_fit._evaluate_query(query)
        if query.statistic == "reason":  # A tensor cannot hold strings.
            return results
        return [self._import_result(result) for result in results]

    def _predict_points(self, x: object, level: float, weights: object) -> Prediction:
        y = self._placeholder
        with TENSOR_ADAPTERS.get(y).use_export_context(y):
            x, weights = (
                tensors.export_regressors(y, x),
                tensors.export_regressors(y, weights, "weights"),
            )
        prediction = self._inner_fit._predict_points(x, level, weights)
        return Prediction(*map(self._import_result, prediction))
