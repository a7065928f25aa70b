"""Factor the regressors that all series share once, into a table with a row for each time."""

from collections.abc import Sequence

import numpy as np

from gpureg._engines import shared_design
from gpureg._engines.interface import Job, JobRunner
from gpureg._lib.typing import Array


def should_precompute_design(job: Job, inputs: Sequence[Array]) -> bool:
    """Return whether all series share the regressors in `inputs`, and a table would save time."""
    y, *xs = inputs
    length = y.shape[job.axis]
    is_shared = all(x.size == length for x in xs)
    return is_shared and shared_design.is_worthwhile(job, length, y.size, y.nbytes)


def precompute_design(run_job: JobRunner, job: Job, xs: Sequence[Array]) -> tuple[Job, Array]:
    """Return the job that reads the design table of the regressors `xs`, and the table.

    A row has the values of `xs` at its time, and then the factors of the window that ends there.
    The first `job.left_padding` rows precede the series, and are NaN.
    """
    accumulator = shared_design.get_accumulator(job.accumulator.model)
    length, x_count = xs[0].size, len(xs)
    row_count = job.left_padding + length + 1  # The kernel reads one row ahead.
    padded_table = np.full((row_count, x_count + accumulator.precomputed_count), np.nan)
    table = padded_table[job.left_padding :]
    for index, x in enumerate(xs):
        table[:length, index] = x.reshape(-1)
    x_columns = list(table[:length, :x_count].T)
    factors = table[job.window_length - 1 : length, x_count:].T
    design_job = shared_design.create_design_job(job._replace(left_padding=0))
    run_job(design_job, [x_columns[0], *x_columns], factors)
    return job._replace(accumulator=accumulator), padded_table
