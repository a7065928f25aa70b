"""Small prices for the benchmarks' cases."""

from benchmarks.measure import describe_problem
from tests.support.series import make_random_walk


def make_smallest_prices(case, first_shape=(5, 120)):
    """Return prices with enough days for the first window of `case`, and stocks for its fits."""
    candidates = map(make_random_walk, [first_shape, (5, 300), (90, 4)])
    return next(prices for prices in candidates if describe_problem(case.make_problems(prices)[0]))
