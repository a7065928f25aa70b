"""A pool of processes in which a task that raises, hangs or crashes does not affect the others."""

import math
import multiprocessing
import time
import traceback
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from multiprocessing.connection import Connection, wait
from typing import Any, NamedTuple, Self

MAX_ERROR_LENGTH = 500


class Outcome(NamedTuple):
    """A task's return value or the text of its error, and the worker that ran it."""

    value: Any
    error: str | None
    worker_index: int


def format_error(error: Exception) -> str:
    """Return the type and message of `error` on one line, and print its traceback."""
    traceback.print_exception(error)
    return " ".join(f"{type(error).__name__}: {error}".split())[:MAX_ERROR_LENGTH]


def _serve_tasks(connection: Connection, clean_up: Callable[[], None]) -> None:
    """Reply to each task with its value, its error, and whether this process is still usable."""
    while True:
        try:
            function, task = connection.recv()
        except EOFError:
            return
        value, error, is_usable = None, None, True
        try:
            value = function(task)
        except Exception as task_error:
            error = format_error(task_error)
        try:
            clean_up()
        except Exception as clean_up_error:
            error, is_usable = error or format_error(clean_up_error), False
        connection.send((value, error, is_usable))


class _Worker:
    def __init__(self, clean_up: Callable[[], None]) -> None:
        context = multiprocessing.get_context("spawn")  # A CUDA context does not survive a fork.
        self.connection, child_connection = context.Pipe()
        self.process = context.Process(
            target=_serve_tasks, args=(child_connection, clean_up), daemon=True
        )
        self.process.start()
        child_connection.close()


class WorkerPool:
    """Workers that keep their state between tasks, and block while they have none.

    `clean_up` runs in the worker after each task. If it raises, or the task crashes or exceeds
    its timeout, a new process takes that worker's next task.
    """

    def __init__(self, worker_count: int, clean_up: Callable[[], None]) -> None:
        self._worker_count, self._clean_up = worker_count, clean_up
        self._workers: dict[int, _Worker] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for worker in self._workers.values():
            worker.process.kill()
        for index in list(self._workers):
            self._stop_worker(index)

    def _stop_worker(self, index: int) -> int | None:
        """Return its exit status."""
        worker = self._workers.pop(index)
        worker.process.kill()
        worker.process.join(timeout=10)
        worker.connection.close()
        return worker.process.exitcode

    def _send_task(self, index: int, function: Callable[[Any], Any], task: object) -> None:
        if index in self._workers and not self._workers[index].process.is_alive():
            self._stop_worker(index)
        if index not in self._workers:
            self._workers[index] = _Worker(self._clean_up)
        self._workers[index].connection.send((function, task))

    def _receive_outcome(self, index: int) -> Outcome:
        try:
            value, error, is_usable = self._workers[index].connection.recv()
        except (EOFError, OSError):
            self._workers[index].process.join(timeout=1)
            return Outcome(None, f"worker exited with status {self._stop_worker(index)}", index)
        if not is_usable:
            self._stop_worker(index)
        return Outcome(value, error, index)

    def run_tasks[Task](
        self,
        function: Callable[[Task], Any],
        tasks: Iterable[Task],
        timeout: float,
        deadline: float = math.inf,
        worker_index: int | None = None,
    ) -> Iterator[tuple[Task, Outcome]]:
        """Yield each task with the outcome of `function(task)`, in the order of completion.

        Each has `timeout` seconds, and none runs past `deadline`, a value of `time.monotonic`.
        With `worker_index`, that worker runs them all.
        """
        pending = deque(tasks)
        idle = deque(range(self._worker_count) if worker_index is None else [worker_index])
        running: dict[int, tuple[Task, float, float]] = {}  # The task, its start and its deadline.
        while running or (pending and time.monotonic() < deadline):
            while pending and idle and (start := time.monotonic()) < deadline:
                index, task = idle.popleft(), pending.popleft()
                self._send_task(index, function, task)
                running[index] = task, start, min(start + timeout, deadline)
            first_deadline = min((entry[2] for entry in running.values()), default=0)
            connections = [self._workers[index].connection for index in running]
            wait(connections, max(0, first_deadline - time.monotonic()))
            for index, (task, start, task_deadline) in list(running.items()):
                if self._workers[index].connection.poll():
                    outcome = self._receive_outcome(index)
                elif time.monotonic() >= task_deadline:
                    self._stop_worker(index)
                    outcome = Outcome(None, f"timeout after {task_deadline - start:.0f} s", index)
                else:
                    continue
                del running[index]
                idle.append(index)
                yield task, outcome
        for task in pending:
            yield task, Outcome(None, "not started before the benchmark's timeout", 0)
