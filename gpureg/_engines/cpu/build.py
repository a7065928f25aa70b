"""Complete the kernel templates with the formulas of one `Variant`, and compile the result.

`templates/generated.pyi` documents the names that the headers here define for them.
"""

from collections.abc import Callable
from functools import cache

import numba
from numba import types
from numba.core.compiler_lock import global_compiler_lock

from gpureg._codegen import module
from gpureg._codegen.operations import (
    find_unread_fields,
    generate_operations,
    generate_row_classifier,
)
from gpureg._codegen.trace import GeneratedFunction
from gpureg._engines.cpu import range_plan
from gpureg._engines.cpu.compiler import Kernel, compile_kernel, read_template
from gpureg._engines.cpu.plan import FIRST_PASS, PARAMETERS_DTYPE, SECOND_PASS, Variant
from gpureg._engines.interface import BLOCK_LENGTH

# What does not depend on the statistics is a separate module, so that a process compiles it once.
COMMON_HEADER = """
from math import inf, nan

import numba

from gpureg._engines.cpu import memory
from gpureg._engines.cpu.vectors import VectorType, inline_formula

LANE_COUNT = {variant.lane_count}
VECTOR_TYPE = VectorType(numba.{variant.compute_dtype}, LANE_COUNT)
JIT_OPTIONS = dict(error_model="numpy", _nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True)
jit = numba.njit(**JIT_OPTIONS)

align_int_pointer = memory.create_aligner(numba.intp)
align_compute_pointer = memory.create_aligner(numba.{variant.compute_dtype})
align_storage_pointer = memory.create_aligner(numba.{variant.storage_dtype})
load_vector = memory.create_loader(VECTOR_TYPE, 1)
store_vectors = memory.create_storer(VECTOR_TYPE)
store_results = memory.create_storer(VECTOR_TYPE, prefetches=True)
fill_lanes = memory.create_filler(LANE_COUNT)
copy_transposed = memory.create_transposer(LANE_COUNT)
"""

HEADER = """
from {common_module} import *

ALGORITHM = {variant.algorithm!r}
FIRST_PASS, SECOND_PASS = {scan_passes}
INPUT_COUNT = {variant.input_count}
CONSTANT_INPUT_COUNT = {accumulator.model.constant_count}
OUTPUT_COUNT = {accumulator.output_count}
FIELD_COUNT = {accumulator.state_size}
CONSTANT_FIELD_COUNT = {accumulator.constant_field_count}
PRECOMPUTED_COUNT = {accumulator.precomputed_count}
HAS_DESIGN_TABLE = {has_design_table}
X_COUNT = {accumulator.model.input_count} - 1 - CONSTANT_INPUT_COUNT + PRECOMPUTED_COUNT
X_STRIDE = {x_stride}
STATE_SIZE = FIELD_COUNT * LANE_COUNT
PARTIAL_SIZE = (FIELD_COUNT - CONSTANT_FIELD_COUNT) * LANE_COUNT

load_x = memory.create_loader(VECTOR_TYPE, X_COUNT, broadcasts=HAS_DESIGN_TABLE)
load_constants = memory.create_loader(VECTOR_TYPE, CONSTANT_INPUT_COUNT)
load_state = memory.create_loader(VECTOR_TYPE, FIELD_COUNT)
load_partial = memory.create_loader(VECTOR_TYPE, FIELD_COUNT, CONSTANT_FIELD_COUNT)
store_partial = memory.create_storer(VECTOR_TYPE, CONSTANT_FIELD_COUNT)
store_live_fields = memory.create_storer(
    VECTOR_TYPE, CONSTANT_FIELD_COUNT, unread_indices={unread_indices}
)
"""

MISSING_VALUES_HEADER = """
from {masked_module} import LANE_COUNT as MASKED_LANE_COUNT
from {masked_module} import STATE_SIZE as MASKED_STATE_SIZE
from {masked_module} import align_compute_pointer as align_masked_pointer
from {masked_module} import compute_windows as compute_masked

load_row = memory.create_row_loader(
    VECTOR_TYPE, X_COUNT - PRECOMPUTED_COUNT, X_STRIDE, HAS_DESIGN_TABLE
)
load_history = memory.create_loader(VECTOR_TYPE, 2)
"""

