"""An accumulator's operations as bytecode. Each works in place, on the top of a stack of states."""

from collections.abc import Sequence
from functools import lru_cache
from math import nan
from typing import NamedTuple

import numpy as np

from gpureg._codegen.bytecode import Node, Opcode, Program
from gpureg._codegen.trace import Operand
from gpureg._lib.typing import Array
from gpureg._math.accumulators.base import Accumulator
from gpureg._math.model import Window

# The fields of `Job` that are the first constants, and are set at run time.
JOB_CONSTANTS = ("window_length", "min_periods", "min_r2", "ridge")
# The numbers of rows that one call can add. Their products fuse, which saves loads and stores.
ROW_COUNTS = (8, 4, 2, 1)


class Programs(NamedTuple):
    """The `code` of all programs, and each one's range in it by name."""

    code: Array
    ranges: dict[str, tuple[int, int]]
    constants: tuple[float, ...]
    row_counts: tuple[int, ...]
    state_size: int
    frame_size: int  # The most slots that a program uses.


class _Tracer:
    """Traces the operations of `accumulator`. A stored state has its fields at `stored_indices`."""

    def __init__(self, accumulator: Accumulator) -> None:
        self.accumulator, self.model = accumulator, accumulator.model
        self.stored_indices: Sequence[int] = range(accumulator.state_size)
        self.constants, self.frame_size = [nan] * len(JOB_CONSTANTS), 0

    def create_program(self, state_count: int = 1) -> tuple[Program, list[list[Operand]]]:
        """Return an empty program, and the states that it starts with. Other fields are 0."""
        xp = Program(state_count * len(self.stored_indices), self.constants)
        states: list[list[Operand]] = []
        slots = iter(xp.state)
        for _ in range(state_count):
            stored = dict(zip(self.stored_indices, slots, strict=False))
            states.append([stored.get(index, 0.0) for index in range(self.accumulator.state_size)])
        return xp, states

    def compile_update(self, xp: Program, *states: Sequence[Operand]) -> Array:
        """Return the code that stores `states`."""
        code = xp.compile_update([state[i] for state in states for i in self.stored_indices])
        self.frame_size = max(self.frame_size, xp.slot_count)
        return code

    def read_row(self, xp: Program, offset: int = 0) -> list[Node]:
        """Return the observation `offset` positions after the call's time."""
        return [xp.create_leaf(Opcode.INPUT, i, offset) for i in range(self.model.input_count)]

    def compile_creation(self) -> Array:
        xp, _ = self.create_program()
        return self.compile_update(xp, self.accumulator.create_state(xp, self.read_row(xp)))

    def compile_rows(self, row_count: int, is_prepend: bool = False) -> Array:
        (xp, (state,)), accumulator = self.create_program(), self.accumulator
        add_row = accumulator.prepend_observation if is_prepend else accumulator.append_observation
        weight = xp.create_leaf(Opcode.ARGUMENT)
        for offset in range(row_count):
            state = list(add_row(xp, state, self.read_row(xp, offset), 0, weight))
        return self.compile_update(xp, state)

    def compile_merge(self) -> Array:
        xp, (left, right) = self.create_program(2)
        length = xp.create_leaf(Opcode.ARGUMENT)
        return self.compile_update(
            xp, self.accumulator.merge_shifted(xp, left, right, 0, 0, length)
        )

    def compile_block_merge(self, is_last: bool) -> Array:
        xp, (total, block) = self.create_program(2)
        merged = self.accumulator.merge_block(xp, total, block, is_last)
        if is_last:
            return self.compile_update(xp, merged)
        return self.compile_update(xp, merged, self.accumulator.start_block(xp, merged))

    def trace_results(self, xp: Program, state: list[Operand]) -> list[Operand]:
        return self.accumulator.finalize_state(xp, state, _create_window(xp, self.read_row(xp)))

    def compile_results(self) -> Array:
        xp, (state,) = self.create_program()
        code = xp.compile_outputs(self.trace_results(xp, state))
        self.frame_size = max(self.frame_size, xp.slot_count)
        return code


