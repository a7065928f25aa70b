"""The paths by which a case's values reach an engine.

Each `run_*(rng, case, engine)` returns the results by name, with the shape (..., series, windows),
and a mask of the windows for which it has results.
"""

import pickle
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import gpureg
from gpureg._execution.robust_method import ROBUST_STATS
from tests.fuzz.random_arrays import allocate_random_layout, choose_one, copy_to_random_layout
from tests.support.exact_fits import list_stats
from tests.support.exact_moments import UNIVARIATE_STATS


def compute_baseline(case, engine):
    """Return the results by name of a call on the case's own arrays."""
    return _flatten_series(case, _call_function(case, case.y, case.xs, engine=engine))


def run_random_layout(rng, case, engine):
    """Pass arrays with a random time axis and random strides, and check that y is unchanged."""
    axis = -1 - int(rng.integers(case.y.ndim))
    y, *xs = (
        copy_to_random_layout(rng, np.moveaxis(array, -1, axis)) for array in (case.y, *case.xs)
    )
    results = _call_function(case, y, xs, axis=axis, engine=engine)
    assert_array_equal(np.ma.filled(y, np.nan), np.moveaxis(case.y, -1, axis))
    return _flatten_series(case, results, axis), True


def run_with_out(rng, case, engine):
    """Pass an `out` that has a random layout or overlaps y."""
    (prototype,) = _call_function(case, case.y, case.xs, engine="array").values()
    y, window_count = allocate_random_layout(rng, case.y.shape, case.y.dtype), prototype.shape[-1]
    y[...] = case.y
    out = allocate_random_layout(rng, prototype.shape, prototype.dtype)
    if y.dtype == prototype.dtype and rng.random() < 0.5:
        out = choose_one(
            rng, y[..., :window_count], y[..., -window_count:], np.flip(y)[..., :window_count]
        )
    return _flatten_series(case, _call_function(case, y, case.xs, out=out, engine=engine)), True


def run_long_table(rng, case, engine):
    """Pass a long table in any order. Most missing values lack a row, except in series 0."""
    y, *xs = _broadcast_to_matrices(case)
    has_row = np.isfinite(y) | (rng.random(y.shape) < 0.1)
    has_row[0] = True
    series, times = has_row.nonzero()
    order = choose_one(
        rng, slice(None), np.argsort(times, kind="stable"), rng.permutation(len(times))
    )
    series, times = series[order], times[order]
    keys = rng.permutation(len(y)) * choose_one(rng, 1, -(2**32), 2**55 + 1)
    dates = choose_one(rng, 0, np.datetime64("2020-01-01")) + times * choose_one(rng, 1, 7)
    # With over 20 series, a rare date is a position in all of them only with an explicit calendar.
    options = {"by": keys[series], "time": dates, "calendar": dates if len(y) > 20 else None}
    x_columns = [x[series, times] for x in xs]
    results = _call_function(case, y[series, times], x_columns, **options, engine=engine)
    for name, column in results.items():
        results[name] = np.zeros((*column.shape[:-1], *y.shape), column.dtype)
        results[name][..., series, times] = column
    return results, has_row


def run_array_stream(rng, case, engine):
    """Pass arrays to a stream that is restored from pickles."""

    def append_values(stream, index):
        method = stream.extend if isinstance(index, slice) else stream.update
        arguments = _name_inputs(case.spec, [x[..., index] for x in case.xs])
        return _get_arrays(method(case.y[..., index].copy(), **arguments))

    def copy_by_pickle(stream):
        return pickle.loads(pickle.dumps(stream))

    results, has_result = _drive_stream(rng, case, engine, append_values, copy_by_pickle)
    return _flatten_series(case, results), has_result


