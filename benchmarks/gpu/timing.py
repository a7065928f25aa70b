"""Time a callable that queues work on CuPy's current stream."""

import math
import statistics
import time
from collections import deque
from collections.abc import Callable, Sequence
from functools import cache
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np

WARM_UP_CALL_COUNT = 10  # Enough to allocate the result of each rotated input.
MAX_CALLS_PER_BATCH, BATCH_SECONDS = 20, 2.5e-3
BATCH_COUNT, SLOW_BATCH_COUNT = 7, 3  # The second is for calls that fill a batch alone.
MIN_DELAY_SECONDS, MAX_DELAY_SECONDS = 2e-4, 1e-2
ROTATION_BYTES, MAX_COPY_COUNT = 2**28, 8  # The first is five times an H100's L2 cache.

DELAY_SOURCE = r"""
__device__ unsigned long long read_nanoseconds() {
    unsigned long long nanoseconds;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(nanoseconds));
    return nanoseconds;
}

extern "C" __global__ void delay_stream(unsigned long long nanoseconds) {
    const unsigned long long start = read_nanoseconds();
    while (read_nanoseconds() - start < nanoseconds) {}
}
"""


class Timing(NamedTuple):
    """Median seconds per call. For a call that synchronises, `host_seconds` includes its wait."""

    device_seconds: float
    host_seconds: float


def count_input_copies(input_bytes: int) -> int:
    """Return the number of copies of an input to rotate among, so that none stays in L2."""
    return min(MAX_COPY_COUNT, math.ceil(ROTATION_BYTES / input_bytes))


def rotate_calls(calls: Sequence[Callable[[], Any]]) -> Callable[[], None]:
    """Return a callable that makes the next of `calls` each time.

    It holds the latest results, so that the memory pool rotates the output buffers as well.
    """
    schedule = cycle(calls)
    results: deque[Any] = deque(maxlen=len(calls))
    return lambda: results.append(next(schedule)())


@cache
def _get_delay_kernel() -> Any:
    import cupy

    return cupy.RawKernel(DELAY_SOURCE, "delay_stream")


def _time_single_call(call: Callable[[], Any], stream: Any) -> tuple[float, float]:
    """Return the seconds until `call` returns, and until the device has finished its work."""
    start = time.perf_counter()
    call()
    returned = time.perf_counter()
    stream.synchronize()
    return returned - start, time.perf_counter() - start


def time_batch(call: Callable[[], Any], call_count: int, delay_seconds: float) -> Timing:
    """Queue the calls behind a delay, so that the device does not wait for the host."""
    import cupy

    start_event, stop_event = cupy.cuda.Event(), cupy.cuda.Event()
    _get_delay_kernel()((1,), (1,), (np.uint64(delay_seconds * 1e9),))
    start_event.record()
    start = time.perf_counter()
    for _ in range(call_count):
        call()
    host_seconds = time.perf_counter() - start
    stop_event.record()
    stop_event.synchronize()
    device_seconds = cupy.cuda.get_elapsed_time(start_event, stop_event) / 1e3
    return Timing(device_seconds / call_count, host_seconds / call_count)


def time_call(call: Callable[[], Any], warm_up_timeout: float = math.inf) -> Timing:
    """Return the time of `call` on the device, from CUDA events, and on the host.

    The warm-up makes `WARM_UP_CALL_COUNT` calls, or fewer if those after the first take more
    than `warm_up_timeout` seconds.
    """
    import cupy

    stream = cupy.cuda.get_current_stream()
    _time_single_call(call, stream)
    samples = [_time_single_call(call, stream)]
    while len(samples) + 1 < WARM_UP_CALL_COUNT and sum(s[1] for s in samples) < warm_up_timeout:
        samples.append(_time_single_call(call, stream))
    host_seconds, total_seconds = samples[-1]

    call_count = min(MAX_CALLS_PER_BATCH, math.ceil(BATCH_SECONDS / total_seconds))
    delay_seconds = min(MAX_DELAY_SECONDS, MIN_DELAY_SECONDS + 2 * call_count * host_seconds)
    batch_count = BATCH_COUNT if call_count > 1 else SLOW_BATCH_COUNT
    batches = [time_batch(call, call_count, delay_seconds) for _ in range(batch_count)]
    return Timing(*map(statistics.median, zip(*batches, strict=True)))
