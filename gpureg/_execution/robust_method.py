"""Validate the arguments `method` and `keep`, and the other options of a robust fit."""

from typing import NamedTuple

from gpureg._engines.robust_interface import MAX_ROBUST_WINDOW_LENGTH, ROBUST_METHODS
from gpureg._execution.request import StatisticsRequest
from gpureg._lib.validation import validate_fraction, validate_integer
from gpureg._types.decay import Decay
from gpureg._types.time_window import is_time_window
from gpureg._types.windows import Expanding, Weights

ROBUST_STATS = ("slope", "intercept", "fitted", "resid", "forecast", "nobs")
DEFAULT_KEEP = 0.75


class RobustMethod(NamedTuple):
    """A validated robust method."""

    name: str
    keep: float  # The fraction of the observations that "lts" fits.


def parse_method(method: object, keep: object) -> RobustMethod | None:
    """Validate `method` and `keep`. Return None for least squares."""
    if method is not None and not (isinstance(method, str) and method in ("ols", *ROBUST_METHODS)):
        raise ValueError(f"method={method!r} is unknown; use 'ols', 'lad', 'lts' or 'theil-sen'")
    if keep is not None and method != "lts":
        raise ValueError(f"keep={keep!r} has no effect with method={method!r}; use method='lts'")
    fraction = DEFAULT_KEEP if keep is None else validate_fraction("keep", keep, inclusive=True)
    if fraction < 0.5:
        raise ValueError(f"keep must be between 0.5 and 1, got {keep!r}")
    return None if method is None or method == "ols" else RobustMethod(method, fraction)


def validate_robust_options(
    method: RobustMethod, request: StatisticsRequest, regressor_count: int, win: object,
    engine: object,
) -> None:  # fmt: skip
    """Raise for an option that `method` does not support."""
    argument = f"method={method.name!r}"
    if request.ridge:
        raise ValueError(
            f"ridge={request.ridge!r} is for least squares, not {argument}; omit either"
        )
    if request.stats == ("slope_above_min_r2",):
        raise ValueError(f"min_r2 needs R², which {argument} does not give; omit either")
    if unsupported := [name for name in request.stats if name not in ROBUST_STATS]:
        raise ValueError(
            f"stats has {unsupported[0]!r}, which {argument} does not give; "
            f"use {', '.join(ROBUST_STATS)}"
        )
    if request.has_sample_weights:
        raise ValueError(f"weights does not work with {argument}; omit either")
    if not request.fit_intercept:
        raise ValueError(f"fit_intercept=False does not work with {argument}; omit either")
    if regressor_count > 1:
        raise ValueError(f"x has {regressor_count} regressors, but {argument} takes one")
    if isinstance(win, Weights | Decay | Expanding) or is_time_window(win):
        raise TypeError(f"win={win!r} does not work with {argument}; pass a number of positions")
    if validate_integer("win", win) > MAX_ROBUST_WINDOW_LENGTH:
        raise ValueError(
            f"win={win} is too long for {argument}; use at most {MAX_ROBUST_WINDOW_LENGTH}"
        )
    if engine == "array":
        raise ValueError(f"engine='array' cannot run {argument}; use None, 'cpu' or 'cuda'")
