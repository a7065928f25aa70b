"""An accumulator's operations as the source of scalar functions, for the CPU engine.

A state or an observation is passed as consecutive scalar parameters:

    create_state(observation)
    append_observation(state, observation, time, weight), and likewise prepend_observation
    start_block(state)
    merge_block(left, right)
    merge_shifted(left, right, time_offset, right_center, right_length)
    shift_time(state, offset), for a model with timestamps
    merge_and_finalize(
        left, right, last_observation, center_time, window_length, start_index, step,
        min_periods, min_r2, ridge,
    )

The series has `start_index + step` positions up to the window's end.
"""

from collections.abc import Sequence
from typing import cast

from gpureg._codegen.trace import GeneratedFunction, Symbol, Trace
from gpureg._math.accumulators.base import Accumulator
from gpureg._math.model import Model, Window


def generate_operations(accumulator: Accumulator, is_sequential: bool) -> list[GeneratedFunction]:
    """Return the functions for the direct and scan algorithms, or else for prefix-suffix.

    `is_sequential` selects the former, which only append. `merge_and_finalize` comes first.
    """
    xp, input_count = Trace(), accumulator.model.input_count
    left = _create_tuple(xp, "left", accumulator.state_size)
    right = _create_tuple(xp, "right", accumulator.state_size)
    row = _create_tuple(xp, "value", input_count + accumulator.precomputed_count)
    observation = row[:input_count]
    time, weight = xp.create_parameters(["time", "weight"])
    extent = xp.create_parameters(["time_offset", "center_time", "right_length"])
    center_time, length, start_index, step, min_periods, min_r2, ridge = scalars = (
        xp.create_parameters(
            [
                "center_time",
                "window_length",
                "start_index",
                "step",
                "min_periods",
                "min_r2",
                "ridge",
            ]
        )
    )
    window = Window(row, center_time, length, start_index + step, min_periods, min_r2, ridge)
    if is_sequential:
        merged = accumulator.merge_block(xp, left, right, True)
    else:
        merged = accumulator.merge_aligned(xp, left, right)

    update_parameters = [*left, *row, time, weight]
    empty = accumulator.create_state(xp, observation)
    appended = accumulator.append_observation(xp, left, observation, time, weight)
    results = accumulator.finalize_state(xp, merged, window)
    functions = [
        xp.generate_function("merge_and_finalize", left + right + row + scalars, results),
        xp.generate_function("create_state", row, empty),
        xp.generate_function("append_observation", update_parameters, appended),
    ]
    if is_sequential:
        block, total = (
            accumulator.start_block(xp, left),
            accumulator.merge_block(xp, left, right, False),
        )
        functions.append(xp.generate_function("start_block", left, block))
        functions.append(xp.generate_function("merge_block", left + right, total))
    else:
        prepended = accumulator.prepend_observation(xp, left, observation, time, weight)
        functions.append(xp.generate_function("prepend_observation", update_parameters, prepended))
    if accumulator.is_mergeable:
        shifted = accumulator.merge_shifted(xp, left, right, *extent)
        functions.append(xp.generate_function("merge_shifted", left + right + extent, shifted))
    if accumulator.model.timestamp_dtype:
        later = accumulator.shift_time(left, time)
        functions.append(xp.generate_function("shift_time", [*left, time], later))
    return functions


def generate_row_classifier(model: Model) -> GeneratedFunction:
    """Return `classify_row(observation)`, with two flags of 0 or 1: complete, and y missing."""
    xp = Trace()
    row = _create_tuple(xp, "value", model.input_count)
    is_complete = cast("Symbol", model.is_complete(xp, row))
    flags = [xp.where(is_complete, 1, 0), xp.where(xp.isfinite(row[0]), 0, 1)]
    return xp.generate_function("classify_row", row, flags)


def find_unread_fields(functions: Sequence[GeneratedFunction], state_size: int) -> list[int]:
    """Return the indices of the left state's fields that `merge_and_finalize` does not read.

    `functions` is the result of `generate_operations`.
    """
    return [index for index in functions[0].unused_parameter_indices if index < state_size]


def _create_tuple(trace: Trace, prefix: str, count: int) -> list[Symbol]:
    return trace.create_parameters(f"{prefix}{index}" for index in range(count))
