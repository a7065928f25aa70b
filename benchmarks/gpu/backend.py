"""The benchmark's operations on the device. Tests substitute a subclass that uses NumPy."""

import sys
from collections.abc import Callable

import gpureg
from benchmarks.gpu import timing
from gpureg._lib import cuda_runtime
from gpureg._lib.typing import Array

WORKER_DEVICE_BYTES = 4 * 10**9  # A worker's CUDA context and its largest temporary arrays.


class CudaBackend:
    """The current CUDA device, through CuPy."""

    def require_device(self) -> None:
        """Raise `gpureg.EngineUnavailableError` if there is no usable GPU."""
        cuda_runtime.require_device()

    def get_free_bytes(self) -> int:
        """Return the device memory that no process holds."""
        import cupy

        return int(cupy.cuda.runtime.memGetInfo()[0])

    def count_workers(self) -> int:
        """Return one for each core, or fewer if the device's memory is too small for them."""
        return max(1, min(gpureg.get_threads(), self.get_free_bytes() // WORKER_DEVICE_BYTES))

    def upload_array(self, array: Array) -> Array:
        """Return a device copy of a NumPy array."""
        import cupy

        device_array: Array = cupy.asarray(array)
        return device_array

    def time_call(self, call: Callable[[], object], warm_up_timeout: float) -> timing.Timing:
        """Return the device time and host time of `call`."""
        return timing.time_call(call, warm_up_timeout)

    def measure_peak_bytes[Result](self, call: Callable[[], Result]) -> tuple[Result, int]:
        """Return the result of `call`, and an upper bound on the device memory that it took."""
        import cupy

        pool = cupy.cuda.MemoryPool()  # It keeps what is freed, so its total is at least the peak.
        with cupy.cuda.using_allocator(pool.malloc):
            return call(), pool.total_bytes()

    def release_memory(self) -> None:
        """Return cached memory to the driver. This raises if the CUDA context is corrupted."""
        import cupy

        cupy.cuda.Device().synchronize()
        cupy.get_default_memory_pool().free_all_blocks()
        if torch := sys.modules.get("torch"):
            torch.cuda.empty_cache()
