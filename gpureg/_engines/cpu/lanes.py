"""Numba intrinsics that access one element of an array for each SIMD lane. None checks bounds.

The arrays have the axes (series, rows) and any strides. `Lanes` gives each lane's series, and then
each lane's first row; the argument `row` counts from there. An array with one series is broadcast.
"""

from collections.abc import Sequence

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.extending import intrinsic

from gpureg._engines.cpu.memory import emit_conversion, emit_prefetch, emit_vector_pointer
from gpureg._engines.cpu.vectors import INT32, Intrinsic, Overload, VectorType

type Lanes = tuple[int, ...]

INT64, FLOAT64 = ir.IntType(64), ir.DoubleType()


def _emit_lane_pointers(
    context: BaseContext,
    builder: ir.IRBuilder,
    array_type: types.Array,
    array_value: ir.Value,
    lanes: ir.Value,
    row: ir.Value,
    *,
    output_index: int = 0,
) -> list[ir.Value]:
    """Return the address of each lane's element. `output_index` is along a third, leading axis."""
    intp, array = cgutils.intp_t, context.make_array(array_type)(context, builder, array_value)
    *output_strides, series_stride, row_stride = cgutils.unpack_tuple(builder, array.strides)
    series_count = cgutils.unpack_tuple(builder, array.shape)[-2]
    is_broadcast = builder.icmp_signed("==", series_count, intp(1))
    series_stride = builder.select(is_broadcast, intp(0), series_stride)
    data = builder.bitcast(array.data, cgutils.voidptr_t)
    for stride in output_strides:
        data = builder.gep(data, [builder.mul(stride, intp(output_index))])
    indices, row_offset = cgutils.unpack_tuple(builder, lanes), builder.mul(row, row_stride)
    lane_count, pointers = len(indices) // 2, []
    for series, first_row in zip(indices[:lane_count], indices[lane_count:], strict=True):
        offset = builder.add(builder.mul(series, series_stride), builder.mul(first_row, row_stride))
        pointer = builder.gep(builder.gep(data, [offset]), [row_offset])
        pointers.append(builder.bitcast(pointer, array.data.type))
    return pointers


def _emit_gather(builder: ir.IRBuilder, pointers: Sequence[ir.Value]) -> ir.Value:
    vector = ir.VectorType(pointers[0].type.pointee, len(pointers))(ir.Undefined)
    for lane, pointer in enumerate(pointers):
        vector = builder.insert_element(vector, builder.load(pointer, align=1), INT32(lane))
    return vector


