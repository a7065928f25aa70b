"""Peers that apply a linear filter, the same weights for every window."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, ndimage, signal

import gpureg
from benchmarks.implementations.interface import Implementation, Variant
from benchmarks.implementations.parallel import map_cache_blocks, map_in_threads
from benchmarks.problem import Problem
from gpureg._lib.typing import Array

MAX_STRIDED_SIZE = 2**28  # NumPy may copy the view of the windows, which must fit in memory.


def compute_filter_weights(problem: Problem) -> Array:
    """Return one row for each output: the weights whose dot product with a window gives it."""
    win, powers = problem.window_length, np.arange(problem.regressor_count + 1)
    root_weights = np.sqrt(problem.window.weights)
    design = (np.arange(win) / win)[:, None] ** powers
    inverse = np.linalg.pinv(design * root_weights[:, None]) * root_weights / (win**powers)[:, None]
    weights: Array = inverse[1:] if problem.workload.stats == ("slope",) else inverse
    return weights.astype(problem.y.dtype)


def _concatenate_outputs(chunk_outputs: Sequence[Sequence[Array]]) -> list[Array]:
    """Return each output for all series, from the outputs of each chunk of series."""
    return [np.concatenate(output) for output in zip(*chunk_outputs, strict=True)]


def _make_strided_pinv_variants(problem: Problem) -> list[Variant]:
    win = problem.window_length
    rows = problem.rows[: max(1, MAX_STRIDED_SIZE // (problem.series_length * win))]
    (weights,) = compute_filter_weights(problem)

    def multiply_windows() -> Array:
        return np.asarray(sliding_window_view(rows, win, axis=1) @ weights)

    return [Variant(multiply_windows, np.asarray, len(rows) / len(problem.rows))]


def _make_correlate_variants(problem: Problem) -> list[Variant]:
    all_weights, origin = compute_filter_weights(problem), (problem.window_length - 1) // 2

    def correlate_rows(rows: Array) -> list[Array]:
        return [ndimage.correlate1d(rows, weights, origin=origin) for weights in all_weights]

    return [Variant(partial(map_in_threads, correlate_rows, problem.rows), _concatenate_outputs)]


def _make_oaconvolve_variants(problem: Problem) -> list[Variant]:
    reversed_weights = compute_filter_weights(problem)[:, None, ::-1]

    def convolve_rows(rows: Array) -> list[Array]:  # All outputs share one forward transform.
        return list(signal.oaconvolve(rows[None], reversed_weights, mode="valid", axes=2))

    def convolve_with_fft_workers() -> list[Array]:
        with fft.set_workers(gpureg.get_threads()):
            return convolve_rows(problem.rows)

    return [
        Variant(convolve_with_fft_workers, list),
        Variant(partial(map_cache_blocks, convolve_rows, problem.rows), _concatenate_outputs),
    ]


PINV = Implementation("strided pinv", _make_strided_pinv_variants)
CORRELATE = Implementation("SciPy correlate1d", _make_correlate_variants)
OACONVOLVE = Implementation("SciPy oaconvolve", _make_oaconvolve_variants)
