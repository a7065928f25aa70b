"""Compile a kernel for a GPU architecture and read the compiler's figures. No driver is needed."""

import re
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import cupy
from cuda.pathfinder import find_nvidia_binary_utility, find_nvidia_header_directory
from cupy_backends.cuda.libs import nvrtc

from gpureg._engines.cuda.specification import WARP_SIZE, Geometry, Kernel
from gpureg._engines.layout import ceil_div

# The limits of one sm_90 multiprocessor, which reserves 1 KiB of shared memory for each block.
MAX_WARPS, MAX_BLOCKS, SHARED_BYTES, RESERVED_SHARED_BYTES = 64, 32, 228 * 1024, 1024
SCHEDULER_COUNT, REGISTERS_PER_SCHEDULER = 4, 2**14


class CompiledKernel(NamedTuple):
    """A kernel's machine code, and the assembler's report."""

    cubin: bytes
    register_count: int
    spilled_bytes: int


def compile_kernel(kernel: Kernel, architecture: str = "sm_90") -> CompiledKernel:
    """Compile with NVRTC, and with the options that CuPy would add."""
    include = Path(cupy.__file__).parent / "_core/include"
    directories = [include, find_nvidia_header_directory("cudart")]
    directories += [include / "cupy/_cccl" / name for name in ("libcudacxx", "cub", "thrust")]
    options = [f"-arch={architecture}", "--ptxas-options=-v", *kernel.options, "-ftz=true"]
    options += ["--device-as-default-execution-space", *(f"-I{path}" for path in directories)]
    program = nvrtc.createProgram(kernel.code, f"{kernel.name}.cu", (), ())
    try:
        try:
            nvrtc.compileProgram(program, options)
        except nvrtc.NVRTCError as error:
            raise RuntimeError(nvrtc.getProgramLog(program)) from error
        log, cubin = nvrtc.getProgramLog(program), nvrtc.getCUBIN(program)
    finally:
        nvrtc.destroyProgram(program)
    spilled_bytes = sum(map(int, re.findall(r"(\d+) bytes spill stores", log)))
    (register_count,) = re.findall(r"Used (\d+) registers", log)
    cubin += b"\0"  # CuPy drops the last byte, as if it ended a string.
    return CompiledKernel(cubin, int(register_count), spilled_bytes)


def disassemble(cubin: bytes) -> list[str]:
    """Return the SASS instructions, without the NOPs that pad the code."""
    if not (nvdisasm := find_nvidia_binary_utility("nvdisasm")):
        raise FileNotFoundError("nvdisasm is not installed; install nvidia-cuda-nvdisasm")
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "kernel.cubin")
        path.write_bytes(cubin)
        listing = subprocess.check_output([nvdisasm, "--print-code", path], text=True)
    instructions = re.findall(r"/\*[0-9a-f]{4,}\*/\s+(.*?)\s*;", listing)
    return [instruction for instruction in instructions if instruction != "NOP"]


def compute_occupancy(geometry: Geometry, register_count: int) -> float:
    """Return the share of an sm_90 multiprocessor's warps that such blocks can fill."""
    warp_count = ceil_div(geometry.block_shape[0] * geometry.block_shape[1], WARP_SIZE)
    registers_per_warp = ceil_div(register_count, 8) * 8 * WARP_SIZE
    warp_limit = min(MAX_WARPS, REGISTERS_PER_SCHEDULER // registers_per_warp * SCHEDULER_COUNT)
    shared_bytes = ceil_div(geometry.shared_bytes, 128) * 128 + RESERVED_SHARED_BYTES
    block_count = min(MAX_BLOCKS, warp_limit // warp_count, SHARED_BYTES // shared_bytes)
    return block_count * warp_count / MAX_WARPS
