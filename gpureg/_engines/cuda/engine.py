"""Run a job on the GPU kernels."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from math import prod
from typing import Any

import numpy as np

from gpureg._engines.chunking import Chunk, iter_chunks, slice_broadcast
from gpureg._engines.cuda import device, interpreter
from gpureg._engines.cuda.build import build_kernel
from gpureg._engines.cuda.libraries import ArrayLibrary
from gpureg._engines.cuda.parameters import Parameters, reduce_register_pressure
from gpureg._engines.cuda.planning import create_plan
from gpureg._engines.cuda.planning.planner import Plan
from gpureg._engines.interface import MAX_CACHED_WEIGHT_BYTES, Job
from gpureg._engines.layout import Layout, create_layout, get_strides
from gpureg._lib import cuda_runtime
from gpureg._lib.strides import sort_axes_by_stride
from gpureg._lib.threads import get_threads, run_parallel
from gpureg._lib.typing import Array

# A NumPy array passes through the device in chunks, on several streams. Each stream has a host
# thread, because the copies to and from pinned memory take longer than the transfers.
STREAM_COUNT = 4
TRANSFER_BYTES = 2**24  # Of the chunks of all streams, with their results.

type Executor = Callable[[Sequence[Array], Array, ArrayLibrary], None]


def run_job(job: Job, inputs: Sequence[Array], out: Array) -> None:
    """Fill `out`; see `JobRunner`. The work is only queued, on the current stream."""
    if job.is_interpreted:
        interpreter.run_job(job, inputs, out)
        return
    y, strides = inputs[0], get_strides(inputs, out)
    get = get_executor.__wrapped__ if len(job.weights) > MAX_CACHED_WEIGHT_BYTES else get_executor
    if execute := get(job, y.shape, strides, y.dtype, cuda_runtime.get_device_id()):
        execute(inputs, out, device.get_library())
        return
    layout = create_layout(y.shape, strides, job.axis)
    if layout.loop_axes:  # A kernel takes two axes besides time, and these cannot be merged.
        axis = next(axis for axis in layout.axis_order if y.shape[axis] > 1)
        for index in range(y.shape[axis]):
            block = [slice(None)] * y.ndim
            block[axis] = slice(index, index + 1)
            run_job(job, [slice_broadcast(array, tuple(block)) for array in inputs], out[:, *block])
        return
    for chunk in iter_chunks(job, y, plan_without_spills(job, layout, y.dtype).max_value_count):
        arrays, result = [chunk.slice_input(array) for array in inputs], out[chunk.output_slices]
        layout = create_layout(arrays[0].shape, get_strides(arrays, result), job.axis)
        if layout.loop_axes:
            run_job(chunk.job, arrays, result)
        else:  # A chunk holds two windows at least, so it is not split again.
            execute = create_executor(chunk.job, plan_without_spills(chunk.job, layout, y.dtype))
            execute(arrays, result, device.get_library())


def plan_without_spills(
    job: Job, layout: Layout, dtype: np.dtype[Any], parameters: Parameters | None = None
) -> Plan:
    """Plan `job` on the current device, with more registers or fewer items if it would spill.

    A row of the table serves many statistics, and only the compiler knows what each needs.
    """
    shared_limit = device.get_shared_memory_limit()
    while True:
        plan = create_plan(job, layout, dtype.name, shared_limit, parameters)
        parameters = reduce_register_pressure(plan.parameters)
        kernels = (
            build_kernel(launch.template, launch.variant).kernel
            for launch in plan.launches
            if not launch.variant.design_items_per_thread
        )
        if not parameters or not any(map(device.has_spills, kernels)):
            return plan


@lru_cache(256)
def get_executor(
    job: Job,
    shape: tuple[int, ...],
    strides: tuple[tuple[int, ...], ...],
    dtype: np.dtype[Any],
    device_id: int,
) -> Executor | None:
    """Plan `job` on the current device, for a y of `shape`. `strides` are from `get_strides`.

    Return None if the job must be split into chunks first.
    """
    layout = create_layout(shape, strides, job.axis)
    if layout.loop_axes:
        return None
    plan = plan_without_spills(job, layout, dtype)
    return create_executor(job, plan) if plan.max_value_count >= prod(shape) else None


def create_executor(job: Job, plan: Plan) -> Executor:
    """Compile the kernels of `plan`, and return the function that launches them."""
    constants = {}
    if job.algorithm == "direct":
        constants["taps"] = device.upload_constant(np.stack(job.compute_taps(), axis=1))
    input_names = [f"input{index}" for index in range(len(plan.launches[-1].arguments.strides) - 1)]
    names = ["output", *constants, *input_names, *plan.scratch_lengths]
    steps = []
    for launch in plan.launches:
        kernel, compute_scalars = build_kernel(launch.template, launch.variant)
        launcher = device.create_launcher(
            kernel, launch.geometry, compute_scalars(launch.arguments)
        )
        indices = [names.index(name) for name in kernel.array_names]
        if launch.variant.design_items_per_thread:  # Its y is the first regressor.
            indices = [index + (names[index] == "input0") for index in indices]
        steps.append((launcher, indices))
    constant_arrays, dtype = [*constants.values()], np.dtype(plan.launches[0].variant.compute_dtype)
    allocations = [
        (
            (length,),
            (dtype.itemsize,),
            dtype.char,
            cuda_runtime.get_device_id(),
            length * dtype.itemsize,
        )
        for length in plan.scratch_lengths.values()
    ]

    def execute(inputs: Sequence[Array], out: Array, library: ArrayLibrary) -> None:
        arrays = [out, *constant_arrays, *inputs]
        for allocation in allocations:
            arrays.append(library.allocate(*allocation))
        for launcher, indices in steps:
            launcher([arrays[index] for index in indices], library)

    return execute


def run_job_on_host_arrays(job: Job, inputs: Sequence[Array], out: Array) -> None:
    """Fill `out` from NumPy arrays, which pass through the current device in chunks."""
    y, device_id = inputs[0], cuda_runtime.get_device_id()
    byte_count = min(TRANSFER_BYTES, device.get_free_bytes() // 2)
    value_count = byte_count // (y.itemsize * (len(inputs) + len(out)))
    min_chunk_size = y.shape[job.axis] if job.algorithm == "scan" else 2 * job.window_length
    stream_count = max(1, min(STREAM_COUNT, get_threads(), value_count // min_chunk_size))
    # With the axes in the order of memory, chunks are copied in and out without transposing.
    order = sort_axes_by_stride(y.strides)
    inputs = [array.transpose(order) for array in inputs]
    out = out.transpose(0, *(1 + axis for axis in order))

    def process_chunk(chunk: Chunk) -> None:
        with device.use_thread_stream(device_id):
            result = device.allocate_array(out[chunk.output_slices].shape, y.dtype)
            arrays = [device.upload_array(chunk.slice_input(array)) for array in inputs]
            run_job(chunk.job, arrays, result)
            device.download_array(result, out[chunk.output_slices])

    # The chunks do not depend on the number of threads, so neither do the results' last bits.
    job = job._replace(axis=order.index(job.axis))
    run_parallel(
        process_chunk, iter_chunks(job, inputs[0], value_count // STREAM_COUNT), stream_count
    )
