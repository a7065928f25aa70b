"""Each path through the GPU kernels on the emulator, and the faults that it catches."""

import re
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gpureg
from gpureg._engines import shared_design
from gpureg._engines.cuda import build, engine, parameters, planning
from gpureg._engines.cuda.parameters import Parameters
from gpureg._engines.cuda.planning import planner
from gpureg._engines.cuda.templates import direct, prefix_suffix, ranges, scan, thread
from gpureg._engines.cuda.tracing import KernelTrace
from tests.support.exact import assert_exact
from tests.support.series import make_random_walk

pytest.importorskip("cupy", reason="generating the kernels needs CuPy")

from tests.support.cuda_emulator.kernel_cases import KERNEL_CASES
from tests.support.cuda_emulator.runner import KernelFaultError


@pytest.fixture
def emulator(cuda_emulator, monkeypatch):
    """The emulator, which gets each array whole and with its own strides."""
    monkeypatch.setattr(engine, "run_job_on_host_arrays", engine.run_job)
    return cuda_emulator


@pytest.fixture
def set_parameters(monkeypatch):
    """Replace the table of launch parameters by one row."""
    return lambda *row: monkeypatch.setattr(
        planning, "choose_parameters", lambda _: Parameters(*row)
    )


def assert_matches_array_engine(function, y, *arguments, **options):
    actual, expected = (function(y, *arguments, engine=e, **options) for e in ("cuda", "array"))
    if isinstance(actual, gpureg.Regression):
        actual, expected = (
            np.vstack([*map(np.vstack, vars(r).values())]) for r in (actual, expected)
        )
    tolerance = 1e-9 if y.dtype == np.float64 else 1e-4
    assert_allclose(actual, expected, rtol=tolerance, atol=tolerance / 100)


@pytest.mark.parametrize("order", ["C", "F"])
def test_the_sanitizers_calls_launch_every_kernel(emulator, monkeypatch, order):
    monkeypatch.setattr(
        emulator, "launch_kernel", lambda kernel, *_: emulator.launches.append((kernel, None))
    )
    for shape, call in KERNEL_CASES.values():
        call(np.ones(shape, order=order), "cuda")
    kernel_names = {
        name
        for module in (direct, prefix_suffix, ranges, scan)
        for name, value in vars(module).items()
        if getattr(value, "__module__", None) == module.__name__
        and list(getattr(value, "__annotations__", {}).items())[-2:]
        == [("thread", thread.Thread), ("return", None)]
    }
    assert {kernel.name for kernel in emulator.kernel_names} == {*kernel_names, "robust_windows"}
    assert any("design" in kernel.array_names for kernel in emulator.kernel_names)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("win", [5, 20, 60, 252, 1000])
def test_the_tuned_launches_meet_the_error_bound(emulator, win, order, dtype):
    y = np.asarray(make_random_walk((17, 2520)), dtype, order=order)
    assert_exact("slope", y[-1:], gpureg.slope(y, win, engine="cuda")[-1:], win)


