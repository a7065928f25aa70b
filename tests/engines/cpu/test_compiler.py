"""The CPU engine's use of Numba, and its on-disk cache."""

import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numba
import numpy as np
import pytest

from gpureg._engines.cpu import compiler
from tests.support.subprocesses import requires_linux, run_script


@pytest.fixture
def cache_directory(monkeypatch, tmp_path):
    monkeypatch.setenv("GPUREG_CACHE_DIR", str(tmp_path))
    return tmp_path


@requires_linux
def test_cache_directory_follows_the_environment(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "xdg"))
    monkeypatch.setenv("GPUREG_CACHE_DIR", str(tmp_path / "override"))
    assert compiler.get_cache_directory() == tmp_path / "override"
    monkeypatch.delenv("GPUREG_CACHE_DIR")
    assert compiler.get_cache_directory() == tmp_path / "xdg/gpureg"
    monkeypatch.delenv("XDG_CACHE_HOME")
    assert compiler.get_cache_directory() == tmp_path / ".cache/gpureg"


def test_cache_serves_later_processes_and_survives_corruption(cache_directory):
    def read_cache_log():
        return run_script("assert_slope_works()", NUMBA_DEBUG_CACHE="1")

    assert "data saved" in read_cache_log()
    assert "data loaded" in read_cache_log()
    for path in cache_directory.rglob("*.nb?"):
        path.write_bytes(b"\x8c\x01\xff.")  # Unpickling this raises a UnicodeDecodeError.
    assert "data loaded" not in read_cache_log()


def test_corrupt_machine_code_is_recompiled_and_cached_again(cache_directory):
    constant = 0x1122334455667788
    source, signature = (
        f"def run_kernel(y): return y[0] + {constant}",
        numba.int64(numba.int64[::1]),
    )

    def run_kernel():
        """Return the result, and the modification time of the cache's data file."""
        result = compiler.compile_kernel(source, signature)(np.ones(1, np.int64))
        return result, next(cache_directory.rglob("*.nbc")).stat().st_mtime_ns

    first_run = run_kernel()
    assert first_run[0] == constant + 1
    assert run_kernel() == first_run

    # This corruption leaves valid machine code, so without a digest the result would be 1.
    (path,) = cache_directory.rglob("*.nbc")
    content, operand = path.read_bytes(), constant.to_bytes(8, sys.byteorder)
    assert operand in content
    path.write_bytes(content.replace(operand, bytes(8)))
    second_run = run_kernel()
    assert second_run[0] == constant + 1
    assert second_run[1] != first_run[1]
    assert run_kernel() == second_run


def test_bounds_checking_is_part_of_the_cache_key(monkeypatch, cache_directory):
    source, signature = "def run_kernel(y): return y[1]", numba.float64(numba.float64[::1])
    monkeypatch.setattr(numba.config, "BOUNDSCHECK", None)
    assert compiler.compile_kernel(source, signature)(np.ones(2)[:1]) == 1
    monkeypatch.setattr(numba.config, "BOUNDSCHECK", 1)
    with pytest.raises(IndexError):
        compiler.compile_kernel(source, signature)(np.ones(2)[:1])


def test_threads_of_several_processes_race_on_a_cold_cache(cache_directory):
    """All kernels use the cache in the same way, and this one compiles fastest."""
    script = """
        from concurrent.futures import ThreadPoolExecutor
        from gpureg._engines.cpu.factorization import factorize_keys
        with ThreadPoolExecutor(8) as pool:
            results = pool.map(factorize_keys, [np.array([7, 5, 7])] * 8)
        print(sum(result.codes.tolist() == [0, 1, 0] for result in results))
    """
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(run_script, [script] * 2)) == ["8", "8"]


def test_unwritable_cache_directory_is_not_an_error(tmp_path):
    (tmp_path / "file").touch()  # Not even root can create a directory inside a file.
    directory = str(tmp_path / "file/directory")
    script = "print(assert_slope_works())"
    assert run_script(script, GPUREG_CACHE_DIR=directory, HOME=directory) == "None"


def test_numba_is_called_only_under_its_compiler_lock(monkeypatch, cache_directory):
    """Otherwise a first `by=` call and a first plain call, in two threads, may deadlock."""

    def create_dispatcher(*_, **__):
        lock = compiler.global_compiler_lock
        was_locked = lock.is_locked()
        return SimpleNamespace(compile=lambda _: was_locked and lock.is_locked())

    monkeypatch.setattr(numba, "njit", create_dispatcher)
    assert compiler.compile_kernel("run_kernel = None", "void()")


def test_error_names_numba_disable_jit():
    script = """
        try: assert_slope_works()
        except gpureg.EngineUnavailableError as error: print(error)
    """
    assert "NUMBA_DISABLE_JIT is set" in run_script(script, NUMBA_DISABLE_JIT="1")


def test_importing_gpureg_loads_no_compiler():
    script = "print({'numba', 'llvmlite', 'cupy', 'duckdb'} & set(sys.modules))"
    assert run_script(script) == "set()"
