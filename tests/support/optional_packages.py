"""A pytest plugin that skips a module or a test if an optional package that it imports is absent.

CUDA images lack these packages, and the other tests must run there.
"""

import pytest

OPTIONAL_PACKAGES = {
    *("array_api_strict", "bottleneck", "dask", "distributed", "duckdb", "KunQuant", "numbagg"),
    *("cloudpickle", "polars", "polars_ols", "python_calamine", "talib", "xlsxwriter", "zarr"),
}


def skip_if_caused_by_missing_package(error):
    while error is not None:
        if isinstance(error, ModuleNotFoundError) and error.name in OPTIONAL_PACKAGES:
            pytest.skip(f"{error.name} is not installed", allow_module_level=True)
        error = error.__cause__


def pytest_collectstart(collector):
    if not isinstance(collector, pytest.Module):
        return
    collect = collector.collect

    def collect_or_skip():
        try:
            return list(collect())
        except Exception as error:
            skip_if_caused_by_missing_package(error)
            raise

    collector.collect = collect_or_skip


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    try:
        return (yield)
    except Exception as error:
        skip_if_caused_by_missing_package(error)
        raise


pytest_runtest_setup = pytest_runtest_call
