"""Sum each window's scores on the GPU, with one thread for each window."""

import ast
from functools import cache

import numpy as np

from gpureg._codegen.scores import generate_score_function
from gpureg._engines.cuda import device
from gpureg._engines.cuda.build import load_module, transpile_kernel
from gpureg._engines.cuda.specification import Geometry, Kernel
from gpureg._engines.layout import ceil_div
from gpureg._engines.score_interface import ScoreJob
from gpureg._lib.typing import Array
from gpureg._math.model import Model
from gpureg._math.sandwich import count_line_values

BLOCK_SIZE = 128
ARRAY_NAMES = ("observations", "residual_lines", "influence_lines", "out")

# A thread has no local array for the earlier partial sums, so it computes them a second time.
SOURCE = """
from math import nan

from cupy import isfinite
from cupyx import jit
from numpy import float64 as real, int64

device_rawkernel = jit.rawkernel(device=True)

@device_rawkernel
def where(condition, a, b):
    return a if condition else b

@device_rawkernel
{score_function}

def sum_scores(
    observations, residual_lines, influence_lines, out, task_count, window_count, input_stride,
    length, span,
):
    task = int64(jit.blockIdx.x) * {block_size} + int64(jit.threadIdx.x)
    if task < task_count:
        series = int64(real(task) / real(window_count))
        rows = observations + (task + series * (length - 1))
        {line_loads}
        total, earlier, squares = real(0), real(0), real(0)
        for index in range(int64(0), length + span):
            if index < length:
                total = add_score(total, real(index + 1 - length), {observation}, {lines})
            if index >= span:
                earlier = add_score(
                    earlier, real(index - span + 1 - length), {earlier_observation}, {lines}
                )
            squares += (total - earlier) * (total - earlier)
        out[task] = squares
"""


@cache
def build_kernel(model: Model) -> Kernel:
    """Return the kernel for the scores of `model`."""
    function = ast.parse(generate_score_function(model).source)
    for node in ast.walk(function):
        if isinstance(node, ast.Return) and isinstance(node.value, ast.Tuple):
            (node.value,) = node.value.elts
    loads = {
        f"{name}{index}": f"{name}_lines[task + {index} * task_count]"
        for name, size in zip(("residual", "influence"), count_line_values(model), strict=True)
        for index in range(size)
    }
    observation, earlier_observation = (
        ", ".join(f"rows[{row} + {i} * input_stride]" for i in range(model.input_count))
        for row in ("index", "index - span")
    )
    source = SOURCE.format(
        score_function=ast.unparse(function),
        block_size=BLOCK_SIZE,
        line_loads="; ".join(f"{name} = {load}" for name, load in loads.items()),
        lines=", ".join(loads),
        observation=observation,
        earlier_observation=earlier_observation,
    )
    array_dtypes, scalars = dict.fromkeys(ARRAY_NAMES, "float64"), [np.int64(0)] * 5
    return transpile_kernel(load_module(source).sum_scores, array_dtypes, scalars, ["carray.cuh"])


def run_score_job(job: ScoreJob) -> Array:
    """See `ScoreRunner`. The arrays of `job` must be C-contiguous."""
    out = device.allocate_array(job.is_selected.shape, np.float64)
    scalars = out.size, out.shape[1], job.observations[0].size, job.window_length, job.span
    launch = device.create_launcher(
        build_kernel(job.model._replace(stats=())),
        Geometry(ceil_div(out.size, BLOCK_SIZE), (BLOCK_SIZE, 1)),
        [*map(np.int64, scalars)],
    )
    launch([job.observations, job.residual_lines, job.influence_lines, out], device.get_library())
    return out


def run_score_job_on_host_arrays(job: ScoreJob) -> Array:
    """Like `run_score_job` for NumPy arrays, which pass through the current device."""
    uploads = {name: device.upload_array(getattr(job, name)) for name in ARRAY_NAMES[:-1]}
    out = np.empty(job.is_selected.shape)
    device.download_array(run_score_job(job._replace(**uploads)), out)  # type: ignore[arg-type]
    return out
