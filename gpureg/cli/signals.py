"""Exit on SIGINT or SIGTERM with one line, and without leftover temporary files."""

import os
import shutil
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import gettempdir
from threading import RLock

_temporary_directories: set[Path] = set()
_lock = RLock()


def install_handlers() -> None:
    """Handle each signal that the parent process has not set to be ignored."""
    for signal_number in signal.SIGINT, signal.SIGTERM:
        if signal.getsignal(signal_number) != signal.SIG_IGN:
            signal.signal(signal_number, _exit_on_signal)


def _exit_on_signal(signal_number: int, frame: object) -> None:
    """Exit directly, since imports, compiler callbacks and DuckDB wrap or swallow exceptions."""
    _lock.acquire()  # No reader thread may create another directory.
    try:
        for directory in list(_temporary_directories):
            shutil.rmtree(directory, ignore_errors=True)
        line_reset = "\r\x1b[K" * os.isatty(2)  # Erases a progress bar.
        name = signal.Signals(signal_number).name
        os.write(2, f"{line_reset}gpureg: stopped by {name}\n".encode())
    finally:
        os._exit(128 + signal_number)


@contextmanager
def make_temporary_directory(parent: Path | None = None) -> Iterator[Path]:
    """Yield a private directory in `parent`, which is removed on exit and on a signal."""
    directory = Path(parent or gettempdir(), f".gpureg-{os.urandom(8).hex()}")
    try:
        with _lock:
            _temporary_directories.add(directory)  # Before it exists, as a signal may come between.
            directory.mkdir(0o700)
        yield directory
    finally:
        shutil.rmtree(directory, ignore_errors=True)
        _temporary_directories.discard(directory)
