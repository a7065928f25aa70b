"""Recycle the memory of large results, because the operating system must zero every new page.

The pool takes no lock, since the garbage collector can release a buffer on any thread and between
any two statements. A buffer belongs to the caller whose atomic `dict.pop` returns it.
"""

import ctypes
import os
import sys
import weakref
from functools import cache
from math import prod

import numpy as np

from gpureg._lib.typing import Array, DType, Shape
from gpureg._lib.validation import validate_integer

MAX_BUFFER_COUNT = 32
MAX_DEFAULT_CAPACITY_BYTES = 2**31
MAX_SIZE_RATIO = 1.125  # Of a recycled buffer to the request.
ALIGNMENT_BYTES = 64  # A cache line.
MADV_FREE = 8  # Linux's value. Some builds of Python lack `mmap.MADV_FREE`.

_idle_buffers: dict[int, Array] = {}  # By `id`, in the order of their release.


class _Lease:
    """The base object of all arrays that view a buffer. It outlives each of them."""

    def __init__(self, view: Array) -> None:
        self._view, self.__array_interface__ = view, view.__array_interface__


def allocate_array(shape: Shape, dtype: DType) -> Array:
    """Return an array like `np.empty`, whose memory enters the pool when no view of it is left."""
    byte_count = prod(shape) * np.dtype(dtype).itemsize
    if byte_count + ALIGNMENT_BYTES > get_capacity():
        return np.empty(shape, dtype)
    buffer = _acquire_buffer(byte_count + ALIGNMENT_BYTES)
    lease = _Lease(np.ndarray(shape, dtype, buffer, -buffer.ctypes.data % ALIGNMENT_BYTES))
    # At exit, the callback would release a buffer that is still in use.
    weakref.finalize(lease, _release_buffer, buffer).atexit = False
    return np.asarray(lease)


def clear_pool() -> None:
    """Free every idle buffer, so that the next large result gets new pages."""
    _idle_buffers.clear()


@cache
def get_capacity() -> int:
    """Return the maximum total size of the idle buffers, in bytes."""
    if sys.platform != "linux":
        return 0
    if text := os.environ.get("GPUREG_BUFFER_POOL_MB", "").strip():
        value = int(text) if text.isdecimal() else text
        return 10**6 * validate_integer("GPUREG_BUFFER_POOL_MB", value, minimum=0)
    import resource  # Windows has no such module.

    limits = (resource.getrlimit(name)[0] for name in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    if any(limit != resource.RLIM_INFINITY for limit in limits):  # Idle buffers would count.
        return 0
    memory_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min(MAX_DEFAULT_CAPACITY_BYTES, memory_bytes // 8)


def _acquire_buffer(byte_count: int) -> Array:
    """Return the smallest idle buffer that suits `byte_count`, or else a new one."""
    for size, key in sorted((buffer.size, key) for key, buffer in _idle_buffers.copy().items()):
        if byte_count <= size <= byte_count * MAX_SIZE_RATIO:
            buffer = _idle_buffers.pop(key, None)
            # Another thread may have taken it, or freed it and reused its `id`.
            if buffer is not None and buffer.size == size:
                return buffer
    try:
        return np.empty(byte_count, np.uint8)
    except MemoryError:
        clear_pool()
        return np.empty(byte_count, np.uint8)


def _release_buffer(buffer: Array) -> None:
    """Add `buffer` to the pool, and free the oldest buffers beyond its limits."""
    if not _mark_reclaimable(buffer):
        return
    _idle_buffers[id(buffer)] = buffer
    total_bytes = 0
    for count, (key, idle_buffer) in enumerate(reversed(_idle_buffers.copy().items()), 1):
        total_bytes += idle_buffer.size
        if total_bytes > get_capacity() or count > MAX_BUFFER_COUNT:
            _idle_buffers.pop(key, None)


def _mark_reclaimable(buffer: Array) -> bool:
    """Let Linux drop each whole page of `buffer` until its next write. Return whether it agreed."""
    page_bytes, address = os.sysconf("SC_PAGE_SIZE"), buffer.ctypes.data
    start = -address % page_bytes
    length = max(0, buffer.size - start) // page_bytes * page_bytes
    arguments = ctypes.c_void_p(address + start), ctypes.c_size_t(length), MADV_FREE
    return bool(_load_libc().madvise(*arguments) == 0)


@cache
def _load_libc() -> ctypes.CDLL:
    return ctypes.CDLL(None)


if hasattr(os, "register_at_fork"):  # Both processes would have to copy the pages of idle buffers.
    os.register_at_fork(before=clear_pool)
