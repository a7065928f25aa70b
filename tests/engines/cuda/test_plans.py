"""The planner and the compiler, without a GPU: every launch fits, and every kernel builds."""

from functools import cache
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpureg._engines.cuda import device, engine, interpreter, parameters, robust, scores
from gpureg._engines.cuda.build import build_kernel
from gpureg._engines.cuda.planning import create_plan
from gpureg._engines.cuda.planning.ranges import RangePlanner
from gpureg._engines.cuda.specification import Geometry
from gpureg._engines.cuda.stepper import build_stream_kernel
from gpureg._engines.cuda.templates.stream import step_stream
from gpureg._engines.interface import BLOCK_LENGTH, Job
from gpureg._engines.layout import create_layout
from gpureg._engines.robust_interface import ROBUST_METHODS, RobustJob
from gpureg._math.accumulators.selection import select_accumulator
from gpureg._math.model import Column, Model
from gpureg._math.statistics import STATISTICS

pytest.importorskip("cupy", reason="generating the kernels needs CuPy")

from benchmarks.gpu import compiler, resources, tuning
from benchmarks.gpu.kernel_cases import KernelCase
from tests.support.cuda_emulator.runner import H100_SHARED_BYTES, check_limits

pytestmark = pytest.mark.usefixtures("cuda_emulator")


def describe_model(model, win, dtype, shape, is_time_major=False, left_padding=0):
    """Return the job and layout of contiguous series of `shape`, with shared regressors."""
    size, is_expanding = np.dtype(dtype).itemsize, model.window == "expanding"
    strides = (size, shape[0] * size) if is_time_major else (shape[1] * size, size)
    win, weights = 1 if is_expanding else win, b"w" * (model.window == "weights")
    job = Job(select_accumulator(model), 1, win, win - model.allows_missing, left_padding, weights)
    array_strides = ((0, *strides), strides, *[(0, size)] * (model.input_count - 1))
    return job, create_layout(shape, array_strides, 1)


def plan_model(model, win, dtype, *arguments):
    job, layout = describe_model(model, win, dtype, *arguments)
    return engine.plan_without_spills(job, layout, np.dtype(dtype))


def make_columns(regressor_count):
    return (Column(),) * (1 + regressor_count)


ALL_STATS = tuple(name for name in STATISTICS if name != "forecast")
LINEAR_MODELS = [
    Model((stat,), allows_missing, degree=stat != "mean")
    for stat, allows_missing in product(["mean", "slope", "rise_over_run"], [False, True])
]
COMMON_MODELS = [
    Model(("slope",), columns=make_columns(1)),
    Model(("slope", "resid", "r2")),
    Model(("slope", "intercept", "r2", "tstat"), True, columns=make_columns(1)),
    Model(("slope",), True, columns=make_columns(3)),
    Model(("coefficients",), degree=2),
    Model(("coefficients",), True, degree=6),
    Model(ALL_STATS, True, "weights"),
    Model(ALL_STATS, True, "expanding"),
    Model(ALL_STATS, True, "expanding", has_decay=True),
    Model(("slope",), True, columns=make_columns(1), has_decay=True),
    Model(("coefficients",), True, "expanding", degree=3),
]
WIDE_MODELS = [
    Model(ALL_STATS, columns=make_columns(8)),
    Model(ALL_STATS, True, columns=make_columns(8)),
    Model(ALL_STATS, True, columns=(Column(2),) * 9),
    Model(ALL_STATS, True, "expanding", columns=make_columns(8), has_decay=True),
]


def list_kernels(models, windows, dtype, is_time_major=False):
    return {
        build_kernel(launch.template, launch.variant).kernel
        for model, win in product(models, windows)
        for launch in plan_model(model, win, dtype, (64, 10**6), is_time_major).launches
    }


@pytest.mark.parametrize(
    ("architecture", "models", "windows", "dtype", "is_time_major"),
    [
        ("sm_90", LINEAR_MODELS, [20, 50_000], "float32", True),
        ("sm_90", COMMON_MODELS, [60], "float64", False),
        ("sm_90", COMMON_MODELS[:3], [50_000], "float64", True),
        ("sm_90", WIDE_MODELS[:1], [20], "float64", False),
        ("sm_75", [*LINEAR_MODELS[2:4], *COMMON_MODELS[::4]], [20], "float32", False),
        ("sm_120", [*LINEAR_MODELS[2:4], *COMMON_MODELS[5:8]], [20], "float64", True),
    ],
)
def test_the_kernels_build_without_spills(
    monkeypatch, architecture, models, windows, dtype, is_time_major
):
    """Eight regressors may spill."""

    @cache
    def has_spills(kernel):
        return compiler.compile_kernel(kernel, architecture).spilled_bytes > 0

    monkeypatch.setattr(device, "has_spills", has_spills)
    for kernel in list_kernels(models, windows, dtype, is_time_major):
        assert not has_spills(kernel) or models == WIDE_MODELS[:1], kernel.name


@pytest.mark.parametrize("method", ROBUST_METHODS)
def test_the_robust_kernels_build_without_spills(method):
    geometry, _ = robust.create_plan(RobustJob(method, 20, 20, 0.75, True), 5000, 2520, 2**29)
    kernel = robust.build_kernel(method, geometry.block_shape[0])
    assert compiler.compile_kernel(kernel).spilled_bytes == 0


