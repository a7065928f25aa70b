"""The three window algorithms. Each computes one tile of windows for one lane group.

They have one signature, and `compute_windows` is the one that the kernel is compiled for.

parameters
    The launch's `KernelParameters`.
int_table, float_table
    The algorithm's tables from `plan.py`. Each function names them by their content.
suffix_states
    Scratch memory for the partial states of one backward scan.
state_ptr
    The lane group's states, which persist from one tile to the next.
start, count
    The index of the first window in its segment, and the number of windows.
y_start_ptr, y_pivot_ptr, y_stride
    The first and the last value of y in the first window, and y's stride in time.
x_start_ptr, x_pivot_ptr, input_stride
    The same two positions in the other inputs, whose stride in time is `X_STRIDE`, and the stride
    from one of those inputs to the next.
result_ptr, result_stride, output_stride
    The first window's first result, and the strides to the next window and to the next output.
start_times
    The start time of each lane's segment.
prefetch_ptr, prefetch_stride
    Memory to prefetch meanwhile, and the number of elements to advance it for each window.
is_warmup
    Whether the windows have no results, and their rows only enter the middle state.
can_defer
    Whether the next call for this lane group, if there is one, can still read this tile's rows.
"""

from typing import TYPE_CHECKING

from gpureg._engines.cpu.memory import Pointer, offset_pointer, prefetch_ahead
from gpureg._engines.cpu.plan import KernelParameters

if TYPE_CHECKING:
    from gpureg._engines.cpu.templates.generated import (
        ALGORITHM,
        LANE_COUNT,
        PARTIAL_SIZE,
        SECOND_PASS,
        STATE_SIZE,
        X_COUNT,
        X_STRIDE,
        append_observation,
        create_state,
        jit,
        load_constants,
        load_partial,
        load_state,
        load_vector,
        load_x,
        merge_and_finalize,
        merge_block,
        merge_shifted,
        prepend_observation,
        start_block,
        store_live_fields,
        store_results,
        store_vectors,
    )


