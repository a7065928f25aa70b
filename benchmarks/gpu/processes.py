"""Run commands concurrently, each with a log file, and stop them at a deadline."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]
INTERRUPT_TIMEOUT = 15  # Seconds for an interrupted command to write its partial results.


class Command(NamedTuple):
    """A command line, the file for its output, and additions to its environment."""

    arguments: Sequence[str | Path]
    log_path: Path
    environment: Mapping[str, str]


def _start_process(command: Command) -> subprocess.Popen[bytes]:
    """Start it with the repository's root on its path, so that gpureg need not be installed."""
    python_path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    environment = {**os.environ, "PYTHONPATH": python_path, **command.environment}
    with command.log_path.open("wb") as log:
        return subprocess.Popen(
            command.arguments,
            cwd=ROOT,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,  # Its workers can then be stopped with it.
        )


def _wait_until(processes: Sequence[subprocess.Popen[bytes]], deadline: float) -> None:
    for process in processes:
        with suppress(subprocess.TimeoutExpired):
            process.wait(max(0, deadline - time.monotonic()))


def _stop_processes(processes: Sequence[subprocess.Popen[bytes]]) -> None:
    """Interrupt each process group, and kill what is left of it after `INTERRUPT_TIMEOUT`."""
    if sys.platform == "win32":
        for process in processes:
            process.kill()
    else:
        for signal_number in signal.SIGINT, signal.SIGKILL:
            for process in processes:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal_number)
            _wait_until(processes, time.monotonic() + INTERRUPT_TIMEOUT)


def run_commands(commands: Sequence[Command], deadline: float) -> list[int | None]:
    """Return each exit status, or None for a command that still ran at `deadline`.

    `deadline` is a value of `time.monotonic`.
    """
    processes: list[subprocess.Popen[bytes]] = []
    try:
        processes.extend(map(_start_process, commands))
        _wait_until(processes, deadline)
        return [process.poll() for process in processes]
    finally:
        _stop_processes([process for process in processes if process.poll() is None])
