"""Decide the launches for a job: kernels, grids, tiles and shared memory. It needs no GPU."""

import numpy as np

from gpureg._engines import shared_design
from gpureg._engines.cuda.parameters import Parameters, choose_parameters, describe_workload
from gpureg._engines.cuda.planning.planner import Plan, round_up
from gpureg._engines.cuda.planning.scan import ScanPlanner
from gpureg._engines.cuda.planning.windows import WindowPlanner
from gpureg._engines.cuda.specification import MAX_REGISTERS, WARP_SIZE
from gpureg._engines.interface import Job
from gpureg._engines.layout import Axis, Layout


def _plan_design_table(
    job: Job, layout: Layout, dtype: str, shared_limit: int, reader_item_count: int
) -> Plan:
    """Factor the regressors of each window, as one series whose y is the first of them."""
    design_job = shared_design.create_design_job(job)
    steps = (0, layout.time.strides[2], *layout.time.strides[2:])
    single = Axis(1, (0,) * len(steps))
    layout = Layout((), single, single, Axis(layout.time.size, steps), (0,), 0)
    # The table is small, so few items for each thread give the lowest latency.
    item_count = (
        1
        if job.window_length < 3 or design_job.accumulator.state_size > 20
        else 3
        if job.window_length < 300
        else 9
    )
    parameters = Parameters(
        item_count, max(128, 3 * job.window_length // item_count), 1, MAX_REGISTERS, 0
    )
    planner = WindowPlanner(design_job, layout, dtype, shared_limit, parameters)
    planner.variant = planner.variant._replace(design_items_per_thread=reader_item_count)
    planner.window_count = round_up(planner.window_count, reader_item_count)
    plan = planner.plan_launches()
    row_count = round_up(planner.window_count, reader_item_count * WARP_SIZE)
    return plan._replace(
        scratch_lengths=plan.scratch_lengths
        | {"design": row_count * design_job.accumulator.output_count}
    )


def apply_shared_design(job: Job, layout: Layout, dtype: str) -> Job:
    """Return the job that reads the regressors' factors from a table, if that is worthwhile."""
    x_steps = [step for axis in (layout.outer, layout.inner) for step in axis.strides[2:]]
    value_count = layout.series_count * layout.time.size
    byte_count = value_count * np.dtype(dtype).itemsize
    is_shared = x_steps and not any(x_steps)
    if is_shared and shared_design.is_worthwhile(job, layout.time.size, value_count, byte_count):
        return job._replace(accumulator=shared_design.get_accumulator(job.accumulator.model))
    return job


def create_plan(
    job: Job, layout: Layout, dtype: str, shared_limit: int, parameters: Parameters | None = None
) -> Plan:
    """Plan `job` on one panel, for a device whose blocks have `shared_limit` bytes to share.

    `parameters` replace those of the table.
    """
    if (
        job.algorithm == "direct" or not job.accumulator.is_mergeable
    ):  # These kernels have no rows in the table.
        item_count = 4 if job.algorithm == "direct" and job.accumulator.state_size <= 8 else 1
        parameters = parameters or Parameters(item_count, 1, 1, MAX_REGISTERS, 0)
    else:
        job = apply_shared_design(job, layout, dtype)
        workload = describe_workload(job, dtype, layout.is_time_major)
        parameters = parameters or choose_parameters(workload)
    planner_class = ScanPlanner if job.algorithm == "scan" else WindowPlanner
    planner = planner_class(job, layout, dtype, shared_limit, parameters)
    if not job.accumulator.precomputed_count:
        return planner.plan_launches()
    design = _plan_design_table(job, layout, dtype, shared_limit, parameters.items_per_thread)
    planner.max_scratch_length -= design.scratch_lengths["design"]
    plan = planner.plan_launches()
    # The table is complete before the other kernels start, so they can reuse its other scratch.
    lengths = {
        name: max(each.scratch_lengths.get(name, 0) for each in (design, plan))
        for name in design.scratch_lengths | plan.scratch_lengths
    }
    return plan._replace(launches=design.launches + plan.launches, scratch_lengths=lengths)
