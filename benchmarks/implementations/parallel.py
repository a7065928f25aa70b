"""Thread and process pools, which give all cores to a peer that has no threads of its own."""

import os
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import cache
from multiprocessing import get_context
from unittest import mock

import numpy as np

import gpureg
from gpureg._lib.typing import Array

CACHE_BLOCK_SIZE = 2**16  # The temporary arrays for this many values stay in the CPU's cache.


@cache
def _get_thread_pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(gpureg.get_threads())


@cache
def _get_process_pool() -> ProcessPoolExecutor:
    """Return one process per core, each with one BLAS thread."""
    process_count = gpureg.get_threads()
    # Forking is unsafe, since this process has threads.
    pool = ProcessPoolExecutor(process_count, get_context("spawn"))
    thread_limits = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL")}
    with mock.patch.dict(os.environ, thread_limits):
        list(pool.map(abs, range(process_count)))  # A task that finds no idle process starts one.
    return pool


def map_in_processes[Result](function: Callable[[Array], Result], rows: Array) -> list[Result]:
    """Apply `function`, which holds the GIL, to one chunk of `rows` per core."""
    chunks = np.array_split(rows, min(len(rows), gpureg.get_threads()))
    return list(_get_process_pool().map(function, chunks))


def map_in_threads[Result](
    function: Callable[..., Result], *arrays: Array, chunk_count: int = 0
) -> list[Result]:
    """Apply `function` to `chunk_count` chunks of the rows of `arrays`, at least one per core."""
    chunk_count = min(len(arrays[0]), max(chunk_count, gpureg.get_threads()))
    chunks = (np.array_split(array, chunk_count) for array in arrays)
    return list(_get_thread_pool().map(function, *chunks))


def map_cache_blocks[Result](function: Callable[..., Result], *arrays: Array) -> list[Result]:
    """Apply `function` on threads to chunks of `arrays` with about `CACHE_BLOCK_SIZE` values."""
    return map_in_threads(function, *arrays, chunk_count=arrays[0].size // CACHE_BLOCK_SIZE)
