"""The kernel for whole series: it moves lane groups through time, one tile of windows at a time."""

from typing import TYPE_CHECKING

from gpureg._engines.cpu.memory import get_pointer, offset_pointer
from gpureg._engines.cpu.plan import KernelParameters
from gpureg._lib.typing import Array

if TYPE_CHECKING:
    from gpureg._engines.cpu.templates.algorithms import compute_windows
    from gpureg._engines.cpu.templates.generated import (
        CONSTANT_INPUT_COUNT,
        FIRST_PASS,
        HAS_DESIGN_TABLE,
        INPUT_COUNT,
        LANE_COUNT,
        OUTPUT_COUNT,
        STATE_SIZE,
        X_STRIDE,
        align_compute_pointer,
        align_int_pointer,
        align_storage_pointer,
    )
    from gpureg._engines.cpu.templates.lane_groups import (
        ADJACENT,
        AXIS_COUNT,
        FLAGS_INDEX,
        INNER_AXIS,
        OUTPUT_ARRAY,
        TABLE_ROW_LENGTH,
        TIME_AXIS,
        Y_ARRAY,
        copy_tile,
        fill_offset_table,
    )

# Indices in a lane group's offset table, and its size.
OUTPUT_OFFSET = (1 + OUTPUT_ARRAY) * TABLE_ROW_LENGTH
Y_OFFSET = (1 + Y_ARRAY) * TABLE_ROW_LENGTH
OUTPUT_FLAGS, Y_FLAGS = OUTPUT_OFFSET + FLAGS_INDEX, Y_OFFSET + FLAGS_INDEX
TABLE_SIZE = (2 + INPUT_COUNT) * TABLE_ROW_LENGTH
# Indices in the stride table, and its size.
OUTPUT_TIME_STRIDE = OUTPUT_ARRAY * AXIS_COUNT + TIME_AXIS
Y_TIME_STRIDE = Y_ARRAY * AXIS_COUNT + TIME_AXIS
Y_INNER_STRIDE = Y_ARRAY * AXIS_COUNT + INNER_AXIS
STRIDE_TABLE_SIZE = (1 + INPUT_COUNT) * AXIS_COUNT


