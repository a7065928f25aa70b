"""The validated observations of a call to `ols`, and their division into chunks of whole series."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain
from math import prod
from types import EllipsisType
from typing import cast

import numpy as np

from gpureg import _engines
from gpureg._engines.chunking import iter_chunk_slices, slice_broadcast
from gpureg._engines.gram_interface import DesignColumn, IndexedColumn
from gpureg._engines.interface import MAX_STRAIGHT_LINE_REGRESSOR_COUNT
from gpureg._execution import staging
from gpureg._lib.allocation import allocate_like
from gpureg._lib.array_info import ArrayInfo, get_array_info
from gpureg._lib.devices import from_host, use_device_of
from gpureg._lib.exact_floats import split_into_floats
from gpureg._lib.threads import get_threads, run_parallel
from gpureg._lib.typing import Array, DType
from gpureg._lib.unwrapping import restore_mask, unwrap_array
from gpureg._lib.validation import normalize_axis
from gpureg._math.model import Column, Model
from gpureg._math.values import sum_values
from gpureg._ols.categories import Categories
from gpureg._ols.category_arguments import CategoryLayout
from gpureg._types.arguments import Engine
from gpureg._types.regressors import Regressor, align_regressor
from gpureg._types.x_structure import name_regressors

# A fit copies an input with up to this many elements, and keeps a reference to a larger one.
MAX_COPIED_SIZE = 2**16
# The elements in a chunk's temporary arrays on a GPU, where each kernel launch is costly.
DEVICE_MEMORY_BUDGET = 2**25
# A solution holds the fixed effects of up to this many categories, or one for each observation.
MIN_EFFECT_CAPACITY = 256

# Selects a chunk's series from an array whose leading axes are those of the series. It ends with an
# ellipsis, which the array API requires for the other axes.
type SeriesIndex = tuple[slice | EllipsisType, ...]
# Float64 arrays whose sum is one input column. It takes two to hold 64-bit integers exactly.
type ColumnParts = list[Array]


@dataclass(frozen=True)
class Sample:
    """The inputs of a fit.

    `arrays` are y, the regressors, and any weights and constants of `model`. Each has the
    observations along its last axis, and a new first axis of size 1, so that no result is a scalar.
    For a long table, all but y may be an `IndexedColumn`, which becomes an array in a chunk.
    """

    model: Model
    arrays: tuple[Array, ...]
    engine: str
    axis: int  # The axis of the observations in the caller's y.
    dtype: DType  # The dtype of the caller's results.
    absorbed: tuple[Categories, ...] = ()  # Their int32 codes have the layout of `arrays`.
    clusters: Categories | None = None

    @property
    def y(self) -> Array:
        return self.arrays[0]

    @property
    def array_info(self) -> ArrayInfo:
        """The array library of y, with float64 as the dtype of results."""
        return _promote_to_float64(get_array_info(self.y))

    @property
    def categories(self) -> tuple[Categories, ...]:
        """The columns of `absorbed`, and then any `clusters`."""
        return (*self.absorbed, self.clusters) if self.clusters else self.absorbed

    @property
    def is_fusable(self) -> bool:
        """Whether the engines' kernels for moving windows can solve the model."""
        return is_fusable(len(self.model.regressors), bool(self.categories))

    @property
    def stores_effects(self) -> bool:
        """Whether one column is absorbed, with so few categories that a solution holds them all."""
        capacity = max(self.y.shape[-1], MIN_EFFECT_CAPACITY)
        return len(self.absorbed) == 1 and self.absorbed[0].size <= capacity

    def map_arrays(self, function: Callable[[Array], Array]) -> "Sample":
        """Return the sample with `function` applied to each of its arrays and codes."""
        return replace(self.map_codes(function), arrays=tuple(map(function, self.arrays)))

    def map_codes(self, function: Callable[[Array], Array]) -> "Sample":
        """Return the sample with `function` applied to each array of category codes."""
        if not self.categories:
            return self
        mapped = [Categories(function(codes), size) for codes, size in self.categories]
        clusters = mapped.pop() if self.clusters else None
        return replace(self, absorbed=tuple(mapped), clusters=clusters)

    def allocate_result(self, *trailing_shape: int) -> Array:
        """Return an uninitialized float64 array with `trailing_shape` for each series."""
        xp, shape = self.array_info.xp, (*self.y.shape[:-1], *trailing_shape)
        return xp.empty(shape, dtype=xp.float64, device=self.y.device)

    def allocate_observations(self) -> Array:
        """Return an uninitialized array like `y`, in the dtype of the caller's results."""
        return allocate_like(self.array_info, self.y, self.y.shape, self.dtype)

    def export_observations(self, values: Array) -> Array:
        """Return `values`, which have the shape of `y`, in the layout of the caller's y."""
        return restore_mask(self.array_info.xp.moveaxis(values[0, ...], -1, self.axis), self.y)

    def run_on_chunks(
        self, process_chunk: Callable[["Sample", SeriesIndex], None], temporary_count: int
    ) -> None:
        """Call `process_chunk(chunk, index)` on chunks of whole series, in threads on the host.

        `temporary_count` is the number of arrays of the chunk's size that it holds at a time.
        """
        y, is_on_host = self.y, self.array_info.library == "numpy"
        if 0 in y.shape:
            return
        memory_budget = (
            max(2 * staging.MEMORY_BUDGET, prod(y.shape) // 32)
            if is_on_host
            else DEVICE_MEMORY_BUDGET
        )
        total_chunk_size, length = memory_budget // temporary_count, y.shape[-1]
        max_threads = get_threads() if is_on_host and self.engine != "cuda" else 1
        min_chunk_size = max(length, staging.MIN_CHUNK_SIZE)
        thread_count = max(1, min(max_threads, total_chunk_size // min_chunk_size))

        def run_task(index: tuple[slice, ...]) -> None:
            chunk = self.map_arrays(lambda array: slice_broadcast(array, index))
            with np.errstate(all="ignore"):
                process_chunk(chunk, (*index[:-1], ...))

        indices = iter_chunk_slices(
            y, y.ndim - 1, length, total_chunk_size // thread_count, 0, length
        )
        run_parallel(run_task, indices, thread_count)

    def convert_columns(self) -> list[ColumnParts]:
        """Return y, the regressors and any weights in float64, on the device of y.

        If the model is of squared residuals, those replace y, and include the weights.
        """
        info, model = self.array_info, self.model
        columns = [split_into_floats(info, info.dtype, array, self.y) for array in self.arrays]
        if not model.squares_residuals:
            return columns
        layout = tuple(Column(len(parts)) for parts in columns[: len(model.columns)])
        values = [array for parts in columns for array in parts]
        row = model._replace(columns=layout).create_row(values, 0)
        return [cast(ColumnParts, list(row[name])) for name in model.column_names]

    def compute_weights(self, columns: list[ColumnParts]) -> Array:
        """Return the weight of each observation in `columns`, or 0 if it is missing.

        The result has one row for all series, unless their weights or missing values differ.
        """
        xp, y = self.array_info.xp, columns[0][0]
        if self.model.is_weighted:
            weights = sum_values(columns[-1])
        else:
            weights = xp.ones_like(y[(slice(1),) * (y.ndim - 1) + (...,)])
        masks = chain(
            (xp.isfinite(parts[0]) for parts in columns),
            (categories.codes >= 0 for categories in self.categories),
        )
        for is_present in masks:
            if not xp.all(is_present):
                weights = xp.where(is_present, weights, 0.0)
        return weights


@cache
def _promote_to_float64(array_info: ArrayInfo) -> ArrayInfo:
    return array_info._replace(dtype=array_info.xp.float64)


def create_sample(
    y: object,
    x: object,
    weights: object,
    axis: int,
    fit_intercept: bool,
    engine: Engine,
    layout: CategoryLayout,
    shares_designs: bool = False,
) -> Sample:
    """Validate those arguments of `ols`, which hold no labels, and return their sample.

    `layout` describes the category codes that `x` carries. With `shares_designs`, the engine is
    one for Gram matrices, however few the regressors.
    """
    x, code_arrays = layout.split_codes(x)
    y_array = unwrap_array(y)
    array_info, axis = get_array_info(y_array), normalize_axis(axis, y_array.shape)
    if x is None:
        raise TypeError("x=None names no regressor; pass () for none, or range(n) for time")
    inputs = {} if isinstance(x, tuple | Mapping) and not x else name_regressors(x)
    if weights is not None:
        inputs["weights"] = weights
    aligned = [
        values
        if isinstance(values, Regressor) and isinstance(values.array, IndexedColumn)
        else align_regressor(name, values, array_info, y_array, axis)
        for name, values in inputs.items()
    ]
    if weights is not None and aligned[-1].column.time_dtype:
        raise TypeError("weights holds dates or durations; pass inverse variances")
    model = Model(
        stats=("solution",),
        allows_missing=True,
        columns=(Column(), *(regressor.column for regressor in aligned)),
        degree=0,
        intercept=fit_intercept,
        has_sample_weights=weights is not None,
    )
    if not model.parameter_count:
        raise ValueError("x is empty and fit_intercept=False, so there is nothing to fit")
    if y_array.shape[axis] < model.parameter_count:
        raise ValueError(
            f"y has {y_array.shape[axis]} values along axis {axis}, too few for "
            f"{model.parameter_count} coefficients; name the axis of the observations with axis="
        )
    if shares_designs or not is_fusable(len(model.regressors), bool(code_arrays)):
        engine_name = _select_gram_engine(engine, array_info.library)
    else:
        engine_name = _engines.select_engine(engine, array_info.library, model)
    with use_device_of(array_info, y_array):
        input_arrays = y_array, *(regressor.array for regressor in aligned)
        stored_arrays = tuple(_store_array(array, axis) for array in input_arrays)
        if weights is not None:
            validate_weights(get_stored_values(stored_arrays[-1]))
        categories = [
            Categories(_store_codes(codes, y_array, axis), size)
            for codes, size in zip(code_arrays, layout.sizes, strict=True)
        ]
    clusters = categories.pop() if layout.cluster_sizes else None
    return Sample(
        model, stored_arrays, engine_name, axis, array_info.dtype, tuple(categories), clusters
    )


def is_fusable(regressor_count: int, has_categories: bool) -> bool:
    """Return whether the engines' kernels for moving windows can solve such a model."""
    return regressor_count <= MAX_STRAIGHT_LINE_REGRESSOR_COUNT and not has_categories


def _select_gram_engine(engine: Engine, library: str) -> str:
    """Validate `engine`, and return the name of the engine that will compute Gram matrices."""
    if engine == "cuda" and library == "numpy":
        raise ValueError(
            "engine='cuda' needs y in CuPy for residualize, absorb=, clusters=, or more than "
            f"{MAX_STRAIGHT_LINE_REGRESSOR_COUNT} regressors; move y there, or use engine=None"
        )
    # Gram matrices have no limit on the regressors, and on a GPU they are array operations.
    engine_name = _engines.select_engine(engine, library, Model(("solution",)))
    return "array" if engine_name == "cuda" else engine_name


def _store_codes(values: object, y: Array, axis: int) -> Array:
    """Return category codes as int32, on the device of `y` and in the layout of `Sample.arrays`."""
    info = get_array_info(y)
    if not info.is_strided:
        raise TypeError(
            f"absorb= and clusters= cannot work on {info.library} arrays; pass y in NumPy or CuPy"
        )
    codes = align_regressor("absorb", values, info, y, axis).array
    if codes.dtype.kind == "f":  # The pivot of a long table has NaN in its empty cells.
        codes = np.fmax(codes, -1, out=np.empty_like(codes, np.int32), casting="unsafe")
    if isinstance(codes, np.ndarray):
        codes = from_host(info, codes, y)
    return info.xp.moveaxis(codes, axis, -1)[None, ...]


def _store_array(array: DesignColumn, axis: int) -> Array:
    """Return `array` in the layout of `Sample.arrays`, as a copy if it is small."""
    if isinstance(array, IndexedColumn):  # Its observations are already along the last axis.
        return IndexedColumn(array.column, array.row_indices[None]).as_array()
    xp = get_array_info(array).xp
    if prod(array.shape) <= MAX_COPIED_SIZE:
        array = array.copy() if hasattr(array, "copy") else xp.asarray(array, copy=True)
    return xp.moveaxis(array, axis, -1)[None, ...]


def get_stored_values(array: DesignColumn) -> Array:
    """Return an array with every value of one of `Sample.arrays`, in any layout."""
    return array.column if isinstance(array, IndexedColumn) else array


def validate_weights(weights: Array) -> None:
    """Raise if a finite weight is negative. A weight of -inf is a missing value."""
    xp = get_array_info(weights).xp
    is_signed = xp.isdtype(weights.dtype, ("signed integer", "real floating"))
    if not is_signed or not xp.any(weights < 0):
        return
    if xp.any(is_invalid := (weights < 0) & xp.isfinite(weights)):
        minimum = float(xp.min(xp.where(is_invalid, weights, xp.zeros_like(weights))))
        raise ValueError(f"weights has {minimum}; pass inverse variances, which are not negative")
