"""Sum each window's scores with array operations, on strided windows."""

from array_api_compat import array_namespace

from gpureg._engines.array.strided import get_sliding_windows
from gpureg._engines.score_interface import ScoreJob
from gpureg._lib.tracing import get_device
from gpureg._lib.typing import Array
from gpureg._math.sandwich import compute_score
from gpureg._math.values import sum_values


def run_score_job(job: ScoreJob) -> Array:
    """See `ScoreRunner`. Its temporary arrays have a value for each position of each window."""
    xp, length, span = array_namespace(job.observations), job.window_length, job.span
    scores = compute_score(
        xp,
        job.model,
        [get_sliding_windows(values, length, -1) for values in xp.unstack(job.observations)],
        xp.arange(1 - length, 1, dtype=xp.float64, device=get_device(job.observations)),
        xp.unstack(job.residual_lines[..., None]),
        xp.unstack(job.influence_lines[..., None]),
    )
    totals = xp.cumulative_sum(scores, axis=-1)
    leading = totals[..., :span]
    middle = totals[..., span:] - totals[..., : length - span]
    trailing = totals[..., -1:] - totals[..., length - span :]
    result: Array = sum_values(
        [xp.sum(sums * sums, axis=-1) for sums in (leading, middle, trailing)]
    )
    return result
