"""Format values for messages, and show progress on the terminal."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from threading import Event, Thread

import numpy as np

PROGRESS_DELAY_SECONDS = 1.0
_REFRESH_INTERVAL_SECONDS = 0.25


def format_truncated(
    names: Sequence[str], format_name: Callable[[str], str] = repr, max_count: int = 10
) -> str:
    """Return the first `max_count` of `names`, separated by commas."""
    return ", ".join(map(format_name, names[:max_count])) + ", ..." * (len(names) > max_count)


def format_count(count: int, noun: str) -> str:
    """Return `count` with `noun`, as in "1 stock" or "3,023 stocks"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def format_date(date: np.datetime64) -> str:
    """Return `date` in ISO 8601, with the time of day if it has one."""
    return str(date.astype("M8[us]").item()).removesuffix(" 00:00:00")


def format_flag(keyword: str) -> str:
    """Return the command-line option that corresponds to the library's `keyword`."""
    return "--" + keyword.replace("_", "-")


@contextmanager
def show_progress(description: str, total: int = 1) -> Iterator[Callable[[int], object]]:
    """Yield a function that advances a progress bar of `total` steps.

    The bar appears after `PROGRESS_DELAY_SECONDS`, and only if standard error is a terminal.
    """
    if not sys.stderr.isatty():
        yield lambda step_count: None
        return
    from tqdm import tqdm

    bar = tqdm(
        desc=description,
        total=total,
        bar_format="{l_bar}{bar}| {elapsed}<{remaining}" if total > 1 else "{desc}: {elapsed}",
        delay=PROGRESS_DELAY_SECONDS,
        leave=False,
        miniters=0,
    )
    finished = Event()

    def refresh_bar() -> None:  # One step can take many seconds.
        while not finished.wait(_REFRESH_INTERVAL_SECONDS):
            bar.update(0)

    thread = Thread(target=refresh_bar, name="progress")
    thread.start()
    try:
        yield bar.update
    finally:
        finished.set()
        thread.join()
        bar.close()
