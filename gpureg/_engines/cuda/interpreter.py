"""Run a job as bytecode. Each thread takes one task at a time, with its stack in global memory."""

from collections.abc import Sequence
from functools import cache
from itertools import accumulate

import numpy as np

from gpureg._codegen.interpreter import generate_interpreter
from gpureg._engines.chunking import iter_chunks
from gpureg._engines.cuda import device
from gpureg._engines.cuda.build import load_module, transpile_kernel
from gpureg._engines.cuda.specification import WARP_SIZE, Geometry, Kernel
from gpureg._engines.interface import Job
from gpureg._engines.interpreted.launches import Backend, Launch, SharedTables, iter_launches
from gpureg._engines.layout import ceil_div
from gpureg._lib.typing import Array

STACK_BYTES = 2**27  # Or a quarter of the free memory, if that is less.
MAX_INPUT_SIZE, MAX_TABLE_SIZE = 2**23, 2**22  # In values.
MIN_TASK_COUNT = 2**13

# A block is one warp, whose threads interleave their stacks, so that their accesses are coalesced.
HEADER = """
from math import nan

from cupy import isfinite, sqrt
from cupyx import jit
from numpy import float64 as real, int32, int64, {output_dtype} as to_output

BLOCK_SIZE = {block_size}
device_rawkernel = jit.rawkernel(device=True)

@device_rawkernel
def where(condition, a, b):
    return a if condition else b

@device_rawkernel
def offset_frame(frame, slot_count):
    return frame + slot_count * BLOCK_SIZE

@device_rawkernel
def load(frame, slot):
    return frame[slot * BLOCK_SIZE]

@device_rawkernel
def store(frame, slot, value):
    frame[slot * BLOCK_SIZE] = value

@device_rawkernel
def prefetch(table, index):
    pass

@device_rawkernel
def store_input({context}, frame, slot, input_index, time):
    position, value = first_end + window + time, real(nan)
    if position >= 0 and position < series_length:
        value = real(y[offsets[1 + input_index] + position * time_strides[1 + input_index]])
    store(frame, slot, value)

@device_rawkernel
def write_output({context}, frame, slot, output_index, time):
    if window + time < window_count:
        offset = offsets[0] + (window + time) * time_strides[0]
        out[offset + output_index * output_stride] = to_output(load(frame, slot))
"""
CONTEXT = (
    "y, out, offsets, time_strides, window, first_end, series_length, window_count, output_stride"
)
FORMULA = "@device_rawkernel\ndef {signature}:\n    return {expression}\n"
ENTRY_POINT = """
def interpret_calls(
    y, out, calls, arguments, code, constants, design, shared, series_offsets, time_strides,
    stacks, call_count, design_size, shared_size, history_length, array_count, slot_count,
    series_count, task_count, worker_count, block_length, first_end, series_length, window_count,
    output_stride,
):
    block, thread = int64(jit.blockIdx.x), int64(jit.threadIdx.x)
    stack = stacks + (block * BLOCK_SIZE * slot_count + thread)
    for task in range(block * BLOCK_SIZE + thread, task_count, worker_count):
        block_index = int64(real(task) / real(series_count))
        offsets = series_offsets + (task - block_index * series_count) * array_count
        window = block_index * block_length
        run_calls(
            calls, int32(call_count), arguments, code, constants, design + window * design_size,
            design_size, shared + (window + history_length) * shared_size, shared_size, stack,
            {context},
        )
"""
SCALAR_COUNT = 14


@cache
def build_kernel(input_dtype: str, output_dtype: str) -> Kernel:
    """Return the interpreter for inputs and outputs of these dtypes."""
    module = load_module(
        HEADER.format(block_size=WARP_SIZE, output_dtype=output_dtype, context=CONTEXT),
        generate_interpreter("device_rawkernel", FORMULA, CONTEXT),
        ENTRY_POINT.format(context=CONTEXT),
    )
    array_dtypes = {
        "y": input_dtype,
        "out": output_dtype,
        "calls": "int32",
        "arguments": "float64",
        "code": "int32",
        "constants": "float64",
        "design": "float64",
        "shared": "float64",
        "series_offsets": "int64",
        "time_strides": "int64",
        "stacks": "float64",
    }
    scalars = [np.int64(0)] * SCALAR_COUNT
    return transpile_kernel(module.interpret_calls, array_dtypes, scalars, ["carray.cuh"])


def run_job(job: Job, inputs: Sequence[Array], out: Array) -> None:
    """Fill `out`; see `JobRunner`. A chunk's inputs are copied into one array for the kernel."""
    length = inputs[0].shape[job.axis]
    unshared_count = max(1, sum(array.size > length for array in inputs))
    for chunk in iter_chunks(job, inputs[0], MAX_INPUT_SIZE // unshared_count):
        sources = [chunk.slice_input(array) for array in inputs]
        stops = list(accumulate(source.size for source in sources))
        base, copies = device.allocate_array((stops[-1],), inputs[0].dtype), []
        for source, stop in zip(sources, stops, strict=True):
            copies.append(base[stop - source.size : stop].reshape(source.shape))
            copies[-1][...] = source
        backend = Backend(
            base,
            device.get_library().get_address,
            lambda shape: device.allocate_array(shape, np.float64),
            MAX_TABLE_SIZE,
            MIN_TASK_COUNT,
        )
        for launch in iter_launches(backend, chunk.job, copies, out[chunk.output_slices]):
            _run_launch(launch)


def _run_launch(launch: Launch) -> None:
    schedule, (series_count, array_count) = launch.schedule, launch.offsets.shape
    task_count, block_size = series_count * launch.block_count, schedule.slot_count * WARP_SIZE
    stack_bytes = min(STACK_BYTES, device.get_free_bytes() // 4)
    block_count = max(1, min(ceil_div(task_count, WARP_SIZE), stack_bytes // (8 * block_size)))
    shared_tables = launch.tables or SharedTables(*device.allocate_array((2, 1, 1), np.float64))
    table_extent = *(table.shape[1] for table in shared_tables), shared_tables.history_length
    scalars = (
        *(len(schedule.calls), *table_extent, array_count, schedule.slot_count, series_count),
        *(task_count, block_count * WARP_SIZE, launch.block_length, launch.first_end),
        *(launch.series_length, launch.window_count, launch.output_stride),
    )
    tables = schedule.calls, schedule.arguments, schedule.programs.code, launch.constants
    arrays = [
        launch.base,
        launch.out,
        *map(device.upload_array, tables),
        *shared_tables,
        *map(device.upload_array, (launch.offsets, launch.time_strides)),
        device.allocate_array((block_count * block_size,), np.float64),
    ]
    kernel = build_kernel(launch.base.dtype.name, launch.out.dtype.name)
    geometry = Geometry(block_count, (WARP_SIZE, 1))
    device.create_launcher(kernel, geometry, [*map(np.int64, scalars)])(
        arrays, device.get_library()
    )
