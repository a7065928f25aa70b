"""Run tasks on the CPU cores that the process may use. The kernels release the GIL."""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache, partial
from math import ceil
from pathlib import Path
from threading import Lock

from gpureg._lib.validation import validate_integer

_thread_limit: int | None = None


def set_threads(count: int | None) -> None:
    """Limit the threads of each call on the CPU engine, in the whole process.

    Results do not depend on the number of threads.

    Parameters
    ----------
    count : int or None
        The maximum number of threads. None restores the default: the environment variable
        ``GPUREG_NUM_THREADS``, or else every core that the process may use.

    Raises
    ------
    TypeError
        If `count` is neither an integer nor None.
    ValueError
        If `count` is less than 1.

    See Also
    --------
    get_threads : The limit in effect.

    Examples
    --------
    >>> import gpureg
    >>> gpureg.set_threads(1)
    >>> gpureg.get_threads()
    1
    >>> gpureg.set_threads(None)
    """
    global _thread_limit
    _thread_limit = None if count is None else validate_integer("count", count, minimum=1)


def get_threads() -> int:
    """Return the maximum number of threads of a call on the CPU engine.

    Returns
    -------
    int
        The smallest of the process's core count, its container's CPU quota, and the limit from
        `set_threads` or else from ``GPUREG_NUM_THREADS``.

    Raises
    ------
    TypeError, ValueError
        If ``GPUREG_NUM_THREADS`` is in effect and is not a positive integer.

    See Also
    --------
    set_threads : Set the limit.

    Examples
    --------
    >>> import gpureg
    >>> gpureg.get_threads() >= 1
    True
    """
    core_count = _count_cores()
    limit = _thread_limit or _read_environment_limit() or core_count
    return min(core_count, get_cpu_quota() or core_count, limit)


def _count_cores() -> int:
    """Return the size of the process's affinity mask, unless `PYTHON_CPU_COUNT` overrides it."""
    if sys.version_info >= (3, 13):
        return os.process_cpu_count() or 1
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def _read_environment_limit() -> int | None:
    text = os.environ.get("GPUREG_NUM_THREADS", "").strip()
    if not text:
        return None
    value = int(text) if text.isdecimal() else text
    return validate_integer("GPUREG_NUM_THREADS", value, minimum=1)


@cache
def get_cpu_quota(root: Path = Path("/")) -> int | None:
    """Return the lowest CPU quota of the process's cgroups in whole cores, or None if it has none.

    `root` is the directory that contains `proc` and `sys`.
    """
    cgroups = [Path("/")]
    with suppress(OSError):
        lines = (root / "proc/self/cgroup").read_text().splitlines()
        cgroups += [Path(line.split(":", 2)[2]) for line in lines]
    directories = {path.relative_to("/") for group in cgroups for path in (group, *group.parents)}
    quotas = []
    for directory in directories:
        v2_paths = [root / "sys/fs/cgroup" / directory / "cpu.max"]
        v1_directory = root / "sys/fs/cgroup/cpu" / directory
        v1_paths = [v1_directory / "cpu.cfs_quota_us", v1_directory / "cpu.cfs_period_us"]
        for paths in v2_paths, v1_paths:
            with suppress(OSError, ValueError):  # There is no such cgroup, or its quota is "max".
                quota, period = map(int, " ".join(path.read_text() for path in paths).split())
                quotas.append(ceil(quota / period))
    return min((quota for quota in quotas if quota > 0), default=None)


@cache
def _get_pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="gpureg")


if hasattr(os, "register_at_fork"):  # A child process has none of the pool's threads.
    os.register_at_fork(after_in_child=_get_pool.cache_clear)


def run_parallel[Task](
    function: Callable[[Task], None], tasks: Iterable[Task], thread_count: int
) -> None:
    """Call `function` on each of `tasks`, in this thread and `thread_count - 1` pool threads.

    An exception cancels the tasks that have not started, and is raised here. In every case, no task
    is still running when this function exits.
    """
    # A worker that starts late stays in the pool's queue after the call. It references the arrays
    # only through this deque, which is then empty.
    pending = deque(partial(function, task) for task in tasks)
    # A worker holds its lock while it runs. Futures would not do, because `submit` may raise after
    # it has queued a worker.
    worker_locks = [Lock() for _ in range(min(thread_count, len(pending)) - 1)]
    errors: list[BaseException] = []

    def drain_queue() -> None:
        while True:
            try:
                task = pending.popleft()
            except IndexError:
                return
            task()

    def run_worker(lock: Lock) -> None:
        with lock:
            try:
                drain_queue()
            except BaseException as error:
                pending.clear()
                errors.append(error)

    def stop_workers() -> None:
        pending.clear()
        for lock in worker_locks:
            with lock:
                pass

    try:
        with suppress(RuntimeError):  # No thread can start at exit, or beyond the system's limit.
            for lock in worker_locks:
                _get_pool().submit(run_worker, lock)
        drain_queue()
        stop_workers()
    except BaseException:  # Such as KeyboardInterrupt, which may also interrupt `stop_workers`.
        stop_workers()
        raise
    if errors:
        raise errors.pop(0)
