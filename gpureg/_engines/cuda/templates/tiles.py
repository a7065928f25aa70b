"""Move a tile's inputs and results between global memory and the threads that own them.

Each thread owns `items_per_thread` consecutive rows. If time is the contiguous axis, coalescing
needs a transpose through shared memory. The count is then odd, to avoid bank conflicts.
"""

from gpureg._codegen.trace import Operand
from gpureg._engines.cuda.expansion import template
from gpureg._engines.cuda.templates.memory import Cursor
from gpureg._engines.cuda.templates.thread import Thread
from gpureg._engines.cuda.tracing import Index


def load_tile(thread: Thread, position: Index, first_field: int = 0) -> Cursor:
    """Return the tile from `position`. If it is in shared memory, a barrier must follow."""
    if not thread.variant.uses_tile:
        return thread.get_inputs(position)
    first_row, step = thread.get_coalesced_rows()
    source = thread.get_inputs(position + first_row)
    tile = thread.get_shared_tile(len(source.fields), first_field)
    rows = [source.load_stored(item * step) for item in range(thread.item_count)]
    destination = tile.advance(first_row)
    for item, row in enumerate(rows):
        destination.store(item * step, row)
    return tile


def wait_for_tile(thread: Thread) -> None:
    """Make the rows of `load_tile` visible to every thread."""
    if thread.variant.uses_tile:
        thread.xp.sync_threads()


def load_items(thread: Thread, tile: Cursor) -> list[list[Operand]]:
    """Return the rows that this thread owns."""
    own_rows = tile.advance(thread.first_item)
    return [own_rows.load(item) for item in range(thread.item_count)]


def get_result_rows(thread: Thread, first_window: Index, window_count: Index) -> Cursor:
    """Return where this thread writes its results, for a tile of `window_count` windows."""
    if thread.variant.transposes_results:
        return thread.get_shared_tile(thread.accumulator.output_count).advance(thread.first_item)
    return thread.get_outputs(first_window, window_count).advance(thread.first_item)


@template
def flush_results(thread: Thread, first_window: Index, window_count: Index) -> None:
    """Copy the results to global memory, if `get_result_rows` has them in the tile."""
    if thread.variant.transposes_results:
        thread.xp.sync_threads()
        first_row, step = thread.get_coalesced_rows()
        source = thread.get_shared_tile(thread.accumulator.output_count).advance(first_row)
        destination = thread.get_outputs(first_window, window_count).advance(first_row)
        for item in range(thread.item_count):
            if destination.contains(item * step):
                destination.store(item * step, source.load_stored(item * step))
