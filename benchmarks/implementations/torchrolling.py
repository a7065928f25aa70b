"""torchrolling's fused Triton kernels. It takes a time-last problem, which is its own layout."""

from functools import partial
from importlib import import_module
from typing import Any

import gpureg
from benchmarks.implementations.gpu import convert_to_tensor, download_array, get_namespace
from benchmarks.implementations.interface import Implementation, Variant
from benchmarks.problem import Problem


def _create_window(problem: Problem, values: object) -> Any:
    """Return the window object. Creating it is not timed: its kernels never read those passes."""
    torchrolling = import_module("torchrolling")
    # By default, a kernel that fails is silently replaced by far slower torch operations.
    vars(import_module("torchrolling._common"))["STRICT"] = True
    if isinstance(problem.win, gpureg.Decay):
        return torchrolling.ewm(values, alpha=1 - problem.win.lam, min_periods=problem.min_nobs)
    return torchrolling.rolling(values, problem.win, min_periods=problem.min_nobs)


def _make_variants(problem: Problem) -> list[Variant]:
    y = convert_to_tensor(problem.y)
    y_window = _create_window(problem, y)
    if not problem.regressor_count:
        return [Variant(getattr(y_window, problem.workload.function), download_array)]

    time = get_namespace(problem.y).arange(y.shape[1], dtype=problem.y.dtype)
    x = convert_to_tensor(problem.x[0] if problem.x else time)
    if y.isnan().any():  # Each series then has its own variance of x.
        x = x.where(~y.isnan(), float("nan"))
    elif not problem.x and problem.window.is_bounded:
        # Time has the same variance in every window, so the covariance alone gives the slope.
        scaled_time = x * (12 / (problem.window_length * (problem.window_length + 1)))
        return [
            Variant(partial(y_window.cov, scaled_time.expand_as(y).contiguous()), download_array)
        ]
    x_window, x_panel = _create_window(problem, x), x.expand_as(y).contiguous()
    return [Variant(lambda: y_window.cov(x_panel).div_(x_window.var()), download_array)]


TORCHROLLING = Implementation("torchrolling", _make_variants, is_on_device=True)
