"""Random calls with windows in time, on wide arrays and long tables, against exact arithmetic."""

import pickle
from collections import Counter
from math import prod
from typing import NamedTuple

import numpy as np

import gpureg
from tests.fuzz.limits import draw_constants, override_limits
from tests.fuzz.moving import select_windows
from tests.fuzz.random_arrays import (
    SEEDS_PER_KERNEL,
    choose_one,
    copy_to_random_layout,
    draw_values,
)
from tests.support import exact_time_windows
from tests.support.exact_fits import PER_REGRESSOR_STATS, list_stats
from tests.support.exact_time_windows import NumericWindow

SERIES_SHAPES = [(), (), (1,), (2,), (9,), (33,), (2, 3), (3, 1, 2)]
MAX_HALFLIFE_COUNT = 150  # A result may depend on the oldest weight, so it must not be flushed.


class KernelSpec(NamedTuple):
    """The properties of a call that determine which kernels it needs."""

    function: str
    window_kind: str = "duration"  # Or "decay", or "cut-off decay".
    dtype: str = "f8"
    time_dtype: str = "i8"
    regressor_count: int = 0
    fit_intercept: bool = True


class Case(NamedTuple):
    """One call. Time is the last axis of `y`, to which `times` and each of `xs` broadcast."""

    spec: KernelSpec
    window: NumericWindow
    min_periods: int | None
    y: np.ndarray
    xs: list
    times: np.ndarray


