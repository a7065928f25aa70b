"""Solve each series: from its cross-products where they are accurate, and otherwise by QR."""

from functools import partial

from gpureg._execution.eager import run_eager
from gpureg._execution.options import MovingOptions
from gpureg._execution.plan import get_plan
from gpureg._execution.request import StatisticsRequest
from gpureg._lib.array_info import cast_to_float
from gpureg._lib.typing import Array, Namespace
from gpureg._ols.gram import MAX_CONDITION, can_solve_by_gram, solve_by_gram
from gpureg._ols.qr import solve_by_qr
from gpureg._ols.residuals import Residuals, compute_effects
from gpureg._ols.sample import Sample, SeriesIndex
from gpureg._ols.solution import Solution, count_packed_fields


def solve_sample(sample: Sample, has_missing: bool = False) -> Solution:
    """Return the solution of each series. `has_missing` skips the kernel for complete series."""
    xp, regressor_count = sample.array_info.xp, len(sample.model.regressors)
    if not sample.is_fusable and can_solve_by_gram(sample):
        solution, needs_qr = solve_by_gram(sample)
    elif sample.engine == "array" or not sample.is_fusable or 0 in sample.y.shape:
        solution = Solution(regressor_count, sample.allocate_result(count_packed_fields(sample)))
        needs_qr = xp.ones_like(solution.nobs, dtype=xp.bool)
    else:
        null_space = xp.zeros_like(sample.allocate_result(regressor_count**2))
        packed = xp.concat([_solve_by_kernel(sample, has_missing), null_space], axis=-1)
        solution = Solution(regressor_count, packed)
        # `nobs` is NaN if a series is no longer than the parameter count, and has a missing value.
        needs_qr = ~(solution.condition_estimate < MAX_CONDITION) & (solution.nobs != 0)

    def solve_chunk(chunk: Sample, index: SeriesIndex) -> None:
        is_selected, chunk_packed = needs_qr[index], solution.packed[index]
        if xp.any(is_selected):
            chunk_packed[is_selected] = _solve_rows_by_qr(chunk, is_selected)
            solution.packed[index] = chunk_packed

    if xp.any(needs_qr):
        temporary_count = (6 + 4 * len(sample.absorbed)) * (2 + regressor_count)
        sample.run_on_chunks(solve_chunk, temporary_count)
    return solution


def _solve_rows_by_qr(chunk: Sample, is_selected: Array) -> Array:
    """Return a row of `Solution.packed` for each selected series of `chunk`."""
    xp = chunk.array_info.xp
    select_rows = partial(_select_rows, xp, is_selected=is_selected)
    columns = [list(map(select_rows, parts)) for parts in chunk.convert_columns()]
    rows = chunk.map_codes(select_rows)
    packed = solve_by_qr(rows, columns)
    if not chunk.stores_effects:
        return packed
    residuals = Residuals(rows, Solution(len(chunk.model.regressors), packed), columns)
    return xp.concat([packed, compute_effects(residuals)], axis=-1)


def _solve_by_kernel(sample: Sample, has_missing: bool) -> Array:
    """Return all packed fields but `null_space`, by treating each series as one window."""
    info, model, y = sample.array_info, sample.model, sample.y
    xp, length = info.xp, y.shape[-1]
    request = StatisticsRequest(
        model.stats,
        degree=0,
        fit_intercept=model.intercept,
        has_sample_weights=model.has_sample_weights,
        squares_residuals=model.squares_residuals,
    )

    def run_kernel(min_periods: int | None) -> Array:
        options = MovingOptions(request, length, -1, min_periods, engine=sample.engine)
        plan = get_plan(options, info.library, y.shape, model.columns[1:])
        shape = (plan.output_count, *plan.output_shape)
        outputs = xp.empty(shape, dtype=info.dtype, device=y.device)
        outputs = run_eager(plan, info, list(sample.arrays), outputs)
        return xp.moveaxis(outputs[..., 0], 0, -1)

    # The kernel for complete windows is faster, so it is tried first. Listings, delistings and
    # returns put missing values at the ends of a series, where they are cheap to detect.
    if not (has_missing or model.is_weighted):
        end_values = cast_to_float(info, y[..., :: max(1, length - 1)], info.dtype)
        if xp.all(xp.isfinite(end_values)):
            packed = run_kernel(min_periods=None)
            if not xp.any(xp.isnan(Solution(len(model.regressors), packed).nobs)):
                return packed
    return run_kernel(min_periods=0)


def _select_rows(xp: Namespace, array: Array, is_selected: Array) -> Array:
    """Return the selected series of `array` as rows, or one row if all series share it."""
    if all(size == 1 for size in array.shape[:-1]):
        return xp.reshape(array, (1, -1))
    return xp.broadcast_to(array, (*is_selected.shape, array.shape[-1]))[is_selected]
