"""Call the public functions on a given engine and array library, from NumPy inputs."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
import pytest

import gpureg
from gpureg._lib import cuda_runtime

# Each id is "<engine>" or "<engine>-<library>". "on-host" is the CUDA emulator, and "cuda-numpy"
# copies NumPy arrays to a GPU and back.
ENGINES = ["array", "array-strict", "cpu", "cuda-on-host", "array-cupy", "cuda-cupy", "cuda-numpy"]


@dataclass
class EngineRunner:
    """An engine's name, and the conversions between NumPy and the array library under test."""

    name: str | None
    asarray: Callable = np.asarray
    to_numpy: Callable = np.asarray
    supports_strides: bool = True

    def __call__(self, function_name, y, *arguments, x=None, weights=None, **options):
        """Call `gpureg.<function_name>` on converted arrays, and return NumPy results.

        Each result must have the array type and the device of the converted `y`.
        """
        converted_y = self.asarray(y)

        def convert_regressor(array):
            is_datetime = array.dtype.kind in "mM"
            return array if is_datetime else self.asarray(array)

        def convert_result(result):
            assert type(result) is type(converted_y)
            assert result.device == converted_y.device
            return self.to_numpy(result)

        if x is not None:
            options["x"] = map_arrays(convert_regressor, x)
        if weights is not None:
            options["weights"] = convert_regressor(weights)
        function = getattr(gpureg, function_name)
        results = function(converted_y, *arguments, engine=self.name, **options)
        return map_arrays(convert_result, results)


def map_arrays(function, arrays):
    """Apply `function` to each array in nested `Regression` objects, dicts and tuples."""
    if isinstance(arrays, gpureg.Regression):
        return gpureg.Regression(**map_arrays(function, vars(arrays)))
    if isinstance(arrays, dict):
        return {key: map_arrays(function, value) for key, value in arrays.items()}
    if isinstance(arrays, tuple):
        return tuple(map_arrays(function, value) for value in arrays)
    return function(arrays)


@cache
def get_gpu_error():
    """Return the reason why the CUDA engine is unavailable, or None if it is available."""
    try:
        cuda_runtime.require_device()
    except gpureg.EngineUnavailableError as error:
        return str(error)
    return None


def require_gpu():
    """Return the `cupy` module. Without a GPU, skip the test, or fail if GPUREG_REQUIRE_GPU=1."""
    if reason := get_gpu_error():
        if os.environ.get("GPUREG_REQUIRE_GPU") == "1":
            pytest.fail(reason, pytrace=False)
        pytest.skip("no GPU; GPUREG_REQUIRE_GPU=1 makes this a failure")
    import cupy

    return cupy


def create_strict_runner():
    """Return the array engine on array-api-strict, on a device that NumPy cannot read."""
    import array_api_strict as xp

    other_device, cpu_device = xp.Device("device1"), xp.Device("CPU_DEVICE")
    return EngineRunner(
        "array",
        asarray=lambda array: xp.asarray(array, device=other_device),
        to_numpy=lambda array: np.from_dlpack(array.to_device(cpu_device)),
        supports_strides=False,
    )


def create_runner(engine_id):
    """Return the runner for an id of `ENGINES`. "cuda-on-host" needs the emulator installed."""
    engine_name, _, library_name = engine_id.partition("-")
    if library_name == "strict":
        return create_strict_runner()
    if library_name == "cupy":
        cupy = require_gpu()
        return EngineRunner(engine_name, cupy.asarray, cupy.asnumpy)
    if library_name == "numpy":
        require_gpu()
    return EngineRunner(engine_name)
