"""Plan the launches for windows of a fixed length."""

from typing import Any

from gpureg._engines.cuda.planning.planner import (
    Plan,
    Planner,
)
from gpureg._engines.cuda.specification import WARP_SIZE
from gpureg._engines.cuda.templates import direct, prefix_suffix
from gpureg._engines.layout import ceil_div

MAX_SEQUENTIAL_MERGES = 32  # A longer chain of tiles would cost accuracy.


class WindowPlanner(Planner):
    """For the kernels of `templates/prefix_suffix.py` and `templates/direct.py`."""

    def plan_launches(self) -> Plan:
        """Choose among the kernels."""
        if self.job.algorithm != "direct":
            return self.plan_short_windows() or self.plan_long_windows()
        thread_count = ceil_div(self.window_count, self.item_count)
        return self.create_plan(
            self.create_flat_launch(direct.direct_windows, thread_count, self.variant)
        )

    def plan_short_windows(self) -> Plan | None:
        """One launch, unless over half of each tile would be its halo."""
        middle_count = self.job.window_length // self.item_count - 1
        method: Any = "doubling" if middle_count > 3 else "sequential" if middle_count else "none"
        self.variant = self.variant._replace(merge_method=method)
        field_count = self.count_tile_fields()
        max_size = self.get_max_block_size(field_count)
        needed_threads = ceil_div(self.window_count, self.item_count)
        halo_threads = ceil_div(self.job.window_length - 1, self.item_count)
        min_threads = halo_threads + min(halo_threads, needed_threads)

        width = min(self.parameters.series_per_block, self.layout.inner.size)
        # With few series in a time-major block, each gets the threads of those that are lacking.
        threads = self.parameters.threads_per_series * (self.parameters.series_per_block // width)
        preferred_threads = min(threads, needed_threads + halo_threads, 4 * halo_threads)
        while width > self.min_series_per_block and width * preferred_threads > max_size:
            width = max(self.min_series_per_block, width // 2)
        threads = self.limit_threads(threads, max_size, width)
        if threads < max(min_threads, halo_threads + 1) or width > max_size:
            return None
        tile_count = ceil_div(needed_threads, threads - halo_threads)
        output_threads = ceil_div(needed_threads, tile_count)
        threads = min(threads, self.align_threads(output_threads + halo_threads))
        launch = self.create_launch(
            prefix_suffix.short_windows,
            self.fill_block(threads, width, max_size),
            threads,
            tile_count,
            field_count,
            output_threads=output_threads,
        )
        return self.create_plan(launch)

    def plan_long_windows(self) -> Plan:
        """Reduce every tile to a state, merge those into middles, and compute the windows."""
        max_registers = max(128, self.variant.max_registers)  # The last kernel holds more states.
        self.variant = self.variant._replace(merge_method="doubling", max_registers=max_registers)
        window, field_count = self.job.window_length, self.count_tile_fields(2)
        max_size = min(self.default_block_size, self.get_max_block_size(field_count))
        width = min(self.min_series_per_block, self.layout.inner.size, max_size)
        while True:  # Fewer series make longer tiles, which need less scratch and fewer merges.
            threads = min((window - 1) // self.item_count, max_size // width)
            if not self.layout.is_time_major and threads > WARP_SIZE:
                threads -= threads % WARP_SIZE
            length = threads * self.item_count
            tile_count = ceil_div(self.window_count, length)
            middle_count = ceil_div(window, length) - 2
            state_length = (
                self.job.accumulator.state_size
                * self.layout.series_count
                * (tile_count + middle_count)
            )
            scratch = {
                "prefix_states": state_length,
                "tile_states": state_length if middle_count else 1,
            }
            scratch_length = sum(scratch.values())
            fits = scratch_length <= self.max_scratch_length
            is_narrowest = width <= max(1, self.min_series_per_block // 2)
            if is_narrowest or (fits and middle_count < MAX_SEQUENTIAL_MERGES):
                break
            width //= 2

        arguments = {
            "middle_tile_count": middle_count,
            "prefix_length": window - (middle_count + 1) * length,
            "chunk_length": length,
        }
        reduced_count, input_count = (
            tile_count + middle_count,
            self.job.accumulator.model.input_count,
        )
        launches = [
            self.create_launch(template, width, threads, count, fields, None, **arguments)
            for template, count, fields in (
                (prefix_suffix.reduce_tiles, reduced_count, input_count),
                (prefix_suffix.long_windows, tile_count, field_count),
            )
        ]
        if middle_count:
            variant = self.variant._replace(is_time_major=True)
            merge = self.create_flat_launch(
                prefix_suffix.merge_tiles, tile_count, variant, **arguments
            )
            launches.insert(1, merge)
        plan = self.create_plan(*launches, **scratch)
        if scratch_length <= self.max_scratch_length:
            return plan
        # A wide state. Half of the allowance leaves some for the overlap of the job's chunks.
        value_count = self.layout.series_count * self.layout.time.size
        return plan._replace(
            max_value_count=value_count * self.max_scratch_length // (2 * scratch_length)
        )
