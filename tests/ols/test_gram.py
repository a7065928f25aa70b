"""Fits on many regressors, and `residualize`, through Gram matrices."""

import tracemalloc

import numpy as np
import pytest

import gpureg
from gpureg._ols import cross_products, design_batches, pivot, sample, solver
from tests.support.dummy_regression import assert_close, fit_dummies
from tests.support.ols_fits import EngineFit, assert_matches_statsmodels

SHAPE = (3, 700)  # A series is longer than a tile of the CPU kernels.
_RNG = np.random.default_rng(0)
X = _RNG.normal(size=(10, *SHAPE)) + _RNG.normal(size=SHAPE) + 100
FACTORS = 0.1 * X.sum(axis=0) + _RNG.normal(size=(5, *SHAPE))
WEIGHTS, LABELS = _RNG.uniform(0.1, 2, SHAPE), _RNG.integers(7, size=SHAPE)
X[2, 0, 600] = X[9, 1, :520] = WEIGHTS[2, 3] = FACTORS[:, 0, 0] = np.nan
X[0, 2, 9], WEIGHTS[0, 1] = np.inf, 0
Y = FACTORS[0]


def compute_expected_residuals(y, x=X, weights=WEIGHTS, absorbed=()):
    """Return statsmodels' residuals, with NaN for the observations that have no weight."""
    return np.array(
        [
            fit_dummies(y[day], x[:, day], [a[day] for a in absorbed], weights[day]).resid
            for day in range(len(y))
        ]
    )


@pytest.fixture
def forbid_qr(monkeypatch):
    monkeypatch.setattr(solver, "solve_by_qr", lambda *_: pytest.fail("QR was called"))


@pytest.mark.usefixtures("forbid_qr")
@pytest.mark.parametrize(
    ("weights", "cov", "intercept"),
    [(None, "classic", True), (WEIGHTS, "HC1", True), (WEIGHTS, "classic", False)],
    ids=["plain", "weighted", "origin"],
)
def test_many_regressors_match_statsmodels(gram_engine, weights, cov, intercept):
    x = X - 100
    fit = EngineFit(gram_engine, Y, tuple(x), weights=weights, cov=cov, fit_intercept=intercept)
    for day in range(3):
        day_weights = None if weights is None else weights[day]
        assert_matches_statsmodels(fit, day, Y[day], list(x[:, day]), day_weights, intercept, cov)


def test_ill_conditioned_series_alone_go_to_qr(gram_engine):
    rng = np.random.default_rng(1)
    x, slopes = rng.integers(-99, 99, (9, 4, 50)).astype(float), np.arange(1.0, 10)
    x[8, 1] = 2**20 * x[7, 1] + x[8, 1] % 2  # Nearly collinear.
    x[8, 2] = x[7, 2]
    y = np.einsum("k,kdn->dn", slopes, x)
    y[0] += rng.normal(size=50) * 100
    fit = EngineFit(gram_engine, y, tuple(x))
    assert_close(fit.resid[0], fit_dummies(y[0], x[:, 0], []).resid)
    assert_close(fit.slope[1, :7], slopes[:7], rtol=1e-6)
    assert_close(fit.slope[2], [*slopes[:7], np.nan, np.nan])
    assert_close(fit.slope[3], slopes)
    assert fit.resid_std[3] == 0


@pytest.mark.parametrize("scale", [1e-140, 1e140])
def test_extreme_scales(gram_engine, scale):
    fit = EngineFit(gram_engine, Y[0] * scale, tuple(X[:, 0] / scale))
    expected = fit_dummies(Y[0], X[:, 0], []).result
    assert_close(fit.tstat, expected.tvalues[:10])


def test_integers_beyond_float64_keep_their_digits(gram_engine):
    steps = LABELS[1] * 3 + 1
    fit = EngineFit(gram_engine, Y[1], (steps + 2**60,), absorb=LABELS[0])
    assert_close(fit.slope, fit_dummies(Y[1], [steps], [LABELS[0]]).result.params[:1])


