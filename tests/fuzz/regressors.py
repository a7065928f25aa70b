"""Random moving fits with many regressors, a ridge or robust errors, against per-window algebra."""

from collections import Counter

import numpy as np

import gpureg
from tests.fuzz.limits import draw_constants, override_limits
from tests.fuzz.random_arrays import choose_one, copy_to_random_layout

MAX_CONDITION = 1e3  # Of a checked window's design. Others lose digits to the normal equations.


def fit_window(y, xs, weights, ridge, lags):
    """Return one window's slopes, and their Newey-West errors or None, from dense matrices."""
    design = np.column_stack([np.ones(len(y)), *xs])
    is_present = np.isfinite(y + design.sum(axis=1))
    design, y = np.where(is_present[:, None], design, 0), np.where(is_present, y, 0)
    penalty = np.diag([0, *[ridge] * len(xs)])
    gram = design.T * weights @ design + penalty
    if np.linalg.cond(gram) > MAX_CONDITION**2:
        return None
    projection = np.linalg.solve(gram, design.T * weights)
    coefficients = projection @ y
    if lags is None:
        return coefficients[1:], None
    scores, times = projection * (y - design @ coefficients), np.arange(len(y))
    bartlett = (1 - abs(times - times[:, None]) / (lags + 1)).clip(0)
    return coefficients[1:], np.sqrt(np.diag(scores @ bartlett @ scores.T))[1:]


def check_case(seed, engines):
    """Raise if an engine's slope or error is wrong in one of a sample of windows."""
    rng = np.random.default_rng([seed, 17])
    kind = choose_one(rng, "plain", "plain", "errors", "ridge", "decay", "expanding")
    regressor_count = choose_one(rng, 1, 9) if kind == "errors" else choose_one(rng, 9, 11)
    length = int(rng.integers(20, choose_one(rng, 40, 150)))
    shape = (*choose_one(rng, (), (7,), (2, 3), (37,)), length + int(rng.integers(0, 90)))
    x_shape = choose_one(rng, (1,) * (len(shape) - 1) + shape[-1:], shape)
    y, xs = rng.normal(size=shape), rng.normal(size=(regressor_count, *x_shape))
    missing_fraction = choose_one(rng, 0, 0.002, 0.05)
    y[rng.random(shape) < missing_fraction] = np.nan
    xs[0][rng.random(x_shape) < missing_fraction] = np.inf

    min_periods, decay = choose_one(rng, length, length, 16), 0.97 if kind == "decay" else 1
    win = {"decay": gpureg.Decay(lam=0.97, win=length), "expanding": gpureg.Expanding()}.get(
        kind, length
    )
    ridge, lags, stats = 3.0 * (kind == "ridge"), None, ("slope",)
    axis = int(rng.integers(len(shape)))
    options = {"axis": axis, "min_periods": min_periods, "ridge": ridge, "pad": True}
    if kind == "errors":
        lags, stats = choose_one(rng, 0, 3, 8, 200), ("slope", "stderr")
        options |= {"cov": "HAC", "lags": lags}
    description = f"Seed {seed}: {regressor_count} of {x_shape}, y {shape}, win={win}, {options}"
    indices = [tuple(rng.integers(shape)) for _ in range(30)]

    counts = Counter()
    for engine in engines:
        if engine == "cuda" and y.size > 500:  # The emulator is slow.
            continue
        with override_limits(draw_constants(rng), choose_one(rng, 1, 3), engine, seed):
            strided_y, *strided_xs = (
                copy_to_random_layout(rng, np.moveaxis(array, -1, axis)) for array in (y, *xs)
            )
            fit = gpureg.regress(
                strided_y, win, x=tuple(strided_xs), stats=stats, engine=engine, **options
            )
        results = [np.moveaxis(np.array(getattr(fit, name)), 1 + axis, -1) for name in stats]
        for *series, end in indices:
            rows = slice(0 if kind == "expanding" else max(0, end + 1 - length), end + 1)
            window_y = y[*series, rows]
            window_xs = [np.broadcast_to(x, shape)[*series, rows] for x in xs]
            is_present = np.isfinite(window_y + window_xs[0])
            actual = [result[:, *series, end] for result in results]
            if is_present.sum() < min_periods or (kind == "expanding" and not is_present[-1]):
                assert np.isnan(actual).all(), f"{description}, {engine}"
                continue
            weights = decay ** np.arange(len(window_y))[::-1]
            if expected := fit_window(window_y, window_xs, weights, ridge, lags):
                np.testing.assert_allclose(
                    actual, expected[: len(stats)], 1e-8, 1e-9, err_msg=f"{description}, {engine}"
                )
                counts[engine, "windows checked"] += 1
        counts[engine, "cases"] += 1
    return counts
