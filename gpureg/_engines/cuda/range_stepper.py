"""The operations of a stream in time, on the GPU kernels. Each is one launch."""

import numpy as np

from gpureg._engines.cuda import device
from gpureg._engines.cuda.specification import Geometry
from gpureg._engines.cuda.stepper import StreamTemplate, build_stream_kernel
from gpureg._engines.cuda.templates import range_stream
from gpureg._engines.cuda.templates.stream import STREAM_BLOCK_SIZE, StreamArguments
from gpureg._engines.layout import ceil_div
from gpureg._engines.range_stepper import RangeStepper
from gpureg._lib.typing import Array


class CudaRangeStepper(RangeStepper):
    """A `RangeStepper` for arrays on the current CUDA device."""

    def _launch_template(
        self, template: StreamTemplate, field_count: int, **arrays: Array
    ) -> Array:
        """Return the `field_count` rows that `template` computes from `arrays`."""
        job, column_count = self.job, arrays["times"].shape[1]
        arrays["out"] = device.allocate_array((field_count, column_count), np.float64)
        kernel, compute_scalars = build_stream_kernel(template, job.accumulator)
        thresholds = (job.min_periods, job.min_r2, job.ridge)
        arguments = StreamArguments(column_count, 1, *thresholds, 1, *(0,) * 6)
        geometry = Geometry(ceil_div(column_count, STREAM_BLOCK_SIZE), (STREAM_BLOCK_SIZE, 1))
        launch = device.create_launcher(kernel, geometry, compute_scalars(arguments))
        launch([arrays[name] for name in kernel.array_names], device.get_library())
        return arrays["out"]

    def create_states(self, rows: Array, times: Array, decays: Array) -> Array:
        template, field_count = range_stream.create_range_states, self.job.accumulator.state_size
        return self._launch_template(template, field_count, rows=rows, times=times, decays=decays)

    def merge_states(self, left: Array, right: Array, offsets: Array) -> Array:
        template = range_stream.merge_range_states
        return self._launch_template(template, len(left), left=left, right=right, times=offsets)

    def finalize_states(self, states: Array, rows: Array, times: Array) -> Array:
        template, field_count = (
            range_stream.finalize_range_states,
            self.job.accumulator.output_count,
        )
        return self._launch_template(template, field_count, left=states, rows=rows, times=times)
