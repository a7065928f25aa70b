"""Compile kernels with the host's C++ compiler, and substitute them for the calls in `device`."""

import ctypes
import os
import re
import subprocess
from contextlib import nullcontext
from functools import cache
from pathlib import Path
from uuid import uuid4

import numpy as np

from gpureg._codegen.module import compute_module_name
from gpureg._engines.cuda import device
from gpureg._engines.cuda.libraries import ArrayLibrary
from gpureg._lib import cuda_runtime

_SOURCES = Path(__file__).parent
_COMPILER = [os.environ.get("CXX", "c++"), "-std=c++17", "-fPIC", "-U_FORTIFY_SOURCE", "-pipe"]
_COMPILER += ["-fwrapv"]  # The offset of a masked row may overflow, as it does on a GPU.
# Most kernels run for less time than it would take to optimise them.
_UNOPTIMIZED = ["-O0", "-fno-exceptions", "-fno-asynchronous-unwind-tables"]
H100_SHARED_BYTES = 227 * 1024


class KernelFaultError(AssertionError):
    """An invalid launch, an out-of-bounds access, a data race or a divergent barrier."""


def _compile_file(name, options, code=None):
    """Return the compiler's output, in the directory that a run's workers share."""
    path = Path(os.environ["GPUREG_CACHE_DIR"], name)
    if not path.exists():  # Another worker may be building it too.
        temporary_path = path.with_suffix(f".{uuid4().hex}")
        command = [*_COMPILER, *options, "-o", temporary_path]
        subprocess.run(command, input=code, text=True, check=True)
        temporary_path.replace(path)
    return path


@cache
def _get_version():
    return compute_module_name(
        *((_SOURCES / name).read_text() for name in ("runtime.cpp", "shim.h"))
    )


@cache
def _load_runtime():
    """Return the path of the library that runs kernels, and the function that does so."""
    path = _compile_file(f"{_get_version()}.so", ["-O2", "-shared", _SOURCES / "runtime.cpp"])
    # PyDLL holds the GIL, which protects the runtime's global state.
    run = ctypes.PyDLL(str(path)).run_kernel
    run.restype = ctypes.c_char_p
    return path, run


@cache
def _precompile_shim():
    """Return the name under which the compiler finds the precompiled header."""
    options = [*_UNOPTIMIZED, "-xc++-header", _SOURCES / "shim.h"]
    return _compile_file(f"{_get_version()}.h.gch", options).with_suffix("")


@cache
def _compile_kernel(kernel):
    types = enumerate(kernel.parameter_types)
    arguments = ", ".join(f"*static_cast<{c_type} *>(arguments[{i}])" for i, c_type in types)
    code = re.sub(r"#include.*", "", kernel.code)
    code += f'extern "C" void body(void** arguments) {{ {kernel.name}({arguments}); }}'
    code = re.sub(r"extern +__shared__ (\w+) (\w+)\[\]", r"\1* \2", code)
    code = re.sub(r"\b(double|float|int|long long)\*", r"shim::Pointer<\1>", code)
    options = [*_UNOPTIMIZED, "-shared", "-nostdlib", "-include", _precompile_shim(), "-xc++", "-"]
    options += ["-xnone", _load_runtime()[0]]
    path = _compile_file(f"{compute_module_name(_get_version(), code)}.so", options, code)
    return ctypes.PyDLL(str(path)).body


