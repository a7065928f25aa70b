"""Cross-products and residuals of a `DesignBatch` on one core. The caller runs the threads.

The kernels read each column where it lies, through its address, so no design matrix is built. The
columns are the regressors, the responses, the weights, the codes, and the row indices.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from numba import types
from numba.core.compiler_lock import global_compiler_lock

from gpureg._codegen.module import compute_module_name
from gpureg._engines.cpu.compiler import Kernel, compile_kernel, read_template
from gpureg._engines.cpu.templates.gram_tiles import IS_INDEXED, STRIDE, TILE_LENGTH, TILE_PITCH
from gpureg._engines.gram_interface import (
    CrossProducts,
    DesignBatch,
    DesignColumn,
    IndexedColumn,
    LinearPredictors,
)
from gpureg._lib.typing import Array

# If observations are not adjacent in memory, this many designs take turns at each tile, since they
# probably share its cache lines.
INTERLEAVE_COUNT = 8
PADDING = 4  # The kernels process columns in blocks of up to this many.

_FLOATS = {rank: types.Array(types.float64, rank, "C") for rank in (1, 2, 3)}
_INTEGERS = types.intp[:, ::1]


class _Inputs(NamedTuple):
    """The leading arguments of both kernels."""

    addresses: Array  # (design, column), or 0 for an absent column.
    formats: Array
    length: int
    interleave_count: int
    tile: Array
    indices: Array  # Scratch for a tile's rows and codes.
    regressor_count: int


_INPUT_TYPES = (_INTEGERS, _INTEGERS, types.intp, types.intp, _FLOATS[1], _INTEGERS, types.intp)


@cache
@global_compiler_lock
def _build_kernel(template_name: str, *parameter_types: types.Type) -> Kernel:
    # The templates import `gram_tiles.py`, so its digest must be part of the cache key.
    digest = compute_module_name(read_template("gram_tiles.py"))
    source = f"{read_template(template_name)}# {digest}\n"
    return compile_kernel(source, types.void(*_INPUT_TYPES, *parameter_types))


def _locate_series(array: Array, designs: Array) -> Array:
    """Return the address of each series of `array` in `designs`, on the axes (design, response)."""
    design_stride = array.strides[0] if len(array) > 1 else 0
    offsets = designs[:, None] * design_stride + np.arange(array.shape[1]) * array.strides[1]
    addresses: Array = array.ctypes.data + offsets
    return addresses


def _describe_column(column: DesignColumn | None) -> tuple[int, int, int, int, bool]:
    """Return the address of `column`, its stride in bytes between designs, and its format."""
    if column is None:
        return 0, 0, 1, 0, False
    is_indexed = isinstance(column, IndexedColumn)
    array = column.column if isinstance(column, IndexedColumn) else column
    design_stride = array.strides[0] if not is_indexed and len(array) > 1 else 0
    itemsize = array.itemsize
    return array.ctypes.data, design_stride, array.strides[-1] // itemsize, itemsize, is_indexed


def _prepare_inputs(batch: DesignBatch, designs: Array) -> _Inputs:
    regressor_count, (_, response_count, length) = len(batch.regressors), batch.y.shape
    indexed = (c for c in (*batch.regressors, batch.weights) if isinstance(c, IndexedColumn))
    row_indices = next((column.row_indices for column in indexed), None)
    columns = [*batch.regressors, batch.y, batch.weights, *batch.codes, row_indices]
    table = np.array([_describe_column(column) for column in columns], np.intp)
    table = table.repeat(np.where(np.arange(len(table)) == regressor_count, response_count, 1), 0)
    addresses, formats = table[:, 0] + designs[:, None] * table[:, 1], table[:, 2:].copy()
    addresses[:, regressor_count:][:, :response_count] = _locate_series(batch.y, designs)
    is_strided = np.any((formats[:, STRIDE] != 1) | formats[:, IS_INDEXED])
    size = (regressor_count + response_count + 2 + PADDING) * TILE_PITCH
    tile = np.zeros(size + 8)
    tile = tile[-tile.ctypes.data % 64 // 8 :]  # Each column then starts on a cache line.
    indices = np.zeros((2, TILE_LENGTH), np.intp)
    interleave_count = INTERLEAVE_COUNT if is_strided else 1
    return _Inputs(addresses, formats, length, interleave_count, tile, indices, regressor_count)


def compute_cross_products(batch: DesignBatch, designs: Array) -> CrossProducts:
    """Return the sums of the `designs`, which are indices into `batch`."""
    regressor_count, design_count = len(batch.regressors), len(designs)
    column_count = regressor_count + batch.y.shape[1]
    nobs, (references, squares) = np.zeros(design_count), np.zeros((2, design_count, column_count))
    sums = np.zeros((design_count, batch.category_count or 1, column_count + PADDING))
    products = np.zeros((design_count, column_count + PADDING, regressor_count + PADDING))
    output_types = (_FLOATS[rank] for rank in (1, 2, 3, 2, 3))
    kernel = _build_kernel("gram_products.py", types.boolean, types.boolean, *output_types)
    options = batch.has_intercept, batch.category_count > 0
    kernel(*_prepare_inputs(batch, designs), *options, nobs, references, sums, squares, products)
    return CrossProducts(
        nobs=nobs,
        references=references,
        group_weights=sums[..., column_count],
        group_sums=sums[..., :column_count].mT,
        squares=squares,
        products=products[:, :column_count, :regressor_count],
    )


def write_residuals(
    batch: DesignBatch, designs: Array, predictors: LinearPredictors, out: Array
) -> Array:
    """Fill the `designs` of `out`, which is shaped like `batch.y`. Return each response's Σwe²."""
    residual_ss = np.zeros((len(designs), out.shape[1]))
    design_count, response_count, regressor_count = predictors.slopes.shape
    slopes = np.zeros(
        (design_count, response_count + 1, regressor_count + -regressor_count % PADDING)
    )
    slopes[:, :response_count, :regressor_count] = predictors.slopes
    parameter_types = _INTEGERS, types.intp, types.boolean, *[_FLOATS[3]] * 5, _FLOATS[2]
    _build_kernel("gram_residuals.py", *parameter_types)(
        *_prepare_inputs(batch, designs),
        _locate_series(out, designs),
        out.strides[-1] // out.itemsize,
        out.dtype == np.float64,
        *(np.ascontiguousarray(array) for array in predictors._replace(slopes=slopes)),
        residual_ss,
    )
    return residual_ss