RANGE_HEADER = """
from gpureg._engines.cpu import lanes as lane_access, start_intrinsics

BLOCK_LENGTH = {block_length}
SHARES_ROWS = {shares_rows}
CURSOR_COUNT, CURSOR_WIDTH = (1, LANE_COUNT) if SHARES_ROWS else (LANE_COUNT, 1)
BUILD_LEAVES, BUILD_NODES, ACCUMULATE_SEGMENTS, CARRY_STATES = {operations}
inline = numba.njit(**JIT_OPTIONS, inline="always")

load_lanes = lane_access.create_lanes_loader(LANE_COUNT, SHARES_ROWS)
gather_inputs = lane_access.create_gatherer(VECTOR_TYPE)
gather_times = lane_access.create_time_gatherer(VECTOR_TYPE, SHARES_ROWS)
gather_stack = lane_access.create_stack_gatherer(VECTOR_TYPE, FIELD_COUNT)
gather_state = lane_access.create_state_gatherer(VECTOR_TYPE, FIELD_COUNT, SHARES_ROWS)
load_counts = memory.create_loader(VECTOR_TYPE, 1, broadcasts=SHARES_ROWS)
load_cursor_state = memory.create_loader(VECTOR_TYPE, FIELD_COUNT, broadcasts=not SHARES_ROWS)
store_cursor_state = store_vectors if SHARES_ROWS else lane_access.store_first_lane
locate_starts = start_intrinsics.create_start_locator(BLOCK_LENGTH, STATE_SIZE)
align_start_pointer = memory.create_aligner(numba.{start_dtype})
subtract_times = lane_access.create_time_subtractor({model.timestamp_dtype!r})
"""


@cache
def _load_common_module(header: str) -> str:
    """Load the module that the kernels with this `header` share, and return its name."""
    return _load_module(header + read_template("lane_groups.py"))


def _load_module(source: str) -> str:
    """Load `source` as a module whose name is a digest of it, and return that name."""
    module_name = module.compute_module_name(source)
    module.load_source(source, module_name, f"{module_name}.py")
    return module_name


def _generate_source(
    variant: Variant,
    template_names: list[str],
    is_sequential: bool,
    extra_header: str = "",
    *,
    caller: Variant | None = None,
) -> str:
    """Return a kernel module's source: the header, the templates, and the formulas.

    The module of `caller.masked` reads the tiles and the design table of `caller`.
    """
    accumulator, caller = variant.accumulator, caller or variant
    table_width = caller.accumulator.model.input_count - 1 + caller.accumulator.precomputed_count
    has_design_table = caller.accumulator.precomputed_count > 0
    functions = generate_operations(accumulator, is_sequential)
    header = HEADER.format(
        common_module=_load_common_module(COMMON_HEADER.format(variant=variant)),
        variant=variant,
        accumulator=accumulator,
        has_design_table=int(has_design_table),
        x_stride=table_width if has_design_table else caller.lane_count,
        scan_passes=(FIRST_PASS, SECOND_PASS),
        unread_indices=find_unread_fields(functions, accumulator.state_size),
    )
    formulas = map(_format_formula, functions)
    return "\n".join([header + extra_header, *map(read_template, template_names), *formulas])


def _format_formula(function: GeneratedFunction) -> str:
    return f"\n@inline_formula(VECTOR_TYPE, {function.result_count})\n{function.source}"


def _generate_batch_source(variant: Variant) -> str:
    """Return the source of the module for whole series, after loading that of `variant.masked`."""
    is_sequential = variant.algorithm != "prefix_suffix"
    if not variant.masked:
        return _generate_source(variant, ["algorithms.py", "batch.py"], is_sequential)
    masked_source = _generate_source(
        variant.masked, ["algorithms.py"], is_sequential, caller=variant
    )
    header = MISSING_VALUES_HEADER.format(masked_module=_load_module(masked_source))
    header += _format_formula(generate_row_classifier(variant.accumulator.model))
    template_names = ["algorithms.py", "missing_values.py", "batch.py"]
    return _generate_source(variant, template_names, is_sequential, header)