@jit
def compute_prefix_suffix(
    parameters: KernelParameters, merge_schedule: Pointer[int], times: Pointer[float],
    suffix_states: Pointer[float], state_ptr: Pointer[float], start: int, count: int,
    y_start_ptr: Pointer[float], y_pivot_ptr: Pointer[float], y_stride: int,
    x_start_ptr: Pointer[float], x_pivot_ptr: Pointer[float], input_stride: int,
    result_ptr: Pointer[float], result_stride: int, output_stride: int,
    start_times: Pointer[int], prefetch_ptr: Pointer[float], prefetch_stride: int,
    is_warmup: bool, can_defer: bool,
) -> None:  # fmt: skip
    """Compute each window as the merge of a suffix state and a prefix state.

    Windows are processed `block_length` at a time. All of them contain the pivot, which is the last
    value of the first one, and the middle, which is `middle_block_count` blocks up to the pivot:

        | block, scanned backward | remainder | middle ...... pivot | block, scanned forward |

    The backward scan starts from the middle state and gives the suffix states. The forward scan
    gives the prefix states, and ends as the state of one more block, which enters the next middle
    state. A warm-up runs only the forward scan.
    """
    block_length, middle_block_count = parameters.block_length, parameters.middle_block_count
    window_length, decay = parameters.window_length, parameters.decay
    thresholds = parameters.min_periods, parameters.min_r2, parameters.ridge
    center_times = offset_pointer(times, block_length)
    suffix_times = offset_pointer(times, 2 * block_length)
    constants = load_constants(offset_pointer(x_start_ptr, X_COUNT * input_stride), input_stride)
    first_position_count = start + window_length - parameters.left_padding
    block_start, start_indices = 0, load_vector(start_times, 0)
    while block_start < count:
        row = load_vector(y_pivot_ptr, 0), load_x(x_pivot_ptr, input_stride), constants
        prefix_state = suffix_state = create_state(row)
        if is_warmup:
            i = 0
            while i < block_length:
                y_pivot_ptr = offset_pointer(y_pivot_ptr, y_stride)
                x_pivot_ptr = offset_pointer(x_pivot_ptr, X_STRIDE)
                row = load_vector(y_pivot_ptr, 0), load_x(x_pivot_ptr, input_stride), constants
                prefix_state = append_observation(prefix_state, row, times[i], decay)
                prefetch_ahead(y_pivot_ptr)
                i += 1
        else:
            i = block_length + parameters.remainder
            if middle_block_count > 0:
                length = middle_block_count * block_length
                middle_state = load_state(state_ptr, LANE_COUNT)
                center = times[0] + (length - 1) * 0.5
                suffix_state = merge_shifted(suffix_state, middle_state, -length, center, length)
            while i > 0:
                i -= 1
                y_ptr = offset_pointer(y_start_ptr, (block_start + i) * y_stride)
                x_ptr = offset_pointer(x_start_ptr, (block_start + i) * X_STRIDE)
                row = load_vector(y_ptr, 0), load_x(x_ptr, input_stride), constants
                suffix_state = prepend_observation(suffix_state, row, suffix_times[i], decay)
                suffix_ptr = offset_pointer(suffix_states, i * PARTIAL_SIZE)
                store_live_fields(suffix_ptr, LANE_COUNT, suffix_state)
                prefetch_ahead(y_ptr)
            stop = block_length if block_length < count - block_start else count - block_start
            while i < stop:
                suffix_ptr = offset_pointer(suffix_states, i * PARTIAL_SIZE)
                suffix_state = load_partial(suffix_ptr, LANE_COUNT)
                position_count = first_position_count + block_start + i
                window = center_times[i], window_length, start_indices, position_count
                # Loading the row again is faster than keeping it in registers.
                row = load_vector(y_pivot_ptr, 0), load_x(x_pivot_ptr, input_stride), constants
                results = merge_and_finalize(suffix_state, prefix_state, row, window, thresholds)
                store_results(result_ptr, output_stride, results)
                y_pivot_ptr = offset_pointer(y_pivot_ptr, y_stride)
                x_pivot_ptr = offset_pointer(x_pivot_ptr, X_STRIDE)
                row = load_vector(y_pivot_ptr, 0), load_x(x_pivot_ptr, input_stride), constants
                prefix_state = append_observation(prefix_state, row, times[i], decay)
                result_ptr = offset_pointer(result_ptr, result_stride)
                prefetch_ptr = offset_pointer(prefetch_ptr, prefetch_stride)
                prefetch_ahead(prefetch_ptr)
                i += 1
        block_index = (start + block_start) // block_length + middle_block_count
        if parameters.merge_count < 0:  # The only window's middle state grows block by block.
            middle_state, center = prefix_state, times[0] + (block_length - 1) * 0.5
            if block_index > 0:
                left_state, offset = load_state(state_ptr, LANE_COUNT), block_index * block_length
                middle_state = merge_shifted(left_state, prefix_state, offset, center, block_length)
            store_vectors(state_ptr, LANE_COUNT, middle_state)
        elif middle_block_count > 0:
            # Each merge reads its left state from a ring buffer, which delays it by the number of
            # blocks in its right state. The buffers' initial content never reaches a result.
            middle_state, ring_start, merge = prefix_state, 1, 0
            while merge < parameters.merge_count:
                left_count, right_count = merge_schedule[2 * merge], merge_schedule[2 * merge + 1]
                ring_index = ring_start + block_index % right_count
                ring_ptr = offset_pointer(state_ptr, ring_index * STATE_SIZE)
                left_state = load_state(ring_ptr, LANE_COUNT)
                store_vectors(ring_ptr, LANE_COUNT, middle_state)
                right_state = prefix_state if right_count == 1 else middle_state
                length = right_count * block_length
                center, offset = times[0] + (length - 1) * 0.5, left_count * block_length
                middle_state = merge_shifted(left_state, right_state, offset, center, length)
                ring_start, merge = ring_start + right_count, merge + 1
            store_vectors(state_ptr, LANE_COUNT, middle_state)
        block_start += block_length


