"""The kernel for a stream: one compiled function that runs any operation of `Stepper`."""

from typing import TYPE_CHECKING

from gpureg._engines.cpu.memory import get_pointer, offset_pointer
from gpureg._lib.typing import Array

if TYPE_CHECKING:
    from gpureg._engines.cpu.templates.generated import (
        CONSTANT_FIELD_COUNT,
        FIELD_COUNT,
        INPUT_COUNT,
        LANE_COUNT,
        append_observation,
        create_state,
        load_partial,
        load_state,
        load_vector,
        load_x,
        merge_and_finalize,
        merge_shifted,
        prepend_observation,
        store_partial,
        store_vectors,
    )

CREATE_STATE, APPEND_ROWS, COMPUTE_SUFFIX_STATES, MERGE_SHIFTED, APPEND_AND_FINALIZE = range(5)
# Indices in the `options` array.
WINDOW_LENGTH, MIN_PERIODS, MIN_R2, DECAY, RIDGE, OPTION_COUNT = range(6)


def run_kernel(
    operation: int, left: Array, right: Array, rows: Array, out: Array, series_count: int,
    count: int, ring_start: int, ring_length: int,
    time: float, center: float, position_count: float, options: Array,
) -> None:  # fmt: skip
    """Apply `operation` to `series_count` series. It ignores the arguments that it does not need.

    `left` and `right` are states. `count` is the number of rows, or for a merge the length of
    `right`, whose offset is then `time`. Only the addresses of the four arrays are used.
    """
    window_length, decay = options[WINDOW_LENGTH], options[DECAY]
    thresholds = options[MIN_PERIODS], options[MIN_R2], options[RIDGE]
    stride = series_count  # From one field or input to the next.
    series = 0
    while series < series_count:
        left_ptr = offset_pointer(get_pointer(left), series)
        right_ptr = offset_pointer(get_pointer(right), series)
        rows_ptr = offset_pointer(get_pointer(rows), series)
        out_ptr = offset_pointer(get_pointer(out), series)
        if operation == APPEND_AND_FINALIZE:
            row = load_vector(rows_ptr, 0), load_x(offset_pointer(rows_ptr, stride), stride)
            prefix_state = append_observation(load_state(right_ptr, stride), row, time, decay)
            partial_offset = CONSTANT_FIELD_COUNT * stride
            store_partial(offset_pointer(right_ptr, partial_offset), stride, prefix_state)
            suffix_state = load_partial(offset_pointer(left_ptr, partial_offset), stride)
            window = center, window_length, position_count, 0
            results = merge_and_finalize(suffix_state, prefix_state, row, window, thresholds)
            store_vectors(out_ptr, stride, results)
        elif operation == COMPUTE_SUFFIX_STATES:
            state, i = load_state(left_ptr, stride), count - 1
            ring_index = (ring_start + i) % ring_length
            while i >= 0:
                row_ptr = offset_pointer(rows_ptr, ring_index * INPUT_COUNT * stride)
                row = load_vector(row_ptr, 0), load_x(offset_pointer(row_ptr, stride), stride)
                state = prepend_observation(state, row, time + i, decay)
                partial_offset = (i * FIELD_COUNT + CONSTANT_FIELD_COUNT) * stride
                store_partial(offset_pointer(out_ptr, partial_offset), stride, state)
                i, ring_index = i - 1, ring_index - 1 if ring_index > 0 else ring_length - 1
        elif operation == APPEND_ROWS:
            state, i = load_state(out_ptr, stride), 0
            while i < count:
                row_ptr = offset_pointer(rows_ptr, i * INPUT_COUNT * stride)
                row = load_vector(row_ptr, 0), load_x(offset_pointer(row_ptr, stride), stride)
                state = append_observation(state, row, time + i, decay)
                i += 1
            store_vectors(out_ptr, stride, state)
        elif operation == MERGE_SHIFTED:
            states = load_state(left_ptr, stride), load_state(right_ptr, stride)
            store_vectors(out_ptr, stride, merge_shifted(states, time, center, count))
        else:
            row = load_vector(rows_ptr, 0), load_x(offset_pointer(rows_ptr, stride), stride)
            store_vectors(out_ptr, stride, create_state(row))
        series += LANE_COUNT
