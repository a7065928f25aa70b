"""Moving regression over a whole stock universe, on NumPy and CuPy."""

# Every public name is lazy, so that the command installs its signal handlers before NumPy loads.
__lazy_modules__ = [
    "gpureg._api.moments",
    "gpureg._api.moving",
    "gpureg._api.ols",
    "gpureg._api.series",
    "gpureg._containers.regression",
    "gpureg._lib.errors",
    "gpureg._lib.threads",
    "gpureg._ols.interface",
    "gpureg._stream",
    "gpureg._types.decay",
    "gpureg._types.duration",
    "gpureg._types.windows",
    "gpureg.plot",
]

import sys as _sys

import gpureg._lib.fork as _fork  # noqa: F401  It registers its handlers on import.
import gpureg.plot as plot
from gpureg._api.moments import corr, cov, kurt, mean, skew, std, var, zscore
from gpureg._api.moments import sum as sum
from gpureg._api.moving import polyfit, regress, rise_over_run, slope
from gpureg._api.ols import ols, residualize
from gpureg._api.series import returns, windows
from gpureg._containers.regression import Regression
from gpureg._lib.errors import EngineUnavailableError
from gpureg._lib.threads import get_threads, set_threads
from gpureg._ols.interface import OLS
from gpureg._stream import Stream
from gpureg._types.decay import Decay
from gpureg._types.duration import Duration
from gpureg._types.windows import Expanding, Weights

__version__ = "0.1.0"
# `sum` is public but is not listed, so that `from gpureg import *` keeps the builtin.
__all__ = [
    "OLS",
    "Decay",
    "Duration",
    "EngineUnavailableError",
    "Expanding",
    "Regression",
    "Stream",
    "Weights",
    "corr",
    "cov",
    "get_threads",
    "kurt",
    "mean",
    "ols",
    "plot",
    "polyfit",
    "regress",
    "residualize",
    "returns",
    "rise_over_run",
    "set_threads",
    "skew",
    "slope",
    "std",
    "var",
    "windows",
    "zscore",
]

# Stored pickles name Decay, Expanding, Regression and Weights by these former modules. As aliases
# of this package, they resolve to the public names.
_sys.modules.update(
    dict.fromkeys(
        ("gpureg._decay", "gpureg._regression", "gpureg._windows"), _sys.modules[__name__]
    )
)
