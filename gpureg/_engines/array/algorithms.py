"""The window algorithms for any statistic, on whole arrays of states."""

from collections.abc import Iterator
from math import prod

from gpureg._engines.array.inputs import JobInputs, States, slice_states
from gpureg._engines.interface import BLOCK_LENGTH
from gpureg._lib.typing import Array
from gpureg._math.values import Value


def _create_unit_states(inputs: JobInputs, observations: list[Array], times: Value) -> States:
    """Return a state for each single observation."""
    xp, accumulator = inputs.xp, inputs.job.accumulator
    empty = accumulator.create_state(xp, observations)
    return accumulator.append_observation(xp, empty, observations, times, inputs.decay)


def compute_by_doubling(inputs: JobInputs, max_range_length: int) -> list[Array]:
    """Return the outputs of a prefix-suffix job, by merging ranges of doubling length.

    A window longer than `max_range_length` is a sequential merge of ranges of that length.
    """
    xp, accumulator, window_length = inputs.xp, inputs.job.accumulator, inputs.job.window_length

    def merge_states(left: States, right: States, left_length: int, right_length: int) -> States:
        right_center = (right_length - 1) / 2
        return accumulator.merge_shifted(xp, left, right, left_length, right_center, right_length)

    def accumulate_range(start: int, length: int) -> States:
        """Return the state of `length` positions from position `start` of every window."""
        observations = inputs.read_range(start, start + inputs.window_count + length - 1)
        unit_states = _create_unit_states(inputs, observations, 0)
        return inputs.merge_ranges(merge_states, unit_states, length)

    states = accumulate_range(0, min(window_length, max_range_length))
    for start in range(max_range_length, window_length, max_range_length):
        length = min(window_length - start, max_range_length)
        states = merge_states(states, accumulate_range(start, length), start, length)
    return inputs.finalize_windows(states, 0, inputs.window_count, (window_length - 1) / 2)


def compute_direct(inputs: JobInputs) -> list[Array]:
    """Return the outputs of a direct job, by appending one tap to all windows at a time."""
    xp, accumulator, window_length = inputs.xp, inputs.job.accumulator, inputs.job.window_length
    host_indices, host_weights = inputs.job.compute_taps()
    indices, weights = inputs.convert_indices(host_indices), inputs.create_constant(host_weights)
    reference_index, state_size = int(host_indices[0]), accumulator.state_size

    def append_tap(block: States, tap: int) -> States:
        observations, time = inputs.read_tap(indices[tap]), indices[tap] - reference_index
        return accumulator.append_observation(xp, block, observations, time, weights[tap])

    def accumulate_block(fields: States, block_index: int) -> States:
        """Advance by one block. `fields` are those of the total and then those of the block."""
        total, block = fields[:state_size], fields[state_size:]
        block = inputs.run_loop(append_tap, block, block_index * BLOCK_LENGTH, BLOCK_LENGTH)
        total = accumulator.merge_block(xp, total, block, False)
        return [*total, *accumulator.start_block(xp, total)]

    references = inputs.read_range(reference_index, reference_index + inputs.window_count)
    empty = accumulator.create_state(xp, references)
    full_block_count = (window_length - 1) // BLOCK_LENGTH
    fields = inputs.run_loop(accumulate_block, [*empty, *empty], 0, full_block_count)
    last_start = full_block_count * BLOCK_LENGTH
    block = inputs.run_loop(append_tap, fields[state_size:], last_start, window_length - last_start)
    total = accumulator.merge_block(xp, fields[:state_size], block, True)
    center_time = (window_length - 1) / 2 - reference_index
    return inputs.finalize_windows(total, 0, inputs.window_count, center_time)


def compute_scan(inputs: JobInputs, max_size: int) -> Iterator[list[Array]]:
    """Yield the outputs of a scan job, for consecutive ranges of time of `max_size` values."""
    xp, accumulator = inputs.xp, inputs.job.accumulator
    range_length = max(1, max_size // prod(inputs.arrays[0].shape[:-1]))
    total = accumulator.create_state(xp, inputs.read_range(0, 1))

    def append_observation(states: States, observation: list[Array], time: Value) -> States:
        return accumulator.append_observation(xp, states, observation, time, inputs.decay)

    def merge_states(left: States, right: States) -> States:
        return accumulator.merge_shifted(xp, left, right, 0, 0, 0)

    for start in range(0, inputs.window_count, range_length):
        stop = min(start + range_length, inputs.window_count)
        times = inputs.create_times(start, stop)
        if accumulator.is_mergeable:
            states = _create_unit_states(inputs, inputs.read_range(start, stop), times)
            states = inputs.scan_in_parallel(merge_states, states)
            states = merge_states(total, states) if start else states
        else:
            states = inputs.scan_sequentially(append_observation, total, start, stop)
        total = slice_states(states, -1, None)
        yield inputs.finalize_windows(states, start, stop, times)
