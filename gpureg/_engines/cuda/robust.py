"""Robust fits on the GPU: each thread takes a range of one series' windows."""

import ast
from functools import cache

import numpy as np

from gpureg._codegen.robust import read_robust_source
from gpureg._engines.cuda import device
from gpureg._engines.cuda.build import load_module, transpile_kernel
from gpureg._engines.cuda.specification import WARP_SIZE, Geometry, Kernel
from gpureg._engines.layout import ceil_div
from gpureg._engines.robust_interface import RobustJob
from gpureg._lib.typing import Array

SCRATCH_BYTES = 2**29  # Or a quarter of the free memory, if that is less.
MIN_WINDOWS_PER_TASK = 8  # A thread's first window costs more than its later ones.
RESULT_COUNT = 4
ARRAY_DTYPES = {
    "out": "float64",
    "float_scratch": "float64",
    "int_scratch": "int32",
    "y": "float64",
    "x": "float64",
}

# The threads of a block interleave their scratch, so that accesses to one index are coalesced.
HEADER = """
from math import inf, nan

from cupy import absolute as abs
from cupyx import jit
from numpy import float64 as to_float, int32 as to_int, int64

BLOCK_SIZE, RESULT_COUNT = {block_size}, {result_count}
maximum, minimum = max, min
device_rawkernel = jit.rawkernel(device=True)

@device_rawkernel
def where(condition, a, b):
    return a if condition else b

@device_rawkernel
def read_input(row, series, time):
    return row[time]

@device_rawkernel
def write_result(row, result_index, series, time, value):
    row[time * RESULT_COUNT + result_index] = value

@device_rawkernel
def load(scratch, index):
    return scratch[index * BLOCK_SIZE]

@device_rawkernel
def store(scratch, index, value):
    scratch[index * BLOCK_SIZE] = value

def robust_windows(
    out, float_scratch, int_scratch, y, x, float_count, int_count, task_count, worker_count,
    tasks_per_series, task_length, length, win, min_periods, keep, needs_point,
):
    block, thread = to_int(jit.blockIdx.x), to_int(jit.threadIdx.x)
    own_floats = float_scratch + (int64(block) * BLOCK_SIZE * float_count + thread)
    own_ints = int_scratch + (int64(block) * BLOCK_SIZE * int_count + thread)
    window_count = length - win + 1
    for task in range(block * BLOCK_SIZE + thread, task_count, worker_count):
        series = to_int(to_float(task) / tasks_per_series)
        first = (task - series * tasks_per_series) * task_length
        offset = int64(series) * length
        fit_windows(
            y + offset, x + offset, out + int64(series) * window_count * RESULT_COUNT, series,
            first, min(first + task_length, window_count), own_floats, own_ints,
            win, min_periods, keep, needs_point,
        )
"""


class _DeviceFunctions(ast.NodeTransformer):
    """cupyx.jit warns of any decorator that lacks "rawkernel" in its name."""

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.FunctionDef:
        node.decorator_list = [ast.Name("device_rawkernel", ast.Load())]
        return node


def create_plan(
    job: RobustJob, series_count: int, length: int, scratch_bytes: int
) -> tuple[Geometry, tuple[np.generic, ...]]:
    """Return the launch's geometry and scalars, for series of `length`."""
    float_count, int_count = job.scratch_lengths
    window_count = length - job.window_length + 1
    max_workers = max(1, scratch_bytes // (8 * float_count + 4 * int_count))
    block_size = 2 * WARP_SIZE if max_workers >= 8 * WARP_SIZE else 1
    max_workers -= max_workers % block_size
    task_length = max(ceil_div(series_count * window_count, max_workers), MIN_WINDOWS_PER_TASK)
    tasks_per_series = ceil_div(window_count, task_length)
    task_count = series_count * tasks_per_series
    block_count = ceil_div(min(max_workers, task_count), block_size)
    integers = (
        *(float_count, int_count, task_count, block_count * block_size, tasks_per_series),
        *(min(task_length, window_count), length, job.window_length, job.min_periods),
    )
    scalars: tuple[np.generic, ...] = (
        *map(np.int32, integers),
        np.float64(job.keep),
        np.bool_(job.needs_point),
    )
    return Geometry(block_count, (block_size, 1)), scalars


@cache
def build_kernel(method: str, block_size: int) -> Kernel:
    """Return the kernel of `method`, for blocks of `block_size` threads."""
    routines = ast.unparse(_DeviceFunctions().visit(ast.parse(read_robust_source(method))))
    module = load_module(HEADER.format(block_size=block_size, result_count=RESULT_COUNT), routines)
    _, sample_scalars = create_plan(RobustJob(method, 2, 2, 1, False), 1, 2, SCRATCH_BYTES)
    return transpile_kernel(module.robust_windows, ARRAY_DTYPES, sample_scalars, ["carray.cuh"])


def run_robust_job(job: RobustJob, y: Array, x: Array) -> Array:
    """See `RobustRunner`. It waits for the device, so that Ctrl-C is noticed between chunks."""
    (series_count, length), scratch_bytes = (
        y.shape,
        min(SCRATCH_BYTES, device.get_free_bytes() // 4),
    )
    geometry, scalars = create_plan(job, series_count, length, scratch_bytes)
    block_size = geometry.block_shape[0]
    out = device.allocate_array(
        (series_count, length - job.window_length + 1, RESULT_COUNT), np.float64
    )
    scratch = [
        device.allocate_array((geometry.block_count * block_size * count,), dtype)
        for count, dtype in zip(job.scratch_lengths, (np.float64, np.int32), strict=True)
    ]
    launch = device.create_launcher(build_kernel(job.method, block_size), geometry, scalars)
    launch([out, *scratch, y, x], device.get_library())
    device.synchronize_stream()
    return out.transpose(2, 0, 1)


def run_robust_job_on_host_arrays(job: RobustJob, y: Array, x: Array) -> Array:
    """Like `run_robust_job` for NumPy arrays, which pass through the current device."""
    result = run_robust_job(job, device.upload_array(y), device.upload_array(x)).transpose(1, 2, 0)
    out = np.empty(result.shape)
    device.download_array(result, out)
    return out.transpose(2, 0, 1)
