"""Run a job whose standard errors are HC0, HC1 or HAC, in the passes of `_math/sandwich.py`."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import accumulate, pairwise
from math import inf, nan, prod

import numpy as np
from array_api_compat import array_namespace

from gpureg import _engines
from gpureg._engines.chunking import Chunk, iter_chunks
from gpureg._engines.interface import Job, JobRunner
from gpureg._engines.score_interface import ScoreJob
from gpureg._execution.request import RobustCovariance
from gpureg._lib.threads import get_threads, run_parallel
from gpureg._lib.tracing import get_device
from gpureg._lib.typing import Array
from gpureg._math.accumulators.selection import select_accumulator
from gpureg._math.model import Model
from gpureg._math.sandwich import compute_default_lags, count_line_values
from gpureg._math.statistics import ERROR_STATISTICS, get_statistic

# The number of values in a chunk's temporary arrays, by engine.
CHUNK_BUDGETS = {"cpu": 2**19, "cuda": 2**23, "array": 2**22}
MIN_CPU_BUDGET = 3 * 2**19  # For all threads. It rises to 1/32 of a larger input.
TEMPORARY_COUNT = 6
# The coefficient that each error statistic describes.
_COEFFICIENTS = {
    "stderr": "slope",
    "tstat": "slope",
    "intercept_stderr": "intercept",
    "intercept_tstat": "intercept",
}


@dataclass(frozen=True)
class SandwichRunner:
    """A `JobRunner` for plain windows of float64 inputs, which wraps the engine's `run_job`."""

    covariance: RobustCovariance
    engine: str
    library: str
    run_job: JobRunner

    def __call__(self, job: Job, inputs: Sequence[Array], out: Array) -> None:
        """Fill `out`. Its error statistics use `covariance`, and the others are unchanged."""
        model, y = job.accumulator.model, inputs[0]
        line_model, output_slices = _create_line_model(model)
        line_job = job._replace(accumulator=select_accumulator(line_model))
        scratch_count = (len(inputs) + TEMPORARY_COUNT) * (
            job.window_length if self.engine == "array" else 1
        )
        budget = CHUNK_BUDGETS[self.engine]
        chunk_size = max(1, budget // (line_job.accumulator.output_count + scratch_count))
        thread_count = 1
        if self.engine == "cpu":
            thread_count = min(get_threads(), max(MIN_CPU_BUDGET, y.size // 32) // budget)

        def run_chunk(chunk: Chunk) -> None:
            xp, slices = array_namespace(y), chunk.output_slices[1:]
            arrays = [xp.moveaxis(chunk.slice_input(array), job.axis, -1) for array in inputs]
            with np.errstate(all="ignore"):
                results = self._compute_statistics(chunk.job, arrays, model.stats, output_slices)
                for index, result in enumerate(results):
                    result = xp.reshape(result, (*arrays[0].shape[:-1], -1))
                    result = xp.astype(result, out.dtype, copy=False)
                    key: tuple[int | slice, ...] = (index, *slices)
                    out[key] = xp.moveaxis(result, -1, job.axis)

        overlap = min(job.window_length - 1, chunk_size // 16)
        run_parallel(run_chunk, iter_chunks(line_job, y, chunk_size, overlap), thread_count)

    def _compute_statistics(
        self, job: Job, arrays: list[Array], stats: Sequence[str], output_slices: dict[str, slice]
    ) -> list[Array]:
        """Return the outputs of `stats`, with the axes (series, window).

        Time is the last axis of `arrays`. `output_slices` describes the outputs of `job`.
        """
        y, model = arrays[0], job.accumulator.model
        xp, window_count = array_namespace(y), job.count_windows(y.shape[-1])
        options = {"dtype": xp.float64, "device": get_device(y)}
        lines = xp.empty((job.accumulator.output_count, *y.shape[:-1], window_count), **options)
        self.run_job(job._replace(axis=y.ndim - 1), arrays, lines)
        lines = xp.reshape(lines, (-1, prod(y.shape[:-1]), window_count))
        outputs = {name: lines[key, ...] for name, key in output_slices.items()}

        shape = (len(arrays), *y.shape[:-1], job.left_padding + y.shape[-1])
        observations = xp.full(shape, nan, **options)
        for index, array in enumerate(arrays):
            observations[index, ..., job.left_padding :] = array
        observations = xp.reshape(observations, (len(arrays), -1, shape[-1]))

        nobs = outputs["nobs"][0, ...]
        dof = nobs - model.parameter_count
        correction = nobs / dof if self.covariance.name == "HC1" else 1.0
        selections = {lags: mask & (dof > 0) for lags, mask in self._group_by_lags(job, nobs)}
        run_scores = _engines.load_score_runner(self.engine, self.library)
        influence_size = 1 + count_line_values(model)[1]

        @cache
        def compute_stderrs(coefficient: str) -> list[Array]:
            influences, stderrs = outputs[f"{coefficient}_influence"], []
            for start in range(0, influences.shape[0], influence_size):
                line = influences[start + 1 : start + influence_size, ...]
                variance = xp.full_like(nobs, nan)
                for lags, mask in selections.items():
                    span = min(lags + 1, job.window_length)
                    squares = run_scores(
                        ScoreJob(model, observations, outputs["residual_line"], line, span, mask)
                    )
                    variance = xp.where(
                        mask & (squares < inf), squares * (1 / (lags + 1)), variance
                    )
                stderrs.append(influences[start, ...] * xp.sqrt(variance * correction))
            return stderrs

        results: list[Array] = []
        for name in stats:
            values = xp.unstack(outputs[_COEFFICIENTS.get(name, name)])
            if name.endswith("tstat"):
                pairs = zip(values, compute_stderrs(_COEFFICIENTS[name]), strict=True)
                values = [value / stderr for value, stderr in pairs]
            elif name in _COEFFICIENTS:
                values = compute_stderrs(_COEFFICIENTS[name])
            results += values
        return results

    def _group_by_lags(self, job: Job, nobs: Array) -> list[tuple[int, Array]]:
        """Return each number of lags that a window may have, and a mask of those windows."""
        if self.covariance.lags is not None:
            return [(self.covariance.lags, nobs > 0)]
        groups, start = [], job.min_periods
        while start <= job.window_length:
            lags = int(compute_default_lags(start))
            counts = range(start, job.window_length + 1)
            stop = start + bisect_right(counts, lags, key=lambda n: int(compute_default_lags(n)))
            groups.append((lags, (nobs >= start) & (nobs < stop)))
            start = stop
        return groups


@cache
def _create_line_model(model: Model) -> tuple[Model, dict[str, slice]]:
    """Return the model of the first pass for `model`, and each of its statistics' outputs."""
    residual_size, influence_size = count_line_values(model)
    sizes = {"nobs": 1, "residual_line": residual_size}
    for name in model.stats:
        source = _COEFFICIENTS.get(name, name)
        sizes[source] = get_statistic(source).count_outputs(model)
        if name in ERROR_STATISTICS:
            sizes[f"{source}_influence"] = sizes[source] * (1 + influence_size)
    ends = pairwise(accumulate(sizes.values(), initial=0))
    slices = {name: slice(*pair) for name, pair in zip(sizes, ends, strict=True)}
    return model._replace(stats=tuple(sizes)), slices