@pytest.mark.parametrize("item_count", parameters.ITEM_COUNTS)
@pytest.mark.parametrize(("order", "uses_tile"), [("C", 1), ("F", 0), ("F", 1)])
def test_every_window_up_to_several_tiles(emulator, set_parameters, item_count, order, uses_tile):
    """They have each remainder and each merge method, and the last few need three launches."""
    set_parameters(item_count, 16, 2, 128, uses_tile)
    y = np.asarray(make_random_walk((3, 45 * item_count)), order=order)
    windows = [*range(item_count, 3 * item_count), *range(3 * item_count, 40 * item_count, 7)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(planner, "DEFAULT_BLOCK_SIZE", 32 if order == "F" else 8)
        for win in windows:
            assert_matches_array_engine(gpureg.slope, y, max(2, win))
    assert {"short_windows", "merge_tiles"} <= set(emulator.kernel_names)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("win", [577, 2304, 2305, 4608, 4609, 10_000])
def test_long_windows_meet_the_error_bound(emulator, set_parameters, win, order):
    set_parameters(9, 32, 4, 128, order == "C")
    y = np.asarray(make_random_walk((3, 12_000)), order=order)
    assert_exact("slope", y[:1], gpureg.slope(y, win, engine="cuda")[:1], win)
    assert "long_windows" in emulator.kernel_names


@pytest.mark.parametrize(("order", "dtype"), [("C", "f8"), ("F", "f8"), ("C", "f4")])
@pytest.mark.parametrize(("win", "regressor_count"), [(2, 1), (20, 1), (61, 3), (2500, 1)])
def test_shared_regressors_are_factored_once(
    emulator, monkeypatch, win, regressor_count, order, dtype
):
    monkeypatch.setattr(shared_design, "MIN_SERIES_COUNT", 2)
    monkeypatch.setattr(shared_design, "MIN_VALUE_COUNT", 0)
    y = np.asarray(make_random_walk((5, 2 * win + 500)), dtype, order=order)
    xs = np.random.default_rng(1).normal(size=(regressor_count, y.shape[1])).astype(dtype)
    y[1, 30], xs[0, -40] = np.nan, np.nan
    options = {"x": tuple(xs), "stats": ("slope", "intercept", "r2"), "pad": dtype == "f4"}
    assert_matches_array_engine(gpureg.regress, y, win, **options)
    assert sum(name.endswith("_windows") for name in emulator.kernel_names) == 2


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("win", [gpureg.Expanding(), gpureg.Decay(span=700)], ids=str)
@pytest.mark.parametrize(("shape", "launch_count"), [((37, 2000), 1), ((2, 30_000), 3)])
def test_a_scan_carries_across_tiles_and_chunks(
    emulator, set_parameters, shape, launch_count, win, order
):
    set_parameters(5, 32, 2, 128, order == "C")
    assert_matches_array_engine(
        gpureg.slope, np.asarray(make_random_walk(shape, missing_fraction=0.1), order=order), win
    )
    assert len(emulator.launches) == launch_count


def test_the_last_swizzle_group_may_be_incomplete(emulator, set_parameters):
    set_parameters(5, 8, 4, 128, 0)
    assert_matches_array_engine(
        gpureg.slope, np.asarray(make_random_walk((131, 100)), order="F"), 10
    )
    ((_, geometry),) = emulator.launches
    assert geometry.block_count == 2 * 17 * 4  # 33 groups of series, and 91 windows.


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("name", ["short, beta", "long, beta", "scan in chunks", "weights"])
def test_64_bit_indices(emulator, monkeypatch, name, order):
    monkeypatch.setattr(planner, "MAX_INT32_OFFSET", 0)
    shape, call = KERNEL_CASES[name]
    y = np.asarray(make_random_walk(shape, missing_fraction=0.001), order=order)
    assert_allclose(call(y, "cuda"), call(y, "array"), rtol=1e-8, atol=1e-10)


@pytest.mark.parametrize("axis", [0, 1])
def test_a_numpy_array_may_exceed_device_memory(cuda_emulator, axis):
    y, options = (
        make_random_walk((40, 300), missing_fraction=0.1),
        {"axis": axis, "pad": True, "min_periods": 4},
    )
    cuda_emulator.free_bytes = y.nbytes // 8
    assert_exact("slope", y, gpureg.slope(y, 12, engine="cuda", **options), 12, **options)
    assert 2 * engine.STREAM_COUNT * max(cuda_emulator.uploads) <= cuda_emulator.free_bytes


def test_a_wide_state_in_a_long_window_is_split_into_chunks(emulator, monkeypatch):
    monkeypatch.setattr(planner, "SCRATCH_BYTES", 2**13)
    y, xs = make_random_walk((5, 9000), missing_fraction=0.1), tuple(make_random_walk((3, 9000), 1))
    assert_matches_array_engine(gpureg.slope, y, 4501, x=xs, min_periods=900, pad=True)
    assert emulator.kernel_names.count("long_windows") > 1


def test_a_repeated_call_is_planned_once(emulator, monkeypatch):
    gpureg.slope(make_random_walk((3, 50)), 5, engine="cuda")
    monkeypatch.setattr(engine, "create_plan", None)
    y = make_random_walk((3, 50), 1)
    assert_exact("slope", y, gpureg.slope(y, 5, engine="cuda"), 5)


@pytest.fixture
def run_faulty(emulator, set_parameters, monkeypatch):
    """Run the kernel of that name, with `edit` applied to its C++."""
    set_parameters(5, 32, 1, 128, 1)
    monkeypatch.setattr(planner, "DEFAULT_BLOCK_SIZE", 32)
    windows = {"short_windows": 40, "scan_series": gpureg.Expanding()}

    def run_kernel(name, edit):
        def build_faulty(template, variant):
            traced = build.build_kernel(template, variant)
            if traced.kernel.name != name:
                return traced
            return traced._replace(kernel=traced.kernel._replace(code=edit(traced.kernel.code)))

        monkeypatch.setattr(engine, "build_kernel", build_faulty)
        gpureg.slope(make_random_walk(1000), windows.get(name, 500), engine="cuda")

    return run_kernel


BARRIER_COUNTS = {"short_windows": 6, "reduce_tiles": 4, "long_windows": 9, "scan_series": 5}


@pytest.mark.parametrize(
    ("name", "index"), [(name, i) for name, count in BARRIER_COUNTS.items() for i in range(count)]
)
def test_removing_any_barrier_is_caught(run_faulty, name, index):
    def remove_barrier(code):
        barriers = list(re.finditer(re.escape("__syncthreads()"), code))
        assert len(barriers) == BARRIER_COUNTS[name]
        return code[: barriers[index].start()] + code[barriers[index].end() :]

    with pytest.raises(KernelFaultError, match=r"race in shared memory|unset shared memory"):
        run_faulty(name, remove_barrier)


def test_a_divergent_barrier_is_caught(run_faulty):
    def add_barrier(code):
        return code.replace("__syncthreads()", "if (threadIdx.x) __syncthreads();\n__syncthreads()")

    with pytest.raises(KernelFaultError, match="different barriers"):
        run_faulty("short_windows", add_barrier)


@pytest.mark.parametrize(
    ("owner", "name", "message"),
    [
        (thread.Thread, "_get_stop", "global index out of range"),
        (KernelTrace, "get_shared_memory", "shared index out of range"),
    ],
)
def test_an_index_out_of_range_is_caught(
    emulator, set_parameters, monkeypatch, owner, name, message
):
    set_parameters(5, 32, 1, 128, 1)
    original = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments: original(*arguments) + 1)
    monkeypatch.setattr(engine, "build_kernel", cache(build.build_kernel.__wrapped__))
    with pytest.raises(KernelFaultError, match=message):
        gpureg.slope(make_random_walk(1000), 40, engine="cuda")
