"""Numba intrinsics that find or read the starts of several windows at once. None checks bounds."""

from collections.abc import Sequence

from llvmlite import ir
from numba import types
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.extending import intrinsic

from gpureg._engines.cpu.lanes import FLOAT64, INT64
from gpureg._engines.cpu.memory import emit_vector_pointer
from gpureg._engines.cpu.vectors import INT32, Intrinsic, Overload, emit_broadcast


def create_start_advancer(lane_count: int, candidate_count: int) -> Intrinsic:
    """Return `advance(times, limits, starts, start)`, for three pointers and an integer.

    For each of `lane_count` limits, it counts the first `candidate_count` times that are below it,
    or for floats not above it, and stores `start` plus that count. It returns the last count.
    """

    def emit_counts(
        _: BaseContext, builder: ir.IRBuilder, __: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        times, limit_pointer, starts, start = args
        limits = builder.load(
            emit_vector_pointer(builder, limit_pointer, INT32(0), lane_count), align=1
        )
        counts = ir.VectorType(INT64, lane_count)(None)
        for index in range(candidate_count):
            time = builder.load(builder.gep(times, [INT32(index)]))
            candidate = emit_broadcast(builder, time, lane_count)
            if time.type == FLOAT64:
                is_before = builder.fcmp_ordered("<=", candidate, limits)
            else:
                is_before = builder.icmp_signed("<", candidate, limits)
            counts = builder.sub(counts, builder.sext(is_before, counts.type))
        target = emit_vector_pointer(builder, starts, INT32(0), lane_count)
        indices = builder.add(counts, emit_broadcast(builder, start, lane_count))
        builder.store(builder.trunc(indices, target.type.pointee), target, align=1)
        return builder.extract_element(counts, INT32(lane_count - 1))

    @intrinsic
    def advance_starts(
        _: object,
        times: types.CPointer,
        limits: types.CPointer,
        starts: types.CPointer,
        start: types.Integer,
    ) -> Overload:
        return types.int64(times, limits, starts, types.int64), emit_counts

    return advance_starts


def create_start_locator(start_count: int, stride: int) -> Intrinsic:
    """Return `locate(starts, lowest, highest, offsets, first_offset)`, for `start_count` starts.

    It returns the number of leading `starts` from `lowest` to `highest`. Their `offsets` become
    `first_offset`, plus `stride` for each row after `lowest`. The other starts count as `highest`.
    """

    def emit_offsets(
        _: BaseContext, builder: ir.IRBuilder, __: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        starts, lowest, highest, offsets, first_offset = args

        def broadcast_index(value: ir.Value) -> ir.Value:
            return emit_broadcast(builder, builder.trunc(value, starts.type.pointee), start_count)

        vector = builder.load(emit_vector_pointer(builder, starts, INT32(0), start_count), align=1)
        distances = builder.sub(vector, broadcast_index(lowest))
        max_distances = broadcast_index(builder.sub(highest, lowest))
        is_outside = builder.icmp_unsigned(">", distances, max_distances)
        distances = builder.select(is_outside, max_distances, distances)
        vector = builder.add(
            builder.mul(distances, broadcast_index(INT64(stride))), broadcast_index(first_offset)
        )
        target = emit_vector_pointer(builder, offsets, INT32(0), start_count)
        builder.store(builder.zext(vector, target.type.pointee), target, align=1)
        bits = builder.zext(builder.bitcast(is_outside, ir.IntType(start_count)), INT64)
        return builder.cttz(builder.or_(bits, INT64(1 << start_count)), ir.IntType(1)(1))

    @intrinsic
    def locate_starts(
        _: object,
        starts: types.CPointer,
        lowest: types.Integer,
        highest: types.Integer,
        offsets: types.CPointer,
        first_offset: types.Integer,
    ) -> Overload:
        return types.int64(starts, types.int64, types.int64, offsets, types.int64), emit_offsets

    return locate_starts
