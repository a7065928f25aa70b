"""Numba intrinsics for pointers, vector loads and stores, and transposes. None checks bounds."""

from collections.abc import Container, Sequence
from itertools import product
from typing import Protocol

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.extending import intrinsic

from gpureg._engines.cpu.vectors import (
    INT32,
    Intrinsic,
    Overload,
    VectorType,
    emit_broadcast,
    emit_shuffle,
)

CACHE_LINE_BYTES = 64
# How many cache lines ahead to prefetch, in general and in a transpose.
PREFETCH_DISTANCE, TRANSPOSE_PREFETCH_DISTANCE = 2, 4


class Pointer[Element](Protocol):
    """Numba's `CPointer`, as a kernel template sees it."""

    def __getitem__(self, index: int) -> Element: ...

    def __setitem__(self, index: int, value: Element) -> None: ...


@intrinsic
def get_pointer(_: object, array: types.Type) -> Overload:
    """Return the address of the first element of `array`, or a null pointer if it is None."""
    if array == types.none:
        pointer_type = types.CPointer(types.float64)
        return pointer_type(array), lambda context, *_: context.get_constant_null(pointer_type)

    def emit_pointer(
        context: BaseContext, builder: ir.IRBuilder, _: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        return context.make_array(array)(context, builder, args[0]).data

    return types.CPointer(array.dtype)(array), emit_pointer


@intrinsic
def offset_pointer(_: object, pointer: types.CPointer, offset: types.Integer) -> Overload:
    """Return `pointer` plus `offset` elements."""
    return pointer(pointer, types.intp), lambda _, builder, __, args: builder.gep(args[0], args[1:])


def create_aligner(element_type: types.Type) -> Intrinsic:
    """Return `align(pointer)`, which rounds up to a cache line and casts to `element_type`."""
    result_type = types.CPointer(element_type)

    def emit_alignment(
        context: BaseContext, builder: ir.IRBuilder, _: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        address = builder.ptrtoint(args[0], cgutils.intp_t)
        padding = builder.and_(builder.neg(address), address.type(CACHE_LINE_BYTES - 1))
        aligned = builder.gep(builder.bitcast(args[0], cgutils.voidptr_t), [padding])
        return builder.bitcast(aligned, context.get_value_type(result_type))

    @intrinsic
    def align_pointer(_: object, pointer: types.CPointer) -> Overload:
        return result_type(pointer), emit_alignment

    return align_pointer


def emit_prefetch(
    builder: ir.IRBuilder, pointer: ir.Value, distance: int = PREFETCH_DISTANCE
) -> None:
    function_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, INT32, INT32, INT32])
    function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
    byte_pointer = builder.bitcast(pointer, cgutils.voidptr_t)
    target = builder.gep(byte_pointer, [INT32(distance * CACHE_LINE_BYTES)])
    for_reading, all_cache_levels, data_cache = INT32(0), INT32(3), INT32(1)
    builder.call(function, [target, for_reading, all_cache_levels, data_cache])


@intrinsic
def prefetch_ahead(_: object, pointer: types.CPointer) -> Overload:
    """Prefetch the memory `PREFETCH_DISTANCE` cache lines after `pointer`, which may be invalid."""
    return types.void(pointer), lambda _, builder, __, args: emit_prefetch(builder, args[0])


def emit_vector_pointer(
    builder: ir.IRBuilder, pointer: ir.Value, offset: ir.Value, lane_count: int
) -> ir.Value:
    llvm_type = ir.VectorType(pointer.type.pointee, lane_count)
    return builder.bitcast(builder.gep(pointer, [offset]), llvm_type.as_pointer())


def emit_conversion(builder: ir.IRBuilder, vector: ir.Value, llvm_type: ir.VectorType) -> ir.Value:
    if vector.type == llvm_type:
        return vector
    if isinstance(vector.type.element, ir.IntType):
        return builder.sitofp(vector, llvm_type)
    convert = builder.fpext if llvm_type.element == ir.DoubleType() else builder.fptrunc
    return convert(vector, llvm_type)