@jit
def compute_direct(
    parameters: KernelParameters, tap_indices: Pointer[int], taps: Pointer[float],
    suffix_states: Pointer[float], state_ptr: Pointer[float], start: int, count: int,
    y_start_ptr: Pointer[float], y_pivot_ptr: Pointer[float], y_stride: int,
    x_start_ptr: Pointer[float], x_pivot_ptr: Pointer[float], input_stride: int,
    result_ptr: Pointer[float], result_stride: int, output_stride: int,
    start_times: Pointer[int], prefetch_ptr: Pointer[float], prefetch_stride: int,
    is_warmup: bool, can_defer: bool,
) -> None:  # fmt: skip
    """Accumulate each window separately, in the order of `tap_indices`.

    `taps` has the time and the weight of each tap.
    """
    window_length, thresholds = (
        parameters.window_length,
        (parameters.min_periods, parameters.min_r2, parameters.ridge),
    )
    window_index, start_indices = 0, load_vector(start_times, 0)
    while window_index < count:
        index = window_index + tap_indices[0]
        y = load_vector(offset_pointer(y_start_ptr, index * y_stride), 0)
        x = load_x(offset_pointer(x_start_ptr, index * X_STRIDE), input_stride)
        total_state = block_state = create_state(y, x)
        tap = 0
        while tap < window_length:
            if tap > 0:
                total_state = merge_block(total_state, block_state)
                block_state = start_block(total_state)
            stop = tap + parameters.block_length
            stop = stop if stop < window_length else window_length
            while tap < stop:
                index = window_index + tap_indices[tap]
                y_ptr = offset_pointer(y_start_ptr, index * y_stride)
                x_ptr = offset_pointer(x_start_ptr, index * X_STRIDE)
                time, weight = taps[2 * tap], taps[2 * tap + 1]
                y, x = load_vector(y_ptr, 0), load_x(x_ptr, input_stride)
                block_state = append_observation(block_state, y, x, time, weight)
                tap += 1
        index = window_index + window_length - 1
        y_ptr = offset_pointer(y_start_ptr, index * y_stride)
        y = load_vector(y_ptr, 0)
        x = load_x(offset_pointer(x_start_ptr, index * X_STRIDE), input_stride)
        center = (window_length - 1) * 0.5 - tap_indices[0]
        position_count = start + window_index + window_length - parameters.left_padding
        window = center, window_length, start_indices, position_count
        store_results(
            offset_pointer(result_ptr, window_index * result_stride),
            output_stride,
            merge_and_finalize(total_state, block_state, y, x, window, thresholds),
        )
        prefetch_ahead(y_ptr)
        window_index += 1


@jit
def compute_scan(
    parameters: KernelParameters, int_table: Pointer[int], float_table: Pointer[float],
    suffix_states: Pointer[float], state_ptr: Pointer[float], start: int, count: int,
    y_start_ptr: Pointer[float], y_pivot_ptr: Pointer[float], y_stride: int,
    x_start_ptr: Pointer[float], x_pivot_ptr: Pointer[float], input_stride: int,
    result_ptr: Pointer[float], result_stride: int, output_stride: int,
    start_times: Pointer[int], prefetch_ptr: Pointer[float], prefetch_stride: int,
    is_warmup: bool, can_defer: bool,
) -> None:  # fmt: skip
    """Compute each unbounded window from the state of all earlier blocks and its own block's."""
    thresholds, decay = (
        (parameters.min_periods, parameters.min_r2, parameters.ridge),
        parameters.decay,
    )
    total_state = load_state(state_ptr, LANE_COUNT)
    if (start == 0) & (parameters.scan_pass < SECOND_PASS):  # That pass is given its first state.
        total_state = create_state(load_vector(y_pivot_ptr, 0), load_x(x_start_ptr, input_stride))
    time, start_indices = start, load_vector(start_times, 0)
    while time < start + count:
        block_state = start_block(total_state)
        stop = time + parameters.block_length
        stop = stop if stop < start + count else start + count
        while time < stop:
            row = load_vector(y_pivot_ptr, 0), load_x(x_start_ptr, input_stride)
            block_state = append_observation(block_state, row, time, decay)
            window = time, 1, start_indices, time + 1
            results = merge_and_finalize(total_state, block_state, row, window, thresholds)
            store_results(result_ptr, output_stride, results)
            prefetch_ptr = offset_pointer(prefetch_ptr, prefetch_stride)
            prefetch_ahead(prefetch_ptr)
            y_pivot_ptr = offset_pointer(y_pivot_ptr, y_stride)
            x_start_ptr = offset_pointer(x_start_ptr, X_STRIDE)
            result_ptr, time = offset_pointer(result_ptr, result_stride), time + 1
        total_state = merge_block(total_state, block_state)
    store_vectors(state_ptr, LANE_COUNT, total_state)


compute_windows = {
    "prefix_suffix": compute_prefix_suffix,
    "direct": compute_direct,
    "scan": compute_scan,
}[ALGORITHM]
