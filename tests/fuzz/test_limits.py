"""The constants that the fuzzer patches exist, and patching them has an effect."""

import ast
import inspect
from functools import cache
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

import gpureg
from gpureg._engines.cuda.planning import planner
from tests.fuzz.limits import SMALL_LIMITS, override_limits


@cache
def list_imports():
    """Return the importer, the source module and the name of each `from ... import` of gpureg."""
    package = Path(gpureg.__file__).parent
    return [
        (".".join(path.relative_to(package).with_suffix("").parts), node.module, alias.name)
        for path in package.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.ImportFrom)
        for alias in node.names
    ]


def list_names_read_in_functions(module):
    """Return the names that `module` reads at call time, as opposed to at import time."""
    return {
        node.id
        for function in ast.walk(ast.parse(inspect.getsource(module)))
        if isinstance(function, ast.FunctionDef)
        for statement in function.body
        for node in ast.walk(statement)
        if isinstance(node, ast.Name)
    }


@pytest.mark.parametrize(("module_name", "constants"), SMALL_LIMITS.items(), ids=SMALL_LIMITS)
def test_constants_are_read_at_call_time_and_their_copies_are_patched(module_name, constants):
    module = import_module(f"gpureg.{module_name}")
    assert constants.keys() <= vars(module).keys() & list_names_read_in_functions(module)
    for importer, source, name in list_imports():
        if source == module.__name__ and name in constants:
            assert name in SMALL_LIMITS.get(importer, ()), importer


def test_constants_of_the_cuda_planner_apply_to_one_case(cuda_emulator):
    def get_geometry(constants):
        with override_limits(constants, 1, "cuda", 0):
            gpureg.slope(np.ones((64, 600)), 5, engine="cuda")
        return cuda_emulator.launches[-1][1]

    default_geometry = get_geometry([])
    assert get_geometry([(planner, "MAX_BLOCK_SIZE", 32)]) != default_geometry
    assert get_geometry([]) == default_geometry
