"""Random calls of `ols` and `residualize` with categories or many regressors, against dummies."""

from collections import Counter
from functools import partial

import numpy as np
from numpy.testing import assert_allclose

import gpureg
from tests.fuzz.limits import draw_constants, override_limits
from tests.fuzz.random_arrays import choose_one, copy_to_random_layout

RANK_TOLERANCE = 1e-9


def draw_column(rng, shape, draw, missing_fraction):
    """Return `draw(shape)` with missing values. Along a random leading axis, it is constant."""
    own_shape = [size if rng.random() < 0.7 else 1 for size in shape[:-1]]
    own_shape[0] = choose_one(rng, 1, 1, 1, 1, 1, own_shape[0])
    values = draw((*own_shape, shape[-1])).astype(float)
    return np.where(rng.random(values.shape) < missing_fraction, np.nan, values)


def fit_dummies(y, xs, absorbed, weights, clusters):
    """Return the residuals, slopes and errors of one series, from the pseudo-inverse."""
    is_used = np.isfinite(np.sum([y, *xs, *absorbed, clusters], axis=0)) & (weights > 0)
    dummies = [labels == label for labels in absorbed for label in np.unique(labels[is_used])]
    root_weights = np.sqrt(weights[is_used])
    design = (np.array([*xs, np.ones(len(y)), *dummies])[:, is_used] * root_weights).T
    if not is_used.any() or (rank := np.linalg.matrix_rank(design, rtol=RANK_TOLERANCE)) >= len(
        design
    ):
        return None
    inverse = np.linalg.pinv(design, rtol=RANK_TOLERANCE)
    coefficients = inverse @ (y[is_used] * root_weights)
    errors = y[is_used] * root_weights - design @ coefficients
    is_estimable = np.isclose(np.diag(inverse @ design), 1, rtol=0, atol=1e-7)
    members = clusters[is_used] == np.unique(clusters[is_used])[:, None]
    nobs, cluster_count = len(errors), len(members)
    correction = cluster_count / (cluster_count - 1 or np.nan) * (nobs - 1) / (nobs - rank)
    variances = {
        "classic": (inverse**2).sum(axis=1) * (errors @ errors) / (nobs - rank),
        "HC1": inverse**2 @ errors**2 * nobs / (nobs - rank),
        "cluster": ((inverse * errors @ members.T) ** 2).sum(axis=1) * correction,
    }
    slopes, *stderrs = (
        np.where(is_estimable, values, np.nan)[: len(xs)]
        for values in (coefficients, *map(np.sqrt, variances.values()))
    )
    return is_used, errors / root_weights, slopes, dict(zip(variances, stderrs, strict=True))


def check_case(seed, engines):
    """Raise if a result differs from the regression on dummies. The engine "cuda" is skipped."""
    rng = np.random.default_rng([seed, 5])
    count = choose_one(rng, 0, 1, 2, 5, 9, 13)
    length = count + int(rng.integers(1, choose_one(rng, 12, 60, 60, 1100)))
    shape = (choose_one(rng, 1, 3), choose_one(rng, 1, 2, 10), length)
    draw = partial(draw_column, rng, shape, missing_fraction=choose_one(rng, 0, 0, 0.02))

    def draw_labels():
        return draw(partial(rng.integers, -2, choose_one(rng, -1, 2, 9, 30)))

    absorbed = [draw_labels() for _ in range(choose_one(rng, 0, 1, 1, 1, 2, 3))]
    xs = [draw(partial(rng.normal, choose_one(rng, 0, 20), 1)) for _ in range(count)]
    if count and rng.random() < 0.3:
        xs[-1] = choose_one(rng, *xs, *absorbed) * choose_one(rng, 0, 0.3)
    y = rng.normal(size=shape) + sum(np.nan_to_num(x) for x in xs + absorbed)
    y[rng.random(shape[rng.integers(2) :]) < choose_one(rng, 0, 0.01, 0.3) + np.zeros(shape)] = (
        np.nan
    )
    weights = choose_one(rng, None, draw(partial(rng.choice, [0, 0.1, 1, 1, 2.5, 30])))
    cov = choose_one(rng, "classic", "HC1", "cluster")
    clusters = draw_labels() if cov == "cluster" else None
    is_long = bool(rng.integers(2))
    rows = rng.permutation(shape[1] * length) if rng.integers(2) else np.arange(shape[1] * length)
    if is_long:  # The table lacks some rows, but has each group's first.
        rows = rows[(rng.random(len(rows)) < choose_one(rng, 1, 0.8)) | (rows % length == 0)]
        y[:, ~np.isin(np.arange(shape[1] * length), rows).reshape(shape[1:])] = np.nan

    def arrange(array):
        if array is not None and is_long:
            array = np.broadcast_to(array, (len(array), *shape[1:])).reshape(len(array), -1)[
                :, rows
            ]
        return None if array is None else copy_to_random_layout(rng, array)

    def restore_shape(residuals):
        dense = np.full((shape[0], shape[1] * length), np.nan)
        dense[:, rows if is_long else slice(None)] = np.ma.getdata(residuals).reshape(shape[0], -1)
        return dense.reshape(shape)

    def select_series(array, index):
        return np.broadcast_to(1.0 if array is None else array, shape)[index]

    expected_fits = {
        index: fit_dummies(
            y[index],
            *([select_series(array, index) for array in arrays] for arrays in (xs, absorbed)),
            *(select_series(array, index) for array in (weights, clusters)),
        )
        for index in np.ndindex(shape[:-1])
    }
    counts = Counter()
    for engine in sorted(set(engines) - {"cuda"}):
        description = f"Seed {seed}, {engine}: {shape}, {count} x, {len(absorbed)} absorbed, {cov}"
        assert_close = partial(assert_allclose, rtol=1e-6, atol=1e-7, err_msg=description)
        with override_limits(draw_constants(rng), choose_one(rng, 1, 3), engine, seed):
            inputs = arrange(y), tuple(map(arrange, xs))
            options = {"absorb": list(map(arrange, absorbed)), "weights": arrange(weights)}
            options |= {"by": rows // length if is_long else None, "engine": engine}
            fit = gpureg.ols(*inputs, cov=cov, clusters=arrange(clusters), **options)
            results = (
                [fit.resid]
                if cov == "cluster"
                else [fit.resid, gpureg.residualize(*inputs, **options)]
            )
            results = list(map(restore_shape, results))
        for index, expected in expected_fits.items():
            if expected is None:
                continue
            is_used, residuals, slopes, stderrs = expected
            for result in results:
                assert_close(result[index][is_used], residuals)
            assert_close([np.ma.getdata(slope)[index] for slope in fit.slope], slopes)
            assert_close([np.ma.getdata(stderr)[index] for stderr in fit.stderr], stderrs[cov])
            counts[engine, "series checked"] += 1
    return counts
