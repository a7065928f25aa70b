"""Build a thread's state from its rows, and merge the states of several threads."""

from collections.abc import Sequence
from functools import reduce
from operator import and_
from types import SimpleNamespace
from typing import cast

from gpureg._codegen.trace import Symbol
from gpureg._engines.cuda.expansion import template
from gpureg._engines.cuda.templates.memory import Cursor
from gpureg._engines.cuda.templates.thread import Thread
from gpureg._engines.cuda.tracing import Index, Integer
from gpureg._math.accumulators.base import State
from gpureg._math.model import Observation
from gpureg._math.values import FormulaNamespace, Value


def append_rows(
    thread: Thread,
    xp: FormulaNamespace,
    state: State,
    rows: Sequence[Observation],
    first_time: Value,
) -> State:
    """Append consecutive observations to `state`."""
    for index, row in enumerate(rows):
        state = thread.accumulator.append_observation(
            xp, state, row, first_time + index, thread.arguments.decay
        )
    return state


def _assume_finite(xp: FormulaNamespace, values: Sequence[Value]) -> FormulaNamespace:
    """A namespace in which the tests of `values` for being missing are compile-time constants."""
    identities = set(map(id, values))
    return SimpleNamespace(
        isfinite=lambda value: id(value) in identities or xp.isfinite(value),
        where=xp.where,
        sqrt=xp.sqrt,
        zeros_like=xp.zeros_like,
    )


@template
def accumulate_rows(thread: Thread, rows: Sequence[Observation]) -> State:
    """Return the state of `rows`, at times from 0.

    Without missing values, a decay's weights are uniform, so the host does their divisions.
    """
    xp, empty_state = thread.xp, thread.accumulator.create_state(thread.xp, rows[0])
    if thread.accumulator.model.has_decay:
        values = [cast(Symbol, value) for row in rows for value in row]
        state = append_rows(thread, _assume_finite(xp, values), empty_state, rows, 0)
        if xp.apply("not {}", reduce(and_, map(xp.isfinite, values))):
            state = append_rows(thread, xp, empty_state, rows, 0)
    else:
        state = append_rows(thread, xp, empty_state, rows, 0)
    return state


def merge_range(thread: Thread, left: State, right: State, time: Index, size: Index) -> State:
    """Merge `left` with the `size` positions of `right`, which start at its `time`."""
    length = thread.to_real(size)
    extent = (thread.to_real(time), (length - 1) * 0.5, length)
    return thread.accumulator.merge_shifted(thread.xp, left, right, *extent)


@template
def merge_blocks(
    thread: Thread,
    state: State,
    own_state: State,
    first_thread: Index,
    count: Integer,
    max_count: Index,
    time: Index,
    is_active: Symbol | bool = True,
) -> State:
    """Merge into `state` the `own_state` of `count` threads from `first_thread`, at its `time`.

    Every thread must call it, with one `max_count`, but only those that are active get a result.
    Each round of doubling leaves in shared memory the state of twice as many blocks from each
    thread's, and merges one binary digit of `count`.
    """
    xp, block_length = thread.xp, thread.item_count
    states = thread.get_shared_states()
    own_row, sources = states.advance(thread.index), states.advance(first_thread)
    own_row.store(0, own_state)
    xp.sync_threads()
    span: Index = 1
    merged_count = xp.to_integer(0)
    if thread.variant.merge_method == "doubling":
        span, constant_count = xp.to_integer(1), thread.accumulator.constant_field_count
        while span * 4 <= max_count:  # Three more merges at most cost less than another round.
            size = span * block_length
            if ((count & span) > 0) & cast(Symbol, is_active):
                other = sources.advance(merged_count).load(0)
                state = merge_range(thread, state, other, time + merged_count * block_length, size)
                merged_count += span
            # No thread reads a state that reaches past the tile, so any neighbor will do there.
            neighbor = states.advance((thread.index + span).at_most(thread.threads_per_series - 1))
            own_state = merge_range(thread, own_state, neighbor.load(0), size, size)
            xp.sync_threads()
            own_row.skip_fields(constant_count).store(0, own_state[constant_count:])
            xp.sync_threads()
            span += span
    if is_active:
        offset, length = merged_count * block_length, span * block_length
        while offset < count * block_length:
            other = sources.advance(merged_count).load(0)
            state = merge_range(thread, state, other, time + offset, length)
            merged_count, offset = merged_count + span, offset + length
    return state


@template
def scan_states(thread: Thread, states: Cursor) -> State:
    """Return the merge of `states` from 0 to this thread's index. All have one time origin."""
    xp, own_row = thread.xp, states.advance(thread.index)
    xp.sync_threads()
    state: State = own_row.load(0)
    span = xp.to_integer(1)
    while span < thread.threads_per_series:
        if thread.index >= span:
            state = thread.accumulator.merge_shifted(
                xp, own_row.advance(0 - span).load(0), state, 0, 0, 0
            )
        xp.sync_threads()
        span += span
        if span < thread.threads_per_series:
            own_row.store(0, state)
            xp.sync_threads()
    return state
