"""Stand-ins for the GPU benchmark's device. Worker processes import this module."""

import os
import time
from dataclasses import dataclass

import numpy as np

import gpureg
from benchmarks.gpu.backend import CudaBackend
from benchmarks.gpu.timing import Timing
from benchmarks.implementations import gpu_arrays, public_api


@dataclass
class NumpyBackend(CudaBackend):
    """NumPy arrays are the device's, and the array engine is every engine, so nothing compiles."""

    free_bytes: int = 80 * 10**9

    def require_device(self):
        pass

    def get_free_bytes(self):
        return self.free_bytes

    def upload_array(self, array):
        return np.array(array)

    def time_call(self, call, warm_up_timeout):
        start = time.perf_counter()
        call()
        seconds = time.perf_counter() - start
        return Timing(seconds, seconds)

    def measure_peak_bytes(self, call):
        result = call()
        return result, 10**6 + result.nbytes

    def release_memory(self):
        """A worker calls this after each task, and the first tasks only save the inputs."""
        if not hasattr(public_api, "original_keywords"):
            public_api.original_keywords = public_api.build_keywords
            public_api.build_keywords = lambda engine, problem: public_api.original_keywords(
                "array", problem
            )
            self.inject_faults()

    def inject_faults(self):
        pass


class FaultyBackend(NumpyBackend):
    """gpureg's mean is wrong once repeated, and the peers that apply weights raise."""

    def inject_faults(self):
        correct_mean, call_count = gpureg.mean, 0

        def compute_drifting_mean(*arguments, **options):
            nonlocal call_count
            call_count += 1
            return correct_mean(*arguments, **options) + (call_count > 1)

        def refuse_weights(problem):
            raise RuntimeError("no weights | today")

        gpureg.mean, gpu_arrays.compute_filter_weights = compute_drifting_mean, refuse_weights


is_context_corrupted = False


def run_task(task):
    """Do what `task` names, and return the worker's process ID."""
    global is_context_corrupted
    if task == "raise":
        raise ValueError("line one\nline two")
    if task == "hang":
        time.sleep(600)
    if task == "crash":
        os._exit(3)
    is_context_corrupted |= task == "corrupt"
    return os.getpid()


def check_context():
    if is_context_corrupted:
        raise RuntimeError("illegal address")
