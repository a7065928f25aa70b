"""The fast path of a moving call on GPU arrays, whose kernel may take less time than validation.

Everything that depends only on the options and on the arrays' shapes, strides and dtypes is cached.
A call that needs more than one allocation and its launches takes the general path.
"""

import sys
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from math import prod
from typing import Any

import numpy as np

from gpureg._engines.cuda.libraries import (
    ArrayLibrary,
    Signature,
    create_cupy_library,
    create_torch_library,
)
from gpureg._execution.options import MovingOptions, is_cacheable
from gpureg._execution.plan import get_plan
from gpureg._lib import cuda_runtime
from gpureg._lib.errors import EngineUnavailableError
from gpureg._lib.strides import sort_axes_by_stride
from gpureg._lib.tracing import is_tracked
from gpureg._lib.typing import Array
from gpureg._lib.validation import normalize_axis
from gpureg._types.regressors import unwrap_regressor
from gpureg._types.sample_weights import validate_sample_weights

type Outputs = Array | list[Array]
type PreparedCall = Callable[[Sequence[Array], ArrayLibrary], Outputs]


def run_prepared_call(
    options: MovingOptions, y: Any, x: object, weights: Array | None = None
) -> Outputs | None:
    """Return the outputs of a least-squares call, or None if it must take the general path."""
    array_type = type(y)
    is_torch = array_type is getattr(sys.modules.get("torch"), "Tensor", None)
    if is_torch:
        if not y.is_cuda or is_tracked(y) or not _is_engine_available():
            return None
        library = create_torch_library()
    elif array_type is getattr(sys.modules.get("cupy"), "ndarray", None):
        library = create_cupy_library()
    else:
        return None
    inputs = [y]
    if x is not None:
        regressors = x if type(x) is tuple else x.values() if type(x) is dict else (x,)
        for regressor in regressors:
            if type(regressor) is not array_type or (is_torch and is_tracked(regressor)):
                return None
            inputs.append(regressor)
        if not regressors or (len(regressors) > 1 and options.request.is_pairwise):
            return None
    if weights is not None:
        if type(weights) is not array_type or (is_torch and is_tracked(weights)):
            return None
        inputs.append(weights)
    if type(options.win) is not int and not is_cacheable(options.win):
        return None
    signatures = tuple(map(library.get_signature, inputs))
    key: tuple[Any, ...] = (signatures, cuda_runtime.get_device_id()) + options  # noqa: RUF005
    try:
        call = _prepare_call(*key)
    except TypeError:  # An option is unhashable, or the general path will reject it.
        return None
    if call and weights is not None:
        validate_sample_weights(weights)
    return call(inputs, library) if call else None


@cache
def _is_engine_available() -> bool:
    try:
        cuda_runtime.require_device()
    except EngineUnavailableError:
        return False
    return True


@lru_cache(256, typed=True)
def _prepare_call(
    signatures: tuple[Signature, ...], device_id: int, *option_values: Any
) -> PreparedCall | None:
    """`option_values` are the fields of `MovingOptions`, unpacked so that `typed` covers them."""
    from gpureg._engines.cuda.engine import get_executor

    options = MovingOptions(*option_values)
    if options.request.confidence_level is not None or not all(signatures):
        return None
    (shape, y_strides, dtype_code, _), *x_signatures = signatures
    is_uniform = all(signature[2:] == (dtype_code, device_id) for signature in signatures)
    if dtype_code not in "fd" or not is_uniform:
        return None
    dtype, time_axis = np.dtype(dtype_code), normalize_axis(options.axis, shape)
    input_strides = [y_strides]
    for x_shape, x_strides, *_ in x_signatures:
        if x_shape == (shape[time_axis],):
            x_strides = tuple(x_strides[0] * (axis == time_axis) for axis in range(len(shape)))
        elif x_shape != shape:
            return None
        input_strides.append(x_strides)
    x_columns = (unwrap_regressor("x", np.empty(0, dtype)).column,) * len(x_signatures)
    plan = get_plan(options, "cupy", shape, x_columns)
    if plan.engine != "cuda" or not plan.job or plan.needs_float64 or plan.job.is_interpreted:
        return None

    # Each output has the memory order of y.
    axis_order = sort_axes_by_stride(y_strides)
    stacked_shape = (plan.output_count, *plan.output_shape)
    stacked_strides = tuple(
        dtype.itemsize * prod(plan.output_shape[inner] for inner in axis_order[start:])
        for start in (0, *(axis_order.index(axis) + 1 for axis in range(len(shape))))
    )
    byte_count = plan.output_count * stacked_strides[0]
    execute = get_executor(plan.job, shape, (stacked_strides, *input_strides), dtype, device_id)
    if not execute:
        return None

    # Indexing a stack of one output would take as long as allocating it.
    is_single = plan.output_count == 1 and not options.request.is_stacked
    signature = (stacked_shape[is_single:], stacked_strides[is_single:], dtype_code, device_id)
    allocation_arguments = (*signature, byte_count)

    def run_call(inputs: Sequence[Array], library: ArrayLibrary) -> Outputs:
        outputs: Array = library.allocate(*allocation_arguments)
        execute(inputs, outputs, library)
        return [outputs] if is_single else outputs

    return run_call
