"""Sum each window's scores on one CPU core: from sums of fourth order, or else one by one."""

from functools import cache

import numpy as np
from numba import types
from numba.core.compiler_lock import global_compiler_lock

from gpureg._codegen.scores import generate_score_function, generate_sum_functions
from gpureg._codegen.trace import GeneratedFunction
from gpureg._engines.cpu.compiler import Kernel, compile_kernel
from gpureg._engines.layout import ceil_div
from gpureg._engines.score_interface import ScoreJob
from gpureg._lib.typing import Array
from gpureg._math.model import Model
from gpureg._math.sandwich import count_line_values, count_products

DIRECT_LANE_COUNT, SUM_LANE_COUNT = 8, 4
# Sums of fourth order are faster within these limits. The last keeps their scratch below 4 MB.
MAX_SUM_REGRESSOR_COUNT, MIN_SPANS_PER_WINDOW, MIN_SUM_WINDOW_LENGTH = 3, 4, 64
MAX_SUM_SCRATCH_SIZE = 2**19
DIRECT_SELECTION_RATIO = 8  # With a smaller share of the windows selected, they are slower.
# A result from those sums is kept if they amplify rounding errors by less than this.
MAX_AMPLIFICATION = 1e4

HEADER = """
from math import nan

import numba

from gpureg._engines.cpu import memory
from gpureg._engines.cpu.memory import get_pointer, offset_pointer
from gpureg._engines.cpu.vectors import VectorType, inline_formula

LANE_COUNT = {lane_count}
VECTOR_TYPE = VectorType(numba.float64, LANE_COUNT)
align_pointer = memory.create_aligner(numba.float64)
load_vector, store_vector = memory.create_loader(VECTOR_TYPE, 1), memory.create_storer(VECTOR_TYPE)
load_observation = memory.create_loader(VECTOR_TYPE, {input_count})
load_residual_line = memory.create_loader(VECTOR_TYPE, {line_sizes[0]})
load_influence_line = memory.create_loader(VECTOR_TYPE, {line_sizes[1]})

@inline_formula(VECTOR_TYPE, 1)
def add_square(squares, total, earlier_total):
    difference = total - earlier_total
    return (squares + difference * difference,)

@inline_formula(VECTOR_TYPE, 1)
def broadcast(value):
    return (value,)
"""

# The lanes hold consecutive windows. `ring` has the latest partial sums of their scores, and its
# length in vectors is a power of 2.
DIRECT_KERNEL = """
def run_kernel(
    observations, residual_lines, influence_lines, is_selected, out, scratch, span, mask
):
    series_count, window_count = out.shape
    length = observations.shape[2] - window_count + 1
    input_stride = series_count * observations.shape[2]
    ring = align_pointer(get_pointer(scratch))
    for series in range(series_count):
        for start in range(0, window_count, LANE_COUNT):
            window = min(start, window_count - LANE_COUNT)  # The last group may overlap.
            is_needed = False
            for lane in range(LANE_COUNT):
                is_needed |= is_selected[series, window + lane]
            if not is_needed:
                continue
            offset = series * window_count + window
            residual_line = load_residual_line(
                offset_pointer(get_pointer(residual_lines), offset), out.size
            )
            influence_line = load_influence_line(
                offset_pointer(get_pointer(influence_lines), offset), out.size
            )
            rows = offset_pointer(get_pointer(observations), offset + series * (length - 1))
            total = squares = broadcast(0.0)
            for index in range(-span, 0):
                store_vector(offset_pointer(ring, index * LANE_COUNT & mask), 0, total)
            for index in range(length):
                observation = load_observation(offset_pointer(rows, index), input_stride)
                time = index + 1 - length
                total = add_score(total, time, observation, residual_line, influence_line)
                earlier = load_vector(offset_pointer(ring, (index - span) * LANE_COUNT & mask), 0)
                store_vector(offset_pointer(ring, index * LANE_COUNT & mask), 0, total)
                squares = add_square(squares, total, earlier)
            for index in range(length - span, length):
                earlier = load_vector(offset_pointer(ring, index * LANE_COUNT & mask), 0)
                squares = add_square(squares, total, earlier)
            store_vector(offset_pointer(get_pointer(out), offset), 0, squares)
"""


