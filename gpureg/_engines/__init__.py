"""The engine registry: which engine runs a model on which library's arrays.

An engine is imported at its first use, because Numba and CuPy are slow to import.
"""

# The command reads `ENGINE_NAMES` before it has installed its signal handlers and may import NumPy.
__lazy_modules__ = [
    "gpureg._engines.interface",
    "gpureg._engines.range_interface",
    "gpureg._engines.range_stepper",
    "gpureg._engines.robust_interface",
    "gpureg._engines.score_interface",
    "gpureg._engines.stepper",
    "gpureg._lib",
    "gpureg._math.model",
]

from gpureg._engines.interface import MAX_STRAIGHT_LINE_REGRESSOR_COUNT, JobRunner
from gpureg._engines.range_interface import RangeRunner
from gpureg._engines.range_stepper import RangeStepper
from gpureg._engines.robust_interface import RobustRunner
from gpureg._engines.score_interface import ScoreRunner
from gpureg._engines.stepper import Stepper
from gpureg._lib import cuda_runtime
from gpureg._math.model import Model

ENGINE_NAMES = ("array", "cpu", "cuda")
# The first engine of each library is its default.
_ENGINES_BY_LIBRARY = {"numpy": ("cpu", "cuda", "array"), "cupy": ("cuda", "array")}
MAX_FUSED_DEGREE = 20  # The size of a straight-line kernel grows with the square of the degree.


def _get_supported_engines(library: str) -> tuple[str, ...]:
    return _ENGINES_BY_LIBRARY.get(library, ("array",))


def get_default_engine(library: str) -> str:
    """Return the name of the fastest engine for the arrays of `library`."""
    return _get_supported_engines(library)[0]


def select_engine(
    engine: str | None, library: str, model: Model, allows_bytecode: bool = False
) -> str:
    """Validate the user's `engine`, and return the name of the engine that will run `model`.

    `allows_bytecode` tells that the engine can run this caller's model on any number of regressors.

    Raises
    ------
    ValueError
        If `engine` is unknown, or does not support `library` or the size of `model`.
    EngineUnavailableError
        If `engine` is "cuda" and there is no usable device.
    """
    if engine is not None and engine not in ENGINE_NAMES:
        raise ValueError(f"engine={engine!r} is unknown; use None, 'array', 'cpu' or 'cuda'")
    supported = _get_supported_engines(library)
    if engine is not None and engine not in supported:
        raise ValueError(
            f"engine={engine!r} cannot run on {library} arrays; "
            f"use {' or '.join(map(repr, supported))}, or convert y to NumPy"
        )
    regressor_count = 0 if allows_bytecode else len(model.column_names) - 1
    if regressor_count > MAX_STRAIGHT_LINE_REGRESSOR_COUNT or model.degree > MAX_FUSED_DEGREE:
        if engine in (None, "array"):
            return "array"
        cause = f"x has {regressor_count} regressors" if regressor_count else f"deg={model.degree}"
        limit = MAX_STRAIGHT_LINE_REGRESSOR_COUNT if regressor_count else MAX_FUSED_DEGREE
        raise ValueError(f"{cause}, but engine={engine!r} takes up to {limit}; use engine=None")
    if engine == "cuda":
        cuda_runtime.require_device()
    return engine or get_default_engine(library)


def load_runner(engine: str, library: str) -> JobRunner:
    """Import `engine`, and return its function that runs a `Job` on the arrays of `library`."""
    if engine == "cpu":
        from gpureg._engines.cpu import engine as cpu_engine

        return cpu_engine.run_job
    if engine == "cuda":
        from gpureg._engines.cuda import engine as cuda_engine

        return cuda_engine.run_job_on_host_arrays if library == "numpy" else cuda_engine.run_job
    from gpureg._engines.array import engine as array_engine

    return array_engine.run_job


def load_robust_runner(engine: str, library: str) -> RobustRunner:
    """Import `engine`, "cpu" or "cuda", and return its function that runs a `RobustJob`."""
    if engine == "cpu":
        from gpureg._engines.cpu import robust as cpu_robust

        return cpu_robust.run_robust_job
    from gpureg._engines.cuda import robust as cuda_robust

    if library == "numpy":
        return cuda_robust.run_robust_job_on_host_arrays
    return cuda_robust.run_robust_job


def load_range_runner(engine: str, library: str) -> RangeRunner:
    """Import `engine`, and return its function that runs a `RangeJob` on arrays of `library`."""
    if engine == "cpu":
        from gpureg._engines.cpu import ranges as cpu_ranges

        return cpu_ranges.run_range_job
    if engine == "cuda":
        from gpureg._engines.cuda import ranges as cuda_ranges

        if library == "numpy":
            return cuda_ranges.run_range_job_on_host_arrays
        return cuda_ranges.run_range_job
    from gpureg._engines.array import ranges as array_ranges

    return array_ranges.run_range_job


def load_score_runner(engine: str, library: str) -> ScoreRunner:
    """Import `engine`, and return its function that runs a `ScoreJob` on arrays of `library`."""
    if engine == "cpu":
        from gpureg._engines.cpu import scores as cpu_scores

        return cpu_scores.run_score_job
    if engine == "cuda":
        from gpureg._engines.cuda import scores as cuda_scores

        if library == "numpy":
            return cuda_scores.run_score_job_on_host_arrays
        return cuda_scores.run_score_job
    from gpureg._engines.array import scores as array_scores

    return array_scores.run_score_job


def load_stepper_class(engine: str) -> type[Stepper]:
    """Return the `Stepper` subclass for `engine`."""
    if engine == "cuda":
        from gpureg._engines.cuda.stepper import CudaStepper

        return CudaStepper
    if engine == "cpu":
        from gpureg._engines.cpu.stepper import CpuStepper

        return CpuStepper
    from gpureg._engines.array.stepper import ArrayStepper

    return ArrayStepper


def load_range_stepper_class(engine: str) -> type[RangeStepper]:
    """Return the `RangeStepper` subclass for `engine`."""
    if engine == "cuda":
        from gpureg._engines.cuda.range_stepper import CudaRangeStepper

        return CudaRangeStepper
    if engine == "cpu":
        from gpureg._engines.cpu.range_stepper import CpuRangeStepper

        return CpuRangeStepper
    from gpureg._engines.array.range_stepper import ArrayRangeStepper

    return ArrayRangeStepper
