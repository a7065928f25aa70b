"""The kernel for unbounded windows that decay with time. Each lane scans one series segment.

A state's time origin is the last row that was scanned. With several segments in a series, a first
pass accumulates each segment, and `CARRY_STATES` turns those into the states before each segment.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, cast

from numpy import uint64

from gpureg._engines.cpu.lanes import scatter_lanes
from gpureg._engines.cpu.memory import create_loader, create_storer, get_pointer, offset_pointer
from gpureg._engines.cpu.range_plan import RangeParameters
from gpureg._engines.cpu.vectors import Vectors, VectorType, inline_formula
from gpureg._lib.typing import Array
from gpureg._math.values import Value

if TYPE_CHECKING:
    from gpureg._engines.cpu.templates.elapsed_decay import evaluate_decay
    from gpureg._engines.cpu.templates.generated import (
        ACCUMULATE_SEGMENTS,
        BLOCK_LENGTH,
        CARRY_STATES,
        FIELD_COUNT,
        LANE_COUNT,
        VECTOR_TYPE,
        align_compute_pointer,
        align_int_pointer,
        append_observation,
        create_state,
        gather_inputs,
        gather_stack,
        gather_times,
        load_lanes,
        load_vector,
        merge_and_finalize,
        merge_block,
        merge_shifted,
        shift_time,
        start_block,
        store_vectors,
        subtract_times,
        where,
    )

# The scratch memory has a block's time offsets and then its decays. Those are computed for several
# rows at once, which share the loads of the polynomial's coefficients. With `reuses_decays` it has
# them for every block, and only a task's first lane group computes them.
DECAY_OFFSET, WIDE_LANE_COUNT = BLOCK_LENGTH * LANE_COUNT, 2 * LANE_COUNT
WIDE_TYPE = VectorType(VECTOR_TYPE.dtype, WIDE_LANE_COUNT)
load_wide = cast(Callable[..., Vectors], create_loader(WIDE_TYPE, 1))
store_wide = cast(Callable[..., None], create_storer(WIDE_TYPE))
compute_wide_decay = inline_formula(WIDE_TYPE, 1)(evaluate_decay)


@inline_formula(VECTOR_TYPE, FIELD_COUNT)
def select_state(start: Value, row: Value, *fields: Value) -> list[Value]:
    """Return the second of two states where `start` is before `row`, and elsewhere the first."""
    pairs = zip(fields[:FIELD_COUNT], fields[FIELD_COUNT:], strict=True)
    return [where(start < row, continued, restarted) for restarted, continued in pairs]


@inline_formula(VECTOR_TYPE, 1)
def add_values(left: Value, right: Value) -> tuple[Value]:
    """Return `left + right`."""
    return (left + right,)


def run_kernel(
    operation: int, inputs: tuple[Array, ...], times: Array, starts: Array, out: Array,
    states: Array, parameter_record: Array, scratch: Array, group: int, group_stop: int,
) -> int:  # fmt: skip
    """Apply `operation` to the lane groups up to `group_stop`, and return `group_stop`.

    `states` has the axes (fields, series, segments), and one more segment than a series has. It
    may be empty if there is only one.
    """
    parameters: RangeParameters = parameter_record[0]
    thresholds, decay_rate = (
        (parameters.min_periods, parameters.min_r2, parameters.ridge),
        parameters.decay_rate,
    )
    length, series_count = parameters.segment_length, out.shape[1]
    first_segment, segment_count = parameters.first_segment, parameters.segment_count
    item_count = series_count * (1 if operation == CARRY_STATES else segment_count)
    series_indices = align_int_pointer(get_pointer(scratch))
    row_indices = offset_pointer(series_indices, LANE_COUNT)
    first_steps = align_compute_pointer(offset_pointer(row_indices, LANE_COUNT))
    block_stride, has_decays = 2 * DECAY_OFFSET * parameters.reuses_decays, False
    while group < group_stop:
        lane, steps = 0, first_steps
        while lane < LANE_COUNT:  # Unused lanes repeat the last series segment.
            item = group * LANE_COUNT + lane
            item = item if item < item_count else item_count - 1
            series_indices[lane] = item % series_count
            row_indices[lane], lane = first_segment + item // series_count, lane + 1
        state_lanes, lane = load_lanes(series_indices, series_count), 0
        while lane < LANE_COUNT:
            first_row = row_indices[lane] * length
            row_indices[lane], lane = first_row - (first_row > 0), lane + 1
        previous_time = gather_times(times, load_lanes(series_indices, series_count), 0)
        lane = 0
        while lane < LANE_COUNT:
            row_indices[lane], lane = state_lanes[LANE_COUNT + lane] * length, lane + 1
        lanes, first_rows = load_lanes(series_indices, series_count), load_vector(row_indices, 0)
        total_state = empty = create_state(gather_inputs(inputs, lanes, 0))
        row, stop = 0, out.shape[2] - first_segment * length if first_segment else length

        if operation == CARRY_STATES:
            segment = stop = 0
            while segment < segment_count:
                state = gather_stack(states, state_lanes, segment)
                scatter_lanes(states, state_lanes, segment, total_state)
                last_row = (segment + 1) * length - 1
                time = gather_times(times, lanes, last_row)
                total_state = shift_time(total_state, subtract_times(previous_time, time))
                merged = merge_shifted(total_state, state, 0, 0, 0)
                start = gather_inputs((starts,), lanes, last_row)
                total_state = select_state(start, segment * length, state, merged)
                segment, previous_time = segment + 1, time
            scatter_lanes(states, state_lanes, segment, total_state)
        elif (operation != ACCUMULATE_SEGMENTS) & (len(states) > 0):
            total_state = gather_stack(states, state_lanes, 0)

        while row < stop:
            block_stop = row + BLOCK_LENGTH if row + BLOCK_LENGTH < stop else stop
            has_restart, lane = False, 0
            while lane < LANE_COUNT:
                series, first_row = series_indices[lane] * (len(starts) > 1), row_indices[lane]
                last_start = starts[uint64(series), uint64(first_row + block_stop - 1)]
                has_restart, lane = has_restart | (last_start >= first_row + row), lane + 1
            index, step_ptr = block_stop if has_decays else row, steps
            while index < block_stop:
                time = gather_times(times, lanes, index)
                store_vectors(step_ptr, 0, (subtract_times(previous_time, time),))
                previous_time, step_ptr = time, offset_pointer(step_ptr, LANE_COUNT)
                index += 1
            index = 0
            while index < (0 if has_decays else block_stop - row) * LANE_COUNT:
                decays = compute_wide_decay(load_wide(offset_pointer(steps, index), 0), decay_rate)
                store_wide(offset_pointer(steps, DECAY_OFFSET + index), 0, decays)
                index += WIDE_LANE_COUNT
            block_state, step_ptr = start_block(total_state), steps
            while row < block_stop:
                offset = load_vector(step_ptr, 0)
                decay = load_vector(offset_pointer(step_ptr, DECAY_OFFSET), 0)
                step_ptr = offset_pointer(step_ptr, LANE_COUNT)
                total_state = shift_time(total_state, offset)
                block_state = shift_time(block_state, offset)
                if has_restart:
                    positions = gather_inputs((starts,), lanes, row), add_values(first_rows, row)
                    total_state = select_state(positions, empty, total_state)
                    block_state = select_state(positions, start_block(empty), block_state)
                observation = gather_inputs(inputs, lanes, row)
                block_state = append_observation(block_state, observation, 0, decay)
                if operation != ACCUMULATE_SEGMENTS:
                    results = merge_and_finalize(
                        total_state, block_state, observation, (0, 1, 0, 1), thresholds
                    )
                    scatter_lanes(out, lanes, row, results)
                row += 1
            total_state = merge_block(total_state, block_state)
            steps = offset_pointer(steps, block_stride)
        if operation == ACCUMULATE_SEGMENTS:
            scatter_lanes(states, state_lanes, 0, total_state)
        group, has_decays = group + 1, block_stride > 0
    return group
