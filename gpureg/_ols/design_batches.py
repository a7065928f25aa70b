"""Divide a sample into batches of designs, each with the responses that share it."""

from collections.abc import Callable
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np

from gpureg._engines.chunking import slice_broadcast
from gpureg._engines.gram_interface import DesignBatch, DesignColumn, IndexedColumn
from gpureg._lib.array_info import get_array_info, is_engine_ready
from gpureg._lib.exact_floats import split_into_floats
from gpureg._lib.threads import get_threads, run_parallel
from gpureg._lib.typing import Array
from gpureg._ols.sample import DEVICE_MEMORY_BUDGET, Sample

HOST_MEMORY_BUDGET = 2**20  # The values in all temporary arrays. It rises to 1/64 of the inputs.
MAX_RESPONSE_COUNT = 256  # In one batch, so that a tile of its columns stays in the cache.
MIN_PARALLEL_SIZE = 2**19  # The input values at which a batch is worth another thread.
ARRAY_TEMPORARY_COUNT = 4  # The copies of a batch that the array engine holds.


class BatchView(NamedTuple):
    """The `sample` of one batch. Its arrays have the axes (design, response, observation).

    `select_batch(array)` gives the same view of an array with the whole sample's leading axes.
    """

    sample: Sample
    select_batch: Callable[[Array], Array]


def run_on_batches(
    sample: Sample, process_batch: Callable[[BatchView], None], shares_designs: bool = True
) -> None:
    """Call `process_batch` on each batch of `sample`, in threads on the host.

    Without `shares_designs`, each series is a design of its own.
    """
    order = _order_axes(sample, shares_designs)
    *outer_shape, design_count, response_count, _ = sample.y[None].transpose(order).shape
    is_on_host = sample.array_info.library == "numpy"
    input_size = sum(prod(array.shape) for array in sample.arrays)
    thread_count = get_threads() if is_on_host and input_size >= 2 * MIN_PARALLEL_SIZE else 1
    budget = max(HOST_MEMORY_BUDGET, input_size // 64) if is_on_host else DEVICE_MEMORY_BUDGET
    design_size, response_size = _estimate_temporary_sizes(sample)
    budget //= thread_count
    # A design is factored again for each batch of its responses, which are therefore never few.
    response_step = max(budget // response_size, design_size // response_size, 1)
    response_step = min(response_step, response_count, MAX_RESPONSE_COUNT if is_on_host else budget)
    design_step = max(1, budget // (design_size + response_step * response_size))
    batch_count = -(-design_count // (design_step * thread_count)) * thread_count
    design_step = -(-design_count // batch_count)

    def run_task(starts: tuple[int, ...]) -> None:
        steps = (*[1] * len(outer_shape), design_step, response_step)
        slices = (*(slice(i, i + step) for i, step in zip(starts, steps, strict=True)), slice(None))

        def select_batch(array: Array) -> Array:
            if isinstance(array, IndexedColumn):
                return IndexedColumn(array.column, select_batch(array.row_indices)).as_array()
            view: Array = slice_broadcast(array[None].transpose(order), slices)
            return view[(0,) * len(outer_shape)]

        with np.errstate(all="ignore"):
            process_batch(BatchView(sample.map_arrays(select_batch), select_batch))

    starts = range(0, design_count, design_step), range(0, response_count, response_step)
    run_parallel(run_task, product(*map(range, outer_shape), *starts), thread_count)


def _order_axes(sample: Sample, shares_designs: bool) -> list[int]:
    """Return the axes of `sample.y[None]`, ending with the designs', responses' and observations'.

    The first two axes have size 1, and stand in if there is only one design or one response.
    """
    shape = sample.y.shape
    others = [*sample.arrays[1:], *(categories.codes for categories in sample.categories)]
    shared_sizes, own_sizes = {0: 1}, {1: 1}
    for axis in range(1, len(shape) - 1):
        is_shared = shares_designs and all(array.shape[axis] == 1 for array in others)
        (shared_sizes if is_shared else own_sizes)[1 + axis] = shape[axis]
    last_axes = [max(sizes, key=sizes.__getitem__) for sizes in (own_sizes, shared_sizes)]
    return [*(axis for axis in range(len(shape)) if axis not in last_axes), *last_axes, len(shape)]


def _estimate_temporary_sizes(sample: Sample) -> tuple[int, int]:
    """Return the number of temporary values for each design, and for each response."""
    order, length = len(sample.model.regressors) + 4, sample.y.shape[-1]
    group_count = sample.absorbed[0].size if sample.absorbed else 1
    if _is_converted_whole(sample):
        y_copies, x_copies = ARRAY_TEMPORARY_COUNT, ARRAY_TEMPORARY_COUNT * len(sample.arrays)
    else:
        y_copies, *copies = (2 * (not _is_kernel_ready(array)) for array in sample.arrays)
        x_copies = sum(copies)
    design_size = 4 * order * (order + group_count) + x_copies * length
    return design_size, 8 * (order + group_count) + y_copies * length


def _is_converted_whole(sample: Sample) -> bool:
    return sample.engine != "cpu" or sample.model.squares_residuals


def _is_kernel_ready(array: DesignColumn) -> bool:
    return isinstance(array, IndexedColumn) or is_engine_ready(get_array_info(array), array)


def convert_batch(sample: Sample) -> DesignBatch | None:
    """Return the `sample` of a `BatchView` as floats, or None if float64 would round its values."""
    info, model = sample.array_info, sample.model
    if _is_converted_whole(sample):
        columns = sample.map_arrays(lambda array: array[:, :, :]).convert_columns()
    else:
        columns = [
            [array]
            if _is_kernel_ready(array)
            else split_into_floats(info, info.dtype, array, sample.y)
            for array in sample.arrays
        ]
    if any(info.xp.any(info.xp.abs(low) > 0) for parts in columns for low in parts[1:]):
        return None
    y, *others = (parts[0] for parts in columns)
    return DesignBatch(
        y=y,
        regressors=[*others[: len(model.regressors)]],
        weights=others[-1] if model.is_weighted else None,
        codes=[categories.codes for categories in sample.categories],
        category_count=max(sample.absorbed[0].size, 1) if sample.absorbed else 0,
        has_intercept=model.intercept,
    )
