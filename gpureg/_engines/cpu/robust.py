"""Robust fits on one CPU core. The caller distributes the chunks among threads."""

from functools import cache

import numpy as np
from numba import types
from numba.core.compiler_lock import global_compiler_lock

from gpureg._codegen.robust import read_robust_source
from gpureg._engines.cpu.compiler import Kernel, compile_kernel
from gpureg._engines.robust_interface import RobustJob
from gpureg._lib.typing import Array

# It defines the names that `gpureg/_codegen/robust/worker.pyi` declares, and the entry point.
HEADER = """
from math import inf, nan

import numba
from numpy import float64 as to_float, int64 as to_int

from gpureg._engines.cpu.vectors import create_extremum, select_scalar as where
from gpureg._engines.cpu.memory import get_pointer

maximum, minimum = create_extremum("maxnum"), create_extremum("minnum")
OPTIONS = dict(error_model="numpy", _nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True)
routine = numba.njit(forceinline=True, fastmath=False, **OPTIONS)
reduction = numba.njit(forceinline=True, fastmath={"nnan", "nsz", "reassoc"}, **OPTIONS)

@routine
def read_input(values, series, time):
    return values[time]

@routine
def write_result(out, result_index, series, time, value):
    out[result_index, series, time] = value

@routine
def load(scratch, index):
    return scratch[index]

@routine
def store(scratch, index, value):
    scratch[index] = value

def run_kernel(
    y, x, out, float_scratch, int_scratch, window_length, min_periods, keep, needs_point
):
    start = window_length - window_length  # A literal 0 would have a type of its own in Numba.
    for series in range(len(y)):
        fit_windows(
            get_pointer(y[series]), get_pointer(x[series]), out, series, start, out.shape[2],
            get_pointer(float_scratch), get_pointer(int_scratch),
            window_length, min_periods, keep, needs_point,
        )
"""
RESULT_COUNT = 4


@cache
@global_compiler_lock
def _build_kernel(method: str) -> Kernel:
    signature = types.void(
        *[types.float64[:, ::1]] * 2,  # y, x
        types.float64[:, :, ::1],  # out
        types.float64[::1],  # float_scratch
        types.int32[::1],  # int_scratch
        *[types.intp] * 2,  # window_length, min_periods
        types.float64,  # keep
        types.boolean,  # needs_point
    )
    return compile_kernel(HEADER + read_robust_source(method), signature)


def run_robust_job(job: RobustJob, y: Array, x: Array) -> Array:
    """Fit a line to every window of `y` and `x`; see `RobustRunner`."""
    series_count, length = y.shape
    out = np.empty((RESULT_COUNT, series_count, length - job.window_length + 1))
    float_count, int_count = job.scratch_lengths
    scratch = np.empty(float_count), np.empty(int_count, np.int32)
    options = job.window_length, job.min_periods, job.keep, job.needs_point
    _build_kernel(job.method)(y, x, out, *scratch, *options)
    return out
