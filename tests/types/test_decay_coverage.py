"""The variances of a `Decay` match simulation, and its intervals have the documented coverage."""

import re
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import t as student

import gpureg
from gpureg import Decay
from tests.support.least_squares import compute_solution_matrix

LEVELS = np.array([0.8, 0.9, 0.95, 0.99])


def make_decay_noise(decay, memory_count, count=1):
    """Return noise of `memory_count` mean memories in total, and the index after its warm-up."""
    memory = round(decay.mean_memory)
    shape = count, 4, memory_count * memory // 4
    return np.random.default_rng(0).normal(size=shape), np.s_[:, 6 * memory :]


@pytest.mark.parametrize("decay", [Decay(lam=0.5), Decay(lam=0.9), Decay(lam=0.9, win=15)], ids=str)
def test_simulated_variances(decay):
    (y,), steady_state = make_decay_noise(decay, 20_000)
    for function, variance in (gpureg.mean, "mean_variance"), (gpureg.slope, "slope_variance"):
        simulated = np.mean(function(y, decay, engine="array")[steady_state] ** 2)
        assert simulated == pytest.approx(getattr(decay, variance), rel=0.03)


@pytest.mark.parametrize(
    ("lam", "regressor_count"),
    [(0.8, 0), (0.8, 1), (0.8, 3), (0.9, 0), (0.9, 1), (0.95, 0), (0.99, 0)],
)
def test_simulated_intervals_cover(lam, regressor_count):
    decay = Decay(lam=lam)
    (y, *x), steady_state = make_decay_noise(
        decay, 3000 if lam > 0.9 else 6000, 1 + regressor_count
    )
    fit = gpureg.regress(y, decay, x=tuple(x) or None, stats=("ci_low", "ci_high"), engine="array")
    low, high = (
        np.reshape(end, (-1, *y.shape))[0][steady_state] for end in (fit.ci_low, fit.ci_high)
    )
    assert np.mean((low < 0) & (high > 0)) == pytest.approx(0.95, abs=0.01)


def compute_multipliers(lam, x):
    """Return the half-width of gpureg's interval in standard errors, by design and level."""
    y = np.random.default_rng(1).normal(size=x.shape[1:])
    decay, stats = Decay(lam=lam, win=y.shape[-1]), ("slope", "stderr", "ci_high")
    fits = [
        gpureg.regress(y, decay, x=tuple(x), stats=stats, level=level, engine="array")
        for level in LEVELS
    ]
    return np.hstack([(fit.ci_high[0] - fit.slope[0]) / fit.stderr[0] for fit in fits])


def compute_exact_coverage(design, weights, t):
    """Return the probability that the first slope is within `t` standard errors (Imhof's method).

    For standard normal noise z, the slope over its true error is g'z with |g| = 1, and the
    estimated variance is z'Az. The interval covers if z'(gg'/t² - A)z < 0. In A's eigenvectors,
    that form's characteristic function is a product with a correction of rank one, and inverting
    it at 0 is an integral that is smooth in the logarithm of the frequency.
    """
    coefficients = compute_solution_matrix(design, weights)
    hat = (weights[:, None] * design) @ coefficients
    residual = np.diag(weights) - hat
    values, vectors = np.linalg.eigh(residual / np.trace(residual))
    values[: design.shape[1]] = 0
    squares = (coefficients[1] @ vectors) ** 2
    step = min(0.3, 2 / np.sqrt(len(weights)))  # More observations make it oscillate faster.
    u = 1j * np.exp(np.arange(-14, 32, step))
    factors = 1 + u[:, None] * values.clip(0)
    correction = 1 - u * (1 / factors @ squares) / squares.sum() / t[:, None] ** 2
    characteristic = np.exp(-0.5 * (np.log(factors).sum(axis=1) + np.log(correction)))
    return 0.5 - characteristic.imag.sum(axis=1) * step / np.pi


@pytest.mark.parametrize("n", [3, 7, 45, 600])
def test_exact_coverage_is_students_for_equal_weights(n):
    design = np.c_[np.ones(n), np.arange(n)]
    t = student.ppf((1 + LEVELS) / 2, n - 2)
    np.testing.assert_allclose(compute_exact_coverage(design, np.ones(n), t), LEVELS, atol=1e-5)


