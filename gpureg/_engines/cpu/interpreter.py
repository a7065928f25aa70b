"""Run a job as bytecode, with one task in each SIMD lane."""

from collections.abc import Iterable, Sequence
from functools import cache
from operator import attrgetter

import numpy as np
from numba import types
from numba.core.compiler_lock import global_compiler_lock

from gpureg._codegen.interpreter import generate_interpreter
from gpureg._engines.cpu.compiler import Kernel, compile_kernel
from gpureg._engines.interface import Job
from gpureg._engines.interpreted.launches import Backend, Launch, iter_launches, iter_range_launches
from gpureg._engines.layout import ceil_div
from gpureg._engines.range_interface import RangeJob
from gpureg._lib.threads import get_threads, run_parallel
from gpureg._lib.typing import Array

# More lanes amortize the decoding of an instruction, and fewer keep large states in the cache.
LANE_COUNT, WIDE_LANE_COUNT = 16, 32
MAX_WIDE_SLOT_COUNT = 2000
MAX_TABLE_SIZE = 3 * 2**18
MIN_STACK_BYTES = 2**23  # For all threads. It rises to 1/32 of a larger input.
WORDS_PER_CALL = 2**23  # About this many words of code run in a kernel call, between interrupts.

# `lanes` has each lane's first window, and then each array's offset of that window's end.
HEADER = """
from math import nan

import numba

from gpureg._engines.cpu import memory
from gpureg._engines.cpu.memory import get_pointer, offset_pointer
from gpureg._engines.cpu.vectors import VectorType, inline_formula

LANE_COUNT = {lane_count}
VECTOR_TYPE = VectorType(numba.float64, LANE_COUNT)
routine = numba.njit(
    forceinline=True, error_model="numpy", _nrt=False, no_cpython_wrapper=True,
    no_cfunc_wrapper=True,
)
align_pointer = memory.create_aligner(numba.float64)
load_vector, store_vector = memory.create_loader(VECTOR_TYPE, 1), memory.create_storer(VECTOR_TYPE)

@routine
def offset_frame(frame, slot_count):
    return offset_pointer(frame, slot_count * LANE_COUNT)

@routine
def load(frame, slot):
    return load_vector(offset_pointer(frame, slot * LANE_COUNT), 0)

@routine
def store(frame, slot, value):
    store_vector(offset_pointer(frame, slot * LANE_COUNT), 0, value)

@routine
def prefetch(table, index):
    memory.prefetch_ahead(offset_pointer(table, index))

@routine
def store_input(y, out, lanes, time_strides, extent, frame, slot, input_index, time):
    first_end, series_length = extent[0], extent[1]
    offsets = offset_pointer(lanes, (2 + input_index) * LANE_COUNT)
    values = offset_frame(frame, slot)
    row = offset_pointer(y, time * time_strides[1 + input_index])
    end = first_end + time
    if (end + lanes[0] >= 0) & (end + lanes[LANE_COUNT - 1] < series_length):
        for lane in range(LANE_COUNT):
            values[lane] = row[offsets[lane]]
    else:
        for lane in range(LANE_COUNT):
            values[lane] = row[offsets[lane]] if 0 <= end + lanes[lane] < series_length else nan

@routine
def write_output(y, out, lanes, time_strides, extent, frame, slot, output_index, time):
    window_count, output_stride = extent[2], extent[3]
    row = offset_pointer(out, output_index * output_stride + time * time_strides[0])
    offsets, values = offset_pointer(lanes, LANE_COUNT), offset_frame(frame, slot)
    if time + lanes[LANE_COUNT - 1] < window_count:
        for lane in range(LANE_COUNT):
            row[offsets[lane]] = values[lane]
        for lane in range(time & 7, LANE_COUNT, 8):  # Each lane fills a cache line in 8 windows.
            prefetch(row, offsets[lane])
    else:
        for lane in range(LANE_COUNT):
            if time + lanes[lane] < window_count:
                row[offsets[lane]] = values[lane]
"""
FORMULA = "@inline_formula(VECTOR_TYPE, 1)\ndef {signature}:\n    return ({expression},)\n"
ENTRY_POINT = """
def run_kernel(
    y, out, calls, arguments, code, constants, design, shared, offsets, time_strides, scratch,
    lanes, extent, block_length, tasks_per_block, task_count, group_start, group_stop,
):
    stack = align_pointer(get_pointer(scratch))
    for group in range(group_start, group_stop):
        for lane in range(LANE_COUNT):  # A surplus lane repeats the previous one.
            block, series = divmod(min(group * LANE_COUNT + lane, task_count - 1), tasks_per_block)
            series, window = min(series, len(offsets) - 1), block * block_length
            lanes[lane] = window
            for index in range(len(time_strides)):
                time = window + extent[0] * (index > 0)
                lanes[(1 + index) * LANE_COUNT + lane] = (
                    offsets[series, index] + time * time_strides[index]
                )
        run_calls(
            get_pointer(calls), len(calls), get_pointer(arguments), get_pointer(code),
            get_pointer(constants), offset_pointer(get_pointer(design), lanes[0] * design.shape[1]),
            design.shape[1], offset_pointer(get_pointer(shared), lanes[0] * shared.shape[1]),
            shared.shape[1], stack, get_pointer(y), get_pointer(out), get_pointer(lanes),
            get_pointer(time_strides), extent,
        )
"""


