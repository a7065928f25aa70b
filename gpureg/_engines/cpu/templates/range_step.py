"""The kernel for `RangeStepper.append_and_finalize`, which makes one pass over the series."""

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


def run_kernel(
    suffixes: Array, totals: Array, blocks: Array, rows: Array, new_blocks: Array, out: Array,
    suffix_column: int, time: float, decay: float, block_offset: float, total_offset: float,
    min_periods: float, min_r2: float, ridge: float,
) -> None:  # fmt: skip
    """Fill `new_blocks` and `out`, which must have at least `LANE_COUNT` columns.

    The suffix states start at `suffix_column`. There are none if it is negative.
    """
    stride, next_column = out.shape[1], 0
    while next_column < stride:
        column = min(next_column, stride - LANE_COUNT)  # The last vector repeats some columns.
        row_ptr = offset_pointer(get_pointer(rows), column)
        row = load_vector(row_ptr, 0), load_x(offset_pointer(row_ptr, stride), stride)
        empty = create_state(row)
        block = load_state(offset_pointer(get_pointer(blocks), column), stride)
        single = append_observation(empty, row, time, decay)
        block = merge_shifted(shift_time(block, block_offset), single, 0, 0, 0)
        store_vectors(offset_pointer(get_pointer(new_blocks), column), stride, block)
        total = load_state(offset_pointer(get_pointer(totals), column), stride)
        state = merge_shifted(shift_time(total, total_offset), block, 0, 0, 0)
        if suffix_column >= 0:
            suffix_ptr = offset_pointer(get_pointer(suffixes), suffix_column + column)
            suffix = shift_time(load_state(suffix_ptr, suffixes.shape[1]), total_offset)
            state = merge_shifted(suffix, state, 0, 0, 0)
        window = time, 1, 1, 0, min_periods, min_r2, ridge
        results = merge_and_finalize(state, empty, row, window)
        store_vectors(offset_pointer(get_pointer(out), column), stride, results)
        next_column += LANE_COUNT