@pytest.mark.parametrize("lam", [0.3, 0.5, 0.6, 0.7, 0.8, 0.9, 0.99])
def test_documented_coverage(lam):
    rng, memory, coverages = np.random.default_rng(0), Decay(lam=lam).mean_memory, []
    for regressor_count in 0, 1, 3:
        for memory_count, min_length in (1, 7), (2, 10), (5, 30):
            n = max(min_length, round(memory_count * memory))
            shape = regressor_count, 20 if n < 100 else 1, n
            x = rng.normal(size=shape) if regressor_count else np.arange(n).reshape(1, 1, n)
            weights = lam ** np.arange(n)[::-1]
            covered = [
                compute_exact_coverage(np.c_[np.ones(n), x[:, i].T], weights, t)
                for i, t in enumerate(compute_multipliers(lam, x))
            ]
            coverages.append(100 * np.mean(covered, axis=0))
    measured = np.transpose([np.min(coverages, axis=0), np.max(coverages, axis=0)])
    row = f"| {lam} | {' | '.join(f'{low:.1f} to {high:.1f}' for low, high in measured)} |"
    page = (Path(__file__).parents[2] / "docs/windows.md").read_text("utf-8")
    (documented_row,) = re.findall(rf"^\| {lam} (\|.*)", page, re.MULTILINE)
    documented = [float(figure) for figure in re.findall(r"[\d.]+", documented_row)]
    np.testing.assert_allclose(documented, measured.ravel(), atol=0.06, err_msg=row)


@pytest.mark.parametrize("lam", [0.8, 0.9, 0.99])
@pytest.mark.parametrize("kind", ["unbounded", "truncated", "weights"])
def test_intervals_cover_after_a_gap(kind, lam):
    """The bounded windows end in missing values, so that their largest weight is below 1."""
    halflife, stats = Decay(lam=lam).halflife, ("slope", "stderr", "ci_high")
    for gap, new_count in product([2, 4, 8, 15, 30, 40], [3, 4, 5, 8, 20]):
        ages = np.r_[:new_count, new_count + round(gap * halflife) + np.arange(30)]
        ages += 0 if kind == "unbounded" else 9
        y = np.full(ages[-1] + 1, np.nan)
        y[-1 - ages] = np.random.default_rng(0).normal(size=len(ages))
        win = Decay(lam=lam, win=None if kind == "unbounded" else len(y))
        win = gpureg.Weights(lam ** np.arange(len(y))[::-1]) if kind == "weights" else win
        if kind == "weights" and len(y) > 500:
            continue  # The array engine takes one step for each weight.
        fit = gpureg.regress(y, win, stats=stats, min_periods=3, engine="array")
        multiplier = (fit.ci_high[-1:] - fit.slope[-1]) / fit.stderr[-1]
        (coverage,) = compute_exact_coverage(
            np.c_[np.ones(len(ages)), -ages], lam**ages, multiplier
        )
        # The interval is conservative while the old observations still affect the slope. Their
        # leverage is their weight times their squared age, so it lasts longer at a long half-life.
        is_tight = gap >= (40 if lam == 0.99 else 30) or new_count == 20
        assert 0.94 <= coverage <= (0.97 if is_tight else 1), (gap, new_count)


def make_irregular_times(rng, rows_per_halflife, gap, new_count):
    """Return bursty times, in half-lives, with `new_count` rows after a `gap`."""
    shape = rng.choice([0.25, 1, 50])
    steps = rng.gamma(shape, 1 / shape / rows_per_halflife, 25 + new_count)
    steps[25] += gap
    return steps.cumsum()


@pytest.mark.parametrize("regressor_count", [0, 2])
def test_intervals_of_a_decay_in_time_cover_for_any_spacing(regressor_count):
    rng, decay, coverages = np.random.default_rng(0), Decay(halflife=gpureg.Duration(1)), []
    for new_count in 1, 2, 3, 4, 6, 12:
        settings = product([1, 3, 10], [0, 8, 15, 30, 105])
        times = np.array([make_irregular_times(rng, *setting, new_count) for setting in settings])
        y, *xs = rng.normal(size=(1 + regressor_count, *times.shape))
        stats = ("slope", "stderr", "ci_high")
        fit = gpureg.regress(y, decay, x=tuple(xs) or None, time=times, stats=stats, engine="array")
        slope, stderr, high = (np.reshape(getattr(fit, name), (-1, *y.shape))[0] for name in stats)
        for index in np.flatnonzero(np.isfinite(high[:, -1])):
            ages = times[index, -1] - times[index]
            design = np.column_stack([np.ones(len(ages)), *([x[index] for x in xs] or [-ages])])
            multiplier = (high[index, -1:] - slope[index, -1]) / stderr[index, -1]
            coverages += [*compute_exact_coverage(design, 0.5**ages, multiplier)]
    assert len(coverages) > 70
    assert 0.94 <= min(coverages) <= 0.955


def test_simulated_intervals_of_a_decay_in_time_cover_after_a_night():
    rng = np.random.default_rng(1)
    minutes = np.r_[rng.uniform(330, 390, 30), rng.uniform(1440, 1500, 30)]
    times = np.sort(minutes * 60e3).astype("M8[ms]")
    decay, y = Decay(halflife="10min"), rng.normal(size=(4000, len(times)))
    fit = gpureg.regress(y, decay, time=times, stats=("ci_low", "ci_high"), engine="array")
    coverage = np.mean((fit.ci_low < 0) & (fit.ci_high > 0), axis=0)[np.r_[2:30, 32:60]]
    assert coverage.min() >= 0.94
    assert coverage.mean() < 0.97