def run_kernel(
    arrays: tuple[Array, ...],
    design_table: Array | None,
    parameter_record: Array,
    int_table: Array,
    float_table: Array,
    scratch: Array,
    panel_offsets: tuple[int, ...],
    group_start: int,
    group_stop: int,
) -> None:
    """Compute the windows of the lane groups from `group_start` to `group_stop`.

    The lane groups of one series group move through time together. y and the output are accessed in
    place if a lane group's lanes are adjacent in both. All other data passes through the tile,
    which has a column for each output, and then for each input except y.

    Parameters
    ----------
    arrays, panel_offsets
        The output and the inputs, of which only the addresses are used, and the panel's offset in
        each, in elements.
    design_table
        The regressors that all series share, in place of those inputs; see `design_table.py`.
    parameter_record, int_table, float_table
        See `Plan`. In a parallel scan, `float_table` holds the lane groups' states instead.
    scratch
        `Plan.scratch_bytes` of memory for the partial states, the states, the offset tables and the
        tile.
    """
    parameters: KernelParameters = parameter_record[0]
    strides = get_pointer(int_table)
    out = offset_pointer(get_pointer(arrays[OUTPUT_ARRAY]), panel_offsets[OUTPUT_ARRAY])
    y = offset_pointer(get_pointer(arrays[Y_ARRAY]), panel_offsets[Y_ARRAY])
    suffix_states = align_compute_pointer(get_pointer(scratch))
    states = offset_pointer(suffix_states, parameters.temporary_size)
    states_size = parameters.series_group_size * parameters.group_state_size
    tables = align_int_pointer(offset_pointer(states, states_size))
    tile = align_storage_pointer(offset_pointer(tables, parameters.series_group_size * TABLE_SIZE))
    # A literal has a type of its own in Numba, so it would compile `copy_tile` again.
    zero = group_start - group_start
    while group_start < group_stop:
        group_count = (
            parameters.series_group_size
            if parameters.series_group_size < group_stop - group_start
            else group_stop - group_start
        )
        group = 0
        while group < group_count:
            table = offset_pointer(tables, group * TABLE_SIZE)
            fill_offset_table(parameters, strides, group_start + group, table)
            group += 1
        # Windows with a negative index have no results. They build the first middle state.
        start = -parameters.middle_block_count * parameters.block_length
        while start < parameters.segment_length:
            tile_length = -start if start < 0 else parameters.segment_length - start
            if tile_length > parameters.tile_length:
                tile_length = parameters.tile_length
            start_time = start - parameters.left_padding
            pivot_time = start_time + parameters.window_length - 1
            group = 0
            while group < group_count:
                table = offset_pointer(tables, group * TABLE_SIZE)
                remaining = parameters.window_count - table[0] - start  # In a short last segment.
                count = tile_length if tile_length < remaining else remaining
                rows_left = parameters.series_length - table[LANE_COUNT - 1] - pivot_time - count
                is_in_place = (
                    ((table[OUTPUT_FLAGS] & table[Y_FLAGS]) == ADJACENT)
                    & (table[0] + (pivot_time if start < 0 else start_time) >= 0)
                    & (rows_left > 0)
                )
                is_next_in_place = (rows_left > parameters.tile_length) & (
                    table[0] + start_time + count >= 0
                )
                is_last_tile = (count == remaining) | (start + count == parameters.segment_length)

                index = Y_ARRAY + is_in_place
                while index <= INPUT_COUNT:
                    array = offset_pointer(get_pointer(arrays[index]), panel_offsets[index])
                    # y shares column 0 with the first output.
                    column_offset = (OUTPUT_COUNT + index - 2) * parameters.column_stride
                    column = offset_pointer(tile, column_offset * (index > Y_ARRAY))
                    if index > INPUT_COUNT - CONSTANT_INPUT_COUNT:
                        copy_tile(parameters, strides, table, index, array, zero, zero + 1, column)
                    else:
                        row_count = parameters.pivot_row * (start >= 0)
                        pivot = offset_pointer(column, parameters.pivot_row * LANE_COUNT)
                        copy_tile(
                            parameters, strides, table, index, array, start_time, row_count, column
                        )
                        copy_tile(
                            parameters, strides, table, index, array, pivot_time, count + 1, pivot
                        )
                    index += 1

                if is_in_place:
                    y_stride, result_stride = strides[Y_TIME_STRIDE], strides[OUTPUT_TIME_STRIDE]
                    output_stride = parameters.output_stride
                    y_start_ptr = offset_pointer(y, table[Y_OFFSET] + start_time * y_stride)
                    y_pivot_ptr = offset_pointer(y, table[Y_OFFSET] + pivot_time * y_stride)
                    result_ptr = offset_pointer(out, table[OUTPUT_OFFSET] + start * result_stride)
                    prefetch_ptr, prefetch_stride = y_pivot_ptr, y_stride
                else:
                    y_stride, result_stride = LANE_COUNT, LANE_COUNT
                    output_stride = parameters.column_stride
                    # Each result overwrites a value of y that no later window reads.
                    y_start_ptr = result_ptr = tile
                    y_pivot_ptr = offset_pointer(tile, parameters.pivot_row * LANE_COUNT)
                    next_group_offset = table[Y_OFFSET] + LANE_COUNT * strides[Y_INNER_STRIDE]
                    prefetch_ptr = offset_pointer(y, next_group_offset)
                    prefetch_stride = parameters.prefetch_stride
                x_start_ptr, x_pivot_row, input_stride = (
                    (
                        offset_pointer(tile, OUTPUT_COUNT * parameters.column_stride),
                        parameters.pivot_row,
                        parameters.column_stride,
                    ),
                    (
                        offset_pointer(get_pointer(design_table), (table[0] + start) * X_STRIDE),
                        parameters.window_length - 1,
                        1,
                    ),
                )[HAS_DESIGN_TABLE]
                state_ptr = offset_pointer(states, group * parameters.group_state_size)
                if parameters.scan_pass:  # The states must outlive this call.
                    state_offset = (group_start + group) * STATE_SIZE
                    state_ptr = offset_pointer(get_pointer(float_table), state_offset)
                compute_windows(
                    parameters,
                    offset_pointer(strides, STRIDE_TABLE_SIZE),
                    get_pointer(float_table),
                    suffix_states,
                    state_ptr,
                    start,
                    count,
                    y_start_ptr,
                    y_pivot_ptr,
                    y_stride,
                    x_start_ptr,
                    offset_pointer(x_start_ptr, x_pivot_row * X_STRIDE),
                    input_stride,
                    result_ptr,
                    result_stride,
                    output_stride,
                    table,
                    prefetch_ptr,
                    prefetch_stride,
                    start < 0,
                    is_last_tile | (is_in_place & is_next_in_place & (INPUT_COUNT == 1)),
                )

                skips_copy = is_in_place | (start < 0) | (parameters.scan_pass == FIRST_PASS)
                output = OUTPUT_COUNT if skips_copy else 0
                while output < OUTPUT_COUNT:
                    array = offset_pointer(out, output * parameters.output_stride)
                    copy_tile(parameters, strides, table, zero, array, start, count, result_ptr)
                    output, result_ptr = output + 1, offset_pointer(result_ptr, output_stride)
                group += 1
            start += tile_length
        group_start += group_count
