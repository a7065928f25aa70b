"""Compare each implementation's result with the reference, and then time it."""

import timeit
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from benchmarks.implementations.interface import Implementation, OutputRows, Variant
from benchmarks.problem import Problem
from benchmarks.reference import compute_errors

# gpureg's accuracy guarantee, which covers the mean and the slope on time.
GUARANTEED_TOLERANCES = {"float64": 1e-13, "float32": 1e-5}
MAX_GUARANTEED_WINDOW_LENGTH = 10_000
OTHER_TOLERANCES = {"float64": 1e-10, "float32": 1e-4}  # For gpureg's other statistics.
# For a peer's median error in each output. Drift is reported, and does not disqualify a peer.
PEER_TOLERANCES = {"float64": 1e-5, "float32": 0.01}
# Each round times every implementation, so that a slow period of the machine affects them all.
ROUND_COUNT = 3
MIN_BATCH_SECONDS = 1e-3  # Shorter calls are timed in batches of about this duration.
SLOW_CALL_SECONDS = 2  # `Variant.min_repeat_count` does not apply to longer calls.


@contextmanager
def suppress_warnings() -> Iterator[None]:
    """Ignore the warnings that peers emit for missing and infinite values."""
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        yield


def get_tolerance(problem: Problem, stat: str) -> float:
    """Return the maximum error that gpureg may have in `stat`."""
    is_guaranteed = stat in ("mean", "slope") and not problem.x
    if problem.time is not None:
        is_guaranteed &= problem.window_length <= MAX_GUARANTEED_WINDOW_LENGTH
    return (GUARANTEED_TOLERANCES if is_guaranteed else OTHER_TOLERANCES)[problem.y.dtype.name]


def check_result(implementation: Implementation, problem: Problem, rows: OutputRows) -> float:
    """Return the maximum error in `rows`, or inf if they are a peer's wrong result.

    A wrong result of gpureg raises AssertionError.
    """
    output_errors = compute_errors(problem, rows)
    for (subproblem, stat), errors in zip(problem.outputs, output_errors, strict=True):
        if implementation.is_gpureg and not errors.max() <= get_tolerance(subproblem, stat):
            raise AssertionError(
                f"{implementation.name} has an error of {errors.max():.1e} in {stat}"
                f" at window {subproblem.window_label}"
            )
        if np.median(errors) > PEER_TOLERANCES[problem.y.dtype.name]:
            return np.inf
    return float(np.concatenate(output_errors).max())


def select_correct_variants(
    implementation: Implementation, problem: Problem
) -> tuple[list[Variant], dict[str, Any]]:
    """Return the variants whose results are correct, and the report's entry.

    The entry has their maximum "error", or under "absent" the reason why there are none.
    """
    variants, max_error = [], None
    try:
        for variant in implementation.make_variants(problem):
            if variant.to_rows is None:
                variant.run()
                variants.append(variant)
                continue
            checked_problem = variant.checked_problem or problem
            error = check_result(implementation, checked_problem, variant.to_rows(variant.run()))
            if np.isfinite(error):
                variants.append(variant)
                max_error = max(max_error or 0.0, error)
    except ImportError:
        return [], {"absent": "not installed"}
    except Exception as exception:  # Peers reject some price files, with exceptions of any type.
        if implementation.is_gpureg:
            raise
        return [], {"absent": f"raises {type(exception).__name__}"}
    return variants, {"error": max_error} if variants else {"absent": "wrong result"}


def time_on_host(variant: Variant, round_seconds: float) -> float:
    """Return the minimum wall time of `variant.run` during about `round_seconds` of calls."""
    first_seconds = timeit.timeit(variant.run, number=1)
    batch_size = max(1, int(MIN_BATCH_SECONDS / first_seconds))
    # A virtual machine may return idle memory to its host, which slows a round's first call.
    min_batch_count = variant.min_repeat_count if first_seconds < SLOW_CALL_SECONDS else 0
    batch_count = max(int(round_seconds / (first_seconds * batch_size)), min_batch_count)
    batch_seconds = timeit.repeat(variant.run, number=batch_size, repeat=batch_count)
    return min([first_seconds, *(seconds / batch_size for seconds in batch_seconds)])


def describe_problem(problem: Problem) -> dict[str, Any] | None:
    """Return the report's record of `problem`, or None if its series are too short for it."""
    series_count, length = problem.rows.shape
    window_length = max(subproblem.window_length for subproblem in problem.subproblems)
    if problem.regressor_count + problem.category_count >= length or window_length > length:
        return None
    sizes = {"reach": window_length, "series": series_count, "length": length}
    return {"win": problem.window_label, **sizes, "traffic": problem.traffic_ratio}


def measure_implementations(
    problem: Problem, implementations: Sequence[Implementation], round_seconds: float
) -> dict[str, dict[str, Any]]:
    """Return each implementation's entry by name, with its minimum time over all rounds."""
    with suppress_warnings():
        checked = {
            implementation: select_correct_variants(implementation, problem)
            for implementation in implementations
        }
        for _ in range(ROUND_COUNT):
            for variants, entry in checked.values():
                for variant in variants:
                    seconds = time_on_host(variant, round_seconds) / variant.work_ratio
                    if seconds < entry.get("seconds", np.inf):
                        entry.update(seconds=seconds, scaled=variant.work_ratio < 1)
    return {
        implementation.name: {**entry, "ours": implementation.is_gpureg}
        for implementation, (_, entry) in checked.items()
    }
