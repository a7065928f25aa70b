"""Route a moving call: to a fast path for plain arrays, or through the adapter of its container."""

# A call on NumPy arrays needs none of these.
__lazy_modules__ = [
    "gpureg._containers",
    "gpureg._containers.operation",
    "gpureg._containers.registry",
    "gpureg._execution.device_calls",
]

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, cast

import numpy as np

from gpureg._containers import apply_operation, create_table
from gpureg._containers.operation import Operation
from gpureg._containers.registry import ARRAY_ADAPTERS, TENSOR_ADAPTERS
from gpureg._execution.device_calls import run_prepared_call
from gpureg._execution.options import MovingOptions
from gpureg._execution.pipeline import run_moving
from gpureg._lib.allocation import move_output_axis_last
from gpureg._lib.array_info import get_array_info
from gpureg._lib.out_argument import validate_out
from gpureg._lib.typing import Array
from gpureg._types.decay import Decay
from gpureg._types.time_window import is_time_window
from gpureg._types.windows import Weights
from gpureg._types.x_structure import attach_weights, strip_weights


def dispatch_moving(
    options: MovingOptions,
    y: object,
    x: object = None,
    *,
    weights: object = None,
    by: object,
    time: object,
    calendar: object,
    out: Any = None,
) -> tuple[object, Sequence[Any] | Array]:
    """Run a moving call on any container.

    Returns
    -------
    x_structure
        `x`, or the tuple or dict that it stands for if it is a table or a list of names.
    results
        One result for each output of `options.request`, in the container of `y`.
    """
    x_and_weights = x
    if weights is not None:
        if isinstance(weights, Weights | Decay):
            raise TypeError(f"weights={weights!r} is a window; pass it as win")
        x_and_weights = attach_weights(x, weights)
        options = options._replace(request=options.request._replace(has_sample_weights=True))
    if by is time is calendar is None:
        outputs: Sequence[Array] | Array | None = None
        if (
            type(y) is np.ndarray
            and (x is None or type(x) is np.ndarray)
            and (weights is None or type(weights) is np.ndarray)
        ):
            outputs = run_moving(options, y, x_and_weights, out)
            if out is not None:
                return x, [out]
        elif options.method is out is None:
            outputs = run_prepared_call(options, y, x, cast("Array | None", weights))
        if outputs is not None:
            if options.request.is_stacked:  # Its outputs are one array, never a list.
                return x, [move_output_axis_last(cast("Array", outputs))]
            return x, outputs

    can_write_out = out is not None and _can_write_out(options, y, x, by, time, calendar)
    operation = _create_operation(options, out if can_write_out else None)
    x, results = apply_operation(
        operation, y, x_and_weights, options.axis, options.pad, by, time, calendar
    )
    x = strip_weights(x)
    if out is None:
        return x, results
    if not can_write_out:
        (result,) = results
        validate_out(out, get_array_info(result), result, tuple(result.shape))
        out[...] = result
    return x, [out]


def _can_write_out(
    options: MovingOptions, y: object, x: object, by: object, time: object, calendar: object
) -> bool:
    """Raise if the call does not support `out`, and return whether an engine can write to it."""
    # The times of a window in time may have any rank, and never leave a gap.
    table = create_table(y, options.axis, by, False if is_time_window(options.win) else time)
    is_tensor = TENSOR_ADAPTERS.find(y) is not None
    if table.has_labels or (ARRAY_ADAPTERS.find(y) and not is_tensor):
        raise TypeError(f"out is for arrays in memory, but y is a {type(y).__name__}; omit it")
    if isinstance(table.align_regressors(x), tuple | Mapping):
        raise TypeError(f"out holds one slope, but x is a {type(x).__name__}; omit out")
    needs_scatter = by is not None or calendar is not None or table.locate_wide_rows()
    return not needs_scatter and not is_tensor


def _create_operation(options: MovingOptions, out: Array | None) -> Operation:
    request, run = options.request, partial(_run_operation, options, out)
    if len(request.stats) == 1:
        stacked_axis_name = "power" if request.is_stacked else ""
        return Operation(
            run,
            options.win,
            options.min_periods,
            stacked_axis_name,
            is_pairwise=request.is_pairwise,
        )
    parts = (
        _create_operation(options._replace(request=request.select_statistic(name)), out)
        for name in request.stats
    )
    return Operation(run, options.win, options.min_periods, parts=tuple(parts))


def _run_operation(
    options: MovingOptions,
    out: Array | None,
    y: Array,
    x: object,
    axis: int,
    pad: bool,
    time_index: Array | None = None,
) -> Array:
    """Run `options` on unlabelled arrays, with the `axis` and `pad` that their adapter chose."""
    return run_moving(options._replace(axis=axis, pad=pad), y, x, out, time_index)
