"""The kernel that computes `CrossProducts` in one pass, a tile of observations at a time."""

from math import inf, sqrt

from gpureg._engines.cpu.memory import Pointer, get_pointer, offset_pointer
from gpureg._engines.cpu.templates.gram_tiles import (
    TILE_LENGTH,
    TILE_PITCH,
    get_tile_column,
    jit,
    jit_reduction,
    load_column,
    load_weights,
    locate_rows,
)
from gpureg._lib.typing import Array


@jit_reduction
def weight_column(
    values: Pointer[float], reference: float, root_weights: Pointer[float], count: int
) -> tuple[float, float]:
    """Replace `values` by √w (value - reference), or by 0 where w is. Return Σwx and Σwx²."""
    total = squares = 0.0
    for i in range(count):
        value = root_weights[i] * subtract_exactly(values[i], reference)
        values[i] = value = value if root_weights[i] > 0 else 0.0
        total += root_weights[i] * value
        squares += value * value
    return total, squares


@jit
def subtract_exactly(value: float, reference: float) -> float:
    """Return the difference, in an instruction that a caller's sum cannot be reassociated with."""
    return value - reference


@jit_reduction
def take_roots(weights: Pointer[float], count: int) -> tuple[float, float]:
    """Replace `weights` by their square roots. Return the number that are positive, and Σw."""
    nobs = total = 0.0
    for i in range(count):
        nobs += 1.0 if weights[i] > 0 else 0.0
        total += weights[i]
        weights[i] = sqrt(weights[i])
    return nobs, total


@jit_reduction
def add_product_block(
    left: Pointer[float], right: Pointer[float], count: int, out: Pointer[float], pitch: int
) -> None:
    """Add the dot products of 4 columns from `left` with 3 from `right` to a block of `out`.

    The 12 sums and their operands fill the 16 registers of AVX2.
    """
    s00 = s01 = s02 = s10 = s11 = s12 = s20 = s21 = s22 = s30 = s31 = s32 = 0.0
    for i in range(count):
        b0, b1, b2 = right[i], right[i + TILE_PITCH], right[i + 2 * TILE_PITCH]
        a = left[i]
        s00, s01, s02 = s00 + a * b0, s01 + a * b1, s02 + a * b2
        a = left[i + TILE_PITCH]
        s10, s11, s12 = s10 + a * b0, s11 + a * b1, s12 + a * b2
        a = left[i + 2 * TILE_PITCH]
        s20, s21, s22 = s20 + a * b0, s21 + a * b1, s22 + a * b2
        a = left[i + 3 * TILE_PITCH]
        s30, s31, s32 = s30 + a * b0, s31 + a * b1, s32 + a * b2
    for row, sums in enumerate(
        ((s00, s01, s02), (s10, s11, s12), (s20, s21, s22), (s30, s31, s32))
    ):
        for column in range(3):
            out[row * pitch + column] += sums[column]


@jit
def add_group_sums(
    columns: Pointer[float], root_weights: Pointer[float], codes: Pointer[int], count: int,
    out: Pointer[float], pitch: int,
) -> None:  # fmt: skip
    """Add √w times each of 4 `columns` to the row of `out` that each observation's code gives."""
    for i in range(count):
        sums, factor = offset_pointer(out, max(codes[i], 0) * pitch), root_weights[i]
        a, b = factor * columns[i], factor * columns[i + TILE_PITCH]
        c, d = factor * columns[i + 2 * TILE_PITCH], factor * columns[i + 3 * TILE_PITCH]
        sums[0], sums[1], sums[2], sums[3] = sums[0] + a, sums[1] + b, sums[2] + c, sums[3] + d


@jit
def load_tile(
    addresses: Pointer[int], formats: Array, regressor_count: int, column_count: int,
    start: int, count: int, tile: Array, rows: Pointer[int], codes: Pointer[int],
) -> None:  # fmt: skip
    """Load the columns, and after them the weights, which are 0 for a missing observation."""
    weights = get_tile_column(tile, column_count)
    response_counts = get_tile_column(tile, column_count + 1)
    is_range = locate_rows(addresses, formats, start, count, rows)
    load_weights(addresses, formats, column_count, start, count, rows, is_range, weights, codes)
    for i in range(count):
        response_counts[i] = 0.0
    for column in range(column_count):
        values = get_tile_column(tile, column)
        load_column(addresses, formats, column, start, count, rows, is_range, values)
        if column < regressor_count:
            for i in range(count):
                weights[i] *= 1.0 if abs(values[i]) < inf else 0.0
        else:
            for i in range(count):
                response_counts[i] += 1.0 if abs(values[i]) < inf else 0.0
    for i in range(count):
        weights[i] *= 1.0 if response_counts[i] > 0 else 0.0


def run_kernel(
    addresses: Array, formats: Array, length: int, interleave_count: int, tile: Array,
    indices: Array, regressor_count: int, has_intercept: bool, is_absorbed: bool,
    nobs: Array, references: Array, group_sums: Array, squares: Array, products: Array,
) -> None:  # fmt: skip
    """Add to the last five arrays, which start as zeros and have a first axis of designs.

    `group_sums` has the axes (design, group, column), and the weights as one more column. It,
    `products` and the scratch array `tile` are padded to whole blocks of columns.
    """
    column_count, pitch, group_pitch = squares.shape[1], products.shape[2], group_sums.shape[2]
    rows, codes = get_pointer(indices[0]), get_pointer(indices[1])
    root_weights = get_tile_column(tile, column_count)
    for first_design in range(0, len(addresses), interleave_count):
        for start in range(0, length, TILE_LENGTH):
            count = min(TILE_LENGTH, length - start)
            for design in range(first_design, min(first_design + interleave_count, len(addresses))):
                sources, sums = get_pointer(addresses[design]), get_pointer(group_sums[design])
                load_tile(
                    sources, formats, regressor_count, column_count, start, count, tile, rows, codes
                )
                tile_nobs, tile_weight = take_roots(root_weights, count)
                if not tile_nobs:
                    continue
                if has_intercept and not nobs[design]:
                    first_row = 0
                    while not root_weights[first_row]:
                        first_row += 1
                    for column in range(column_count):
                        references[design, column] = get_tile_column(tile, column)[first_row]
                nobs[design] += tile_nobs

                for column in range(column_count):
                    values, reference = get_tile_column(tile, column), references[design, column]
                    total, tile_squares = weight_column(values, reference, root_weights, count)
                    squares[design, column] += tile_squares
                    if not is_absorbed:
                        sums[column] += total
                if is_absorbed:
                    for column in range(0, column_count + 1, 4):
                        values, out = get_tile_column(tile, column), offset_pointer(sums, column)
                        add_group_sums(values, root_weights, codes, count, out, group_pitch)
                else:
                    sums[column_count] += tile_weight

                for column in range(0, regressor_count, 3):
                    for row in range(column, column_count, 4):
                        left, right = get_tile_column(tile, row), get_tile_column(tile, column)
                        out = offset_pointer(get_pointer(products[design]), row * pitch + column)
                        add_product_block(left, right, count, out, pitch)