LAYOUTS = {
    "column-major": np.asfortranarray,
    "reversed": lambda array: array[::-1, ::-1].copy()[::-1, ::-1],
    "big-endian": lambda array: array.astype(">f8"),
    "masked": lambda array: np.ma.array(np.nan_to_num(array), mask=~np.isfinite(array)),
    "float32": lambda array: array.astype(np.float32),
}


@pytest.mark.usefixtures("forbid_qr")
@pytest.mark.parametrize("convert", LAYOUTS.values(), ids=LAYOUTS)
def test_memory_layouts_and_dtypes(convert):
    y, x, weights = (a.astype(np.float32).astype(float) for a in (Y, X, WEIGHTS))
    expected = compute_expected_residuals(y, x, weights, [LABELS])
    options = {"weights": convert(weights), "absorb": np.asfortranarray(LABELS)}
    arguments = convert(y), tuple(map(convert, x))
    for result in (
        gpureg.ols(*arguments, **options).resid,
        gpureg.residualize(*arguments, **options),
    ):
        is_float32 = result.dtype == np.float32
        assert is_float32 == (arguments[0].dtype == np.float32)
        actual = np.where(weights > 0, np.ma.filled(result, np.nan), np.nan)
        assert_close(actual, expected, rtol=1e-6 if is_float32 else 1e-8)


@pytest.mark.usefixtures("forbid_qr")
@pytest.mark.parametrize("absorbed", [[], [LABELS]], ids=len)
@pytest.mark.parametrize("has_own_gap", [False, True])
def test_shared_design_is_factored_once(gram_engine, monkeypatch, absorbed, has_own_gap):
    factor_counts, invert_factors = [], cross_products.invert_cholesky_factors

    def count_factors(gram):
        factor_counts.append(len(gram))
        return invert_factors(gram)

    monkeypatch.setattr(cross_products, "invert_cholesky_factors", count_factors)
    y = FACTORS.copy()
    y[3, 2, 0] = np.nan if has_own_gap else 0
    y_array, weights, *x = map(gram_engine.asarray, (y, WEIGHTS, *X))
    result = gpureg.residualize(
        y_array, tuple(x), absorb=absorbed, weights=weights, engine=gram_engine.name
    )
    assert sum(factor_counts) == 3 + has_own_gap
    expected = [compute_expected_residuals(factor, absorbed=absorbed) for factor in y]
    assert_close(np.where(WEIGHTS > 0, gram_engine.to_numpy(result), np.nan), expected)


def test_residualize_keeps_the_other_days_beside_a_rank_deficient_one(non_cuda_engine):
    x, y = X[:2, :, 520:600].copy(), FACTORS[:2, :, 520:600].copy()
    x[1, 1], y[:, 2] = 7, np.nan
    y_array, *x_arrays = map(non_cuda_engine.asarray, (y, *x))
    result = gpureg.residualize(y_array, tuple(x_arrays), engine=non_cuda_engine.name)
    expected = [
        [fit_dummies(f[0], x[:, 0], []).resid, fit_dummies(f[1], x[:1, 1], []).resid, f[2]]
        for f in y
    ]
    assert_close(non_cuda_engine.to_numpy(result), expected)


def test_residualize_without_an_intercept():
    y, x = np.array([1.0, 2, 4]), np.array([1.0, 1, 2])
    assert_close(gpureg.residualize(y, x, fit_intercept=False), y - x * 11 / 6)
    assert_close(gpureg.residualize(y, absorb=x, fit_intercept=False), [-0.5, 0.5, 0])


