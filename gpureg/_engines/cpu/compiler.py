"""Compile a kernel module's source with Numba, through the on-disk cache."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core.compiler_lock import global_compiler_lock
from numba.core.typing import Signature
from platformdirs import user_cache_path

from gpureg._codegen import module
from gpureg._engines.cpu import cache_digests
from gpureg._lib.atomic_files import PRIVATE_MODE, replace_atomically
from gpureg._lib.errors import EngineUnavailableError
from gpureg._lib.fork import hold_during_fork

# A compiled entry point. Unlike a Numba dispatcher, it does not check the types of its arguments.
type Kernel = Callable[..., Any]

# Kernels inline these modules' intrinsics, so their source is part of each cache key.
INTRINSIC_FILE_NAMES = ("vectors.py", "memory.py", "lanes.py", "start_intrinsics.py")

hold_during_fork(global_compiler_lock)


def read_template(file_name: str) -> str:
    """Return the source of the file `file_name` in `templates/`."""
    return module.read_source("gpureg._engines.cpu.templates", file_name)


def get_cache_directory() -> Path:
    """Return the directory for generated modules and their machine code."""
    directory = os.environ.get("GPUREG_CACHE_DIR") or user_cache_path("gpureg", appauthor=False)
    return Path(directory).absolute()


def compile_kernel(source: str, signature: Signature) -> Kernel:
    """Compile the function `run_kernel` of the module `source`, or load it from the cache."""
    if numba.config.DISABLE_JIT:
        raise EngineUnavailableError(
            "engine='cpu' cannot run: NUMBA_DISABLE_JIT is set; unset it, or use engine='array'"
        )
    intrinsics = (module.read_source("gpureg._engines.cpu", name) for name in INTRINSIC_FILE_NAMES)
    checks_bounds = str(bool(numba.config.BOUNDSCHECK))  # Numba's own cache key omits this.
    module_name = module.compute_module_name(source, str(signature), checks_bounds, *intrinsics)

    with global_compiler_lock:  # Numba's first use takes another lock, which must come second.
        # The cache only saves time, so an unwritable directory is no error. An error with another
        # cause is raised again by the second attempt.
        with suppress(Exception):
            path = get_cache_directory() / f"{module_name}.py"
            _write_if_missing(path, source)
            return _compile_module(source, signature, module_name, str(path), uses_cache=True)
        return _compile_module(
            source, signature, module_name, f"{module_name}.py", uses_cache=False
        )


def _write_if_missing(path: Path, source: str) -> None:
    """Write `source` only once, because a new modification time invalidates Numba's cache."""
    if not path.exists():
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with replace_atomically(path, new_file_mode=PRIVATE_MODE) as temporary_path:
            temporary_path.write_bytes(source.encode())


def _compile_module(
    source: str, signature: Signature, module_name: str, file_name: str, uses_cache: bool
) -> Kernel:
    function = module.load_source(source, module_name, file_name).run_kernel
    options = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
    dispatcher = numba.njit(function, cache=uses_cache, **options)
    if uses_cache:
        directory = Path(dispatcher.stats.cache_path)
        cache_digests.delete_unverified_files(directory, module_name)
    kernel: Kernel = dispatcher.compile(signature)
    if uses_cache and dispatcher.stats.cache_misses:
        cache_digests.record_digests(directory, module_name)
    return kernel
