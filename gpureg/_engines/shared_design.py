"""When a fused engine factors the regressors that all series share once, into a table."""

from collections.abc import Callable
from functools import cache

from gpureg._engines.interface import Job
from gpureg._math.accumulators.selection import select_accumulator
from gpureg._math.accumulators.shared_design import SharedDesignAccumulator
from gpureg._math.model import Model

MIN_SERIES_COUNT, MIN_VALUE_COUNT = 64, 2**18  # With fewer, the table costs more than it saves.

get_accumulator: Callable[..., SharedDesignAccumulator] = cache(SharedDesignAccumulator)


def supports_model(model: Model) -> bool:
    """Return whether all series have the same design in a window, if they share regressors."""
    return model.window == "plain" and not model.allows_missing and model.columns[0].part_count == 1


def is_worthwhile(job: Job, length: int, value_count: int, byte_count: int) -> bool:
    """Return whether to use a table, which must fit in half of the memory limit.

    y has `length` times, and `value_count` values in `byte_count` bytes.
    """
    model = job.accumulator.model
    if not supports_model(model):
        return False
    if job.window_length == length or value_count < max(MIN_VALUE_COUNT, MIN_SERIES_COUNT * length):
        return False
    row_size = model.input_count - 1 + get_accumulator(model).precomputed_count
    return 8 * length * row_size <= max(2**23, byte_count // 40)


def create_design_job(job: Job) -> Job:
    """Return the job that computes the table. It has one series, whose y is the first regressor."""
    model = job.accumulator.model._replace(stats=("design",))
    return job._replace(accumulator=select_accumulator(model), axis=0)
