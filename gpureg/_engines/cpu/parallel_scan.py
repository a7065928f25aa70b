"""A two-pass parallel scan, so that a few long series in unbounded windows fill lanes and cores.

The first pass computes the state of each segment. An exclusive scan of those states gives the state
before each segment, from which the second pass computes the results.
"""

from collections.abc import Sequence

import numpy as np

from gpureg._engines.cpu.plan import Plan
from gpureg._lib.typing import Array
from gpureg._math.merge_schedule import scan_inclusive


def allocate_states(plan: Plan) -> Array:
    """Return an array for a state of each series segment: (lane groups, fields, lanes)."""
    _, lane_group_count = plan.tasks[-1]
    return np.empty(
        (lane_group_count, plan.variant.accumulator.state_size, plan.variant.lane_count)
    )


def scan_segment_states(plan: Plan, states: Array) -> None:
    """Replace each segment's state in `states` with that of all earlier segments of its series."""
    accumulator, parameters = plan.variant.accumulator, plan.parameters
    field_count, used_count = accumulator.state_size, parameters.series_segment_count
    by_lane = states.swapaxes(0, 1).reshape(field_count, -1)
    by_segment = by_lane[:, :used_count].reshape(field_count, -1, parameters.series_count)
    segment_count = by_segment.shape[1]
    start_times = parameters.segment_length * np.arange(segment_count, dtype=float)
    zeros = np.zeros((parameters.series_count, segment_count))
    empty = accumulator.create_state(np, [zeros] * accumulator.model.input_count)

    def shift_times(state: Sequence[Array], offset: Array) -> Sequence[Array]:
        return accumulator.merge_shifted(np, empty, state, offset, 0, 0)

    def merge_states(left: Sequence[Array], right: Sequence[Array]) -> Sequence[Array]:
        return accumulator.merge_shifted(np, left, right, 0, 0, 0)

    with np.errstate(all="ignore"):
        segment_states = shift_times(list(by_segment.swapaxes(1, 2)), start_times)
        inclusive = scan_inclusive(np, merge_states, segment_states)
        pairs = zip(empty, inclusive, strict=True)
        exclusive = [np.c_[empty_field[:, :1], field[:, :-1]] for empty_field, field in pairs]
        by_segment[...] = np.swapaxes(shift_times(exclusive, -start_times), 1, 2)
    by_lane[:, used_count:] = by_lane[:, used_count - 1, None]  # Unused lanes repeat the last one.
    states[...] = by_lane.reshape(field_count, len(states), -1).swapaxes(0, 1)