@pytest.mark.parametrize("engine", ["cpu", "array"])
@pytest.mark.parametrize("order", ["by-date", "by-stock", "sparse"])
def test_long_table_is_read_in_place(monkeypatch, engine, order):
    monkeypatch.setattr(pivot, "MAX_COPIED_SIZE", 0)
    dates, rows = np.repeat(range(3), 700), np.flatnonzero(np.isfinite(X[9]))
    rows = rows[np.argsort(rows % 700, stable=True)] if order == "by-stock" else rows
    y, weights, labels, *x = (array.ravel()[rows] for array in (Y, WEIGHTS, LABELS, *X))
    by, expected = dates[rows], compute_expected_residuals(Y, absorbed=[LABELS]).ravel()[rows]
    if order == "sparse":  # Groups of one row make several blocks.
        y, weights, labels, *x = (np.r_[a, a[-50:]] for a in (y, weights, labels, *x))
        by, expected = np.r_[by, 10:60], np.r_[expected, [np.nan] * 50]
    options = {"absorb": labels, "weights": weights, "by": by, "engine": engine}
    fit = gpureg.ols(y, tuple(x), cov="HC1", **options)
    for result in fit.resid, y - fit.fitted, gpureg.residualize(y, tuple(x), **options):
        assert_close(np.where(weights > 0, result, np.nan), expected)
    errors = fit_dummies(Y[1], X[:, 1], [LABELS[1]], WEIGHTS[1], "HC1").result.bse[:10]
    assert_close(np.array(fit.stderr)[:, 1], errors)
    assert_close(fit._select_series((1,)).fit.stderr, errors)


def test_batches_and_threads_do_not_change_results(monkeypatch):
    y = np.stack([FACTORS, FACTORS[::-1]]).transpose(3, 0, 2, 1)
    x = tuple(X.transpose(0, 2, 1)[:, :, None, :, None])
    expected = gpureg.ols(FACTORS, tuple(X)).slope[4]
    monkeypatch.setattr(design_batches, "HOST_MEMORY_BUDGET", 1)
    monkeypatch.setattr(design_batches, "MIN_PARALLEL_SIZE", 1)
    monkeypatch.setattr(design_batches, "MAX_RESPONSE_COUNT", 2)
    assert_close(gpureg.ols(y, x, axis=0).slope[4], [expected.T, expected[::-1].T], rtol=1e-12)


def test_write_to_a_large_input_is_detected(monkeypatch):
    monkeypatch.setattr(sample, "MAX_COPIED_SIZE", 0)
    x = X.copy()
    fit = gpureg.ols(Y, tuple(x))
    x[3] *= 2
    with pytest.raises(RuntimeError, match="has been written to"):
        _ = fit.resid


def test_memory_is_bounded():
    arrays = np.random.default_rng(2).random((12, 40, 5000))
    y, x, labels = arrays[:2], tuple(arrays[2:]), np.arange(5000) % 30
    gpureg.residualize(y[:, :1], x[0][:1], absorb=labels)  # It compiles the kernels.
    tracemalloc.start()
    result = gpureg.residualize(y, x, absorb=labels)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak - result.nbytes < arrays.nbytes / 5


def test_cuda_engine_needs_cupy():
    with pytest.raises(ValueError, match="engine='cuda' needs y in CuPy"):
        gpureg.ols(Y, tuple(X), engine="cuda")


@pytest.mark.parametrize("engine", [None, "cuda"])
def test_long_table_with_labels_on_the_gpu(cupy, engine):
    rows = np.flatnonzero(np.isfinite(X[9]))
    y, weights, labels, *x = (cupy.asarray(a.ravel()[rows]) for a in (Y, WEIGHTS, LABELS, *X))
    options = {"absorb": labels, "weights": weights, "by": rows // 700, "engine": engine}
    expected = compute_expected_residuals(Y, absorbed=[LABELS]).ravel()[rows]
    for result in (
        gpureg.ols(y, tuple(x), **options).resid,
        gpureg.residualize(y, tuple(x), **options),
    ):
        assert_close(cupy.where(weights > 0, result, np.nan).get(), expected)