@pytest.mark.parametrize("has_decay", [False, True])
def test_the_range_and_stream_kernels_build_without_spills(has_decay):
    model = Model(("slope", "intercept", "r2"), True, has_decay=has_decay)
    job = Job(select_accumulator(model._replace(timestamp_dtype="int64")), 1, 1, 2)
    layout = create_layout((9, 1000), [(72_000, 8000, 8), (8000, 8), (0, 8), (0, 8)], 1)
    planner = RangePlanner(job, layout, "float64", 2**16, parameters.Parameters(1, 1, 1, 255, 0))
    launches = planner.create_range_plan("int32").launches
    kernels = {build_kernel(launch.template, launch.variant).kernel for launch in launches}
    kernels.add(build_stream_kernel(step_stream, select_accumulator(model)).kernel)
    assert [compiler.compile_kernel(kernel).spilled_bytes for kernel in kernels] == [0] * 4


def test_linear_float32_kernels_use_no_doubles():
    for kernel in list_kernels(LINEAR_MODELS, [5, 50_000], "float32"):
        assert "double" not in kernel.code


@pytest.mark.parametrize(
    ("case", "max_instructions", "max_registers"),
    [
        (KernelCase("slope", 20, "float32", False), 350, 44),
        (KernelCase("slope", 20, "float64", False), 363, 71),
        (KernelCase("slope", 20, "float64", True), 450, 71),
        (KernelCase("beta", 252, "float64", False), 650, 73),
    ],
    ids=str,
)
def test_the_instruction_budget(case, max_instructions, max_registers):
    actual = resources.measure_resources(case, resources.REFERENCE_LAUNCHES[case])
    assert 10 * actual.items_per_thread < actual.instruction_count <= max_instructions
    assert actual.register_count <= max_registers
    assert actual.spilled_bytes == 0


def test_a_sweep_over_windows_compiles_few_kernels():
    for is_time_major in False, True:
        variants = {
            (launch.template, launch.variant)
            for win in range(2, 253)
            for launch in plan_model(
                LINEAR_MODELS[2], win, "float64", (5000, 2520), is_time_major
            ).launches
        }
        assert len(variants) <= 12


@settings(max_examples=1500)
@given(
    st.sampled_from([*LINEAR_MODELS, *COMMON_MODELS, *WIDE_MODELS]),
    st.integers(2, 40) | st.integers(2, 3000) | st.integers(2, 10**7),
    st.sampled_from(["float32", "float64"]),
    st.integers(1, 70) | st.integers(1, 10**7),
    st.integers(0, 3000) | st.integers(0, 10**10),
    st.booleans(),
    st.booleans(),
    st.sampled_from([48 * 1024, 64 * 1024, 99 * 1024, H100_SHARED_BYTES]),
)
def test_every_plan_fits_the_device(model, win, dtype, count, extra, is_time_major, pad, limit):
    length = win + extra
    count = min(count, 2 * 10**10 // length)
    left_padding = win - 1 if pad and model.window != "expanding" else 0
    job, layout = describe_model(model, win, dtype, (count, length), is_time_major, left_padding)
    plan = create_plan(job, layout, dtype, limit)
    for launch in plan.launches:
        variant = launch.variant
        check_limits(launch.geometry, variant.max_registers, limit)
        assert (
            variant.items_per_thread <= win
            or variant.merge_method == "none"
            or "scan" in (launch.template.__module__)
        )
        assert (
            variant.index_dtype == "int64"
            or variant.design_items_per_thread
            or (count * length < 2**31)
        )
    scratch_bytes = sum(plan.scratch_lengths.values()) * np.dtype(variant.compute_dtype).itemsize
    chunk_fraction = min(1, plan.max_value_count / (count * length))
    assert chunk_fraction == 1 or model not in LINEAR_MODELS
    assert scratch_bytes * chunk_fraction <= max(
        2**24, 0.05 * count * length * np.dtype(dtype).itemsize
    )


def test_the_table_has_a_row_for_each_tuned_case():
    cases = [case for group in tuning.list_case_groups("") for case in group]
    assert sorted(map(tuning.describe_case, cases)) == sorted(parameters.read_table())


def test_the_table_keeps_sequences_of_appends_short():
    """A prefix scan takes the remainder of the window, and then a block."""
    for workload, row in parameters.read_table().items():
        append_count = row.items_per_thread
        assert (
            append_count if workload.algorithm == "scan" else 2 * append_count - 2
        ) <= BLOCK_LENGTH


def test_the_table_is_written_as_it_is_read(tmp_path):
    tuning.write_table(parameters.read_table(), path := tmp_path / "table.csv")
    assert path.read_text() == tuning.TABLE_PATH.read_text()


@pytest.mark.parametrize(
    ("threads", "registers", "kib", "blocks"),
    [(256, 32, 0, 8), (256, 33, 0, 6), (256, 129, 0, 1), (128, 32, 48, 4), (32, 16, 0, 32)],
)
def test_occupancy(threads, registers, kib, blocks):
    geometry = Geometry(1, (threads, 1), 1024 * kib)
    assert compiler.compute_occupancy(geometry, registers) == blocks * threads / 2048


def test_the_interpreter_and_the_score_kernel_compile_without_spills():
    score_model = Model((), allows_missing=True, columns=(Column(),) * 4)
    for kernel in interpreter.build_kernel("float32", "float64"), scores.build_kernel(score_model):
        assert compiler.compile_kernel(kernel).spilled_bytes == 0
