"""Compute plain windows that may have missing values, with the formulas for full ones if possible.

A window without a missing value gets the result of the formulas for full windows, and any other
gets that of the masked formulas. So no bit of a result depends on other values, or on the plan. A
*chunk* of `parameters.chunk_length` windows skips each set of formulas that no lane needs there.

The masked formulas run on *subgroups* of `MASKED_LANE_COUNT` lanes. Each subgroup has its own ring
buffers, as do the full formulas, and a block enters them only if a later window may need it.

A lane's *history* is two run lengths that end at the pivot: of complete rows, and of rows in which
y is missing. A set of lanes is a bit mask.
"""

from typing import TYPE_CHECKING

from gpureg._engines.cpu.memory import Pointer, offset_pointer
from gpureg._engines.cpu.plan import KernelParameters
from gpureg._engines.cpu.vectors import find_lanes_at_least, inline_formula
from gpureg._math.values import Value, sum_values

if TYPE_CHECKING:
    from gpureg._engines.cpu.templates.algorithms import compute_prefix_suffix
    from gpureg._engines.cpu.templates.generated import (
        HAS_DESIGN_TABLE,
        LANE_COUNT,
        MASKED_LANE_COUNT,
        MASKED_STATE_SIZE,
        OUTPUT_COUNT,
        VECTOR_TYPE,
        X_STRIDE,
        align_compute_pointer,
        align_int_pointer,
        align_masked_pointer,
        align_storage_pointer,
        classify_row,
        compute_masked,
        inf,
        isfinite,
        jit,
        load_history,
        load_row,
        load_vector,
        nan,
        real,
        store_vectors,
        where,
    )

ALL_LANES, SUBGROUP_LANES = 2**LANE_COUNT - 1, 2**MASKED_LANE_COUNT - 1
SUBGROUP_COUNT = LANE_COUNT // MASKED_LANE_COUNT
X_LANE_STRIDE = 1 - HAS_DESIGN_TABLE


@inline_formula(VECTOR_TYPE, 2)
def create_pair(value: Value) -> tuple[Value, Value]:
    """Return two vectors of `value`."""
    return value, value


@inline_formula(VECTOR_TYPE, 2)
def extend_runs(
    complete: Value, empty: Value, is_complete: Value, is_empty: Value, increment: Value
) -> tuple[Value, Value]:
    """Return the run lengths `complete` and `empty` plus `increment`, or 0 where a flag is 0."""
    return (
        where(real(0) < is_complete, complete + increment, real(0)),
        where(real(0) < is_empty, empty + increment, real(0)),
    )


@inline_formula(VECTOR_TYPE, 2)
def create_summary(zero: Value) -> tuple[Value, Value]:
    """Return the summary of no rows: the sum of all inputs, and the maximum y that is not NaN."""
    return zero, real(-inf)