def create_lanes_loader(lane_count: int, shares_rows: bool) -> Intrinsic:
    """Return `load(pointer, series_count)`, which reads `Lanes` from memory.

    If `shares_rows`, only the first lane's two values are read. The other lanes have the same first
    row and the next series, or repeat the last of `series_count` series.
    """
    result_type = types.UniTuple(types.intp, 2 * lane_count)

    def emit_loads(
        context: BaseContext, builder: ir.IRBuilder, _: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        pointer, series_count = args
        values = [builder.load(builder.gep(pointer, [INT32(i)])) for i in range(2 * lane_count)]
        for lane in range(1, lane_count if shares_rows else 0):
            series = builder.add(values[0], series_count.type(lane))
            exists = builder.icmp_signed("<", series, series_count)
            values[lane] = builder.select(exists, series, values[lane - 1])
            values[lane_count + lane] = values[lane_count]
        return context.make_tuple(builder, result_type, values)

    @intrinsic
    def load_lanes(_: object, pointer: types.CPointer, series_count: types.Integer) -> Overload:
        return result_type(pointer, types.intp), emit_loads

    return load_lanes


def create_gatherer(vector_type: VectorType) -> Intrinsic:
    """Return `gather(arrays, lanes, row)`, which gives a vector for each of the tuple `arrays`."""

    def emit_gathers(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        llvm_type, array_type = context.get_value_type(vector_type), signature.args[0].dtype
        vectors = []
        for array in cgutils.unpack_tuple(builder, args[0]):
            pointers = _emit_lane_pointers(context, builder, array_type, array, *args[1:])
            vectors.append(emit_conversion(builder, _emit_gather(builder, pointers), llvm_type))
            emit_prefetch(builder, pointers[-1])  # If time-major, a later lane group reads this.
        return context.make_tuple(builder, signature.return_type, vectors)

    @intrinsic
    def gather_lanes(
        _: object, arrays: types.UniTuple, lanes: types.UniTuple, row: types.Integer
    ) -> Overload:
        return types.UniTuple(vector_type, len(arrays))(arrays, lanes, types.intp), emit_gathers

    return gather_lanes


def create_time_gatherer(vector_type: VectorType, shares_rows: bool) -> Intrinsic:
    """Return `gather(times, lanes, row)`, which gives the bits of 64-bit timestamps as a vector.

    If `shares_rows`, all lanes get the first lane's timestamp.
    """

    def emit_times(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        pointers = _emit_lane_pointers(context, builder, signature.args[0], *args)
        times = _emit_gather(builder, pointers[:1] * len(pointers) if shares_rows else pointers)
        return builder.bitcast(times, context.get_value_type(vector_type))

    @intrinsic
    def gather_times(
        _: object, times: types.Array, lanes: types.UniTuple, row: types.Integer
    ) -> Overload:
        return vector_type(times, lanes, types.intp), emit_times

    return gather_times


def create_stack_gatherer(vector_type: VectorType, vector_count: int) -> Intrinsic:
    """Return `gather(array, lanes, row)`, the inverse of `scatter_lanes` for a float64 array."""
    result_type = types.UniTuple(vector_type, vector_count)

    def emit_gathers(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        vectors = [
            _emit_gather(
                builder,
                _emit_lane_pointers(context, builder, signature.args[0], *args, output_index=i),
            )
            for i in range(vector_count)
        ]
        return context.make_tuple(builder, result_type, vectors)

    @intrinsic
    def gather_stack(
        _: object, array: types.Array, lanes: types.UniTuple, row: types.Integer
    ) -> Overload:
        return result_type(array, lanes, types.intp), emit_gathers

    return gather_stack


def create_state_gatherer(
    vector_type: VectorType, field_count: int, shares_rows: bool
) -> Intrinsic:
    """Return `gather(pointer, offsets, offset_stride, stride)`, which loads a state for each lane.

    A lane's first field is at `pointer[offsets[lane * offset_stride]]`, and its fields are `stride`
    elements apart. If `shares_rows`, the lanes are adjacent, and only the first offset is read.
    """
    result_type = types.UniTuple(vector_type, field_count)

    def emit_gathers(
        context: BaseContext, builder: ir.IRBuilder, _: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        pointer, offsets, offset_stride, stride = args
        firsts = [
            builder.gep(
                pointer,
                [builder.load(builder.gep(offsets, [builder.mul(offset_stride, INT64(lane))]))],
            )
            for lane in range(vector_type.lane_count)
        ]
        vectors = []
        for field in range(field_count):
            offset = builder.mul(stride, stride.type(field))
            if shares_rows:
                source = emit_vector_pointer(builder, firsts[0], offset, len(firsts))
                vectors.append(builder.load(source, align=1))
            else:
                vectors.append(_emit_gather(builder, [builder.gep(p, [offset]) for p in firsts]))
        return context.make_tuple(builder, result_type, vectors)

    @intrinsic
    def gather_state(
        _: object,
        pointer: types.CPointer,
        offsets: types.CPointer,
        offset_stride: types.Integer,
        stride: types.Integer,
    ) -> Overload:
        return result_type(pointer, offsets, types.intp, types.intp), emit_gathers

    return gather_state


@intrinsic
def store_first_lane(
    _: object, pointer: types.CPointer, stride: types.Integer, vectors: types.UniTuple
) -> Overload:
    """Store the first lane of each of `vectors` `stride` elements apart."""

    def emit_stores(
        _: BaseContext, builder: ir.IRBuilder, __: Signature, args: Sequence[ir.Value]
    ) -> None:
        for index, vector in enumerate(cgutils.unpack_tuple(builder, args[2])):
            value = builder.extract_element(vector, INT32(0))
            builder.store(value, builder.gep(args[0], [builder.mul(args[1], args[1].type(index))]))

    return types.void(pointer, types.intp, vectors), emit_stores


@intrinsic
def scatter_lanes(
    _: object, out: types.Array, lanes: types.UniTuple, row: types.Integer, vectors: types.UniTuple
) -> Overload:
    """Store `vectors` in `out`, whose axes are (vectors, series, rows)."""

    def emit_stores(
        context: BaseContext, builder: ir.IRBuilder, _: Signature, args: Sequence[ir.Value]
    ) -> None:
        for index, vector in enumerate(cgutils.unpack_tuple(builder, args[3])):
            pointers = _emit_lane_pointers(context, builder, out, *args[:3], output_index=index)
            llvm_type = ir.VectorType(pointers[0].type.pointee, len(pointers))
            vector = emit_conversion(builder, vector, llvm_type)
            for lane, pointer in enumerate(pointers):
                builder.store(builder.extract_element(vector, INT32(lane)), pointer, align=1)
            emit_prefetch(builder, pointers[-1])

    return types.void(out, lanes, types.intp, vectors), emit_stores


def _emit_integer_conversion(builder: ir.IRBuilder, integers: ir.Value) -> ir.Value:
    """Round int64 lanes to float64, for which AVX2 has no instruction.

    Each half of an integer becomes the mantissa of a float with a fixed exponent. Subtracting the
    offsets from the upper half is exact, so the sum of the halves is rounded once.
    """
    lane_count = integers.type.count
    float_type = ir.VectorType(FLOAT64, lane_count)

    def create_integers(value: int) -> ir.Value:
        return integers.type([value] * lane_count)

    lower = builder.and_(integers, create_integers(2**32 - 1))
    lower = builder.or_(lower, create_integers((1023 + 52) << 52))
    upper = builder.lshr(integers, create_integers(32))
    upper = builder.xor(upper, create_integers((1023 + 84) << 52 | 2**31))
    offset = float_type([2.0**84 + 2.0**63 + 2.0**52] * lane_count)
    upper = builder.fsub(builder.bitcast(upper, float_type), offset)
    return builder.fadd(upper, builder.bitcast(lower, float_type))


def create_time_subtractor(timestamp_dtype: str) -> Intrinsic:
    """Return `subtract(later, earlier)` for two vectors that hold the bits of timestamps."""

    def emit_difference(
        _: BaseContext, builder: ir.IRBuilder, __: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        if timestamp_dtype == "float64":
            return builder.fsub(*args)
        integer_type = ir.VectorType(INT64, args[0].type.count)
        difference = builder.sub(*(builder.bitcast(vector, integer_type) for vector in args))
        return _emit_integer_conversion(builder, difference)

    @intrinsic
    def subtract_times(_: object, later: VectorType, earlier: VectorType) -> Overload:
        return later(later, earlier), emit_difference

    return subtract_times