@cache
@global_compiler_lock
def _build_kernel(lane_count: int, input_dtype: str, output_dtype: str) -> Kernel:
    signature = types.void(
        types.Array(getattr(types, input_dtype), 1, "A", readonly=True),  # y
        types.Array(getattr(types, output_dtype), 1, "A"),  # out
        types.int32[:, ::1],  # calls
        types.float64[::1],  # arguments
        types.int32[::1],  # code
        types.float64[::1],  # constants
        *[types.float64[:, ::1]] * 2,  # design, shared
        types.int64[:, ::1],  # offsets
        types.int64[::1],  # time_strides
        types.float64[::1],  # scratch
        types.int64[::1],  # lanes
        types.UniTuple(types.int64, 4),  # extent
        *[types.int64] * 5,  # block_length, tasks_per_block, task_count, group_start, group_stop
    )
    interpreter = generate_interpreter("routine", FORMULA, "y, out, lanes, time_strides, extent")
    source = HEADER.format(lane_count=lane_count) + interpreter + ENTRY_POINT
    return compile_kernel(source, signature)


def run_job(job: Job, inputs: Sequence[Array], out: Array) -> None:
    """Fill `out` with the results of `job` on `inputs`; see `JobRunner`."""
    _run_launches(iter_launches(_create_backend(inputs[0]), job, inputs, out), inputs)


def run_range_job(
    job: RangeJob, inputs: Sequence[Array], times: Array, starts: Array, out: Array
) -> None:
    """Fill `out` with the results of `job` on `inputs`; see `RangeRunner`."""
    backend = _create_backend(inputs[0])
    _run_launches(iter_range_launches(backend, job, inputs, times, starts, out), inputs)


def _create_backend(y: Array) -> Backend:
    return Backend(y, attrgetter("ctypes.data"), np.empty, MAX_TABLE_SIZE, LANE_COUNT)


def _run_launches(launches: Iterable[Launch], inputs: Sequence[Array]) -> None:
    stack_bytes = max(MIN_STACK_BYTES, sum(array.nbytes for array in inputs) // 32)
    for launch in launches:
        _run_launch(launch, stack_bytes)


def _run_launch(launch: Launch, stack_bytes: int) -> None:
    schedule, y, out = launch.schedule, launch.base, launch.out
    tasks_per_block, design = len(launch.offsets), np.empty((0, 0))
    is_wide = schedule.slot_count <= MAX_WIDE_SLOT_COUNT and tasks_per_block > LANE_COUNT
    lane_count, shared = WIDE_LANE_COUNT if is_wide else LANE_COUNT, design
    if tables := launch.tables:  # All lanes read one row of them, so they must be in one block.
        design, shared = tables.design, tables.regressors[tables.history_length :]
        tasks_per_block = lane_count * ceil_div(tasks_per_block, lane_count)
    kernel = _build_kernel(lane_count, y.dtype.name, out.dtype.name)
    task_count = tasks_per_block * launch.block_count
    group_count, scratch_size = (
        ceil_div(task_count, lane_count),
        (schedule.slot_count + 1) * lane_count,
    )
    thread_count = max(1, min(get_threads(), stack_bytes // (8 * scratch_size)))
    word_count = int((schedule.calls[:, 1] - schedule.calls[:, 0]).sum())
    step = max(1, min(WORDS_PER_CALL // word_count, group_count // (4 * thread_count)))

    def run_groups(group_start: int) -> None:
        kernel(
            y[(0,) * (y.ndim - 1)],
            out[(0,) * (out.ndim - 1)],
            schedule.calls,
            schedule.arguments,
            schedule.programs.code,
            launch.constants,
            design,
            shared,
            launch.offsets,
            launch.time_strides,
            np.empty(scratch_size),
            np.empty((1 + len(launch.time_strides)) * lane_count, np.int64),
            (launch.first_end, launch.series_length, launch.window_count, launch.output_stride),
            launch.block_length,
            tasks_per_block,
            task_count,
            group_start,
            min(group_start + step, group_count),
        )

    run_parallel(run_groups, range(0, group_count, step), thread_count)