def check_limits(geometry, max_registers, shared_limit):
    """Raise if a GPU would reject the launch: `geometry` exceeds the device's limits."""
    thread_count = geometry.block_shape[0] * geometry.block_shape[1]
    # The warps are spread over four schedulers, each with a quarter of the registers.
    registers_per_scheduler = -(-thread_count // 128) * 32 * -(-max_registers // 8) * 8
    if not (
        0 < thread_count <= 1024
        and 0 < geometry.block_count < 2**31
        and geometry.shared_bytes <= shared_limit
        and registers_per_scheduler <= 2**14
    ):
        raise KernelFaultError(f"launch beyond the device's limits: {geometry}")


class _CheckedArray:
    """An array as `shim::Pointer` sees it, with a mask of the addresses that are its elements."""

    def __init__(self, array):
        axes = list(zip(array.shape, array.strides, strict=True))
        steps = [stride // array.itemsize * (size > 1) for size, stride in axes]
        extents = [(size - 1) * step for size, step in zip(array.shape, steps, strict=True)]
        first = sum(extent for extent in extents if extent < 0)
        self.mask = np.zeros(sum(map(abs, extents)) + 1, bool)
        np.ndarray(array.shape, bool, self.mask, -first, steps)[...] = True
        self.fields = np.array([array.ctypes.data, first, len(self.mask), self.mask.ctypes.data])
        self.pointer = np.array([self.fields.ctypes.data, 0])


class CudaEmulator:
    """The functions of `device`, with NumPy arrays for device arrays.

    Each launch runs twice, with blocks and threads in opposite orders, and must write the same.
    """

    REPLACED_FUNCTIONS = (
        *("get_shared_memory_limit", "get_free_bytes", "use_thread_stream"),
        *(
            "allocate_array",
            "upload_array",
            "upload_constant",
            "download_array",
            "synchronize_stream",
            "create_launcher",
        ),
        "get_library",
        "has_spills",
    )

    def __init__(self):
        self.launches, self.uploads = [], []  # Each kernel's name and geometry; sizes in bytes.
        self.free_bytes, self.shared_limit = 2**30, H100_SHARED_BYTES

    def install(self, monkeypatch):
        for name in self.REPLACED_FUNCTIONS:
            monkeypatch.setattr(device, name, getattr(self, name))
        monkeypatch.setattr(cuda_runtime, "require_device", self.require_device)
        monkeypatch.setattr(cuda_runtime, "get_device_id", self.get_device_id)
        return self

    @property
    def kernel_names(self):
        return [name for name, _ in self.launches]

    def require_device(self):
        """The emulator is always available."""

    def synchronize_stream(self):
        """Each launch has finished."""

    def get_device_id(self):
        """Each emulator is another device, so that no plan of an earlier test is reused."""
        return self

    def get_library(self):
        return ArrayLibrary(
            None,
            lambda array: array.ctypes.data,
            None,
            lambda shape, _, dtype, *rest: self.allocate_array(shape, dtype),
        )

    def get_shared_memory_limit(self):
        return self.shared_limit

    def has_spills(self, kernel):
        return False

    def get_free_bytes(self):
        return self.free_bytes

    def use_thread_stream(self, device_id):
        return nullcontext()

    def allocate_array(self, shape, dtype):
        """Return an array filled with a sentinel, which exposes any element that is not written."""
        size = int(np.prod(shape)) * np.dtype(dtype).itemsize
        return np.full(size, 0x7E, np.uint8).view(dtype).reshape(shape)

    def upload_array(self, host):
        self.uploads.append(host.nbytes)
        return np.array(host, order="C")

    upload_constant = upload_array

    def download_array(self, array, out):
        assert array.flags.c_contiguous
        out[...] = array

    def to_numpy(self, array):
        """Tests replace this, to pass arrays of another type."""
        return array

    def create_launcher(self, kernel, geometry, scalars):
        (option,) = (option for option in kernel.options if option.startswith("--maxrregcount"))
        check_limits(geometry, int(option.partition("=")[2]), self.shared_limit)
        if 8 * len(kernel.parameter_types) > 4096:
            raise KernelFaultError(f"{kernel.name} has too many parameters")

        def launch(arrays, library):
            self.launch_kernel(kernel, geometry, scalars, [*map(self.to_numpy, arrays)])

        return launch

    def launch_kernel(self, kernel, geometry, scalars, arrays):
        self.launches.append((kernel.name, geometry))
        body, (_, run) = _compile_kernel(kernel), _load_runtime()
        checked_arrays = [_CheckedArray(array) for array in arrays]
        values = [*(array.pointer for array in checked_arrays), *map(np.array, scalars)]
        addresses = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))
        pairs = zip(kernel.array_names, arrays, strict=True)
        written = [array for name, array in pairs if not re.fullmatch(r"input\d+|taps|x|y", name)]
        initial_contents, final_contents = [array.copy() for array in written], []
        for is_reversed in (0, 1):
            for array, content in zip(written, initial_contents, strict=True):
                array[...] = content
            words = geometry.shared_bytes // 4
            state = np.array([geometry.block_count, *geometry.block_shape, words, is_reversed])
            if failure := run(ctypes.c_void_p(state.ctypes.data), body, addresses):
                raise KernelFaultError(f"{kernel.name}: {failure.decode()}")
            final_contents.append([array.tobytes() for array in written])
        if final_contents[0] != final_contents[1]:
            raise KernelFaultError(f"{kernel.name}: the result depends on the order of threads")
