"""A stream's operations, on the GPU kernels. Each is one launch, and nothing leaves the device."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from gpureg._engines.cuda import device
from gpureg._engines.cuda.build import TracedKernel, build_traced_kernel, list_real_fields
from gpureg._engines.cuda.specification import Geometry
from gpureg._engines.cuda.templates import stream
from gpureg._engines.cuda.templates.stream import STREAM_BLOCK_SIZE, StreamArguments, StreamThread
from gpureg._engines.cuda.tracing import Integer, KernelTrace
from gpureg._engines.interface import Job
from gpureg._engines.layout import ceil_div
from gpureg._engines.stepper import Stepper
from gpureg._lib.typing import Array
from gpureg._math.accumulators.base import Accumulator

type StreamTemplate = Callable[[StreamThread], None]


@cache
def build_stream_kernel(template: StreamTemplate, accumulator: Accumulator) -> TracedKernel:
    """Return the kernel of `template` for `accumulator`."""
    xp, real_fields = KernelTrace(), list_real_fields(StreamArguments)
    symbols: list[Any] = [
        xp.apply(f"real(arguments.{name})")
        if name in real_fields
        else Integer(xp, xp.evaluate(f"int64(arguments.{name})"))
        for name in StreamArguments._fields
    ]
    template(StreamThread(xp, accumulator, StreamArguments(*symbols)))
    return build_traced_kernel(template.__name__, xp, StreamArguments(*[1] * len(symbols)))


class CudaStepper(Stepper):
    """A `Stepper` for arrays on the current CUDA device. It queues work on the current stream."""

    def __init__(self, job: Job, series_count: int, like: Array) -> None:
        super().__init__(job, series_count, like)
        self._geometry = Geometry(ceil_div(series_count, STREAM_BLOCK_SIZE), (STREAM_BLOCK_SIZE, 1))
        thresholds = (job.min_periods, job.min_r2, job.ridge)
        self._constants = (series_count, job.window_length, *thresholds, job.decay)

    def _launch_template(
        self,
        template: StreamTemplate,
        arrays: dict[str, Array],
        row_range: tuple[int, int, int] = (0, 0, 0),
        extent: tuple[float, float, float] = (0, 0, 0),
    ) -> None:
        """Launch `template`. `row_range` and `extent` are the last fields of `StreamArguments`."""
        if not self.padded_series_count:
            return
        kernel, compute_scalars = build_stream_kernel(template, self.job.accumulator)
        scalars = compute_scalars(StreamArguments(*self._constants, *row_range, *extent))
        launch = device.create_launcher(kernel, self._geometry, scalars)
        launch([arrays[name] for name in kernel.array_names], device.get_library())

    def create_state(self, row: Array, out: Array) -> None:
        self._launch_template(stream.create_stream_state, {"rows": row, "out": out})

    def append_rows(self, state: Array, rows: Array, time: int) -> None:
        arrays = {"right": state, "rows": rows}
        self._launch_template(stream.append_stream_rows, arrays, (len(rows), 0, 0), (time, 0, 0))

    def compute_suffix_states(
        self, state: Array, rows: Array, start: int, time: int, suffix_states: Array
    ) -> None:
        arrays = {"right": state, "rows": rows, "out": suffix_states}
        row_range = (len(suffix_states), start, len(rows))
        self._launch_template(stream.compute_stream_suffixes, arrays, row_range, (time, 0, 0))

    def merge_shifted(
        self, left: Array, right: Array, offset: int, center: float, length: int, out: Array
    ) -> None:
        arrays = {"left": left, "right": right, "out": out}
        self._launch_template(stream.merge_stream_states, arrays, extent=(offset, center, length))

    def append_and_finalize(
        self,
        suffix_state: Array,
        prefix_state: Array,
        row: Array,
        time: int,
        center: float,
        position_count: int,
    ) -> Array:
        shape = (self.job.accumulator.output_count, self.padded_series_count)
        out = device.allocate_array(shape, np.float64)
        arrays = {"left": suffix_state, "right": prefix_state, "rows": row, "out": out}
        self._launch_template(stream.step_stream, arrays, extent=(time, center, position_count))
        return out
