"""The expansion of kernel templates, on small templates of its own."""

import numpy as np
import pytest

from gpureg._engines.cuda import build, planning
from gpureg._engines.cuda.expansion import template
from gpureg._engines.cuda.parameters import Parameters
from gpureg._engines.interface import Job
from gpureg._engines.layout import create_layout
from gpureg._math.accumulators.selection import select_accumulator
from gpureg._math.model import Model

pytest.importorskip("cupy", reason="generating the kernels needs CuPy")


@pytest.fixture
def run_template(cuda_emulator):
    """Run a template in one thread, on an output and an input of the same shape."""

    def run_in_one_thread(function, values, **arguments):
        y, out = np.array(values, float), np.zeros(len(values))
        job, layout = (
            Job(select_accumulator(Model(("mean",))), 0, 1, 1),
            create_layout(y.shape, [(0, 8), (8,)], 0),
        )
        (launch,) = planning.create_plan(
            job, layout, "float64", 2**16, Parameters(1, 32, 1, 64, 0)
        ).launches
        kernel, compute_scalars = build.build_kernel(function, launch.variant)
        scalars = compute_scalars(launch.arguments._replace(**arguments))
        arrays = [{"output": out, "input0": y}[name] for name in kernel.array_names]
        cuda_emulator.launch_kernel(
            kernel, launch.geometry._replace(block_shape=(1, 1)), scalars, arrays
        )
        return out.tolist(), kernel

    return run_in_one_thread


@template
def swap_in_loop(thread):
    rows, count = thread.get_inputs(0), thread.xp.to_integer(0)
    pair = [rows.load(0), [7]]
    while count < thread.arguments.window:
        pair = [pair[1], [pair[0][0] + 1]]
        if pair[1][0] > 7.5:
            pair = [pair[0], [0]]
        count += 1
    for index in range(2):
        thread.get_outputs(0).store(index, pair[index])


@pytest.mark.parametrize(
    ("count", "expected"), [(0, [1, 7]), (1, [7, 2]), (2, [2, 0]), (3, [0, 3]), (4, [3, 1])]
)
def test_a_loop_carries_nested_lists(run_template, count, expected):
    assert run_template(swap_in_loop, [1, 0], window=count)[0] == expected


def divide_input(thread):
    xp, outputs = thread.xp, thread.get_outputs(0)
    dividend = xp.to_integer(thread.get_inputs(0).load(0)[0])
    for index, value in enumerate(divmod(dividend, thread.arguments.window)):
        outputs.store(index, [xp.to_real(value)])


@pytest.mark.parametrize("divisor", [1, 2, 3, 7, 641, 2**16, 2**30 + 1, 2**31 - 1])
def test_division_by_multiplication_is_exact(run_template, divisor):
    largest_multiple = (2**31 - 1) // divisor * divisor
    for dividend in 0, divisor - 1, divisor, largest_multiple - 1, largest_multiple, 2**31 - 1:
        actual, _ = run_template(divide_input, [dividend, 0], window=divisor)
        assert actual == list(divmod(dividend, divisor))


def scale_input(thread):
    (value,) = thread.get_inputs(0).load(0)
    thread.get_outputs(0).store(0, [value * (1 / thread.xp.sqrt(thread.arguments.decay))])


def test_the_host_computes_what_all_threads_share(run_template):
    actual, kernel = run_template(scale_input, [6], decay=16.0)
    assert actual == [1.5]
    assert "sqrt" not in kernel.code


@template
def read_unknown_name(thread):
    thread.get_outputs(0).store(0, renamed_row)  # noqa: F821


@template
def return_early(thread):
    if thread.has_series:
        return
    thread.xp.sync_threads()


@template
def use_else(thread):
    if thread.has_series:
        thread.xp.sync_threads()
    else:
        thread.get_outputs(0).store(0, [1])


@template
def change_type(thread):
    count = 0
    if thread.has_series:
        count = thread.index
    thread.get_outputs(0).store(count, [1])


def branch_without_decorator(thread):
    if thread.index:
        thread.xp.sync_threads()


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (read_unknown_name, NameError, "renamed_row"),
        (return_early, SyntaxError, "Return statement"),
        (use_else, SyntaxError, "run-time else"),
        (change_type, TypeError, "between an integer and a float"),
        (branch_without_decorator, TypeError, "@template"),
    ],
)
def test_what_cannot_be_expanded_is_rejected(run_template, function, error, message):
    with pytest.raises(error, match=message):
        run_template(function, [1])
