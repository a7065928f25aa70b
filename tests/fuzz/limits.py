"""Run a case with lowered size limits, its own thread count, and guard pages."""

import os
from contextlib import contextmanager, nullcontext
from importlib import import_module

import pytest

from gpureg._engines.cuda.engine import get_executor
from gpureg._execution.plan import clear_plan_cache
from gpureg._lib import threads
from tests.fuzz.random_arrays import choose_one
from tests.support.guard_pages import use_guard_pages

# For each module, values of its constants that send small inputs down the code paths of large ones.
SMALL_LIMITS = {
    "_engines.cpu.plan": {
        "TILE_BYTES": [1, 2**15],
        "MIN_CHUNK_LENGTH": [1, 8, 32],
        "TIME_MAJOR_TILE_LENGTH": [1, 5, 16, 128],
        "SERIES_GROUP_BYTES": [1, 2**12, 2**15],
        "MIN_TASK_SIZE": [1, 100, 3000],
        "TASK_SIZE": [200, 5000, 2**21],
        "PARALLEL_SCAN_MIN_LENGTH": [2, 70],
        "PARALLEL_SCAN_SEGMENT_COUNT": [4, 9, 128],
    },
    "_engines.cpu.engine": {"MIN_TASK_SIZE": [1]},  # Its copy of the constant of `plan`.
    "_engines.cpu.range_plan": {
        "SPAN_LENGTH": [8, 70],
        "LEAF_BITS": [1, 3],
        "MIN_SEGMENT_LENGTH": [1, 40],
        "MAX_SEGMENT_LENGTH": [30, 2**16],
        "MIN_PANEL_SIZE": [0, 2**16],
        "MIN_SCAN_SEGMENT_LENGTH": [1, 40],
        "MIN_PARALLEL_SCAN_LENGTH": [2, 70],
        "MIN_TASK_SIZE": [1, 3000],
        "TASK_SIZE": [200, 2**21],
    },
    "_engines.cpu.ranges": {"MAX_SERIAL_SIZE": [0]},
    "_engines.cpu.window_starts": {
        "MIN_TASK_SIZE": [1],
        "TASK_SIZE": [50, 5000],
        "LIMIT_COUNT": [9, 100],
    },
    "_engines.cpu.interpreter": {"MAX_TABLE_SIZE": [200, 5000], "WORDS_PER_CALL": [1]},
    "_engines.interpreted.launches": {"MAX_OFFSET_COUNT": [30, 300]},
    "_execution.sandwich": {"CHUNK_BUDGETS": [{"cpu": 2**12, "cuda": 2**13, "array": 2**16}]},
    "_engines.cpu.grouping": {"MIN_TASK_LENGTH": [1, 100], "MIN_ROWS_PER_KEY": [0, 8]},
    "_execution.timeline": {"CHECK_CHUNK_LENGTH": [5, 100]},
    "_engines.shared_design": {"MIN_SERIES_COUNT": [2], "MIN_VALUE_COUNT": [0]},
    "_engines.cuda.planning.scan": {
        "MIN_TILES_TO_CHUNK": [3, 16],
        "SATURATING_THREAD_COUNT": [2**8, 2**16, 2**16],
    },
    "_engines.cuda.planning.windows": {"MAX_SEQUENTIAL_MERGES": [2, 32]},
    "_engines.cuda.planning.planner": {
        "SCRATCH_BYTES": [2**11, 2**24],
        "DEFAULT_BLOCK_SIZE": [32, 256],
        "MAX_BLOCK_SIZE": [32, 1024],
        "SWIZZLE_GROUP_SIZE": [2, 32],
        "MAX_INT32_OFFSET": [0, 2**31 - 1, 2**31 - 1],
    },
    "_engines.cpu.factorization": {"CHUNK_LENGTH": [7, 100], "MIN_CAPACITY": [1, 4]},
    "_engines.array.engine": {"MAX_TEMPORARY_SIZE": [2**15, 2**17]},
    "_engines.array.ranges": {"MAX_NUMPY_TEMPORARY_SIZE": [2**13, 2**16]},
    "_execution.staging": {"MEMORY_BUDGET": [2**13, 2**16], "MIN_CHUNK_SIZE": [2**7, 2**10]},
    "_containers.long_format.blocks": {
        "CHUNK_ROW_COUNT": [50, 1000],
        "MAX_CELLS_PER_ROW": [0, 1],
        "CELL_ALLOWANCE": [0],
        "MAX_BLOCK_CELLS": [2**9, 2**22],
    },
    "_execution.robust": {
        "CHUNK_LIMITS": [{"cpu": (n, 10**8), "cuda": (9 * n, 10**11)} for n in (40, 500)]
    },
    "_stream.layout": {"CHUNK_SIZE": [1, 300]},
    "_stream.timed_calls": {"CHUNK_SIZE": [1, 300]},
    "_stream.range_aggregator": {"UNBOUNDED_BLOCK_LENGTH": [3, 128]},
    "_execution.returns": {"HOST_CHUNK_SIZE": [7, 300], "DEVICE_CHUNK_SIZE": [16]},
    "_ols.sample": {"MAX_COPIED_SIZE": [0], "MIN_EFFECT_CAPACITY": [0, 256]},
    "_ols.pivot": {"MAX_COPIED_SIZE": [0]},
    "_ols.design_batches": {
        "HOST_MEMORY_BUDGET": [1, 2**13],
        "MIN_PARALLEL_SIZE": [1],
        "MAX_RESPONSE_COUNT": [2, 256],
    },
}


def draw_constants(rng):
    """Return the module, the name and a value for some of the constants in `SMALL_LIMITS`."""
    return [
        (import_module(f"gpureg.{module_name}"), name, choose_one(rng, *values))
        for module_name, constants in SMALL_LIMITS.items()
        if rng.random() < 0.7
        for name, values in constants.items()
    ]


@contextmanager
def override_limits(constants, thread_count, engine, seed):
    """Apply `constants` from `draw_constants`, and put guard pages around a CPU call's arrays."""
    with pytest.MonkeyPatch.context() as patch:
        for module, name, value in constants:
            patch.setattr(module, name, value)
        patch.setattr(os, "sched_getaffinity", lambda _: range(thread_count))
        patch.setattr(threads, "get_cpu_quota", lambda: None)
        _clear_plan_caches()
        try:
            with use_guard_pages(at_end=seed % 2) if engine == "cpu" else nullcontext():
                yield
        finally:
            _clear_plan_caches()


def _clear_plan_caches():
    """Clear the caches whose keys omit the constants. `use_guard_pages` clears the CPU engine's."""
    clear_plan_cache()
    get_executor.cache_clear()
