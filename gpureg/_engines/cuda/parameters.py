"""The table of launch parameters, which `python run.py tune` writes, and the choice of its row."""

import csv
from functools import cache
from math import log
from typing import NamedTuple

from gpureg._codegen import module
from gpureg._engines.cuda.specification import MAX_REGISTERS
from gpureg._engines.interface import Job
from gpureg._math.statistics import is_linear_in_y

TABLE_FILE = "launch_parameters.csv"
# The values that are compiled. All are odd, and none exceeds `BLOCK_LENGTH`.
ITEM_COUNTS = (1, 3, 5, 9, 13, 17)


class Workload(NamedTuple):
    """What the best parameters depend on. A row's first four fields must match exactly."""

    algorithm: str  # "prefix_suffix" or "scan".
    accumulator: str  # "decay", "full" or "missing"; or the last two with "linear_" before them.
    dtype: str
    axis_order: str  # "time_first" or "time_last".
    value_count: int  # In a state and in a window's results.
    window: int


class Parameters(NamedTuple):
    """A block's shape for a large input. The planner fits it to the actual one."""

    items_per_thread: int
    threads_per_series: int
    series_per_block: int
    max_registers: int
    uses_tile: int


def describe_workload(job: Job, dtype: str, is_time_major: bool) -> Workload:
    """Return the workload of `job` on arrays of `dtype`."""
    accumulator, model = job.accumulator, job.accumulator.model
    kind = "decay" if model.has_decay else "missing" if model.allows_missing else "full"
    return Workload(
        algorithm="scan" if job.algorithm == "scan" else "prefix_suffix",
        accumulator=f"linear_{kind}" if is_linear_in_y(model) else kind,
        dtype=dtype,
        axis_order="time_first" if is_time_major else "time_last",
        value_count=accumulator.state_size + accumulator.output_count,
        window=job.window_length,
    )


@cache
def read_table() -> dict[Workload, Parameters]:
    """Return the parameters of each workload in the table."""
    _, *rows = csv.reader(module.read_source("gpureg._engines.cuda", TABLE_FILE).splitlines())
    return {
        Workload._make([*row[:4], *map(int, row[4:6])]): Parameters(*map(int, row[6:]))
        for row in rows
    }


def limit_item_count(limit: int) -> int:
    """Return the largest of `ITEM_COUNTS` that is at most `limit`, or 1."""
    return max(count for count in ITEM_COUNTS if count <= max(1, limit))


def choose_parameters(workload: Workload) -> Parameters:
    """Adapt the row of the nearest window, among those of the next larger `value_count`."""
    table = read_table()

    def measure_distance(row: Workload) -> tuple[bool, int, float]:
        excess = row.value_count - workload.value_count
        return excess < 0, abs(excess), abs(log(row.window / workload.window))

    row = min((row for row in table if row[:4] == workload[:4]), key=measure_distance)
    parameters = table[row]
    if row.value_count < workload.value_count:  # A thread's values must still fit its registers.
        limit = parameters.items_per_thread * row.value_count // workload.value_count
        parameters = parameters._replace(
            items_per_thread=limit_item_count(limit), max_registers=MAX_REGISTERS
        )
    item_count, thread_count = parameters.items_per_thread, parameters.threads_per_series
    if workload.algorithm == "prefix_suffix":
        if item_count > workload.window:
            item_count = limit_item_count(workload.window)
        # The halo keeps at most its share of the tile.
        tuned_tile_length = table[row].items_per_thread * thread_count
        scaled_count = tuned_tile_length * workload.window // (row.window * item_count)
        thread_count = max(thread_count, scaled_count)
    return parameters._replace(items_per_thread=item_count, threads_per_series=thread_count)


def reduce_register_pressure(parameters: Parameters) -> Parameters | None:
    """Return the parameters to try next if a kernel spills, or None if there are no others."""
    for limit in 128, MAX_REGISTERS:
        if parameters.max_registers < limit:
            return parameters._replace(max_registers=limit)
    if (item_count := parameters.items_per_thread) == 1:
        return None
    fewer = limit_item_count(item_count - 1)
    thread_count = parameters.threads_per_series * item_count // fewer
    return parameters._replace(items_per_thread=fewer, threads_per_series=thread_count)
