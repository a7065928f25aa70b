"""The kernel that subtracts `LinearPredictors` from the responses, a tile at a time."""

from math import inf, nan

from gpureg._engines.cpu.memory import Pointer, get_pointer, offset_pointer
from gpureg._engines.cpu.templates.gram_tiles import (
    TILE_LENGTH,
    TILE_PITCH,
    cast_to_float32,
    cast_to_float64,
    copy_strided,
    get_tile_column,
    jit,
    jit_reduction,
    load_column,
    load_weights,
    locate_rows,
)
from gpureg._lib.typing import Array


@jit
def subtract_terms(
    columns: Pointer[float], slopes: Pointer[float], pitch: int, count: int,
    residuals: Pointer[float],
) -> None:  # fmt: skip
    """Subtract 4 `columns` times their `slopes` from each of 2 columns of `residuals`."""
    a0, a1, a2, a3 = slopes[0], slopes[1], slopes[2], slopes[3]
    b0, b1, b2, b3 = slopes[pitch], slopes[pitch + 1], slopes[pitch + 2], slopes[pitch + 3]
    for i in range(min(count, TILE_LENGTH)):  # The bound shows LLVM that the 2 do not overlap.
        x0, x1 = columns[i], columns[i + TILE_PITCH]
        x2, x3 = columns[i + 2 * TILE_PITCH], columns[i + 3 * TILE_PITCH]
        first, second = residuals[i], residuals[i + TILE_PITCH]
        residuals[i] = first - a0 * x0 - a1 * x1 - a2 * x2 - a3 * x3
        residuals[i + TILE_PITCH] = second - b0 * x0 - b1 * x1 - b2 * x2 - b3 * x3


@jit
def subtract_constants(values: Pointer[float], count: int, first: float, second: float) -> None:
    for i in range(count):
        values[i] = values[i] - first - second


@jit_reduction
def finalize_residuals(residuals: Pointer[float], weights: Pointer[float], count: int) -> float:
    """Replace infinite `residuals` by NaN, and return Σwe² over the others."""
    total = 0.0
    for i in range(count):
        value, is_finite = residuals[i], abs(residuals[i]) < inf
        residuals[i] = value if is_finite else nan
        term = weights[i] * value * value
        total += term if is_finite & (weights[i] > 0) else 0.0
    return total


@jit
def store_column(
    values: Pointer[float], count: int, target: Pointer[float], start: int, stride: int
) -> None:
    target = offset_pointer(target, start * stride)
    if stride == 1:
        copy_strided(values, stride, count, target)
    else:
        for i in range(count):
            target[i * stride] = values[i]


def run_kernel(
    addresses: Array, formats: Array, length: int, interleave_count: int, tile: Array,
    indices: Array, regressor_count: int, out_addresses: Array, out_stride: int, is_double: bool,
    x_references: Array, y_references: Array, intercepts: Array, slopes: Array, effects: Array,
    residual_ss: Array,
) -> None:  # fmt: skip
    """Write the residuals at `out_addresses`, and add their Σwe² to `residual_ss`.

    `slopes` and the scratch array `tile` are padded with zeros to whole blocks of columns.
    """
    response_count, padded_count = residual_ss.shape[1], slopes.shape[2]
    weight_column = regressor_count + response_count
    rows, codes = get_pointer(indices[0]), get_pointer(indices[1])
    pair, weights = get_tile_column(tile, padded_count), get_tile_column(tile, padded_count + 2)
    for first_design in range(0, len(addresses), interleave_count):
        for start in range(0, length, TILE_LENGTH):
            count = min(TILE_LENGTH, length - start)
            for design in range(first_design, min(first_design + interleave_count, len(addresses))):
                sources = get_pointer(addresses[design])
                is_range = locate_rows(sources, formats, start, count, rows)
                load_weights(
                    sources, formats, weight_column, start, count, rows, is_range, weights, codes
                )
                for column in range(regressor_count):
                    values = get_tile_column(tile, column)
                    load_column(sources, formats, column, start, count, rows, is_range, values)
                    subtract_constants(values, count, x_references[design, 0, column], 0.0)

                for first in range(0, response_count, 2):
                    responses = range(first, min(first + 2, response_count))
                    for response in responses:
                        values = get_tile_column(tile, padded_count + response - first)
                        column, index = regressor_count + response, (design, response, 0)
                        load_column(sources, formats, column, start, count, rows, is_range, values)
                        subtract_constants(values, count, y_references[index], intercepts[index])
                        if effects.shape[2]:
                            own_effects = get_pointer(effects[design, response])
                            for i in range(count):
                                values[i] -= own_effects[codes[i]] if codes[i] >= 0 else nan
                    for column in range(0, padded_count, 4):
                        block = offset_pointer(get_pointer(slopes[design, first]), column)
                        values = get_tile_column(tile, column)
                        subtract_terms(values, block, padded_count, count, pair)
                    for response in responses:
                        values = get_tile_column(tile, padded_count + response - first)
                        residual_ss[design, response] += finalize_residuals(values, weights, count)
                        address = out_addresses[design, response]
                        if is_double:
                            store_column(values, count, cast_to_float64(address), start, out_stride)
                        else:
                            store_column(values, count, cast_to_float32(address), start, out_stride)
