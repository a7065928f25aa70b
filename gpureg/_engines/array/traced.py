"""Run a job in one chunk, with no in-place write and no branch on a value, so it can be traced."""

from collections.abc import Sequence
from math import nan, prod
from typing import NamedTuple

from array_api_compat import array_namespace

from gpureg._engines.array import algorithms
from gpureg._engines.array.traced_inputs import JaxScanInputs, TracedInputs
from gpureg._engines.interface import Job
from gpureg._lib.tracing import get_device, get_tensor_library, is_tracked, jit_if_jax, move_axis
from gpureg._lib.typing import Array, DType, Shape


class _StaticArguments(NamedTuple):
    """Everything that defines a computation, except the values of its inputs."""

    job: Job
    has_gradients: tuple[bool, ...]  # For each input, whether it may carry a gradient.
    result_length: int
    dtype: DType


def run_traced_job(job: Job, inputs: Sequence[Array], result_length: int, dtype: DType) -> Array:
    """Return what a `JobRunner` writes, as `dtype`, with leading NaN up to `result_length`."""
    arguments = _StaticArguments(job, tuple(map(is_tracked, inputs)), result_length, dtype)
    return jit_if_jax(_compute_outputs, inputs[0])(arguments, list(inputs))


def _compute_outputs(arguments: _StaticArguments, arrays: list[Array]) -> Array:
    job, xp = arguments.job, array_namespace(arrays[0])
    arrays = [move_axis(xp, array, job.axis, -1) for array in arrays]
    y = arrays[0]
    inputs_class = JaxScanInputs if get_tensor_library(y) == "jax" else TracedInputs
    inputs = inputs_class(job, arrays, arguments.has_gradients)
    if job.algorithm == "scan":
        (results,) = algorithms.compute_scan(inputs, prod(y.shape))
    elif job.algorithm == "direct":
        results = algorithms.compute_direct(inputs)
    else:
        results = algorithms.compute_by_doubling(inputs, job.window_length)
    shape = (*y.shape[:-1], inputs.window_count)
    outputs = xp.stack([xp.broadcast_to(inputs.xp.to_result(result), shape) for result in results])
    outputs = xp.astype(outputs, arguments.dtype, copy=False)
    if nan_prefix_length := arguments.result_length - inputs.window_count:
        # `full_like` keeps JAX's sharding, which must match in a concatenation.
        nans = xp.full_like(outputs[..., :1], nan)
        nans = xp.broadcast_to(nans, (*outputs.shape[:-1], nan_prefix_length))
        outputs = xp.concat([nans, outputs], axis=-1)
    return move_axis(xp, outputs, -1, 1 + job.axis)


def create_nan_result(y: Array, shape: Shape, dtype: DType) -> Array:
    """Return an array of NaN that depends on `y`, so that a backward pass finds a gradient of 0."""
    xp = array_namespace(y)
    zero = xp.sum(xp.astype(y[..., :0], dtype))
    result: Array = xp.full(shape, nan, dtype=dtype, device=get_device(y)) + zero
    return result
