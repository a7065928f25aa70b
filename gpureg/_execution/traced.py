"""Execute a plan in torch or JAX operations, which those libraries can trace and differentiate."""

from typing import TYPE_CHECKING

from gpureg._engines.array.traced import create_nan_result, run_traced_job
from gpureg._execution.options import MovingOptions
from gpureg._execution.plan import ExecutionPlan
from gpureg._execution.staging import convert_inputs
from gpureg._inference.student import DERIVED_STATISTICS
from gpureg._lib import cuda_runtime
from gpureg._lib.array_info import ArrayInfo
from gpureg._lib.tracing import (
    DETACH_HINT,
    enable_float64,
    get_device,
    get_tensor_library,
    is_tracked,
)
from gpureg._lib.typing import Array
from gpureg._math.statistics import is_linear_in_y
from gpureg._types.x_structure import name_regressors

if TYPE_CHECKING:
    import torch


def validate_traced_options(options: MovingOptions, y: Array, x: object) -> None:
    """Raise for an option that cannot run in the operations of y's library."""
    if options.method:
        raise TypeError(
            f"method={options.method.name!r} selects among a window's values, so it cannot be "
            f"traced or differentiated; use method='ols', or {DETACH_HINT}"
        )
    if covariance := options.request.covariance:
        raise TypeError(
            f"cov={covariance.name!r} cannot be traced or differentiated; omit it, or {DETACH_HINT}"
        )
    if options.engine in ("cpu", "cuda") and any(
        map(is_tracked, (y, *name_regressors(x).values()))
    ):
        raise ValueError(
            f"engine={options.engine!r} cannot run on an array that is traced or differentiated, "
            f"since it would drop the gradient; use engine=None, or {DETACH_HINT}"
        )
    if options.engine == "cuda":
        cuda_runtime.require_device()
    if options.request.confidence_level is not None:
        name = next(name for name in options.request.stats if name in DERIVED_STATISTICS)
        raise TypeError(
            f"stats has {name!r}, which needs Student's t and so cannot be traced or "
            f"differentiated; request 'tstat' and 'stderr', or {DETACH_HINT}"
        )


def run_traced(plan: ExecutionPlan, info: ArrayInfo, inputs: list[Array]) -> Array:
    """Return the stacked outputs of `plan` for `inputs`, which are y and then the regressors."""
    y, job, xp = inputs[0], plan.job, info.xp
    if not job:
        return create_nan_result(y, (plan.output_count, *plan.output_shape), info.dtype)

    allows_float32 = is_linear_in_y(job.accumulator.model) and not plan.needs_float64
    compute_dtype, result_dtype = info.dtype if allows_float32 else xp.float64, info.dtype
    device = get_device(y)
    if is_mps := getattr(device, "type", None) == "mps":  # Apple's GPUs have no float64.
        result_dtype = xp.float32
        if compute_dtype != result_dtype:
            inputs = [_move_tensor(array, "cpu") for array in inputs]
    with enable_float64(y):
        if xp.isdtype(y.dtype, "integral") and not is_mps:
            compute_dtype = xp.float64
        job, inputs = convert_inputs(job, info, compute_dtype, inputs, inputs[0])
        outputs: Array = run_traced_job(job, inputs, plan.output_shape[job.axis], result_dtype)
    return _move_tensor(outputs, device) if is_mps else outputs


def _move_tensor(array: "torch.Tensor", device: object) -> "torch.Tensor":
    """Return a torch tensor on `device`, and a NumPy regressor unchanged."""
    return array.to(device) if get_tensor_library(array) else array
