"""Check selected windows of a moving call against exact arithmetic."""

import numpy as np

from tests.support import exact_fits
from tests.support.exact import assert_exact
from tests.support.exact_moments import MOMENT_STATS, assert_moments
from tests.support.exact_robust import assert_optimal


def assert_matches_oracle(case, series, results, indices):
    """Check `results`, which are those of the windows `indices` of the flat index `series`."""
    spec, options = case.spec, case.window_options | {"indices": indices}
    series_index = np.unravel_index(series, case.y.shape[:-1])
    y, *xs = (np.broadcast_to(array, case.y.shape)[series_index] for array in (case.y, *case.xs))
    is_plain = isinstance(case.win, int) and not spec.has_weights
    weight_option = {"sample_weights": xs.pop() if spec.has_weights else None}
    if spec.function == "moments" or (spec.has_weights and spec.function in ("mean", "std")):
        moments = {name: results[name] for name in results.keys() & MOMENT_STATS}
        assert_moments(moments, y, case.win, xs, **options, **weight_option)
        results = {name: result for name, result in results.items() if name not in moments}
        if not results:
            return
    if spec.method:
        _assert_robust_fits(case, y, xs, results, indices)
    elif spec.function == "polyfit":
        _assert_polynomials(case, y, results["polyfit"].T, options | weight_option)
    elif spec.function in ("slope", "mean", "rise_over_run") and is_plain:
        assert_exact(spec.function, y, results[spec.function], case.win, **options)
    else:
        fit_names = {"mean": "fitted", "std": "resid_std"}
        fit = {fit_names.get(name, name): result for name, result in results.items()}
        options |= {"fit_intercept": spec.fit_intercept, "degree": spec.degree}
        exact_fits.assert_fits(
            fit, y, case.win, xs, **options, **weight_option, allows_imbalance=True
        )


def _assert_robust_fits(case, y, xs, results, indices):
    windows = exact_fits.list_windows(len(y), case.win, case.pad, indices)
    min_nobs = case.win if case.min_periods is None else max(case.min_periods, 2)
    for index, (times, _) in enumerate(windows):
        x = xs[0][times] if xs else np.arange(len(times), dtype=float)
        is_complete = np.isfinite(x) & np.isfinite(y[times])
        slope, intercept = (results[name][..., index].item() for name in ("slope", "intercept"))
        if is_complete.sum() < min_nobs or not np.ptp(x[is_complete]):
            assert np.isnan([slope, intercept]).all()
        else:
            assert_optimal(
                case.spec.method, x[is_complete], y[times][is_complete], slope, intercept
            )


def _assert_polynomials(case, y, results, options):
    """Bound each term's error at the window's end, relative to the largest term or y's range."""
    degree, indices = case.spec.degree, options["indices"]
    fits = np.array(exact_fits.fit_polynomials(y, case.win, degree, **options), float)
    windows = exact_fits.list_windows(len(y), case.win, case.pad, indices)
    exact_windows = exact_fits.iter_exact_windows(y, (), case.win, degree, 1, **options)
    for actual, expected, (times, _), window in zip(
        results, fits, windows, exact_windows, strict=True
    ):
        if np.isnan(expected).any():
            assert np.isnan(actual).all(), actual
        elif (
            conditioning := _compute_conditioning(window, case.spec)
        ) <= exact_fits.MAX_CONDITIONING:
            end_powers = len(times) ** np.arange(degree + 1.0)
            scale = max(*(abs(expected) * end_powers)[1:], float(np.ptp(window.y)))
            tolerance = max(1e-10, 1e-12 * conditioning) * scale / end_powers
            tolerance += np.spacing(abs(expected).astype(actual.dtype))
            assert (abs(actual - expected) <= tolerance).all(), (actual, expected, conditioning)


def _compute_conditioning(window, spec):
    """Return the conditioning of the powers of time, centred on the observations of `window`.

    Two heavy observations make t² nearly constant, so the constant then counts as a regressor.
    """
    intercept = int(not (spec.has_weights and spec.degree == 2))
    y, weights, design, last_row = window
    times = design[:, 1] - round(weights @ design[:, 1] / weights.sum())
    centered_design = times[:, None] ** np.arange(design.shape[1], dtype=object)
    statistics = exact_fits.compute_statistics(
        y, weights, centered_design, [None] * len(last_row), intercept
    )
    return float(statistics["conditioning"])
