"""Robust slopes on a CPU. Each implementation is timed on a sample, and its time is scaled up."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from inspect import signature

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import gpureg
from benchmarks import inputs
from benchmarks.implementations import public_api
from benchmarks.implementations.interface import Implementation, Variant
from benchmarks.implementations.parallel import map_in_processes
from benchmarks.problem import THEIL_SEN, Problem
from gpureg._lib.typing import Array

SCIPY_WINDOWS_PER_CORE, QUANTREG_WINDOWS_PER_CORE = 500, 100


def _make_gpureg_variants(problem: Problem) -> list[Variant]:
    """Fit a tenth of the series. The call is long and its output small, so it needs no repeats."""
    sample = problem.convert_arrays(inputs.make_series_resizer(0.1))
    (variant,) = public_api.make_host_variants(None, sample)
    work_ratio = sample.result_size / problem.result_size
    return [variant._replace(work_ratio=work_ratio, checked_problem=sample, min_repeat_count=0)]


def _fit_theilslopes(windows: Array) -> Array:
    """Use one call for all `windows`, which is faster, if this SciPy release has `axis`."""
    from scipy.stats import theilslopes

    time = np.arange(windows.shape[1], dtype=float)
    if "axis" in signature(theilslopes).parameters:
        return np.asarray(theilslopes(windows, time, axis=1).slope)
    return np.array([theilslopes(y, time).slope for y in windows])


def _fit_quantreg(windows: Array) -> Array:
    from statsmodels.regression.quantile_regression import QuantReg

    design = np.vander(np.arange(windows.shape[1], dtype=float), 2)

    def fit_window(y: Array) -> float:
        return float(QuantReg(y, design, hasconst=True).fit(0.5).params[0])

    with warnings.catch_warnings(action="ignore"):  # QuantReg warns at its iteration limit.
        return np.array([fit_window(y) if np.isfinite(y).all() else np.nan for y in windows])


def _make_sampled_variants(
    fit_windows: Callable[[Array], Array], windows_per_core: int, problem: Problem
) -> list[Variant]:
    """Fit random windows from the whole input, since the time may depend on their values."""
    all_windows = sliding_window_view(problem.rows, problem.window_length, axis=1)
    sample_count = min(problem.result_size, windows_per_core * gpureg.get_threads())
    flat_indices = np.random.default_rng(7).choice(problem.result_size, sample_count, replace=False)
    windows = all_windows[np.unravel_index(flat_indices, all_windows.shape[:2])]
    variant = Variant(
        partial(map_in_processes, fit_windows, windows),
        lambda chunks: np.concatenate(chunks)[:, None],
        work_ratio=sample_count / problem.result_size,
        checked_problem=replace(problem, y=windows, axis=-1),
    )
    return [variant]


CPU = replace(public_api.CPU, make_variants=_make_gpureg_variants)
GPUREG_THEIL_SEN = Implementation(
    "gpureg Theil-Sen",
    lambda problem: _make_gpureg_variants(replace(problem, workload=THEIL_SEN)),
    is_gpureg=True,
)
SCIPY = Implementation(
    "SciPy theilslopes",
    lambda problem: _make_sampled_variants(_fit_theilslopes, SCIPY_WINDOWS_PER_CORE, problem),
)
QUANTREG = Implementation(
    "statsmodels QuantReg",
    lambda problem: _make_sampled_variants(_fit_quantreg, QUANTREG_WINDOWS_PER_CORE, problem),
)