class _SharedDesignTracer(_Tracer):
    """For a `SharedDesignAccumulator`, whose first fields are the reference value of each input.

    Every state is created from the pivot: the row at time 0, which lies in all of a block's
    windows. The regressors' deviations from it are the same for all series, so they are scalars.
    No reference value ever moves, so only the sums that the results read are stored.
    """

    def __init__(self, accumulator: Accumulator) -> None:
        super().__init__(accumulator)
        self.x_indices = range(self.model.input_count - 1)
        xp, (state,) = self.create_program()
        self.stored_indices = sorted({0, *xp.find_read_slots(self.trace_results(xp, state))})

    def read_row(self, xp: Program, offset: int = 0) -> list[Node]:
        start = offset * len(self.x_indices)
        deviations = [xp.create_leaf(Opcode.DEVIATION, start + i, i) for i in self.x_indices]
        return [xp.create_leaf(Opcode.INPUT, 0, offset), *deviations]

    def compile_merge(self) -> Array:
        xp, (left, right) = self.create_program(2)
        return self.compile_update(xp, self.accumulator.merge_aligned(xp, left, right))

    def trace_results(self, xp: Program, state: list[Operand]) -> list[Operand]:
        accumulator = self.accumulator
        pivot = [xp.create_leaf(Opcode.PIVOT_INPUT, i) for i in self.x_indices]
        last_row = [
            xp.create_leaf(Opcode.INPUT, 0, 0),
            *(xp.create_leaf(Opcode.SHARED_INPUT, i) for i in self.x_indices),
            *(xp.create_leaf(Opcode.DESIGN, i) for i in range(accumulator.precomputed_count)),
        ]
        state = [state[0], *pivot, *state[1 + len(pivot) :]]
        return accumulator.finalize_state(xp, state, _create_window(xp, last_row))


def _create_window(xp: Program, last_row: list[Node]) -> Window:
    length, *thresholds = (xp.create_leaf(Opcode.CONSTANT, i) for i in range(len(JOB_CONSTANTS)))
    return Window(last_row, 0, length, length, *thresholds)


@lru_cache(32)
def compile_programs(accumulator: Accumulator, is_direct: bool) -> Programs:
    """Return the programs for the direct algorithm, or else for the other two.

    The fit must be on regressors, since all times are 0. A call's argument is the weight of its
    rows, or the length of the newer state in a merge.
    """
    tracer = (_SharedDesignTracer if accumulator.precomputed_count else _Tracer)(accumulator)
    model, state_size = accumulator.model, len(tracer.stored_indices)
    row_counts = (1,) if is_direct or model.has_centered_sums else ROW_COUNTS
    codes = {
        "copy": np.array([Opcode.COPY_STATE, 0, state_size, 0], np.int32),
        "create": tracer.compile_creation(),
        "finalize": tracer.compile_results(),
        **{f"append{row_count}": tracer.compile_rows(row_count) for row_count in row_counts},
    }
    if model.has_decay and model.window != "expanding":  # Otherwise the order has no effect.
        codes["prepend1"] = tracer.compile_rows(1, is_prepend=True)
    if is_direct:
        codes["merge_block"] = tracer.compile_block_merge(is_last=False)
        codes["merge_last_block"] = tracer.compile_block_merge(is_last=True)
    else:
        codes["merge"] = tracer.compile_merge()

    stops = np.cumsum([len(code) for code in codes.values()]).tolist()
    return Programs(
        code=np.concatenate(list(codes.values())),
        ranges=dict(zip(codes, zip([0, *stops], stops, strict=False), strict=True)),
        constants=tuple(tracer.constants[len(JOB_CONSTANTS) :]),
        row_counts=row_counts,
        state_size=state_size,
        frame_size=tracer.frame_size,
    )
