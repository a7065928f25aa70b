"""Plan the launches for windows that are ranges of rows."""

from gpureg._engines.cuda.planning.planner import Launch, Plan, Planner
from gpureg._engines.cuda.specification import WARP_SIZE
from gpureg._engines.cuda.templates import ranges
from gpureg._engines.cuda.templates.ranges import CHILD_COUNT, LEAF_BITS, LEAF_LENGTH, LEVEL_BITS
from gpureg._engines.layout import ceil_div

MAX_WINDOWS_PER_THREAD = 8  # Each has a prefix state in shared memory.
MAX_SHARED_BYTES_PER_THREAD = 512  # More would leave a multiprocessor with under 450 threads.
RANGE_BLOCK_SIZE = 2 * WARP_SIZE


class RangePlanner(Planner):
    """One launch for each level of the tree, and one for the windows."""

    def create_range_plan(self, start_dtype: str) -> Plan:
        """Return the plan for `starts` of `start_dtype`."""
        length, state_size = self.layout.time.size, self.job.accumulator.state_size
        self.variant = self.variant._replace(start_dtype=start_dtype, has_left_padding=False)
        # A level's offset is capacity - capacity / 4 ** level, which leaves room for its nodes.
        capacity = ceil_div(CHILD_COUNT * (length // LEAF_LENGTH), CHILD_COUNT - 1) + 1
        launches = [
            self.create_flat_launch(
                ranges.build_nodes if bits > LEAF_BITS else ranges.build_leaves,
                length >> bits,
                self.variant,
                chunk_length=1 << bits,
                node_bits=bits,
                tree_capacity=capacity,
            )
            for bits in range(LEAF_BITS, (length - 1).bit_length(), LEVEL_BITS)
        ]
        series_length = capacity * state_size
        plan = self.create_plan(
            *launches,
            self._create_window_launch(capacity),
            tree=series_length * self.layout.series_count,
        )
        max_series_count = max(1, self.max_scratch_length // series_length)
        return plan._replace(max_value_count=max_series_count * length)

    def _create_window_launch(self, capacity: int) -> Launch:
        state_bytes = 8 * self.job.accumulator.state_size
        window_count = max(
            1, min(MAX_WINDOWS_PER_THREAD, MAX_SHARED_BYTES_PER_THREAD // state_bytes)
        )
        window_count = 1 << (window_count.bit_length() - 1)  # Pivots then align with the leaves.
        block_size = min(RANGE_BLOCK_SIZE, self.shared_limit // (window_count * state_bytes))
        task_count = ceil_div(self.layout.time.size, window_count)
        if self.layout.is_time_major:
            series_count = min(block_size, WARP_SIZE, self.layout.inner.size)
            thread_count = min(block_size // series_count, task_count)
        else:
            thread_count = min(block_size, task_count)
            series_count = min(block_size // thread_count, self.layout.inner.size)
        launch = self.create_launch(
            ranges.range_windows,
            series_count,
            thread_count,
            ceil_div(task_count, thread_count),
            chunk_length=window_count,
            tree_capacity=capacity,
        )
        shared_bytes = series_count * thread_count * window_count * state_bytes
        return launch._replace(geometry=launch.geometry._replace(shared_bytes=shared_bytes))
