"""`gpureg info`: which engines run on this machine, and whether they agree."""

import platform
from argparse import Namespace
from importlib import metadata

import numpy as np

import gpureg
from gpureg._lib import cuda_runtime
from gpureg._types.arguments import Engine

TOLERANCE = 1e-12


def _measure_difference(engine: Engine) -> float:
    """Return the largest difference of `engine` from the array engine, in both axis orders."""
    prices = 100 + np.random.default_rng(0).normal(size=(33, 300)).cumsum(axis=1)
    prices[::3, ::37] = np.nan
    differences = []
    for y, axis, min_periods in (prices, 1, None), (prices.T.copy(), 0, 15):
        actual, expected = (
            gpureg.slope(y, 20, axis=axis, min_periods=min_periods, engine=name)
            for name in (engine, "array")
        )
        are_both_nan = np.isnan(actual) & np.isnan(expected)
        differences.append(np.where(are_both_nan, 0, abs(actual - expected)).max())
    return float(np.max(differences))


def run_command(options: Namespace) -> int:
    """Print one line for each engine. Return 1 if an available engine fails or disagrees."""
    versions = (f"{name} {metadata.version(name)}" for name in ("numpy", "numba"))
    print(f"gpureg {gpureg.__version__}, Python {platform.python_version()},", ", ".join(versions))
    print("array  runs; the others are checked against it")
    status = 0
    for engine in ("cpu", "cuda"):
        try:
            difference = _measure_difference(engine)
            is_cpu = engine == "cpu"
            device = (
                f"{gpureg.get_threads()} thread(s)" if is_cpu else cuda_runtime.get_device_name()
            )
            outcome = "agrees" if difference <= TOLERANCE else "DISAGREES"
            status |= outcome != "agrees"
            print(
                f"{engine:<6} runs on {device} and {outcome} (largest difference {difference:.0e})"
            )
        except gpureg.EngineUnavailableError as error:
            print(f"{engine:<6} {str(error).removeprefix(f'engine={engine!r} ')}")
        except Exception as error:  # Drivers and compilers fail with errors of many types.
            advice = f"; {cuda_runtime.INSTALL_ADVICE}" if engine == "cuda" else ""
            print(f"{engine:<6} fails with {type(error).__name__}: {error}{advice}")
            status = 1
    return status
