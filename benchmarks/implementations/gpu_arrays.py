"""GPU peers built from CuPy's and torch's own functions. They take a time-last problem."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import gpureg
from benchmarks.implementations.filters import compute_filter_weights
from benchmarks.implementations.gpu import convert_to_tensor, download_array, get_namespace
from benchmarks.implementations.interface import Implementation, Variant
from benchmarks.problem import MEAN, STD, Problem
from gpureg._lib.typing import Array

MAX_STRIDED_BYTES = 2**31  # The matrix product copies the view of the windows.


def _upload_weights(problem: Problem) -> Any:
    return get_namespace(problem.y).asarray(compute_filter_weights(problem)[0])


def _download_transposed(array: Array) -> Array:
    return download_array(array).T


def _make_strided_pinv_variants(problem: Problem) -> list[Variant]:
    """Multiply the windows of as many series as fill `MAX_STRIDED_BYTES`, and scale the time."""
    y, weights, win = problem.y, _upload_weights(problem), problem.window_length
    rows = y[: max(1, MAX_STRIDED_BYTES // (y.shape[1] * win * y.itemsize))]
    return [
        Variant(lambda: gpureg.windows(rows, win) @ weights, download_array, len(rows) / len(y))
    ]


def _make_cumsum_variants(problem: Problem) -> list[Variant]:
    """Subtract running sums. They are float64, since float32 would keep no digit."""
    xp, y, win = get_namespace(problem.y), problem.y, problem.window_length
    x = problem.x[0].astype(float) if problem.x else xp.arange(y.shape[1], dtype=float)

    def sum_windows(values: Array) -> Any:
        running = xp.cumsum(values, axis=-1, dtype=float)
        sums = xp.empty_like(running[..., win - 1 :])
        sums[..., 0] = running[..., win - 1]
        xp.subtract(running[..., win:], running[..., :-win], out=sums[..., 1:])
        return sums

    def compute_statistic() -> Any:
        y_sum = sum_windows(y)
        if problem.workload == MEAN:
            return y_sum / win
        if problem.workload == STD:
            squares = sum_windows(xp.square(y, dtype=float)) - y_sum * y_sum / win
            return xp.sqrt(xp.maximum(squares, 0) / (win - 1))
        x_mean = sum_windows(x) / win
        return (sum_windows(y * x) - x_mean * y_sum) / (sum_windows(x * x) - win * x_mean**2)

    return [Variant(compute_statistic, download_array)]


def _make_correlate_variants(problem: Problem) -> list[Variant]:
    """Filter along either axis order, with each window's result at its end."""
    xp = get_namespace(problem.y)
    if xp is np:
        from scipy.ndimage import correlate1d
    else:
        from cupyx.scipy.ndimage import correlate1d

    origin = (problem.window_length - 1) // 2
    correlate = partial(correlate1d, weights=_upload_weights(problem), origin=origin)
    return [
        Variant(partial(correlate, problem.y, axis=1), download_array),
        Variant(
            partial(correlate, xp.ascontiguousarray(problem.y.T), axis=0), _download_transposed
        ),
    ]


def _make_conv1d_variants(problem: Problem) -> list[Variant]:
    """Convolve the series as a batch of one channel, or as the channels of a depthwise filter."""
    y, weights = convert_to_tensor(problem.y), convert_to_tensor(_upload_weights(problem))
    from torch.nn.functional import conv1d

    batch = partial(conv1d, y[:, None], weights[None, None])
    depthwise = partial(conv1d, y[None], weights.repeat(len(y), 1, 1), groups=len(y))
    return [
        Variant(batch, lambda result: download_array(result)[:, 0]),
        Variant(depthwise, lambda result: download_array(result)[0]),
    ]


def _define_peer(name: str, make_variants: Callable[[Problem], list[Variant]]) -> Implementation:
    return Implementation(name, make_variants, is_on_device=True)


STRIDED_PINV = _define_peer("CuPy strided pinv", _make_strided_pinv_variants)
CUMSUM = _define_peer("CuPy cumsum", _make_cumsum_variants)
CORRELATE = _define_peer("CuPy correlate1d", _make_correlate_variants)
CONV1D = _define_peer("torch conv1d", _make_conv1d_variants)
