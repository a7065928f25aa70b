"""The table of a shared design: the factors of each window's regressors, in float64.

Its axes are (warp, item, factor, lane), for the thread that owns the window in the kernel that
reads it. Those loads are therefore coalesced, and have constant offsets.
"""

from gpureg._engines.cuda.specification import WARP_SIZE
from gpureg._engines.cuda.templates.memory import Cursor, Field
from gpureg._engines.cuda.templates.thread import Thread
from gpureg._engines.cuda.tracing import Integer


def get_design_rows(thread: Thread, block: Integer, item_count: int, factor_count: int) -> Cursor:
    """Return the factors of the `item_count` windows from `block * item_count`."""
    warp_start, row_size = block & -WARP_SIZE, factor_count * WARP_SIZE
    pointer = thread.xp.get_array("design", "float64")
    pointer += block + warp_start * (item_count * factor_count - 1)
    return Cursor([Field(pointer, row_size, i * WARP_SIZE) for i in range(factor_count)])


def locate_design_row(thread: Thread, window_index: Integer) -> Cursor:
    """Return the row of one window, for the kernel that writes the table."""
    item_count = thread.variant.design_items_per_thread
    block, item = divmod(window_index, item_count)
    return get_design_rows(thread, block, item_count, thread.accumulator.output_count).advance(item)
