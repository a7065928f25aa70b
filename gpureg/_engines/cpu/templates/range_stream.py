"""The kernel for a stream in time: one compiled function for all operations of `RangeStepper`."""

from typing import TYPE_CHECKING

from gpureg._engines.cpu.memory import get_pointer, offset_pointer
from gpureg._lib.typing import Array

if TYPE_CHECKING:
    from gpureg._engines.cpu.templates.generated import (
        LANE_COUNT,
        append_observation,
        create_state,
        load_state,
        load_vector,
        load_x,
        merge_and_finalize,
        merge_shifted,
        shift_time,
        store_vectors,
    )

CREATE_STATES, MERGE_STATES, FINALIZE_STATES = range(3)


def run_kernel(
    operation: int, left: Array, right: Array, times: Array, out: Array,
    min_periods: float, min_r2: float, ridge: float,
) -> None:  # fmt: skip
    """Apply `operation` to each column. There must be at least `LANE_COUNT` columns.

    `left` holds states, or the decays for `CREATE_STATES`. `right` holds rows, or the later states
    for `MERGE_STATES`, whose offsets are `times`.
    """
    stride, next_column = out.shape[1], 0
    while next_column < stride:
        column = min(next_column, stride - LANE_COUNT)  # The last vector repeats some columns.
        left_ptr = offset_pointer(get_pointer(left), column)
        right_ptr = offset_pointer(get_pointer(right), column)
        out_ptr = offset_pointer(get_pointer(out), column)
        time = load_vector(offset_pointer(get_pointer(times), column), 0)
        if operation == MERGE_STATES:
            states = shift_time(load_state(left_ptr, stride), time), load_state(right_ptr, stride)
            store_vectors(out_ptr, stride, merge_shifted(states, 0, 0, 0))
        else:
            row = load_vector(right_ptr, 0), load_x(offset_pointer(right_ptr, stride), stride)
            empty = create_state(row)
            if operation == CREATE_STATES:
                state = append_observation(empty, row, time, load_vector(left_ptr, 0))
                store_vectors(out_ptr, stride, state)
            else:
                window = time, 1, 1, 0, min_periods, min_r2, ridge
                results = merge_and_finalize(load_state(left_ptr, stride), empty, row, window)
                store_vectors(out_ptr, stride, results)
        next_column += LANE_COUNT