def run_labeled_stream(rng, case, engine):
    """Pass pandas objects to a stream that is restored from files, and must reject each repeat.

    After the first call, the series are in any order, and most that have no value are omitted.
    """
    length = case.y.shape[-1]
    dates = pd.bdate_range("2020-01-01", periods=length)
    y, *xs = (
        pd.DataFrame(matrix.T.astype(matrix.dtype.newbyteorder("=")), dates).add_prefix("S")
        for matrix in _broadcast_to_matrices(case)
    )

    def append_values(stream, index):
        labels = y.columns
        if stream.seen:
            rows = np.arange(length)[index].reshape(-1)
            is_passed = np.isfinite([frame.iloc[rows] for frame in (y, *xs)]).any(axis=(0, 1))
            is_passed |= rng.random(len(labels)) < 0.3
            is_passed[0] = True
            labels = rng.permutation(labels[is_passed])
        method = stream.extend if isinstance(index, slice) else stream.update
        arguments = _name_inputs(case.spec, [x[rng.permutation(labels)].iloc[index] for x in xs])
        fit = method(y[labels].iloc[index], **arguments)
        assert fit.to_frame().index.equals(y.columns)
        with pytest.raises(ValueError, match="date"):
            method(y[labels].iloc[index], **arguments)
        return _get_arrays(fit)

    def copy_by_file(stream):
        with TemporaryDirectory() as directory:
            stream.save(path := Path(directory, "stream"))
            return gpureg.Stream.load(path)

    return _drive_stream(rng, case, engine, append_values, copy_by_file)


INPUT_PATHS = {
    "array": run_random_layout,
    "out": run_with_out,
    "long table": run_long_table,
    "stream": run_array_stream,
    "labelled stream": run_labeled_stream,
}


def _drive_stream(rng, case, engine, append_values, copy_stream):
    """Call `append_values(stream, index)` with random time steps and slices, to the series' end.

    It returns the statistics by name. At random, `copy_stream(stream)` replaces the stream.
    """
    options = {"min_periods": case.min_periods, "fit_intercept": case.spec.fit_intercept}
    stream = gpureg.Stream(case.win, stats=_select_stats(case.spec), engine=engine, **options)
    length, results = case.y.shape[-1], {}
    has_result = np.zeros(length, bool)
    while (start := stream.seen) < length:
        step_count = choose_one(rng, 1, 1, 1, 2, 9, 50, 130)
        index = start if step_count == 1 else slice(start, start + step_count)
        for name, result in append_values(stream, index).items():
            zeros = np.zeros((*result.shape, length), result.dtype)
            results.setdefault(name, zeros)[..., stream.seen - 1] = result
        has_result[stream.seen - 1] = True
        if rng.random() < 0.1:
            stream = copy_stream(stream)
    return results, has_result


def _name_inputs(spec, xs):
    """Return the arguments `x` and `weights`, as far as `spec` has them."""
    arguments = {"x": tuple(xs[: spec.regressor_count])} if spec.regressor_count else {}
    return arguments | ({"weights": xs[-1]} if spec.has_weights else {})


def _call_function(case, y, xs, **options):
    """Call the case's function, and return unmasked arrays by name, with any regressors first."""
    spec, options = case.spec, options | case.window_options | _name_inputs(case.spec, xs)
    if spec.function in ("regress", "moments"):
        options |= {"fit_intercept": spec.fit_intercept, "method": spec.method or "ols"}
        return _get_arrays(gpureg.regress(y, case.win, stats=_select_stats(spec), **options))
    if spec.function == "polyfit":
        coefficients = gpureg.polyfit(y, case.win, spec.degree, **options)
        return {"polyfit": np.moveaxis(np.ma.getdata(coefficients), -1, 0)}
    result = getattr(gpureg, spec.function)(y, case.win, **options)
    assert options.get("out", result) is result
    return {spec.function: np.ma.getdata(result)}


def _select_stats(spec):
    if spec.function == "moments":
        return [*UNIVARIATE_STATS, "cov", "slope", "corr", "nobs"]
    if spec.function != "regress":
        return [spec.function]
    stats = list_stats(spec.regressor_count, spec.fit_intercept)
    return [name for name in stats if not spec.method or name in ROBUST_STATS]


def _get_arrays(fit):
    """Return the statistics of a `Regression` as unmasked arrays. A tuple becomes a first axis."""

    def to_array(result):
        return (
            np.array([*map(to_array, result)]) if type(result) is tuple else np.ma.getdata(result)
        )

    return {name: to_array(result) for name, result in vars(fit).items()}


def _broadcast_to_matrices(case):
    """Return y and each regressor with the shape (series, time)."""
    shape = case.y.shape
    return [np.broadcast_to(array, shape).reshape(-1, shape[-1]) for array in (case.y, *case.xs)]


def _flatten_series(case, results, time_axis=-1):
    """Return `results` with one series axis, followed by time. `time_axis` is negative."""
    moved = {name: np.moveaxis(result, time_axis, -1) for name, result in results.items()}
    return {
        name: result.reshape(*result.shape[: -case.y.ndim], -1, result.shape[-1])
        for name, result in moved.items()
    }
