"""Run a `RangeJob` in one chunk, with no in-place write and no branch on a value."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from array_api_compat import array_namespace

from gpureg._engines.array.gradient_safe import GradientSafeArray, GradientSafeNamespace
from gpureg._engines.array.ranges import RangeEvaluator
from gpureg._engines.range_interface import RangeJob
from gpureg._lib.tracing import get_device, is_tracked, jit_if_jax
from gpureg._lib.typing import Array


class _StaticArguments(NamedTuple):
    """Everything that defines a computation, except the values of its arrays."""

    job: RangeJob
    has_gradients: tuple[bool, ...]  # For each input, whether it may carry a gradient.
    max_length: int  # No range has more rows.


class TracedRangeEvaluator(RangeEvaluator):
    """An evaluator whose float64 inputs are `GradientSafeArray`s where they carry a gradient."""

    def __init__(
        self, arguments: _StaticArguments, inputs: Sequence[Array], times: Array, starts: Array
    ) -> None:
        super().__init__(arguments.job, inputs, times, starts, inputs[0].shape[1])
        self.base_xp, self.has_gradients = self.xp, arguments.has_gradients
        self.xp = GradientSafeNamespace(self.base_xp, inputs[0].dtype, get_device(inputs[0]))

    def _gather_rows(self, array: Array | GradientSafeArray, indices: Array) -> Any:
        if isinstance(array, GradientSafeArray):
            return GradientSafeArray(self.base_xp, super()._gather_rows(array.array, indices))
        return super()._gather_rows(self.xp.to_array(array), indices)

    def _read_rows(self, start: int, stop: int) -> list[Any]:
        pairs = zip(super()._read_rows(start, stop), self.has_gradients, strict=True)
        return [GradientSafeArray(self.base_xp, row) if flag else row for row, flag in pairs]


def run_traced_range_job(
    job: RangeJob, inputs: Sequence[Array], times: Array, starts: Array, max_length: int
) -> Array:
    """Return what a `RangeRunner` writes, for float64 `inputs` and ranges up to `max_length`."""
    # JAX compiles once for each number of binary digits.
    max_length = (1 << max_length.bit_length()) - 1
    arguments = _StaticArguments(job, tuple(map(is_tracked, inputs)), max_length)
    return jit_if_jax(_compute_outputs, inputs[0])(arguments, list(inputs), times, starts)


def _compute_outputs(
    arguments: _StaticArguments, inputs: list[Array], times: Array, starts: Array
) -> Array:
    xp, evaluator = array_namespace(times), TracedRangeEvaluator(arguments, inputs, times, starts)
    results = evaluator.compute_single_chunk(arguments.max_length)
    outputs: Array = xp.stack(
        [xp.broadcast_to(evaluator.xp.to_result(result), inputs[0].shape) for result in results]
    )
    return outputs