@inline_formula(VECTOR_TYPE, 2)
def update_summary(total: Value, maximum: Value, *values: Value) -> tuple[Value, Value]:
    """Add two rows, whose `values` are consecutive, to a summary."""
    for y in values[0], values[len(values) // 2]:
        maximum = where(maximum < y, y, maximum)
    return total + sum_values(values), maximum


@inline_formula(VECTOR_TYPE, 2)
def classify_summary(total: Value, maximum: Value) -> tuple[Value, Value]:
    """Return flags like `classify_row` for all rows. An overflow or +inf may give a false 0."""
    return where(isfinite(total), real(1), real(0)), where(real(-inf) < maximum, real(0), real(1))


@inline_formula(VECTOR_TYPE, 2)
def concatenate_runs(
    a0: Value, a1: Value, b0: Value, b1: Value, size: Value
) -> tuple[Value, Value]:
    """Return the history of the rows with history a, followed by `size` rows with history b."""
    return where(b0 < size, b0, a0 + b0), where(b1 < size, b1, a1 + b1)


@inline_formula(VECTOR_TYPE, 1)
def compute_maximum(a: Value, b: Value) -> tuple[Value]:
    """Return the larger of `a` and `b` in each lane."""
    return (where(a < b, b, a),)


@inline_formula(VECTOR_TYPE, 1)
def select_result(
    full: Value, masked: Value, run: Value, length: Value, empty_run: Value, limit: Value
) -> tuple[Value]:
    """Return NaN if `empty_run` ≥ `limit`, `full` if `run` ≥ `length`, or else `masked`."""
    return (where(empty_run < limit, where(run < length, masked, full), real(nan)),)


@jit
def compute_with_missing_values(
    parameters: KernelParameters, merge_schedule: Pointer[int], times: Pointer[float],
    suffix_states: Pointer[float], state_ptr: Pointer[float], start: int, count: int,
    y_start_ptr: Pointer[float], y_pivot_ptr: Pointer[float], y_stride: int,
    x_start_ptr: Pointer[float], x_pivot_ptr: Pointer[float], input_stride: int,
    result_ptr: Pointer[float], result_stride: int, output_stride: int,
    start_times: Pointer[int], prefetch_ptr: Pointer[float], prefetch_stride: int,
    is_warmup: bool, can_defer: bool,
) -> None:  # fmt: skip
    """Compute one tile of windows for one lane group, like the functions in `algorithms.py`."""
    length, chunk_length = parameters.window_length, parameters.chunk_length
    middle_length = parameters.middle_block_count * parameters.block_length
    # The lane group's memory: the history, the window up to which each set of ring buffers is
    # current, and those buffers. The full formulas come first.
    ring_stops = align_int_pointer(offset_pointer(state_ptr, 2 * LANE_COUNT))
    masked_rings = align_masked_pointer(offset_pointer(ring_stops, 1 + SUBGROUP_COUNT))
    masked_ring_size = parameters.state_count * MASKED_STATE_SIZE
    full_rings = align_compute_pointer(
        offset_pointer(masked_rings, SUBGROUP_COUNT * masked_ring_size)
    )
    # Temporary memory: each window's run of complete rows, and its results from the full formulas.
    window_runs, full_stride = suffix_states, chunk_length * LANE_COUNT
    full_results = align_storage_pointer(offset_pointer(window_runs, full_stride))
    suffix_states = align_compute_pointer(offset_pointer(full_results, OUTPUT_COUNT * full_stride))

    history = load_history(state_ptr, LANE_COUNT)
    if start == -middle_length:
        history, ring = create_pair(0), 0
        while ring <= SUBGROUP_COUNT:
            ring_stops[ring] = start
            ring += 1
    if start == 0:  # The first window's rows before its middle have not been read yet.
        earlier, row = create_pair(0), 0
        while row < length - middle_length:
            flags = classify_row(load_row((y_start_ptr, y_stride, x_start_ptr, input_stride), row))
            earlier, row = extend_runs(earlier, flags, 1), row + 1
        history = concatenate_runs(earlier, history, middle_length)
    rows = y_pivot_ptr, y_stride, x_pivot_ptr, input_stride
    empty_length = length if parameters.min_periods > 0 else inf

    # Each iteration computes the `size` windows from `first`. The last one has none, and updates
    # the ring buffers before the tile's rows are replaced.
    first, count = count - count, count if count > 0 else 0  # A short segment may have ended.
    while True:
        stop = first
        full_lanes = find_lanes_at_least(history[0], length)
        empty_lanes = find_lanes_at_least(history[1], empty_length)
        # In the chunks up to `stop`, every window of a lane is full, or every one is empty.
        while ((full_lanes | empty_lanes) == ALL_LANES) & (stop + chunk_length <= count):
            summary, low, high = create_summary(0), stop + 1, stop + chunk_length
            while low <= high:  # Two rows at a time halve the latency.
                summary = update_summary(summary, load_row(rows, low), load_row(rows, high))
                low, high = low + 1, high - 1
            flags = classify_summary(summary)
            steady_lanes = full_lanes & find_lanes_at_least(flags[0], 1)
            if steady_lanes | (empty_lanes & find_lanes_at_least(flags[1], 1)) != ALL_LANES:
                break
            history, stop = extend_runs(history, flags, chunk_length), stop + chunk_length
        masked_lanes = 0
        if stop == first:
            row, stop = first, first + chunk_length if first + chunk_length < count else count
            last_run = max_run = history[:1]
            while row < stop:
                last_run = history[:1]
                store_vectors(offset_pointer(window_runs, (row - first) * LANE_COUNT), 0, last_run)
                max_run, row = compute_maximum(max_run, last_run), row + 1
                history = extend_runs(history, classify_row(load_row(rows, row)), 1)
            full_lanes = find_lanes_at_least(max_run[0], length)
            empty_lanes = find_lanes_at_least(history[1], empty_length + stop - first)
            always_full = find_lanes_at_least(last_run[0], length + stop - first - 1)
            masked_lanes = ALL_LANES ^ (always_full | empty_lanes)
        size = stop - first
        if is_warmup & (size > 0):
            first = stop
            continue
        if size == 0:
            if can_defer:
                break
            # A block with a missing value never enters a full window.
            full_lanes = find_lanes_at_least(history[0], parameters.block_length)
            masked_lanes = ALL_LANES
            if full_lanes == 0:
                ring_stops[0] = start + first

        uses_buffer = (full_lanes != 0) & (masked_lanes != 0)
        results = offset_pointer(result_ptr, first * result_stride)
        full_ptr = full_results if uses_buffer else results
        full_row_stride = LANE_COUNT if uses_buffer else result_stride
        full_output_stride = full_stride if uses_buffer else output_stride
        # Each set of formulas takes two steps: the blocks that its middle state lacks, and then the
        # windows.
        step = 0
        while step < 2 * (1 + SUBGROUP_COUNT):
            ring, is_update = step >> 1, (step & 1) == 0
            lane, step = (ring - 1) * MASKED_LANE_COUNT, step + 1
            if (full_lanes if ring == 0 else (masked_lanes >> lane) & SUBGROUP_LANES) == 0:
                continue
            lag = start + first - ring_stops[ring]
            lag = lag if lag < middle_length else middle_length
            row, row_count = (first - lag, lag) if is_update else (first, size)
            ring_stops[ring] = start + row + row_count
            if row_count == 0:
                continue
            y_start = offset_pointer(y_start_ptr, row * y_stride)
            y_pivot = offset_pointer(y_pivot_ptr, row * y_stride)
            x_start = offset_pointer(x_start_ptr, row * X_STRIDE)
            x_pivot = offset_pointer(x_pivot_ptr, row * X_STRIDE)
            prefetch = offset_pointer(prefetch_ptr, row * prefetch_stride)
            if ring == 0:
                compute_prefix_suffix(
                    parameters, merge_schedule, times, suffix_states, full_rings,
                    start + row, row_count, y_start, y_pivot, y_stride, x_start, x_pivot,
                    input_stride, full_ptr, full_row_stride, full_output_stride,
                    start_times, prefetch, prefetch_stride, is_update, can_defer,
                )  # fmt: skip
            else:
                compute_masked(
                    parameters, merge_schedule, times, align_masked_pointer(suffix_states),
                    offset_pointer(masked_rings, (ring - 1) * masked_ring_size),
                    start + row, row_count,
                    offset_pointer(y_start, lane), offset_pointer(y_pivot, lane), y_stride,
                    offset_pointer(x_start, lane * X_LANE_STRIDE),
                    offset_pointer(x_pivot, lane * X_LANE_STRIDE), input_stride,
                    offset_pointer(results, lane), result_stride, output_stride,
                    offset_pointer(start_times, lane), prefetch, prefetch_stride,
                    is_update, can_defer,
                )  # fmt: skip
        if size == 0:
            break

        output = 0 if uses_buffer | (empty_lanes != 0) else OUTPUT_COUNT
        while output < OUTPUT_COUNT:
            row = 0
            while row < size:
                source = offset_pointer(
                    full_ptr, output * full_output_stride + row * full_row_stride
                )
                target = offset_pointer(results, output * output_stride + row * result_stride)
                values = load_vector(source, 0), load_vector(target, 0)
                run = load_vector(offset_pointer(window_runs, row * LANE_COUNT * uses_buffer), 0)
                selected = select_result(values, run, length, history[1], empty_length + size)
                store_vectors(target, 0, selected)
                row += 1
            output += 1
        first = stop
    store_vectors(state_ptr, LANE_COUNT, history)


compute_windows = compute_with_missing_values
