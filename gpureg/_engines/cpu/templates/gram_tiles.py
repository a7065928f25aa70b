"""Load tiles of a design's columns, for `gram_products.py` and `gram_residuals.py`.

A column is an address, and a row of the table `formats`. `gram.py` lists their order.
"""

from collections.abc import Sequence
from math import inf
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.extending import intrinsic

from gpureg._engines.cpu.memory import Pointer, get_pointer, offset_pointer
from gpureg._engines.cpu.vectors import Overload
from gpureg._lib.typing import Array

TILE_LENGTH = 512
TILE_PITCH = TILE_LENGTH + 8  # A power of 2 would map every column to the same cache sets.
STRIDE, ITEMSIZE, IS_INDEXED = range(3)  # The columns of `formats`. A stride counts elements.

OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cpython_wrapper": True}
jit = numba.njit(no_cfunc_wrapper=True, fastmath={"contract"}, **OPTIONS)
# Reassociation lets LLVM vectorize a sum. It keeps NaN and the tests for it.
jit_reduction = numba.njit(no_cfunc_wrapper=True, fastmath={"contract", "reassoc"}, **OPTIONS)


def create_caster(element_type: types.Type) -> Any:
    """Return `cast(address)`, which gives a pointer to `element_type`."""
    pointer_type = types.CPointer(element_type)

    def emit_cast(
        context: BaseContext, builder: ir.IRBuilder, _: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        return builder.inttoptr(args[0], context.get_value_type(pointer_type))

    @intrinsic
    def cast_address(_: object, address: types.Integer) -> Overload:
        return pointer_type(types.intp), emit_cast

    return cast_address


cast_to_float64, cast_to_float32 = create_caster(types.float64), create_caster(types.float32)
cast_to_int32 = create_caster(types.int32)


@jit
def locate_rows(
    addresses: Pointer[int], formats: Array, start: int, count: int, rows: Pointer[int]
) -> bool:
    """Fill `rows` with the tile's rows in the indexed columns. Return whether they are a range."""
    address, stride = addresses[len(formats) - 1], formats[-1, STRIDE]
    if not address:
        return True
    table, differences = offset_pointer(cast_to_int32(address), start * stride), 0
    for i in range(count):
        rows[i] = table[i * stride]
        differences |= table[i * stride] - table[0] - i
    return differences == 0


@jit
def copy_strided(source: Pointer[float], stride: int, count: int, target: Pointer[float]) -> None:
    if stride == 1:
        for i in range(count):
            target[i] = source[i]
    else:
        for i in range(count):
            target[i] = source[i * stride]


@jit
def load_column(
    addresses: Pointer[int], formats: Array, column: int,
    start: int, count: int, rows: Pointer[int], is_range: bool, target: Pointer[float],
) -> None:  # fmt: skip
    """Copy `count` values of `column` to `target`, given the results of `locate_rows`."""
    doubles, singles = cast_to_float64(addresses[column]), cast_to_float32(addresses[column])
    stride, is_double = formats[column, STRIDE], formats[column, ITEMSIZE] == 8
    if formats[column, IS_INDEXED] and not is_range:
        for i in range(count):
            target[i] = doubles[rows[i] * stride] if is_double else singles[rows[i] * stride]
        return
    offset = stride * (rows[0] if formats[column, IS_INDEXED] else start)
    if is_double:
        copy_strided(offset_pointer(doubles, offset), stride, count, target)
    else:
        copy_strided(offset_pointer(singles, offset), stride, count, target)


@jit
def load_weights(
    addresses: Pointer[int], formats: Array, column: int,
    start: int, count: int, rows: Pointer[int], is_range: bool,
    weights: Pointer[float], codes: Pointer[int],
) -> None:  # fmt: skip
    """Load the weights in `column`, with 0 where they or a label are missing, and the first codes.

    The columns of codes follow `column`. If its address is 0, every weight is 1.
    """
    if addresses[column]:
        load_column(addresses, formats, column, start, count, rows, is_range, weights)
        for i in range(count):
            weights[i] = weights[i] if 0 < weights[i] < inf else 0.0
    else:
        for i in range(count):
            weights[i] = 1.0
    for code_column in range(len(formats) - 2, column, -1):
        stride = formats[code_column, STRIDE]
        source = offset_pointer(cast_to_int32(addresses[code_column]), start * stride)
        for i in range(count):
            codes[i] = source[i * stride]
        for i in range(count):
            weights[i] = weights[i] if codes[i] >= 0 else 0.0


@jit
def get_tile_column(tile: Array, column: int) -> Pointer[float]:
    pointer: Pointer[float] = offset_pointer(get_pointer(tile), column * TILE_PITCH)
    return pointer
