"""Delay `os.fork` while another thread imports or compiles for a call of gpureg.

A child process has none of its parent's other threads, so a module lock or a compiler lock that one
of them held would never be released there, and the child's first call would deadlock.
"""

import _imp

# These two register fork handlers. If one were first imported during the wait below, its handler
# after the fork would release a lock that its handler before the fork had not acquired.
import concurrent.futures.thread  # noqa: F401
import logging  # noqa: F401
import os
import sys
import threading
import time
from contextlib import AbstractContextManager, ExitStack
from traceback import walk_stack
from types import FrameType

# The other thread's import may itself wait for a module that the forking thread is importing.
TIMEOUT_SECONDS = 60
POLL_INTERVAL_SECONDS = 0.005

_registered_locks: list[AbstractContextManager[object]] = []
_held_locks: list[ExitStack] = []


def hold_during_fork(lock: AbstractContextManager[object]) -> None:
    """Acquire `lock` before each fork, and release it in both processes afterwards."""
    _registered_locks.append(lock)


def _acquire_locks() -> None:
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while True:
        with ExitStack() as stack:
            locks = list(_registered_locks)
            for lock in locks:
                stack.enter_context(lock)
            _imp.acquire_lock()  # No thread can start an import until this is released.
            stack.callback(_imp.release_lock)
            frames = sys._current_frames()
            del frames[threading.get_ident()]
            is_idle = locks == _registered_locks and not any(map(_is_importing, frames.values()))
            if is_idle or time.monotonic() > deadline:
                _held_locks.append(stack.pop_all())
                return
        time.sleep(POLL_INTERVAL_SECONDS)


def _release_locks() -> None:
    if _held_locks:  # It is empty if Ctrl-C interrupted `_acquire_locks`.
        _held_locks.pop().close()


def _is_importing(innermost_frame: FrameType) -> bool:
    """Return whether a thread is inside both gpureg and an import."""
    names = {str(frame.f_globals.get("__name__")) for frame, _ in walk_stack(innermost_frame)}
    return "importlib._bootstrap" in names and any(name.startswith("gpureg") for name in names)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_acquire_locks, after_in_parent=_release_locks, after_in_child=_release_locks
    )
