"""The counting sort of a long table's rows, against NumPy's stable sort."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpureg
from gpureg._engines.cpu import grouping
from gpureg._execution import timeline
from tests.support.guard_pages import use_guard_pages
from tests.support.subprocesses import requires_linux

pytestmark = requires_linux


@pytest.fixture(params=[1, 3], ids=["one thread", "three threads"], autouse=True)
def guarded_small_tasks(request, monkeypatch):
    monkeypatch.setattr(grouping, "MIN_TASK_LENGTH", 1)
    monkeypatch.setattr(grouping, "MIN_ROWS_PER_KEY", 0)
    monkeypatch.setattr(grouping, "get_threads", lambda: request.param)
    monkeypatch.setattr(timeline, "CHECK_CHUNK_LENGTH", 4)
    with use_guard_pages(at_end=request.param == 1):
        yield


@pytest.mark.parametrize("row_count", [0, 1, 1000])
@pytest.mark.parametrize("layout", ["mixed", "runs", "grouped"])
def test_rows_are_grouped_in_order_of_first_appearance(layout, row_count):
    rng = np.random.default_rng(4)
    keys = {
        "mixed": rng.integers(0, 40, 1000),
        "runs": np.repeat([9, 2, 9, 39, 2], 200),
        "grouped": np.repeat([9, 2, 39, 0], 250),
    }[layout][:row_count].astype(np.int32)
    values = rng.normal(size=(2, row_count))
    _, first_rows, codes = np.unique(keys, return_index=True, return_inverse=True)
    order = first_rows[codes].argsort(kind="stable")

    offsets, targets, grouped = grouping.group_rows(keys, 40, values[0])

    assert_array_equal(offsets, np.flatnonzero(np.diff(keys[order], prepend=-1)))
    assert_array_equal(grouped, values[0, order])
    assert (targets is None) == (layout == "grouped" or row_count < 2)
    if targets is not None:
        assert_array_equal(grouping.permute_values(values, targets), values[:, order])
        assert_array_equal(grouping.permute_values(values[:, order], targets, True), values)


@pytest.mark.parametrize("key", [-1, 40])
def test_a_key_outside_the_table_is_reported(key):
    assert grouping.group_rows(np.array([0] * 99 + [key], np.int32), 40, np.zeros(100)) is None


@pytest.mark.parametrize("labels", [[3, 1], [-5, 2**40], [True, False], ["b", "a"]], ids=str)
def test_any_labels_select_the_same_series(labels):
    times = np.array([0, 0, 1, 1, 2, 5], "M8[s]")
    by = np.array(labels)[[0, 1, 1, 0, 0, 1]]

    means = gpureg.mean([1.0, 10, 20, 3, 7, 40], "2s", time=times, by=by, engine="array")

    assert_allclose(means, [1, 10, 15, 2, 5, 40])


@pytest.mark.parametrize("row", range(10))
@pytest.mark.parametrize("fault", [np.nan, np.inf, -np.inf, -1])
def test_a_faulty_time_is_found_at_every_row(row, fault):
    ticks, offsets = np.array([5.0, 5, 6, 7, 2, 3, 0, 1, 1, 2]), np.array([0, 4, 5, 6])
    assert timeline.are_ticks_valid(ticks, offsets)
    ticks[row] = fault

    assert timeline.are_ticks_valid(ticks, offsets) == (fault == -1 and row in offsets)
