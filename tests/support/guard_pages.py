"""Allocate every new NumPy array next to a guard page, so that an invalid access is a segfault.

The kernels use raw pointers, which Numba's bounds checks do not cover. An array is adjacent to only
one of its two guard pages, so a test should run with both values of `at_end`.
"""

import ctypes
import os
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from ctypes import PYFUNCTYPE, c_char_p, c_void_p, py_object, pythonapi
from functools import cache
from pathlib import Path
from unittest.mock import patch

import numpy as np

from gpureg._engines.cpu import plan, range_plan
from gpureg._lib import threads

CAPSULE_NAME = b"mem_handler"  # A capsule does not copy its name.
SET_HANDLER_INDEX = 304  # The index of PyDataMem_SetHandler in NumPy's C API.


@cache
def _build_handlers():
    with tempfile.TemporaryDirectory() as directory:
        source, library_path = Path(__file__).with_suffix(".cpp"), Path(directory, "guard_pages.so")
        command = [os.environ.get("CXX", "c++"), "-std=c++17", "-shared", "-fPIC", source]
        subprocess.run([*command, "-o", library_path], check=True, timeout=120)
        create_handler = ctypes.CDLL(str(library_path)).create_handler
    create_handler.restype = c_void_p
    create_capsule = PYFUNCTYPE(py_object, c_void_p, c_char_p, c_void_p)(
        ("PyCapsule_New", pythonapi)
    )
    return [create_capsule(create_handler(at_end), CAPSULE_NAME, None) for at_end in (0, 1)]


def _set_handler(handler):
    """Set this thread's allocator, and return the previous one."""
    get_pointer = PYFUNCTYPE(c_void_p, py_object, c_char_p)(("PyCapsule_GetPointer", pythonapi))
    api = get_pointer(np._core._multiarray_umath._ARRAY_API, None)
    function = ctypes.cast(api, ctypes.POINTER(c_void_p))[SET_HANDLER_INDEX]
    return PYFUNCTYPE(py_object, py_object)(function)(handler)


def _clear_plans():
    plan.create_plan.cache_clear()
    range_plan.create_range_plan.cache_clear()


@contextmanager
def use_guard_pages(at_end):
    """Guard the allocations of this thread and of the CPU engine's worker threads.

    The guard page follows each array if `at_end`, and precedes it otherwise. Cached plans are
    cleared, since they hold arrays too.
    """
    handler = _build_handlers()[at_end]
    _clear_plans()
    previous_handler = _set_handler(handler)
    try:
        with (
            ThreadPoolExecutor(8, initializer=_set_handler, initargs=[handler]) as pool,
            patch.object(threads, "_get_pool", lambda: pool),
        ):
            yield
    finally:
        _set_handler(previous_handler)
        _clear_plans()
