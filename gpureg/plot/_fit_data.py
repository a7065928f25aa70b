"""Extract the one series of an `ols` result that a plot shows, as NumPy arrays."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from gpureg._api.ols import ols
from gpureg._containers.dispatch import check_eager
from gpureg._lib.typing import Array
from gpureg._ols.host import to_host_float64
from gpureg._ols.interface import OLS
from gpureg.plot._series_selection import locate_series


class FitData(NamedTuple):
    """The `fit` of one series. The arrays hold only the observations that it used."""

    fit: OLS
    y: Array
    regressors: list[Array]  # Datetimes and durations are in days.
    weights: Array | None
    fitted: Array
    resid: Array
    name: str | None


def resolve_fit(y: Any, x: object, options: Mapping[str, Any]) -> OLS:
    """Return `y` if it is a result of `ols`, or else its fit on `x` with those `options`."""
    check_eager("y", y.nobs if isinstance(y, OLS) else y)
    if not isinstance(y, OLS):
        if x is None:
            raise TypeError("x is missing; pass y and x, or the result of gpureg.ols")
        # For one series, the array engine finishes before a fused engine has compiled.
        return ols(y, x, **{"engine": "array", **options})
    if unused_names := [*([] if x is None else ["x"]), *options]:
        raise TypeError(
            f"{unused_names[0]} has no effect on a result of ols; omit it, or pass y and x. "
            "To select one of many series, use series="
        )
    return y


def extract_fit_data(result: OLS, series: object) -> FitData:
    """Return the fit and the observations of the series that `series` selects in `result`."""
    index, name = locate_series(series, result._shape, result._get_series_labels())
    fit, y, regressors, weights = result._select_series(index)
    resid = to_host_float64(fit.resid)
    is_used = np.isfinite(resid)
    if weights is not None:
        is_used &= np.isfinite(weights) & (weights > 0)
    if not is_used.any():
        subject = "y" if series is None else f"series={series!r}"
        raise ValueError(f"{subject} has no fit to draw: {fit.reason}")
    return FitData(
        fit=fit,
        y=y[is_used],
        regressors=[x[is_used] for x in regressors],
        weights=None if weights is None else weights[is_used],
        fitted=to_host_float64(fit.fitted)[is_used],
        resid=resid[is_used],
        name=name,
    )
