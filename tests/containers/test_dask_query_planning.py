"""Dask's `array.query-planning`, which must be set before `dask.array` is imported."""

import pytest

from tests.support.subprocesses import run_script


def test_chunks_in_time():
    pytest.importorskip("dask")
    script = """
        import dask.array as da
        from numpy.lib.stride_tricks import sliding_window_view
        from numpy.testing import assert_allclose
        assert da.array_expr_enabled()
        y, x = np.random.default_rng(0).normal(size=(2, 3, 203))
        lazy_y, lazy_x = da.from_array(y, (2, 100)), da.from_array(x[0], 70)
        options = {"engine": "array"}

        def fit_windows(x):
            return np.array([
                [np.polyfit(x[i : i + 9] - x[i], row[i : i + 9], 1)[::-1] for i in range(195)]
                for row in y
            ])

        expected = fit_windows(np.arange(203))
        assert_allclose(gpureg.polyfit(lazy_y, 9, 1, **options).compute(), expected)
        padded = gpureg.slope(lazy_y, 9, x=lazy_x, pad=True, **options)
        assert padded.chunks == lazy_y.chunks
        assert np.isnan(padded.compute()[:, :8]).all()
        assert_allclose(padded.compute()[:, 8:], fit_windows(x[0])[..., 1])
        table = gpureg.regress(lazy_y, 9, stats=("intercept", "slope"), **options).to_frame()
        assert_allclose(table[["intercept", "slope"]], expected.reshape(-1, 2))
        assert_allclose(gpureg.returns(lazy_y).compute()[:, 1:], y[:, 1:] / y[:, :-1] - 1)
        assert_allclose(gpureg.windows(lazy_y, 4).compute(), sliding_window_view(y, 4, 1))
        means = gpureg.mean(lazy_y, gpureg.Expanding(), **options).compute()
        assert_allclose(means, y.cumsum(axis=1) / np.arange(1, 204))
        assert gpureg.returns(da.from_array(y[:0, :0])).compute().shape == (0, 0)

        fit = gpureg.ols(lazy_y, lazy_x, **options)
        assert_allclose(fit.slope.compute(), np.polyfit(x[0], y.T, 1)[0])
        for index in 0, slice(None):
            summaries = (gpureg.ols(a[index], x[0], **options).summary() for a in (lazy_y, y))
            assert len(set(map(str, summaries))) == 1
        print("passed")
    """
    assert run_script(script, DASK_ARRAY__QUERY_PLANNING="True") == "passed"
