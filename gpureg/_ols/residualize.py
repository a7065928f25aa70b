"""`residualize`: the residuals of `ols`, computed in chunks so that the fits are never all held."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gpureg._containers import registry
from gpureg._containers.base import convert_name_list
from gpureg._containers.cross_sections import CrossSectionInputs
from gpureg._containers.keys import Key
from gpureg._containers.long_format.blocks import plan_blocks
from gpureg._containers.long_format.execution import LongColumns
from gpureg._containers.long_format.rows import RowIndex, index_rows
from gpureg._engines.gram_interface import DesignBatch
from gpureg._lib.devices import use_device_of
from gpureg._lib.typing import Array
from gpureg._ols.array_fit import use_sample_device
from gpureg._ols.category_arguments import CategoryLayout, attach_codes, encode_categories
from gpureg._ols.design_batches import BatchView
from gpureg._ols.dispatch import dispatch_ols, read_table
from gpureg._ols.gram import GramFit, can_solve_by_gram, fit_batches, load_gram_engine
from gpureg._ols.pivot import pivot_inputs
from gpureg._ols.residuals import Residuals, compute_resid
from gpureg._ols.sample import Sample, SeriesIndex, create_sample
from gpureg._ols.solver import solve_sample
from gpureg._types.arguments import Axis, Engine
from gpureg._types.x_structure import count_slopes


def dispatch_residualize(
    y: object,
    x: object,
    absorb: object,
    weights: object,
    by: object,
    *,
    fit_intercept: bool,
    axis: Axis,
    engine: Engine,
    is_query: bool = False,
) -> Any:
    """Implement `gpureg.residualize`, with `fit_intercept` already validated.

    If `y` comes from a query, which `is_query` tells, too few rows give NaN and not an error.
    """
    if adapter := registry.COMPOSITE_ADAPTERS.find(y):
        apply_eager = partial(
            dispatch_residualize,
            fit_intercept=fit_intercept,
            axis=axis,
            engine=engine,
            is_query=True,
        )
        inputs = CrossSectionInputs(convert_name_list(x), absorb, weights, by)
        return adapter.map_cross_sections(apply_eager, y, inputs)
    table = read_table(y, axis, by, False, None, absorb)  # No residual depends on the rows' order.
    if registry.ARRAY_ADAPTERS.find(table.values):
        return dispatch_ols(
            y, x, weights=weights, absorb=absorb, clusters=None, cov="classic", lags=None,
            fit_intercept=fit_intercept or absorb is not None,
            axis=axis, by=by, time=False, calendar=None, engine=engine,
        ).resid  # fmt: skip
    absorbed, _ = encode_categories(table, absorb, None)
    x, layout = attach_codes(table.align_regressors(x), absorbed, [])
    arguments = table.values, x, table.align_regressor("weights", weights), table.axis
    residualize = partial(_residualize_arrays, fit_intercept or bool(absorbed), engine, layout)
    if by is not None:
        rows = table.index_rows(requires_time=False)
    elif is_query and (row_count := table.values.shape[table.axis]) <= count_slopes(x):
        rows = index_rows([Key("by", np.zeros(row_count, int))], None)  # A group is padded.
    else:
        return table.wrap_result(residualize(*arguments))
    return table.wrap_result(_residualize_groups(residualize, rows, *arguments))


def _residualize_groups(
    residualize: Callable[[Array, object, object, int], Array],
    rows: RowIndex, y: Array, x: object, weights: object, axis: int,
) -> Array:  # fmt: skip
    """Return the result of `residualize` on each group of `rows`, in the layout of `y`."""
    columns, parts = LongColumns(y, axis), []
    with use_device_of(columns.array_info, y):
        for block in plan_blocks(rows, 1, min_length=1 + count_slopes(x)):
            residuals = residualize(*pivot_inputs(columns, block, x, weights, uses_gram=True), -1)
            parts.append((block, block.gather_rows(residuals)))
        return columns.assemble_result(parts)


def _residualize_arrays(
    fit_intercept: bool, engine: Engine, layout: CategoryLayout,
    y: Array, x: object, weights: object, axis: int,
) -> Array:  # fmt: skip
    sample = create_sample(y, x, weights, axis, fit_intercept, engine, layout, shares_designs=True)
    with use_sample_device(sample):
        out = sample.allocate_observations()
        if can_solve_by_gram(sample):
            _residualize_batches(sample, out)
        else:
            _residualize_chunks(sample, out)
        return sample.export_observations(out)


def _residualize_batches(sample: Sample, out: Array) -> None:
    """Fill `out` with each batch's residuals as soon as it is solved."""
    write_residuals = load_gram_engine(sample).write_residuals

    def write_batch(view: BatchView, batch: DesignBatch, designs: Array, fit: GramFit) -> None:
        write_residuals(batch, designs, fit.predictors, view.select_batch(out))

    if (needs_qr := fit_batches(sample, write_batch)).any():
        _residualize_chunks(sample, out, needs_qr)


def _residualize_chunks(sample: Sample, out: Array, needs_qr: Array | None = None) -> None:
    """Fill `out` by solving one chunk at a time, or only the chunks that have a `needs_qr`."""

    def process_chunk(chunk: Sample, index: SeriesIndex) -> None:
        if needs_qr is None or needs_qr[index].any():
            residuals = compute_resid(Residuals(chunk, solve_sample(chunk)))
            out[index] = chunk.array_info.xp.astype(residuals, out.dtype, copy=False)

    sample.run_on_chunks(process_chunk, 5 + len(sample.arrays))
