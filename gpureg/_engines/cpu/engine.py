"""Run a job on the CPU kernel."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gpureg._engines.cpu import build, design_table, interpreter, parallel_scan
from gpureg._engines.cpu.plan import (
    MIN_TASK_SIZE,
    SECOND_PASS,
    SINGLE_PASS,
    Plan,
    create_plan,
    pack_parameters,
    select_full_accumulator,
)
from gpureg._engines.interface import MAX_CACHED_WEIGHT_BYTES, Job
from gpureg._engines.layout import get_strides
from gpureg._lib.threads import get_threads, run_parallel
from gpureg._lib.typing import Array


class _Task(NamedTuple):
    """One kernel call: a panel's offset in each array, and a range of its lane groups."""

    panel_offsets: tuple[int, ...]
    group_start: int
    group_stop: int


def run_job(job: Job, inputs: Sequence[Array], out: Array) -> None:
    """Fill `out` with the results of `job` on `inputs`; see `JobRunner`."""
    if len(inputs) > 1 and job.is_interpreted:
        interpreter.run_job(job, inputs, out)
        return
    y, design, masked_accumulator = inputs[0], None, None
    if job.accumulator.skips_missing and (full := select_full_accumulator(job.accumulator)):
        job, masked_accumulator = job._replace(accumulator=full), job.accumulator
    if len(inputs) > 1 and design_table.should_precompute_design(job, inputs):
        (job, design), inputs = design_table.precompute_design(run_job, job, inputs[1:]), [y]
    thread_count = get_threads() if y.size * job.window_length > MIN_TASK_SIZE else 1
    planner = create_plan.__wrapped__ if len(job.weights) > MAX_CACHED_WEIGHT_BYTES else create_plan
    strides = get_strides(inputs, out)
    plan = planner(job, masked_accumulator, y.shape, strides, y.dtype, thread_count)
    kernel = build.build_kernel(plan.variant)
    # One-dimensional views carry the addresses, so one kernel serves every rank.
    arrays = (out[0], *inputs)
    if y.ndim > 1:
        arrays = tuple([array[(0,) * (y.ndim - 1)] for array in arrays])
    is_single_pass = plan.parameters.scan_pass == SINGLE_PASS
    if is_single_pass and not plan.loop_axes and len(plan.tasks) == 1:
        kernel(
            arrays,
            design,
            plan.parameter_record,
            plan.int_table,
            plan.float_table,
            np.empty(plan.scratch_bytes, np.uint8),
            (0,) * len(arrays),
            *plan.tasks[0],
        )
        return

    def run_pass(parameter_record: Array, float_table: Array) -> None:
        def run_task(task: _Task) -> None:
            scratch = np.empty(plan.scratch_bytes, np.uint8)
            kernel(arrays, design, parameter_record, plan.int_table, float_table, scratch, *task)

        run_parallel(run_task, _iter_tasks(plan), thread_count)

    if is_single_pass:
        run_pass(plan.parameter_record, plan.float_table)
    else:
        states = parallel_scan.allocate_states(plan)
        run_pass(plan.parameter_record, states.reshape(-1))
        parallel_scan.scan_segment_states(plan, states)
        second_pass = plan.parameters._replace(scan_pass=SECOND_PASS)
        run_pass(pack_parameters(second_pass), states.reshape(-1))


def _iter_tasks(plan: Plan) -> Iterator[_Task]:
    for indices in np.ndindex(*(axis.size for axis in plan.loop_axes)):
        pairs = list(zip(indices, plan.loop_axes, strict=True))
        panel_offsets = tuple(
            sum(index * axis.strides[array_index] for index, axis in pairs)
            for array_index in range(plan.parameters.array_count)
        )
        for group_start, group_stop in plan.tasks:
            yield _Task(panel_offsets, group_start, group_stop)
