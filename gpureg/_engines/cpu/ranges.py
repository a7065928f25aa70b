"""Run a `RangeJob` on the CPU kernels."""

from collections.abc import Callable, Sequence

import numpy as np

from gpureg._engines.cpu import build, interpreter
from gpureg._engines.cpu.range_plan import (
    ACCUMULATE_SEGMENTS,
    BUILD_LEAVES,
    BUILD_NODES,
    CARRY_STATES,
    COMPUTE_WINDOWS,
    Launch,
    RangePlan,
    create_range_plan,
)
from gpureg._engines.interface import needs_bytecode
from gpureg._engines.range_interface import RangeJob
from gpureg._lib.threads import get_threads, run_parallel
from gpureg._lib.typing import Array

MAX_SERIAL_SIZE = 2**12  # With fewer values, even asking for the thread count is a noticeable cost.
NO_TREES = np.empty((0, 0))

# `run_launch(operation, launch, states)` returns the launch for the items that it could not do.
type LaunchRunner = Callable[[int, Launch, Array], Launch]


def run_range_job(
    job: RangeJob, inputs: Sequence[Array], times: Array, starts: Array, out: Array
) -> None:
    """Fill `out`; see `RangeRunner`."""
    if len(inputs) > 1 and needs_bytecode(job.accumulator.model):
        interpreter.run_range_job(job, inputs, times, starts, out)
        return
    y, arrays = inputs[0], (tuple(inputs), times, starts, out)
    thread_count = get_threads() if y.size > MAX_SERIAL_SIZE else 1
    plan = create_range_plan(job, y.shape, y.dtype, len(times) == len(starts) == 1, thread_count)
    kernel = build.build_range_kernel(plan.variant, f"int{8 * starts.itemsize}", plan.shares_rows)

    def run_launch(operation: int, launch: Launch, states: Array) -> Launch:
        remaining_tasks = []

        def run_task(task: tuple[int, int]) -> None:
            scratch = np.empty(plan.scratch_bytes, np.uint8)
            stop = kernel(operation, *arrays, states, launch.parameter_record, scratch, *task)
            if stop < task[1]:
                remaining_tasks.append((stop, task[1]))

        if len(launch.tasks) == 1:
            run_task(launch.tasks[0])
        else:
            run_parallel(run_task, launch.tasks, thread_count)
        return Launch(launch.parameter_record, remaining_tasks)

    (_run_scan if plan.variant.algorithm == "scan" else _run_windows)(plan, run_launch)


def _run_scan(plan: RangePlan, run_launch: LaunchRunner) -> None:
    states = np.empty(plan.state_shape)
    if states.size:
        run_launch(ACCUMULATE_SEGMENTS, plan.segments, states)
        run_launch(CARRY_STATES, plan.series, states)
    run_launch(COMPUTE_WINDOWS, plan.segments, states)
    if plan.remainders:
        run_launch(COMPUTE_WINDOWS, plan.remainders, states)


def _run_windows(plan: RangePlan, run_launch: LaunchRunner) -> None:
    """Compute the windows, and build the trees only once a window turns out to need them."""
    remaining = run_launch(COMPUTE_WINDOWS, plan.segments, NO_TREES)
    if remaining.tasks:
        trees = np.empty(plan.state_shape)
        run_launch(BUILD_LEAVES, plan.segments, trees)
        run_launch(BUILD_NODES, plan.series, trees)
        run_launch(COMPUTE_WINDOWS, remaining, trees)