# Each lane holds a block of consecutive windows. The last one starts at the pivot, which all of
# them contain. `totals[i]` has the products from the pivot up to the block's row i, or the negative
# of those from row i up to the pivot, so a window reads only its own values. Its sums S that have
# `span` scores come from a suffix and a prefix of outer products, and shorter ones from `totals`.
SUM_KERNEL = """
INPUT_COUNT, RESIDUAL_SIZE, INFLUENCE_SIZE, SIZE = {sizes}
STRIDE = SIZE * LANE_COUNT
load_products = memory.create_loader(VECTOR_TYPE, SIZE)
load_sums = memory.create_loader(VECTOR_TYPE, SIZE * (SIZE + 1) // 2)
copy_transposed = memory.create_transposer(LANE_COUNT)

@numba.njit(error_model="numpy", _nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True)
def copy_to_lanes(source, series, starts, offsets, count, tile):
    for index in range(len(source)):
        for lane in range(LANE_COUNT):
            row = index * source.shape[1] + series[lane]
            offsets[lane] = row * source.shape[2] + starts[lane]
        target = offset_pointer(tile, index * count * LANE_COUNT)
        copy_transposed(True, get_pointer(source), offsets, target, count)

def run_kernel(
    observations, residual_lines, influence_lines, out, scratch, lanes, span, block_length,
    max_amplification,
):
    series_count, window_count = out.shape
    length = observations.shape[2] - window_count + 1
    block_count, row_count = -(-window_count // block_length), block_length + length - 1
    rows, pivot_index = align_pointer(get_pointer(scratch)), block_length - 1
    input_stride, line_stride = row_count * LANE_COUNT, block_length * LANE_COUNT
    residuals = offset_pointer(rows, INPUT_COUNT * input_stride)
    influences = offset_pointer(residuals, RESIDUAL_SIZE * line_stride)
    totals = offset_pointer(influences, INFLUENCE_SIZE * line_stride)
    series, starts = get_pointer(lanes), offset_pointer(get_pointer(lanes), LANE_COUNT)
    offsets = offset_pointer(starts, LANE_COUNT)
    zeros = offset_pointer(totals, (row_count + 1) * STRIDE)
    results = offset_pointer(zeros, LANE_COUNT)
    store_vector(zeros, 0, broadcast(0.0))
    task_count = series_count * block_count
    for first_task in range(0, task_count, LANE_COUNT):
        for lane in range(LANE_COUNT):
            series[lane], block = divmod(min(first_task + lane, task_count - 1), block_count)
            starts[lane] = min(block * block_length, window_count - block_length)
        copy_to_lanes(observations, series, starts, offsets, row_count, rows)
        copy_to_lanes(residual_lines, series, starts, offsets, block_length, residuals)
        copy_to_lanes(influence_lines, series, starts, offsets, block_length, influences)

        pivot = load_observation(offset_pointer(rows, pivot_index * LANE_COUNT), input_stride)
        for side in range(2):  # Backward, and then forward.
            step, total = 2 * side - 1, load_products(zeros, 0)
            store_vector(offset_pointer(totals, pivot_index * STRIDE), LANE_COUNT, total)
            for row in range(pivot_index - 1 + side, row_count if side else -1, step):
                observation = load_observation(offset_pointer(rows, row * LANE_COUNT), input_stride)
                total = add_products(total, step, row - pivot_index, observation, pivot)
                store_vector(offset_pointer(totals, (row + side) * STRIDE), LANE_COUNT, total)

        for side in range(2):
            step, sums = 2 * side - 1, load_sums(zeros, 0)
            # `end` follows the last row of a sum S. The two sides meet at the first window's end.
            for end in range(length, row_count + 1 if side else span - 1, step):
                if not side or end > length:
                    sums = add_outer_product(
                        sums,
                        load_products(offset_pointer(totals, end * STRIDE), LANE_COUNT),
                        load_products(offset_pointer(totals, (end - span) * STRIDE), LANE_COUNT),
                    )
                window = end - (length if side else span)
                if window >= block_length:
                    continue
                offset = window * LANE_COUNT
                coefficients = compute_coefficients(
                    pivot,
                    pivot_index - (window + length - 1),
                    load_residual_line(offset_pointer(residuals, offset), line_stride),
                    load_influence_line(offset_pointer(influences, offset), line_stride),
                )
                form = evaluate_form(coefficients, sums)
                edge = offset_pointer(totals, (end if side else window) * STRIDE)
                edge_total = combine_products(coefficients, load_products(edge, LANE_COUNT))
                squares = (form[0],)
                for count in range(1, span):
                    inner = load_products(offset_pointer(edge, -step * count * STRIDE), LANE_COUNT)
                    squares = add_square(squares, edge_total, combine_products(coefficients, inner))
                target = offset_pointer(results, (2 * window + side) * 2 * LANE_COUNT)
                store_vector(target, LANE_COUNT, (squares[0], form[1]))

        for lane in range(min(LANE_COUNT, task_count - first_task)):
            target_row = out[series[lane], starts[lane] :]
            for window in range(block_length):
                halves = offset_pointer(results, 4 * window * LANE_COUNT + lane)
                result = halves[0] + halves[2 * LANE_COUNT]
                magnitude = halves[LANE_COUNT] + halves[3 * LANE_COUNT]
                is_accurate = magnitude < max_amplification * result
                target_row[window] = result if is_accurate else nan
"""


