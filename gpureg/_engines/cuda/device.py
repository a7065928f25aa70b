"""Every call that reaches the CUDA runtime. Tests without a GPU replace just these."""

import struct
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from functools import cache
from threading import Lock
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from gpureg._engines.cuda.libraries import ArrayLibrary, create_cupy_library
from gpureg._engines.cuda.specification import Geometry, Kernel
from gpureg._lib import cuda_runtime
from gpureg._lib.typing import Array

MAX_PINNED_BYTES = 2**24  # CuPy's pool keeps pinned buffers, so larger transfers use none.

type Launcher = Callable[[Sequence[Array], ArrayLibrary], None]


def get_free_bytes() -> int:
    """Return the bytes that the current device can still allocate, within the pool's limit."""
    import cupy

    pool = cupy.get_default_memory_pool()
    free = int(cupy.cuda.runtime.memGetInfo()[0] + pool.free_bytes())
    return (
        min(free, int(max(0, limit - pool.used_bytes()))) if (limit := pool.get_limit()) else free
    )


def allocate_array(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Return an uninitialized array on the current device."""
    import cupy

    array: Array = cupy.empty(shape, dtype)
    return array


def get_library() -> ArrayLibrary:
    """Return the functions for the arrays that this module makes."""
    return create_cupy_library()


def get_shared_memory_limit() -> int:
    """Return the bytes of shared memory that a block may request on the current device."""
    import cupy

    return int(cupy.cuda.Device().attributes["MaxSharedMemoryPerBlockOptin"])


def use_thread_stream(device_id: int) -> AbstractContextManager[Any]:
    """Make `device_id` current, with the stream that belongs to this host thread."""
    import cupy

    stack = ExitStack()
    stack.enter_context(cupy.cuda.Device(device_id))
    stack.enter_context(cupy.cuda.Stream.ptds)
    return stack


def _allocate_staging_buffer(like: Array) -> Array:
    import cupyx

    allocate = cupyx.empty_pinned if like.nbytes <= MAX_PINNED_BYTES else np.empty
    buffer: Array = allocate(like.shape, like.dtype)
    return buffer


def upload_array(host: Array) -> Array:
    """Return a C-ordered copy of a NumPy array on the current device, once it has arrived."""
    array, buffer = allocate_array(host.shape, host.dtype), _allocate_staging_buffer(host)
    buffer[...] = host
    array.set(buffer)  # type: ignore[attr-defined]  # NumPy arrays lack it.
    synchronize_stream()
    return array


def upload_constant(host: Array) -> Array:
    """Like `upload_array`, for all streams. It is outside the pool, so freeing it synchronizes."""
    import cupy

    with cupy.cuda.using_allocator(None):
        return upload_array(host)


def download_array(array: Array, out: Array) -> None:
    """Copy a C-ordered device array to a NumPy array, once the current stream has written it."""
    out[...] = array.get(out=_allocate_staging_buffer(array))  # type: ignore[attr-defined]


def synchronize_stream() -> None:
    """Return once the current stream's work is done."""
    import cupy

    cupy.cuda.get_current_stream().synchronize()


@cache
def _load_function(kernel: Kernel, device_id: int) -> Any:
    """Compile a kernel for the current device, or take it from CuPy's cache on disk."""
    import cupy

    function = cupy.RawKernel(kernel.code, kernel.name, kernel.options)
    function.max_dynamic_shared_size_bytes = get_shared_memory_limit()
    return function


def has_spills(kernel: Kernel) -> bool:
    """Return whether the kernel, compiled for the current device, keeps values in local memory."""
    return bool(_load_function(kernel, cuda_runtime.get_device_id()).local_size_bytes)


def create_launcher(kernel: Kernel, geometry: Geometry, scalars: Sequence[np.generic]) -> Launcher:
    """Return a function that queues `kernel` on the current stream of its arrays' library.

    The parameters are packed once, in 8 bytes each. A launch replaces only the arrays' addresses.
    """
    import cupy

    device_id, array_count = cuda_runtime.get_device_id(), len(kernel.array_names)
    function = _load_function(kernel, device_id)
    packed = bytes(8 * array_count) + b"".join(s.tobytes().ljust(8, b"\0") for s in scalars)
    # The second row is what the driver takes: the address of each parameter in the first.
    parameters = np.frombuffer(packed * 2, np.uint64).reshape(2, -1).copy()
    parameters[1] = parameters.ctypes.data + np.arange(0, len(packed), 8, dtype=np.uint64)
    address_table = parameters[1].ctypes.data
    grid, block = (geometry.block_count, 1, 1), (*geometry.block_shape, 1)
    configuration = (function.kernel.ptr, *grid, *block, geometry.shared_bytes)
    pack_addresses, lock = struct.Struct(f"{array_count}Q").pack_into, Lock()
    launch_kernel, set_device = cupy.cuda.driver.launchKernel, cupy.cuda.runtime.setDevice

    def launch(arrays: Sequence[Array], library: ArrayLibrary) -> None:
        set_device(device_id)  # A new host thread has no current context until then.
        with lock:  # The driver copies the parameters during the call, without the GIL.
            pack_addresses(parameters, 0, *map(library.get_address, arrays))
            launch_kernel(*configuration, library.get_stream(device_id), address_table, 0)

    return launch
