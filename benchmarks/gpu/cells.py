"""Check and then time a cell, which is one implementation in one run. Workers call these."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.gpu import timing
from benchmarks.gpu.backend import CudaBackend
from benchmarks.gpu.runs import Run, load_problem
from benchmarks.gpu.workers import format_error
from benchmarks.implementations import gpu, public_api
from benchmarks.implementations.interface import Implementation, Variant
from benchmarks.measure import check_result, suppress_warnings, time_on_host
from benchmarks.problem import Problem

HOST_ROUND_SECONDS, WARM_UP_TIMEOUT = 0.25, 0.02


class Cell(NamedTuple):
    """The implementation of this name, in `run`."""

    run: Run
    implementation_name: str

    @property
    def implementation(self) -> Implementation:
        """The implementation, as its case defines it."""
        return next(
            item for item in self.run.case.implementations if item.name == self.implementation_name
        )

    @property
    def has_cached_launch(self) -> bool:
        """Whether a repeated call takes the cached launch, which needs a check of its own."""
        return self.implementation in gpu.CUDA_ENGINE and not self.run.case.workload.method


def find_cell(run: Run, implementation: Implementation) -> Cell:
    """Return the cell whose measurement stands for `implementation` in `run`.

    A peer takes its own layout, so both axis orders share its cell. The copy depends only on y.
    """
    if implementation is gpu.COPY:
        return Cell(run.get_input_owner()._replace(axis=-1), implementation.name)
    return Cell(run if implementation.is_gpureg else run._replace(axis=-1), implementation.name)


def _transfer_inputs(
    backend: CudaBackend, implementation: Implementation, problem: Problem
) -> Problem:
    return problem.convert_arrays(backend.upload_array if implementation.is_on_device else np.array)


def _check_variant(
    implementation: Implementation, variant: Variant, result: object, problem: Problem
) -> float:
    """Return the maximum error of `result`. Raise AssertionError if it is wrong."""
    if variant.to_rows is None:
        return 0.0
    error = check_result(
        implementation, variant.checked_problem or problem, variant.to_rows(result)
    )
    if not math.isfinite(error):
        raise AssertionError("its median error is above the tolerance, or its NaNs are misplaced")
    return error


def _check_variants(cell: Cell, problem: Problem, timed_problem: Problem) -> dict[str, Any]:
    implementation = cell.implementation
    errors, failures = {}, []
    results = []  # Held, so that no call's output buffer starts with an earlier, correct result.
    for index, variant in enumerate(implementation.make_variants(timed_problem)):
        try:
            results.append(variant.run())
            error = _check_variant(implementation, variant, results[-1], problem)
            if cell.has_cached_launch:
                scaled_variant = implementation.make_variants(
                    replace(timed_problem, y=timed_problem.y * 2)
                )[index]
                for _ in range(timing.WARM_UP_CALL_COUNT):
                    scaled_variant.run()
                error = max(error, _check_variant(implementation, variant, variant.run(), problem))
            errors[index] = error
        except ImportError:
            raise
        except Exception as failure:  # One variant of a peer may fail where another works.
            failures.append(format_error(failure))
    entry: dict[str, Any] = {"failures": list(dict.fromkeys(failures))}
    if errors:
        return entry | {"form_errors": errors}
    is_wrong = any(failure.startswith("AssertionError") for failure in failures)
    return entry | {"absent": "wrong result" if is_wrong else "failed"}


def check_cell(backend: CudaBackend, directory: Path, cell: Cell) -> dict[str, Any]:
    """Compile each variant, and compare its result with the reference.

    The entry has "form_errors", the maximum error of each correct variant by index, or else
    "absent".
    """
    problem = load_problem(directory, cell.run)
    timed_problem = _transfer_inputs(backend, cell.implementation, problem)
    with suppress_warnings():
        try:
            entry = _check_variants(cell, problem, timed_problem)
        except ImportError as error:
            return {"absent": "not installed", "failures": [f"ImportError: {error}"]}
    if (
        cell.implementation is gpu.CUDA
        and "memory" in cell.run.case.extra_metrics
        and "absent" not in entry
    ):
        result, peak_bytes = backend.measure_peak_bytes(
            gpu.CUDA.make_variants(timed_problem)[0].run
        )
        entry["extra_bytes"] = peak_bytes - sum(
            output.nbytes for output in public_api.iterate_outputs(timed_problem, result)
        )
    return entry


def time_cell(
    backend: CudaBackend, directory: Path, variant_errors: dict[int, float], cell: Cell
) -> dict[str, Any]:
    """Time the variants that `check_cell` passed, and return the entry of the fastest."""
    implementation = cell.implementation
    timed_problem = _transfer_inputs(backend, implementation, load_problem(directory, cell.run))
    copy_count = (
        timing.count_input_copies(timed_problem.y.nbytes) if implementation.is_on_device else 1
    )
    copies = [
        timed_problem,
        *(timed_problem.convert_arrays(lambda array: array.copy()) for _ in range(copy_count - 1)),
    ]
    entries = []
    with suppress_warnings():
        variants_by_copy = [implementation.make_variants(copy) for copy in copies]
        for index, error in variant_errors.items():
            variant = variants_by_copy[0][index]
            entry = {
                "form": index,
                "error": error if variant.to_rows else None,
                "scaled": variant.work_ratio < 1,
            }
            if implementation.is_on_device:
                call = timing.rotate_calls([variants[index].run for variants in variants_by_copy])
                timeout = math.inf if cell.has_cached_launch else WARM_UP_TIMEOUT
                seconds, entry["host_seconds"] = backend.time_call(call, timeout)
            else:
                seconds = time_on_host(variant, HOST_ROUND_SECONDS)
            entries.append((seconds / variant.work_ratio, entry))
    seconds, entry = min(entries, key=lambda pair: pair[0])
    return {"seconds": seconds, **entry}
