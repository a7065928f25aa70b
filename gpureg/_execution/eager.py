"""Execute a plan on arrays whose values are in memory."""

__lazy_modules__ = ["gpureg._execution.robust"]

from math import nan, prod

import numpy as np

from gpureg._engines.interface import Job
from gpureg._execution import staging
from gpureg._execution.plan import ExecutionPlan
from gpureg._execution.request import StatisticsRequest, group_outputs
from gpureg._execution.robust import run_robust
from gpureg._inference.student import Inference
from gpureg._lib.allocation import allocate_outputs
from gpureg._lib.array_info import ArrayInfo, get_array_info, is_engine_ready
from gpureg._lib.threads import get_threads
from gpureg._lib.typing import Array


def run_eager(
    plan: ExecutionPlan, info: ArrayInfo, inputs: list[Array], outputs: Array | None = None
) -> Array:
    """Run `plan` on `inputs`, which are y and then the regressors, and return the stacked outputs.

    `info` describes y. The outputs are written to `outputs`, or else to a new array.
    """
    y = inputs[0]
    if outputs is None:
        outputs = allocate_outputs(info, y, plan.output_count, plan.output_shape, info.dtype)
    if job := plan.job:
        job_index = plan.job_index
        target = outputs[job_index] if job_index else outputs
        if plan.method:
            run_robust(plan, plan.method, job, inputs, target)
        elif len(inputs) == 1 and not plan.needs_float64 and is_engine_ready(info, y):
            plan.run_job(job, inputs, target)
        else:
            _convert_and_run(plan, job, info, inputs, target)
        if job_index and not info.is_strided:  # The array API does not guarantee a view.
            outputs[job_index] = target
    if plan.nan_index:  # Last, so that the engine's threads are the first to touch new pages.
        outputs[plan.nan_index] = nan
    return outputs


def _convert_and_run(
    plan: ExecutionPlan, job: Job, info: ArrayInfo, inputs: list[Array], outputs: Array
) -> None:
    """Run a job whose inputs may need a conversion, or whose outputs need Student's t."""
    y, regressors = inputs[0], [(get_array_info(x), x) for x in inputs[1:]]
    is_x_narrow = all(x_info.dtype == x_info.xp.float32 for x_info, _ in regressors)
    compute_dtype = info.dtype if is_x_narrow and not plan.needs_float64 else info.xp.float64

    def is_ready(array_info: ArrayInfo, array: Array) -> bool:
        return (
            array_info.library == info.library
            and is_engine_ready(array_info, array)
            and array_info.dtype == compute_dtype
        )

    unconverted = [x for x_info, x in regressors if not is_ready(x_info, x)]
    is_conversion_small = sum(prod(x.shape) for x in unconverted) <= staging.MEMORY_BUDGET // 4
    if is_ready(info, y) and is_conversion_small and plan.request.confidence_level is None:
        if unconverted:
            with np.errstate(all="ignore"):
                job, inputs = staging.convert_inputs(job, info, compute_dtype, inputs, y)
        plan.run_job(job, inputs, outputs)
        return
    staging.run_staged(
        plan.run_job,
        job,
        info,
        compute_dtype,
        inputs,
        outputs,
        postprocess=create_inference_step(plan.request, job, info, y),
        thread_count=get_threads() if plan.engine == "cpu" else None,
    )


def create_inference_step(
    request: StatisticsRequest, job: Job, info: ArrayInfo, y: Array
) -> staging.Postprocessor | None:
    """Return the function that adds p-values and intervals, or None if `request` has neither."""
    if request.confidence_level is None:
        return None
    model = job.accumulator.model
    with np.errstate(all="ignore"):
        inference = Inference(info, request.confidence_level, job, y)

    def add_inference(engine_outputs: list[Array]) -> list[Array]:
        outputs_by_name = group_outputs(engine_outputs, model.stats, len(model.regressors))
        inference.add_statistics(outputs_by_name, request.stats)
        return [output for name in request.stats for output in outputs_by_name[name]]

    return add_inference
