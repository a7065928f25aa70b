"""Locate a lane group's series segments in the arrays, and copy them to and from a tile.

Arrays are numbered: the output, y, and then the other inputs. A lane group's *offset table* has
rows of `TABLE_ROW_LENGTH` integers. Row 0 has each lane's start time. Row `1 + array_index` has
each lane's start offset in that array, and then the flags `ADJACENT` and `BROADCAST`.
"""

from typing import TYPE_CHECKING

from gpureg._engines.cpu.memory import Pointer, offset_pointer, prefetch_ahead
from gpureg._engines.cpu.plan import KernelParameters

if TYPE_CHECKING:
    from gpureg._engines.cpu.templates.generated import (
        LANE_COUNT,
        copy_transposed,
        fill_lanes,
        jit,
        load_vector,
        nan,
        store_vectors,
    )

OUTPUT_ARRAY, Y_ARRAY = 0, 1
# The stride table has these three strides of each array, in elements.
OUTER_AXIS, INNER_AXIS, TIME_AXIS, AXIS_COUNT = 0, 1, 2, 3
# The lanes' offsets in an array are consecutive, or all equal.
ADJACENT, BROADCAST = 1, 2
FLAGS_INDEX, TABLE_ROW_LENGTH = LANE_COUNT, LANE_COUNT + 1


@jit
def fill_offset_table(
    parameters: KernelParameters, stride_table: Pointer[int], lane_group: int, table: Pointer[int]
) -> None:
    """Write the offset table of the lane group with index `lane_group`."""
    array_index = 0
    while array_index < parameters.array_count:
        offsets = offset_pointer(table, (array_index + 1) * TABLE_ROW_LENGTH)
        strides = offset_pointer(stride_table, AXIS_COUNT * array_index)
        first = lane_group * LANE_COUNT  # These two count series segments.
        segment = first // parameters.padded_series_count
        series = first % parameters.padded_series_count
        stop = (
            parameters.series_segment_count
            if parameters.padded_series_count == parameters.series_count
            else first - series + parameters.series_count
        )
        outer, inner = series // parameters.inner_size, series % parameters.inner_size
        lane, is_adjacent, is_broadcast = 0, True, True
        while lane < LANE_COUNT:
            table[lane] = time = segment * parameters.segment_length
            offsets[lane] = offset = (
                outer * strides[OUTER_AXIS]
                + inner * strides[INNER_AXIS]
                + time * strides[TIME_AXIS]
            )
            is_adjacent = is_adjacent & (offset - lane == offsets[0])
            is_broadcast = is_broadcast & (offset == offsets[0])
            lane += 1
            if first + lane < stop:  # Unused lanes repeat the last series segment.
                inner += 1
                if inner == parameters.inner_size:
                    inner, outer = 0, outer + 1
                    if outer * parameters.inner_size == parameters.series_count:
                        outer, segment = 0, segment + 1
        offsets[FLAGS_INDEX] = is_adjacent * ADJACENT + is_broadcast * BROADCAST
        array_index += 1


@jit
def copy_tile(
    parameters: KernelParameters,
    stride_table: Pointer[int],
    table: Pointer[int],
    array_index: int,
    array: Pointer[float],
    start: int,
    row_count: int,
    tile: Pointer[float],
) -> None:
    """Copy `row_count` times from `start` from an input to `tile`, or from `tile` to the output.

    `start` is relative to each lane's start time. A time outside the series is loaded as NaN, and
    is not stored.
    """
    is_load = array_index > OUTPUT_ARRAY
    offsets = offset_pointer(table, (array_index + 1) * TABLE_ROW_LENGTH)
    stride = stride_table[AXIS_COUNT * array_index + TIME_AXIS]
    length = parameters.series_length if is_load else parameters.window_count
    # These rows are in bounds in every lane.
    full_start, full_stop = -start - table[0], length - start - table[LANE_COUNT - 1]
    if full_stop > row_count:
        full_stop = row_count
    row = 0
    while row < row_count:
        array_row = offset_pointer(array, (start + row) * stride)
        tile_row = offset_pointer(tile, row * LANE_COUNT)
        is_full = full_start <= row < full_stop
        if is_full & is_load & (offsets[FLAGS_INDEX] == BROADCAST):
            while row < full_stop:
                tile_row = offset_pointer(tile, row * LANE_COUNT)
                fill_lanes(tile_row, array[offsets[0] + (start + row) * stride])
                row += 1
        elif is_full & (stride == 1) & (row <= full_stop - LANE_COUNT):
            copy_transposed(is_load, array_row, offsets, tile_row, full_stop - row)
            row = full_stop
        elif is_full & (offsets[FLAGS_INDEX] != ADJACENT):
            while row < full_stop:
                array_row = offset_pointer(array, (start + row) * stride)
                tile_row = offset_pointer(tile, row * LANE_COUNT)
                lane = 0
                while lane < LANE_COUNT:
                    in_array = offset_pointer(array_row, offsets[lane])
                    in_tile = offset_pointer(tile_row, lane)
                    (in_tile if is_load else in_array)[0] = (in_array if is_load else in_tile)[0]
                    lane += 1
                row += 1
        else:
            if is_full:
                array_row = offset_pointer(array_row, offsets[0])
                store_vectors(
                    tile_row if is_load else array_row,
                    0,
                    load_vector(array_row if is_load else tile_row, 0),
                )
                prefetch_ahead(array_row)
            else:
                if is_load:
                    fill_lanes(tile_row, nan)
                lane = LANE_COUNT if start + row + table[LANE_COUNT - 1] < 0 else 0
                while lane < LANE_COUNT:
                    if 0 <= table[lane] + start + row < length:
                        if is_load:
                            tile_row[lane] = array_row[offsets[lane]]
                        else:
                            array_row[offsets[lane]] = tile_row[lane]
                    lane += 1
            row += 1
