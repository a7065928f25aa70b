"""What the layers outside the CUDA engine need from CuPy. It is imported on first use."""

from types import ModuleType

from gpureg._lib.errors import EngineUnavailableError
from gpureg._lib.typing import Array

INSTALL_ADVICE = "install gpureg's cuda13 extra, or cuda12 if nvidia-smi shows a CUDA version of 12"


def require_device() -> None:
    """Raise `EngineUnavailableError`, with the cause, unless CuPy loads and finds a GPU."""
    try:
        import cupy
    except ImportError as error:
        is_absent = isinstance(error, ModuleNotFoundError) and error.name == "cupy"
        cause = "is not installed" if is_absent else f"fails to load ({str(error).strip()})"
        raise EngineUnavailableError(
            f"engine='cuda' cannot run: CuPy {cause}; {INSTALL_ADVICE}"
        ) from error
    try:
        cupy.cuda.runtime.getDeviceCount()
    except RuntimeError as error:
        raise EngineUnavailableError(
            f"engine='cuda' cannot run: CuPy finds no usable GPU ({error}); it needs an NVIDIA GPU "
            "and a driver for CuPy's CUDA version. Check nvidia-smi and CUDA_VISIBLE_DEVICES"
        ) from error


def get_device_name() -> str:
    """Return the name of the current device."""
    import cupy

    return str(cupy.cuda.runtime.getDeviceProperties(cupy.cuda.Device().id)["name"].decode())


def get_device_id() -> int:
    """Return the index of the current device."""
    import cupy

    return int(cupy.cuda.runtime.getDevice())


def view_as_cupy(array: object) -> Array:
    """Return a CuPy array on the memory of `array`, another library's device array."""
    require_device()
    import cupy

    view: Array = cupy.from_dlpack(array)
    return view


def get_special_functions() -> ModuleType:
    """Return the counterpart of `scipy.special` for device arrays."""
    import cupyx.scipy.special

    functions: ModuleType = cupyx.scipy.special
    return functions
