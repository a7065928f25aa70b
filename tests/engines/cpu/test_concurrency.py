"""Calls on the CPU engine from several threads and processes."""

import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.testing import assert_array_equal

import gpureg
from gpureg._engines.cpu import engine
from gpureg._lib import threads
from tests.support.exact import assert_exact
from tests.support.series import make_random_walk
from tests.support.subprocesses import requires_linux, run_script


def test_concurrent_calls_match_sequential_calls():
    y, windows = make_random_walk((200, 2000)), range(2, 34)
    expected_results = [gpureg.slope(y, win) for win in windows]
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda win: gpureg.slope(y, win), windows))
    for result, expected in zip(results, expected_results, strict=True):
        assert_array_equal(result, expected)


def test_queued_worker_keeps_no_reference_to_the_result(monkeypatch):
    unblock_pool = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(unblock_pool.wait, 60)
        monkeypatch.setattr(threads, "_get_pool", lambda: pool)
        monkeypatch.setattr(engine, "get_threads", lambda: 2)
        gpureg.slope(np.ones(9), 3)  # Compilation leaves frames in reference cycles.
        result = weakref.ref(gpureg.slope(make_random_walk((200, 2000)), 20))
        is_alive = result() is not None
        unblock_pool.set()
    assert not is_alive


def test_call_during_interpreter_shutdown():
    script = """
        import atexit
        assert_slope_works()
        atexit.register(lambda: print(assert_slope_works()))
    """
    assert run_script(script) == "None"


@requires_linux
def test_forked_and_spawned_workers_fill_one_mapped_file(tmp_path):
    y = make_random_walk((2, 40, 4000), missing_fraction=0.001)
    np.save(tmp_path / "y.npy", y)
    np.save(tmp_path / "out.npy", np.zeros((2, 40, 3981)))
    worker_script = (
        "import numpy as np, gpureg\n"
        f"y = np.load({str(tmp_path / 'y.npy')!r}, 'r')\n"
        f"out = np.load({str(tmp_path / 'out.npy')!r}, 'r+')\n"
        "gpureg.slope(y[index], 20, out=out[index])"
    )
    script = f"""
        import multiprocessing
        assert_slope_works()
        for index, method in enumerate(["fork", "spawn"]):
            with multiprocessing.get_context(method).Pool(1) as pool:
                pool.apply_async(exec, ({worker_script!r}, dict(index=index))).get(100)
    """
    run_script(script)
    out = np.load(tmp_path / "out.npy")
    assert_array_equal(out, gpureg.slope(y, 20))
    assert_exact("slope", y[:, -1, -200:], out[:, -1, -181:], 20)
