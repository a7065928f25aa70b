"""The one path of a moving call on unlabelled arrays: unwrap, align, plan, execute and wrap."""

__lazy_modules__ = [
    "gpureg._execution.ranges",
    "gpureg._execution.traced",
    "gpureg._execution.traced_ranges",
]

from functools import partial

import numpy as np

from gpureg._execution.eager import run_eager
from gpureg._execution.options import MovingOptions
from gpureg._execution.plan import get_plan
from gpureg._execution.ranges import run_time_window
from gpureg._execution.timeline import Timeline
from gpureg._execution.traced import run_traced, validate_traced_options
from gpureg._execution.traced_ranges import run_traced_time_window
from gpureg._lib.array_info import TENSOR_LIBRARIES, ArrayInfo, get_array_info
from gpureg._lib.devices import from_host, get_import_library, use_device_of
from gpureg._lib.out_argument import run_into_out
from gpureg._lib.typing import Array
from gpureg._lib.unwrapping import restore_mask, unwrap_keeping_tensor
from gpureg._lib.validation import normalize_axis
from gpureg._types.regressors import NO_REGRESSORS, align_regressors


def run_moving(
    options: MovingOptions,
    y: object,
    x: object = None,
    out: Array | None = None,
    time_index: Array | Timeline | None = None,
) -> Array:
    """Return the outputs of every window of `y`, stacked along a new first axis.

    Parameters
    ----------
    options
        The requested statistics, the window and the other options.
    y, x
        Arrays or sequences. A torch or JAX `y` arrives here only if its adapter could not export
        it as a NumPy or CuPy array, and is then computed with its own library's operations.
    out
        An array that receives the only output. The result is then a view of it.
    time_index
        For series that are stored without their missing values, the position in time of each
        value, along the last axis. The window must be unbounded. For a window in time, the times.
    """
    array = y if type(y) is np.ndarray else unwrap_keeping_tensor(y)
    info = get_array_info(array)
    shape, library = array.shape, info.library
    inputs, regressors = [array], NO_REGRESSORS
    if x is not None:
        regressors = align_regressors(x, info, array, normalize_axis(options.axis, tuple(shape)))
        inputs += regressors.arrays

    if time_index is not None and isinstance(time_index, Timeline):
        if library in TENSOR_LIBRARIES:
            validate_traced_options(options, array, x)
            return run_traced_time_window(options, info, inputs, regressors.columns, time_index)
        outputs = run_time_window(options, info, inputs, regressors.columns, time_index, out)
        return restore_mask(outputs, y) if out is None else outputs
    if library in TENSOR_LIBRARIES:
        validate_traced_options(options, array, x)
        return run_traced(
            get_plan(options, library, tuple(shape), regressors.columns), info, inputs
        )
    if options.method:  # The robust kernels run only on NumPy and CuPy arrays.
        library = get_import_library(info, array)
    if time_index is not None:
        options = options._replace(request=options.request._replace(has_explicit_time=True))
    plan = get_plan(options, library, shape, regressors.columns)
    if time_index is not None and plan.job:
        inputs += _create_time_inputs(time_index, plan.job.decay, info, array)

    if (
        out is None and type(y) is np.ndarray
    ):  # There is no device to select and no mask to restore.
        return run_eager(plan, info, inputs)
    with use_device_of(info, array):
        if out is None:
            return restore_mask(run_eager(plan, info, inputs), y)
        run = partial(run_eager, plan, info, inputs)
        return run_into_out(run, info, inputs, plan.output_shape, out)


def _create_time_inputs(time_index: Array, decay: float, info: ArrayInfo, y: Array) -> list[Array]:
    """Return `time_index`, and the decay over the positions that are absent before each value."""
    time_index = time_index[(None,) * (y.ndim - time_index.ndim)]
    gap_decay = decay ** (np.diff(time_index, prepend=-1) - 1).clip(0)
    return [from_host(info, time_index, y), from_host(info, gap_decay, y)]
