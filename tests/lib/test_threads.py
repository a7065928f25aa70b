"""The thread limit, and how `run_parallel` handles exceptions and interrupts."""

import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from types import SimpleNamespace

import pytest

import gpureg
from gpureg._lib import threads
from tests.support.subprocesses import requires_linux, run_script


def test_exception_in_the_caller_cancels_tasks_and_waits_for_workers():
    has_started, completed, caller = threading.Event(), [], threading.current_thread()

    def run_task(task):
        if threading.current_thread() is caller:
            has_started.wait(30)
            raise KeyboardInterrupt
        has_started.set()
        time.sleep(0.2)
        completed.append(task)

    with pytest.raises(KeyboardInterrupt):
        threads.run_parallel(run_task, range(100), 2)
    assert 1 <= len(completed) < 50


def test_exception_in_a_worker_cancels_tasks_and_reaches_the_caller(monkeypatch):
    completed, caller = [], threading.current_thread()

    def run_task(task):
        if threading.current_thread() is not caller:
            raise MemoryError
        pool.submit(completed.append, task).result(30)  # It runs after the worker has ended.

    with ThreadPoolExecutor(1) as pool:
        monkeypatch.setattr(threads, "_get_pool", lambda: pool)
        with pytest.raises(MemoryError):
            threads.run_parallel(run_task, range(100), 2)
    assert len(completed) <= 1


@pytest.mark.parametrize("error", [RuntimeError, KeyboardInterrupt])
def test_caller_waits_for_a_worker_whose_submission_raised(monkeypatch, error):
    """A pool queues the work before it starts a thread, so an existing thread may run it."""
    has_started, completed = threading.Event(), []

    def run_task(task):
        if task == 0:
            has_started.set()
            time.sleep(0.2)
        completed.append(task)

    def submit_and_raise(function, *arguments):
        threading.Thread(target=function, args=arguments).start()
        has_started.wait(30)
        raise error

    monkeypatch.setattr(threads, "_get_pool", lambda: SimpleNamespace(submit=submit_and_raise))
    with suppress(KeyboardInterrupt):
        threads.run_parallel(run_task, range(2), 2)
    assert 0 in completed


@requires_linux
def test_interrupt_during_the_wait_leaves_no_worker_running():
    has_started, completed, caller = threading.Event(), [], threading.current_thread()

    def run_task(task):
        if threading.current_thread() is caller:
            has_started.wait(30)
        elif not has_started.is_set():
            has_started.set()
            time.sleep(0.1)
            signal.pthread_kill(caller.ident, signal.SIGUSR1)
            time.sleep(0.2)
            completed.append(task)

    previous_handler = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            threads.run_parallel(run_task, range(2), 2)
    finally:
        signal.signal(signal.SIGUSR1, previous_handler)
    assert completed


def test_set_threads_overrides_the_environment_variable(monkeypatch):
    monkeypatch.delenv("GPUREG_NUM_THREADS", raising=False)
    monkeypatch.setattr(threads, "_thread_limit", None)
    core_count = gpureg.get_threads()
    monkeypatch.setenv("GPUREG_NUM_THREADS", "1")
    assert gpureg.get_threads() == 1
    gpureg.set_threads(10_000)
    assert gpureg.get_threads() == core_count
    gpureg.set_threads(None)
    assert gpureg.get_threads() == 1
    with pytest.raises(ValueError, match="count=0"):
        gpureg.set_threads(0)
    monkeypatch.setenv("GPUREG_NUM_THREADS", "many")
    with pytest.raises(TypeError, match="GPUREG_NUM_THREADS='many'"):
        gpureg.get_threads()


@pytest.mark.parametrize(
    ("cgroup_files", "expected"),
    [
        ({}, None),
        ({"cpu.max": "max 100000"}, None),
        ({"cpu.max": "250000 100000"}, 3),
        ({"a/cpu.max": "200000 100000", "a/b/cpu.max": "800000 100000"}, 2),
        ({"cpu/cpu.cfs_quota_us": "400000", "cpu/cpu.cfs_period_us": "100000"}, 4),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, None),
    ],
)
def test_cpu_quota_is_the_lowest_of_the_cgroups(tmp_path, cgroup_files, expected):
    files = {f"sys/fs/cgroup/{name}": text for name, text in cgroup_files.items()}
    for name, text in {**files, "proc/self/cgroup": "0::/a/b"}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert threads.get_cpu_quota(tmp_path) == expected


@requires_linux
def test_cpu_affinity_limits_the_threads():
    script = """
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        assert_slope_works()
        print(gpureg.get_threads(), threading.active_count())
    """
    assert run_script(script) == "1 1"


@pytest.mark.skipif(sys.version_info < (3, 13), reason="PYTHON_CPU_COUNT needs Python 3.13")
def test_python_cpu_count_limits_the_threads():
    script = """
        gpureg.returns(np.ones(10**6))
        print(gpureg.get_threads(), threading.active_count())
    """
    assert run_script(script, PYTHON_CPU_COUNT="1", GPUREG_NUM_THREADS="") == "1 1"