def _cache_kernels[**Key](build: Callable[Key, Kernel]) -> Callable[Key, Kernel]:
    """Memoize `build`. Concurrent first calls wait for one build, and later calls take no lock."""
    cached: Callable[..., Kernel] = cache(global_compiler_lock(cache(build)))
    return cached


@_cache_kernels
def build_kernel(variant: Variant) -> Kernel:
    """Return the compiled `templates/batch.py` for `variant`."""
    array_count = 1 + variant.input_count
    array_type = types.Array(getattr(types, variant.storage_dtype), 1, "A", readonly=True)
    signature = types.void(
        types.UniTuple(array_type, array_count),  # arrays
        types.float64[:, ::1]
        if variant.accumulator.precomputed_count
        else types.none,  # design_table
        numba.from_dtype(PARAMETERS_DTYPE)[::1],  # parameter_record
        types.intp[::1],  # int_table
        getattr(types, variant.compute_dtype)[::1],  # float_table
        types.uint8[::1],  # scratch
        types.UniTuple(types.intp, array_count),  # panel_offsets
        types.intp,  # group_start
        types.intp,  # group_stop
    )
    return compile_kernel(_generate_batch_source(variant), signature)


@_cache_kernels
def build_stream_kernel(variant: Variant) -> Kernel:
    """Return the compiled `templates/stream.py` for `variant`."""
    signature = types.void(
        types.intp,  # operation
        *[types.float64[:, ::1]] * 4,  # left, right, rows, out
        *[types.intp] * 4,  # series_count, count, ring_start, ring_length
        *[types.float64] * 3,  # time, center, position_count
        types.float64[::1],  # options
    )
    return compile_kernel(_generate_source(variant, ["stream.py"], is_sequential=False), signature)


@_cache_kernels
def build_range_kernel(variant: Variant, start_dtype: str, shares_rows: bool) -> Kernel:
    """Return the compiled `templates/range_scan.py` or `range_windows.py` for `variant`."""
    model, is_scan = variant.accumulator.model, variant.algorithm == "scan"

    def create_input_type(dtype: str) -> types.Array:
        return types.Array(getattr(types, dtype), 2, "A", readonly=True)

    signature = types.intp(
        types.intp,  # operation
        types.UniTuple(create_input_type(variant.storage_dtype), variant.input_count),  # inputs
        create_input_type(model.timestamp_dtype),  # times
        create_input_type(start_dtype),  # starts
        getattr(types, variant.storage_dtype)[:, :, :],  # out
        types.float64[:, :, ::1] if is_scan else types.float64[:, ::1],  # states or trees
        numba.from_dtype(range_plan.PARAMETERS_DTYPE)[::1],  # parameter_record
        types.uint8[::1],  # scratch
        *[types.intp] * 2,  # The start and the stop of the task.
    )
    header = RANGE_HEADER.format(
        model=model,
        start_dtype=start_dtype,
        block_length=BLOCK_LENGTH,
        shares_rows=shares_rows,
        operations=range_plan.PREPARATORY_OPERATIONS,
    )
    template_names = ["elapsed_decay.py", "range_scan.py" if is_scan else "range_windows.py"]
    return compile_kernel(_generate_source(variant, template_names, is_scan, header), signature)


@_cache_kernels
def build_range_stream_kernel(variant: Variant) -> Kernel:
    """Return the compiled `templates/range_stream.py` for `variant`."""
    signature = types.void(
        types.intp,  # operation
        *[types.float64[:, ::1]] * 4,  # left, right, times, out
        *[types.float64] * 3,  # min_periods, min_r2, ridge
    )
    source = _generate_source(variant, ["range_stream.py"], is_sequential=False)
    return compile_kernel(source, signature)


@_cache_kernels
def build_range_step_kernel(variant: Variant) -> Kernel:
    """Return the compiled `templates/range_step.py` for `variant`."""
    signature = types.void(*[types.float64[:, ::1]] * 6, types.intp, *[types.float64] * 7)
    source = _generate_source(variant, ["range_step.py"], is_sequential=False)
    return compile_kernel(source, signature)