def _compile_with_formulas(
    model: Model,
    lane_count: int,
    functions: list[GeneratedFunction],
    kernel: str,
    *other_types: types.Type,
) -> Kernel:
    """Compile the source `kernel`, which takes a job's three float arrays and `other_types`."""
    header = HEADER.format(
        lane_count=lane_count, input_count=model.input_count, line_sizes=count_line_values(model)
    )
    formulas = [f"@inline_formula(VECTOR_TYPE, {f.result_count})\n{f.source}" for f in functions]
    signature = types.void(*[types.float64[:, :, ::1]] * 3, *other_types)
    return compile_kernel("\n".join([header, *formulas, kernel]), signature)


@cache
@global_compiler_lock
def _build_direct_kernel(model: Model) -> Kernel:
    return _compile_with_formulas(
        model,
        DIRECT_LANE_COUNT,
        [generate_score_function(model)],
        DIRECT_KERNEL,
        types.boolean[:, ::1],  # is_selected
        types.float64[:, ::1],  # out
        types.float64[::1],  # scratch
        *[types.intp] * 2,  # span, mask
    )


@cache
@global_compiler_lock
def _build_sum_kernel(model: Model) -> Kernel:
    return _compile_with_formulas(
        model,
        SUM_LANE_COUNT,
        generate_sum_functions(model),
        SUM_KERNEL.format(sizes=_get_sizes(model)),
        types.float64[:, ::1],  # out
        types.float64[::1],  # scratch
        types.intp[::1],  # lanes
        *[types.intp] * 2,  # span, block_length
        types.float64,  # max_amplification
    )


def _get_sizes(model: Model) -> tuple[int, ...]:
    return model.input_count, *count_line_values(model), count_products(model)


def run_score_job(job: ScoreJob) -> Array:
    """See `ScoreRunner`. The caller distributes the chunks among threads."""
    model, length = job.model._replace(stats=()), job.window_length
    window_count = job.is_selected.shape[-1]
    block_length = ceil_div(window_count, ceil_div(window_count, length - job.span + 1))
    row_size = SUM_LANE_COUNT * sum(_get_sizes(model))
    scratch_size = row_size * (block_length + length + 2) + 4 * SUM_LANE_COUNT * block_length
    if (
        len(model.regressors) > MAX_SUM_REGRESSOR_COUNT
        or length < max(MIN_SUM_WINDOW_LENGTH, MIN_SPANS_PER_WINDOW * job.span)
        or block_length < SUM_LANE_COUNT  # The transposes need that many.
        or scratch_size > MAX_SUM_SCRATCH_SIZE
        or DIRECT_SELECTION_RATIO * np.count_nonzero(job.is_selected) < job.is_selected.size
    ):
        return _sum_directly(model, job)
    arrays = map(np.ascontiguousarray, (job.observations, job.residual_lines, job.influence_lines))
    out, scratch = np.empty(job.is_selected.shape), np.empty(scratch_size)
    lanes = np.empty(3 * SUM_LANE_COUNT, np.intp)
    _build_sum_kernel(model)(
        *arrays, out, scratch, lanes, job.span, block_length, MAX_AMPLIFICATION
    )
    is_inaccurate = job.is_selected & np.isnan(out)
    if is_inaccurate.any():
        np.copyto(
            out, _sum_directly(model, job._replace(is_selected=is_inaccurate)), where=is_inaccurate
        )
    return out


def _sum_directly(model: Model, job: ScoreJob) -> Array:
    arrays = [job.observations, job.residual_lines, job.influence_lines, job.is_selected]
    window_count = job.is_selected.shape[-1]
    if window_count < DIRECT_LANE_COUNT:
        padding = (0, DIRECT_LANE_COUNT - window_count)
        arrays = [np.pad(array, [(0, 0)] * (array.ndim - 1) + [padding]) for array in arrays]
    out, ring_size = np.empty(arrays[-1].shape), DIRECT_LANE_COUNT << job.span.bit_length()
    scratch = np.empty(ring_size + DIRECT_LANE_COUNT)
    _build_direct_kernel(model)(
        *map(np.ascontiguousarray, arrays), out, scratch, job.span, ring_size - 1
    )
    return out[:, :window_count]
