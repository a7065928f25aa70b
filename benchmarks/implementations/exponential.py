"""Peers for exponentially decaying weights, and for observation weights."""

from functools import partial

import numpy as np

from benchmarks.implementations.interface import Implementation, Variant
from benchmarks.implementations.moments import divide_in_place
from benchmarks.implementations.parallel import map_cache_blocks
from benchmarks.problem import Problem
from gpureg._lib.typing import Array


def _make_numbagg_variants(problem: Problem) -> list[Variant]:
    """Compute the mean, or the slope on time, for a `Decay` without a cut-off."""
    import numbagg

    y, alpha = problem.rows, 1 - problem.window.decay_factor
    is_present = np.isfinite(y)
    time = np.arange(problem.series_length, dtype=float)[None]
    if not is_present.all():
        time = np.where(is_present, time, np.nan)

    def compute_slopes() -> Array:
        covariance = numbagg.move_exp_nancov(y, time, alpha=alpha)
        return divide_in_place(covariance, numbagg.move_exp_nanvar(time, alpha=alpha))

    def mask_extra_results(result: Array) -> Array:
        """numbagg also has results at missing values, and before `min_nobs` observations."""
        has_result = is_present & (is_present.cumsum(axis=1) >= problem.min_nobs)
        return np.where(has_result, result, np.nan)

    compute_means = partial(numbagg.move_exp_nanmean, y, alpha=alpha)
    run = compute_slopes if problem.regressor_count else compute_means
    return [Variant(run, mask_extra_results)]


def _make_bottleneck_variants(problem: Problem) -> list[Variant]:
    """Compute the slope on a shared x from five moving sums, for `weights` or a cut-off `Decay`.

    A common factor of a window's weights cancels, so one increasing sequence serves all windows.
    """
    from bottleneck import move_sum

    (x,) = problem.x
    decay_weights = problem.window.decay_factor ** (len(x) / 2 - np.arange(len(x)))
    sum_windows: partial[Array] = partial(
        move_sum, window=problem.window_length, min_count=problem.min_nobs
    )

    arrays = [problem.rows, *map(problem.view_as_rows, problem.keyword_arrays.values())]

    def compute_slopes(y: Array, weights: Array = decay_weights) -> Array:
        w, wy = y * 0 + weights, y * weights  # Both are NaN where y is, and the sums skip NaN.
        wx = w * x
        x_sum = sum_windows(wx)
        x_mean = x_sum / sum_windows(w)
        return (sum_windows(wy * x) - x_mean * sum_windows(wy)) / (
            sum_windows(wx * x) - x_mean * x_sum
        )

    return [Variant(partial(map_cache_blocks, compute_slopes, *arrays), np.concatenate)]


NUMBAGG = Implementation("numbagg", _make_numbagg_variants)
BOTTLENECK = Implementation("bottleneck weighted sums", _make_bottleneck_variants)
