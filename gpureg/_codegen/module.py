"""Assemble kernel templates and generated functions into a module, and load it."""

import hashlib
import linecache
import sys
from importlib import resources
from types import ModuleType


def read_source(package: str, file_name: str) -> str:
    """Return the text of the file `file_name` in `package`."""
    return resources.files(package).joinpath(file_name).read_text(encoding="utf-8")


def compute_module_name(*texts: str) -> str:
    """Return a module name that contains a hash of `texts`."""
    return "gpureg_" + hashlib.sha256("\0".join(texts).encode()).hexdigest()[:24]


def load_source(source: str, module_name: str, file_name: str) -> ModuleType:
    """Execute `source` as a module. `inspect` finds its text whether or not `file_name` exists."""
    linecache.cache[file_name] = (len(source), None, source.splitlines(keepends=True), file_name)
    module = sys.modules[module_name] = ModuleType(module_name)
    module.__file__ = file_name
    exec(compile(source, file_name, "exec"), module.__dict__)
    return module