def _emit_loads(
    builder: ir.IRBuilder,
    pointer: ir.Value,
    stride: ir.Value,
    llvm_type: ir.VectorType,
    vector_count: int,
    broadcasts: bool,
) -> list[ir.Value]:
    vectors = []
    for index in range(vector_count):
        offset = builder.mul(stride, stride.type(index))
        if broadcasts:
            scalar = builder.load(builder.gep(pointer, [offset]))
            vector = emit_broadcast(builder, scalar, llvm_type.count)
        else:
            source = emit_vector_pointer(builder, pointer, offset, llvm_type.count)
            vector = builder.load(source, align=1)
        vectors.append(emit_conversion(builder, vector, llvm_type))
    return vectors


def create_loader(
    vector_type: VectorType, vector_count: int, skipped_count: int = 0, broadcasts: bool = False
) -> Intrinsic:
    """Return `load(pointer, stride)`, which gives a tuple of `vector_count` vectors.

    They are `stride` elements apart in memory, and are converted to `vector_type`. The first
    `skipped_count` are not in memory, and are undefined. If `broadcasts` is set, memory has one
    scalar for each vector.
    """
    result_type = types.UniTuple(vector_type, vector_count)

    def emit_loads(
        context: BaseContext, builder: ir.IRBuilder, _: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        llvm_type, (pointer, stride) = context.get_value_type(vector_type), args
        vectors = [llvm_type(ir.Undefined)] * skipped_count
        vectors += _emit_loads(
            builder, pointer, stride, llvm_type, vector_count - skipped_count, broadcasts
        )
        return context.make_tuple(builder, result_type, vectors)

    @intrinsic
    def load_vectors(_: object, pointer: types.CPointer, stride: types.Integer) -> Overload:
        return result_type(pointer, types.intp), emit_loads

    return load_vectors


def create_row_loader(
    vector_type: VectorType, x_count: int, x_stride: int, broadcasts: bool
) -> Intrinsic:
    """Return `load((y_ptr, y_stride, x_ptr, input_stride), row)`, which gives y and each x.

    The strides are as in `templates/algorithms.py`. `broadcasts` applies to x.
    """
    result_type = types.UniTuple(vector_type, 1 + x_count)

    def emit_row(
        context: BaseContext, builder: ir.IRBuilder, _: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        llvm_type, row = context.get_value_type(vector_type), args[1]
        y, y_stride, x, input_stride = cgutils.unpack_tuple(builder, args[0])
        y = builder.gep(y, [builder.mul(row, y_stride)])
        x = builder.gep(x, [builder.mul(row, row.type(x_stride))])
        vectors = _emit_loads(builder, y, input_stride, llvm_type, 1, broadcasts=False)
        vectors += _emit_loads(builder, x, input_stride, llvm_type, x_count, broadcasts)
        return context.make_tuple(builder, result_type, vectors)

    @intrinsic
    def load_row(_: object, rows: types.BaseTuple, row: types.Integer) -> Overload:
        return result_type(rows, types.intp), emit_row

    return load_row


def create_storer(
    vector_type: VectorType,
    skipped_count: int = 0,
    prefetches: bool = False,
    unread_indices: Container[int] = (),
) -> Intrinsic:
    """Return `store(pointer, stride, vectors)`, the inverse of a function from `create_loader`.

    The vectors at `unread_indices` keep their space in memory, but are not written. If `prefetches`
    is set, the memory after each stored vector is prefetched.
    """

    def emit_stores(
        _: BaseContext, builder: ir.IRBuilder, __: Signature, args: Sequence[ir.Value]
    ) -> None:
        pointer, stride, vectors = args
        for index, vector in enumerate(cgutils.unpack_tuple(builder, vectors)[skipped_count:]):
            if skipped_count + index in unread_indices:
                continue
            offset = builder.mul(stride, stride.type(index))
            target = emit_vector_pointer(builder, pointer, offset, vector_type.lane_count)
            builder.store(emit_conversion(builder, vector, target.type.pointee), target, align=1)
            if prefetches:
                emit_prefetch(builder, target)

    @intrinsic
    def store_vectors(
        _: object, pointer: types.CPointer, stride: types.Integer, vectors: types.UniTuple
    ) -> Overload:
        return types.void(pointer, types.intp, vectors), emit_stores

    return store_vectors


def create_filler(lane_count: int) -> Intrinsic:
    """Return `fill(pointer, value)`, which writes `value` to `lane_count` consecutive elements."""

    def emit_fill(
        _: BaseContext, builder: ir.IRBuilder, __: Signature, args: Sequence[ir.Value]
    ) -> None:
        pointer, value = args
        target = emit_vector_pointer(builder, pointer, INT32(0), lane_count)
        builder.store(emit_broadcast(builder, value, lane_count), target, align=1)

    @intrinsic
    def fill_lanes(_: object, pointer: types.CPointer, value: types.Float) -> Overload:
        return types.void(pointer, pointer.dtype), emit_fill

    return fill_lanes


def _emit_square_transpose(
    builder: ir.IRBuilder, sources: list[ir.Value], targets: list[ir.Value]
) -> None:
    """Transpose a square matrix of vectors, by swapping blocks of doubling size across it.

    The largest blocks are swapped by loading half vectors, which is faster than a shuffle.
    """
    size, half, bit = len(sources), len(sources) // 2, 1

    def load_half(row: int, index: int) -> ir.Value:
        elements = builder.bitcast(sources[row], sources[row].type.pointee.element.as_pointer())
        pointer = emit_vector_pointer(builder, elements, INT32(index * half), half)
        return builder.load(pointer, align=1)

    rows = [
        emit_shuffle(
            builder,
            load_half(i % half, i // half),
            load_half(i % half + half, i // half),
            [*range(size)],
        )
        for i in range(size)
    ]
    while bit < half:
        low_lanes = [size + j - bit if j & bit else j for j in range(size)]
        high_lanes = [size + j if j & bit else j + bit for j in range(size)]
        rows = [
            emit_shuffle(
                builder, rows[i & ~bit], rows[i | bit], high_lanes if i & bit else low_lanes
            )
            for i in range(size)
        ]
        bit *= 2
    for row, target in zip(rows, targets, strict=True):
        builder.store(row, target, align=1)


def create_transposer(lane_count: int) -> Intrinsic:
    """Return `copy(is_load, array, offsets, tile, row_count)`, which copies to `tile` or from it.

    In `array`, the values of each lane are contiguous and start at `offsets[lane]`. In `tile`, the
    lanes of each row are contiguous. `row_count` must be at least `lane_count`.
    """
    intp = cgutils.intp_t

    def emit_rows(
        builder: ir.IRBuilder,
        lane_pointers: list[ir.Value],
        tile: ir.Value,
        first_row: ir.Value,
        is_load: bool,
    ) -> None:
        """Copy `lane_count` rows from `first_row`, in squares that fit AVX2's registers."""
        side = 4 if tile.type.pointee == ir.DoubleType() else min(lane_count, 8)
        lane_pointers = [builder.gep(pointer, [first_row]) for pointer in lane_pointers]
        tile = builder.gep(tile, [builder.mul(first_row, intp(lane_count))])
        for lane, row in product(range(0, lane_count, side), repeat=2):
            in_array = [
                emit_vector_pointer(builder, pointer, intp(row), side)
                for pointer in lane_pointers[lane : lane + side]
            ]
            in_tile = [
                emit_vector_pointer(builder, tile, intp((row + i) * lane_count + lane), side)
                for i in range(side)
            ]
            sources, targets = (in_array, in_tile) if is_load else (in_tile, in_array)
            _emit_square_transpose(builder, sources, targets)
        for pointer in lane_pointers:
            emit_prefetch(builder, pointer, TRANSPOSE_PREFETCH_DISTANCE)

    def emit_copy(
        _: BaseContext, builder: ir.IRBuilder, __: Signature, args: Sequence[ir.Value]
    ) -> None:
        is_load, array, offset_table, tile, row_count = args
        offsets = [builder.load(builder.gep(offset_table, [intp(i)])) for i in range(lane_count)]
        lane_pointers = [builder.gep(array, [offset]) for offset in offsets]
        max_row = builder.sub(row_count, intp(lane_count))
        with builder.if_else(is_load) as branches:
            for branch, is_load_branch in zip(branches, (True, False), strict=True):
                loop = cgutils.for_range_slice(builder, intp(0), row_count, intp(lane_count))
                with branch, loop as (row, _):
                    # The last iteration may overlap the previous one.
                    row = builder.select(builder.icmp_signed("<", row, max_row), row, max_row)
                    emit_rows(builder, lane_pointers, tile, row, is_load_branch)

    @intrinsic
    def copy_transposed(
        _: object,
        is_load: types.Boolean,
        array: types.CPointer,
        offsets: types.CPointer,
        tile: types.CPointer,
        row_count: types.Integer,
    ) -> Overload:
        return types.void(types.boolean, array, offsets, tile, types.intp), emit_copy

    return copy_transposed
