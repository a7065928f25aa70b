"""The base class of the fits that wrap one other fit."""

from collections.abc import Callable, Sequence

from gpureg._lib.typing import Array
from gpureg._ols.interface import OLS, SingleSeries
from gpureg._ols.queries import Query

# `fit_function(y, x, weights, axis)` is `ols` on arrays, with its other arguments bound.
type FitFunction = Callable[[Array, object, object, int], OLS]


class OLSWrapper(OLS):
    """A fit with the same series as `inner_fit`.

    A subclass implements `_evaluate_query` and `_predict_points`, and passes its own attributes in
    `state`, since they cannot be assigned.
    """

    _inner_fit: OLS

    def __init__(self, inner_fit: OLS, **state: object) -> None:
        vars(self).update(
            _specification=inner_fit._specification,
            _shape=inner_fit._shape,
            _inner_fit=inner_fit,
            **state,
        )

    def _evaluate_on_host(self, queries: Sequence[Query]) -> dict[str, list[Array]]:
        return self._inner_fit._evaluate_on_host(queries)

    def _select_series(self, index: tuple[int, ...]) -> SingleSeries:
        return self._inner_fit._select_series(index)