def draw_kernel_spec(seed):
    rng = np.random.default_rng([seed // SEEDS_PER_KERNEL, 0])
    function = choose_one(rng, "slope", "slope", "mean", "rise_over_run", "std", *["regress"] * 5)
    window_kind = choose_one(rng, "duration", "duration", "decay", "cut-off decay")
    spec = KernelSpec(
        function,
        "duration" if function == "rise_over_run" else window_kind,
        choose_one(rng, *["f8"] * 6, "f4", "f4", ">f8", "i4", "i8"),
        choose_one(rng, "i8", "i8", "f8"),
    )
    if function != "regress":
        return spec
    return spec._replace(
        regressor_count=choose_one(rng, 0, 0, 1, 2), fit_intercept=rng.random() < 0.8
    )


def draw_times(rng, shape, dtype):
    """Return times with repeats, bursts and gaps, anywhere in the range of `dtype`."""
    scale = choose_one(rng, 1, 3, 1000, 10**9)
    steps = rng.gamma(choose_one(rng, 0.1, 1, 50), size=shape)
    steps *= scale / max(steps.mean(), 1e-9)
    steps[rng.random(shape) < choose_one(rng, 0, 0, 0.3, 0.9)] = 0
    steps[rng.random(shape) < choose_one(rng, 0, 0.01)] *= choose_one(rng, 100, 10**5)
    if dtype == "f8":
        return choose_one(rng, 0, -7, 1.7e9) + (steps * choose_one(rng, 1, 1e-3)).cumsum(axis=-1)
    times = steps.cumsum(axis=-1).astype(np.int64)
    return times + choose_one(rng, -scale, 1_700_000_000 * 10**9, -(2**63), 2**63 - 1 - times.max())


def draw_case(rng, spec):
    series_shape = choose_one(rng, *SERIES_SHAPES)
    length = int(rng.integers(1, min(choose_one(rng, 9, 100, 700), 3000 // prod(series_shape))))

    def draw_shape(broadcast_probability):
        sizes = [1 if rng.random() < broadcast_probability else size for size in series_shape]
        return (*sizes, length)

    y = draw_values(rng, draw_shape(0), spec.dtype, False)
    xs = [draw_values(rng, draw_shape(0.5), "f8", False) for _ in range(spec.regressor_count)]
    times = draw_times(rng, draw_shape(choose_one(rng, 0, 0.5, 1)), spec.time_dtype)
    span = float((times[..., -1] - times[..., 0]).max()) or 1
    duration = span * choose_one(rng, 3 / length, 40 / length, 0.4, 2)
    duration = choose_one(rng, duration, int(duration) + 1)
    if spec.time_dtype == "i8" and isinstance(duration, float):  # The reference subtracts it.
        duration = int(duration) + 1
    extent = span if spec.window_kind == "decay" else duration
    window = NumericWindow(
        None if spec.window_kind == "decay" else duration,
        extent / choose_one(rng, 0.1, 5, 30, MAX_HALFLIFE_COUNT)
        if "decay" in spec.window_kind
        else None,
    )
    return Case(spec, window, choose_one(rng, None, None, 0, 5), y, xs, times)


def call_function(case, y, xs, **options):
    """Return each statistic's results, with a first axis for the regressors."""
    spec, win = case.spec, case.window.to_argument()
    options["min_periods"] = case.min_periods
    if spec.function != "regress":
        return {
            spec.function: np.ma.filled(getattr(gpureg, spec.function)(y, win, **options), np.nan)[
                None
            ]
        }
    stats = [name for name in list_stats(len(xs), spec.fit_intercept) if name != "forecast"]
    fit = gpureg.regress(
        y, win, x=tuple(xs) or None, stats=stats, fit_intercept=spec.fit_intercept, **options
    )
    return {
        name: np.ma.filled(np.ma.stack(value if isinstance(value, tuple) else [value]), np.nan)
        for name, value in vars(fit).items()
    }


def compute_wide(rng, case, engine):
    """Return the results for arrays in random layouts, with time along a random axis."""
    axis = int(rng.integers(case.y.ndim))
    y, times, *xs = (
        copy_to_random_layout(rng, np.moveaxis(array, -1, axis))
        for array in (case.y, case.times, *case.xs)
    )
    results = call_function(case, y, xs, time=times, axis=axis, engine=engine)
    return {name: np.moveaxis(result, 1 + axis, -1) for name, result in results.items()}


def compute_long(rng, case, engine):
    """Return the results for a long table whose series are interleaved at random."""
    shape, length = case.y.shape, case.y.shape[-1]
    by = np.repeat(np.arange(case.y.size // length), length)
    by = choose_one(rng, by, rng.permutation(by))
    order = np.argsort(by, kind="stable")
    y, times, *xs = (
        np.broadcast_to(array, shape).ravel()[np.argsort(order)]
        for array in (case.y, case.times, *case.xs)
    )
    results = call_function(case, y, xs, by=by, time=times, engine=engine)
    return {name: result[:, order].reshape(-1, *shape) for name, result in results.items()}


def compute_streamed(rng, case, engine):
    """Return the batch results, with a stream's in the rows at which one of its calls ends."""
    if (spec := case.spec).function == "rise_over_run" or engine not in ("cpu", "array"):
        return compute_wide(rng, case, engine)
    results = compute_wide(rng, case, "array")
    options = {"min_periods": case.min_periods, "fit_intercept": spec.fit_intercept}
    stream = gpureg.Stream(case.window.to_argument(), stats=list(results), engine=engine, **options)
    while (start := stream.seen) < case.y.shape[-1]:
        count = choose_one(rng, 1, 1, 1, 1, 2, 9, 130)
        index = start if count == 1 else slice(start, start + count)
        y, time, *xs = (array[..., index] for array in (case.y, case.times, *case.xs))
        fit = (stream.update if count == 1 else stream.extend)(y, tuple(xs) or None, time=time)
        for name, value in vars(fit).items():
            values = np.ma.stack(value if isinstance(value, tuple) else [value])
            results[name][..., stream.seen - 1] = np.ma.filled(values, np.nan)
        if rng.random() < 0.1:
            stream = pickle.loads(pickle.dumps(stream))
    return results


def assert_matches_oracle(case, series, results, rows):
    """Check `results`, which are those of `rows` of the flat index `series`."""
    spec, index = case.spec, np.unravel_index(series, case.y.shape[:-1])
    y, times, *xs = (
        np.broadcast_to(a, case.y.shape)[index] for a in (case.y, case.times, *case.xs)
    )
    if spec.function in ("slope", "mean", "rise_over_run") and not case.window.halflife:
        (result,) = results[spec.function]
        error = exact_time_windows.compute_max_error(
            spec.function, result, y, times, case.window.duration, rows, case.min_periods
        )
        assert error <= 1, rows
        return
    names = {"mean": "fitted", "std": "resid_std"}
    fit = {names.get(name, name): r if len(r) > 1 else r[0] for name, r in results.items()}
    fit |= {name: r for name, r in results.items() if name in PER_REGRESSOR_STATS}
    exact_time_windows.assert_fits(
        fit, y, times, case.window, rows, xs, fit_intercept=spec.fit_intercept,
        degree=int(spec.function not in names), min_periods=case.min_periods,
    )  # fmt: skip


def check_case(seed, engines, spec=None):
    """Raise if a result is wrong. Return the counts of cases and windows by engine."""
    rng, counts = np.random.default_rng([seed, 1]), Counter()
    case = draw_case(rng, spec or draw_kernel_spec(seed))
    constants, thread_count = draw_constants(rng), choose_one(rng, 1, 2, 3)
    compute = choose_one(rng, compute_wide, compute_wide, compute_long, compute_streamed)

    def flatten_series(results):
        return {name: r.reshape(len(r), -1, r.shape[-1]) for name, r in results.items()}

    baseline = flatten_series(call_function(case, case.y, case.xs, time=case.times, engine="array"))
    for engine in engines:
        rng = np.random.default_rng([seed, 2])
        try:
            with override_limits(constants, thread_count, engine, seed):
                results = flatten_series(compute(rng, case, engine))
            for series, rows in select_windows(rng, results, baseline, True).items():
                selected = {name: result[:, series, rows] for name, result in results.items()}
                assert_matches_oracle(case, series, selected, rows)
                counts[engine, "windows checked"] += len(rows)
        except Exception as error:
            error.add_note(f"Seed {seed}, on {engine}: {case[:3]}, of shape {case.y.shape}")
            raise
        counts[engine, "cases"] += 1
    return counts
