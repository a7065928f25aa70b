"""The kernel of `window_starts.py`: a merge of the times with the limits of their windows.

A row's *limit* separates the times before its window from those inside it. A loop that compared one
time with one limit would mispredict a branch for each row, so groups of both are compared at once.
"""

from math import inf
from typing import TYPE_CHECKING

import numpy as np
from numpy import uint64

from gpureg._engines.cpu.memory import get_pointer, offset_pointer, prefetch_ahead
from gpureg._lib.typing import Array

if TYPE_CHECKING:
    from gpureg._engines.cpu.templates.generated import (
        CANDIDATE_COUNT,
        GROUP_LENGTH,
        IS_INTEGER,
        advance_starts,
    )

MIN_INTEGER = -(2**63)


def run_kernel(
    times: Array, earliest: Array, max_age: float, series_offsets: Array, starts: Array,
    limits: Array, first: int, stop: int,
) -> None:  # fmt: skip
    """Fill the elements of `starts` from `first` to `stop`, counted across all of its rows.

    Parameters
    ----------
    times, earliest
        The times, and the earliest time in each window. `earliest` is empty if `max_age` applies.
    max_age
        The largest integer age in a window, or the smallest float age outside it.
    series_offsets
        The first row of each series within a row of `times`, and then the length of that row.
    limits
        Scratch memory.
    """
    row_count, is_contiguous = times.shape[1], times.strides[1] == times.itemsize
    series = start = series_start = series_stop = 0
    while first < stop:
        index, row = first // row_count, first % row_count
        row_times, row_starts = times[index], starts[index]
        is_new_series = (row == 0) | (row >= series_stop)
        if is_new_series:
            series = series if row > 0 else 0
            while series_offsets[series + 1] <= row:
                series += 1
            series_start, series_stop = series_offsets[series], series_offsets[series + 1]
        count = min(len(limits), series_stop - row, stop - first)

        has_decrease = False
        if len(earliest):
            for i in range(count):
                limits[i] = earliest[index, row + i]
                has_decrease |= limits[i] < limits[max(i - 1, 0)]
        elif not IS_INTEGER:
            for i in range(count):
                time = row_times[row + i]
                limit = time - max_age
                limits[i] = limit if limit < time else np.nextafter(time, -inf)
        elif is_contiguous:  # LLVM vectorizes this loop.
            pointer = offset_pointer(get_pointer(row_times), row)
            for i in range(count):
                limits[i] = max(pointer[i], MIN_INTEGER + max_age) - max_age
        else:
            for i in range(count):
                limits[i] = max(row_times[row + i], MIN_INTEGER + max_age) - max_age

        i = 0
        while i < count:
            if (i == 0) | has_decrease:  # Bisect.
                start, upper = series_start, row + i
                while start < upper:
                    middle = (start + upper) >> 1
                    time = row_times[uint64(middle)]
                    is_before = time < limits[i] if IS_INTEGER else time <= limits[i]
                    start, upper = (middle + 1, upper) if is_before else (start, middle)
            while (
                is_contiguous
                & (not has_decrease)
                & (i + GROUP_LENGTH <= count)
                & (start + CANDIDATE_COUNT <= series_stop)
            ):
                step = advance_starts(
                    offset_pointer(get_pointer(row_times), start),
                    offset_pointer(get_pointer(limits), i),
                    offset_pointer(get_pointer(row_starts), row + i),
                    start,
                )
                prefetch_ahead(offset_pointer(get_pointer(row_times), row + i + len(limits)))
                if step == CANDIDATE_COUNT:
                    break  # The last start of the group may lie further on.
                start, i = start + step, i + GROUP_LENGTH
            for _ in range(min(1 if has_decrease else GROUP_LENGTH, count - i)):
                limit = limits[uint64(i)]
                while (
                    row_times[uint64(start)] < limit
                    if IS_INTEGER
                    else row_times[uint64(start)] <= limit
                ):
                    start += 1
                row_starts[uint64(row + i)], i = start, i + 1
        first += count
