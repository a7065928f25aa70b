"""Plan the launches for unbounded windows."""

from math import isqrt

from gpureg._engines.cuda.planning.planner import (
    Plan,
    Planner,
    get_shared_bytes_per_thread,
)
from gpureg._engines.cuda.specification import MAX_REGISTERS
from gpureg._engines.cuda.templates import scan
from gpureg._engines.layout import ceil_div

SATURATING_THREAD_COUNT = 2**16  # So many threads keep a large GPU's memory busy.
MIN_TILES_TO_CHUNK = 16  # A scan of fewer tiles is not worth three launches.


class ScanPlanner(Planner):
    """For the kernels of `templates/scan.py`."""

    def plan_launches(self) -> Plan:
        """One launch, which reads the input once, or three if a few long series are split."""
        if not self.job.accumulator.is_mergeable:
            return self.create_plan(
                self.create_flat_launch(scan.scan_sequentially, 1, self.variant)
            )
        series_count, field_count = self.layout.series_count, self.count_tile_fields()
        max_size = self.get_max_block_size(field_count)
        width = min(self.parameters.series_per_block, self.layout.inner.size, max_size)
        # With few series, each gets more threads.
        threads = min(SATURATING_THREAD_COUNT // series_count, self.default_block_size // width)
        threads = max(self.parameters.threads_per_series, threads)
        needed_threads = ceil_div(self.window_count, self.item_count)
        threads = self.limit_threads(threads, max_size, width)
        tile_count = ceil_div(needed_threads, threads)
        threads = min(threads, self.align_threads(ceil_div(needed_threads, tile_count)))
        width = self.fill_block(threads, width, max_size)

        merge_variant = self.variant._replace(
            is_time_major=False, uses_tile=False, max_registers=MAX_REGISTERS
        )
        state_length, total_threads = (
            self.job.accumulator.state_size * series_count,
            series_count * threads,
        )
        chunk_count = min(
            # Enough to fill the device, and to balance the two sequences of merges.
            max(ceil_div(2 * SATURATING_THREAD_COUNT, total_threads), isqrt(tile_count)),
            tile_count // 2,
            self.max_scratch_length // state_length,
            self.default_block_size + 1,  # One thread block merges them.
            self.shared_limit // get_shared_bytes_per_thread(merge_variant, 0),
        )
        is_saturated = 4 * total_threads > SATURATING_THREAD_COUNT
        if is_saturated or tile_count <= MIN_TILES_TO_CHUNK or chunk_count < 2:
            launch = self.create_launch(scan.scan_series, width, threads, 1, field_count)
            return self.create_plan(launch)
        length = ceil_div(tile_count, chunk_count) * threads * self.item_count
        chunk_count = ceil_div(self.window_count, length)
        first, last = (
            self.create_launch(template, width, threads, count, field_count, chunk_length=length)
            for template, count in (
                (scan.reduce_chunks, chunk_count - 1),
                (scan.scan_chunks, chunk_count),
            )
        )
        merge = self.create_launch(scan.merge_chunks, 1, chunk_count - 1, 1, 0, merge_variant)
        return self.create_plan(first, merge, last, chunk_states=state_length * (chunk_count - 1))
