"""Imports are lazy on Python 3.15, never by string, and also work on 3.12, where they are eager."""

import ast
import subprocess
import sys
import tomllib

import pytest

from run import MIN_OFFLINE_PYTHON, ROOT

OPTIONAL_MODULES = (
    *("cupy", "cupyx", "dask", "duckdb", "jax", "matplotlib"),
    *("pandas", "polars", "torch", "tqdm", "xarray"),
)
# Python 3.12 ignores __lazy_modules__, and evaluates each annotation at its definition.
EAGER_SCRIPT = f"""
import inspect, sys
if sys.version_info >= (3, 15):
    sys.set_lazy_imports_filter(lambda importer, *_: not importer.startswith("gpureg"))
sys.modules.update(dict.fromkeys({OPTIONAL_MODULES}))

import gpureg, gpureg.cli
assert "gpureg.plot" in sys.modules and "numba" not in sys.modules
print(gpureg.slope([1, 3, 5], 3, engine="array")[0].round(9))

def evaluate_annotations(namespace, module_name):
    inspect.get_annotations(namespace)
    for member in list(vars(namespace).values()):
        if getattr(member, "__module__", None) == module_name:
            if inspect.isclass(member):
                evaluate_annotations(member, module_name)
            elif inspect.isfunction(member):
                inspect.get_annotations(member)

for name, module in list(sys.modules.items()):
    if name.startswith("gpureg"):
        evaluate_annotations(module, name)
"""


def run_script(script):
    return subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True).strip()


def test_lint_targets_the_oldest_python_that_runs_the_source():
    """ruff rejects later syntax, and mypy later additions to the standard library."""
    tools = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]
    major, minor = MIN_OFFLINE_PYTHON
    assert tools["ruff"]["target-version"] == f"py{major}{minor}"
    assert tools["mypy"]["python_version"] == f"{major}.{minor}"


def test_eager_imports_need_no_optional_dependency():
    assert run_script(EAGER_SCRIPT) == "2.0"


@pytest.mark.skipif(sys.version_info < (3, 15), reason="lazy imports need Python 3.15")
@pytest.mark.parametrize(
    ("name", "module"),
    [("ols", "gpureg._ols"), ("Stream", "gpureg._stream"), ("plot", "gpureg.plot")],
)
def test_a_public_name_is_imported_at_first_use(name, module):
    is_loaded = f"print({module!r} in sys.modules)"
    output = run_script(f"import sys, gpureg; {is_loaded}; gpureg.{name}; {is_loaded}")
    assert output.split() == ["False", "True"]


def list_string_imports(source):
    """Return the calls in `source` that may import a module of gpureg by its name as a string."""

    def is_third_party_name(node):
        return isinstance(node, ast.Constant) and not node.value.startswith(("gpureg", "."))

    return [
        ast.unparse(node)
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Call)
        and ast.unparse(node.func).endswith(("import_module", "__import__", "resolve_name"))
        and not (node.args and is_third_party_name(node.args[0]))
    ]


@pytest.mark.parametrize(
    ("source", "is_reported"),
    [
        ("import_module('gpureg.plot')", True),
        ("importlib.import_module(f'{__package__}.{name}')", True),
        ("import_module('.plot', 'gpureg')", True),
        ("__import__(name)", True),
        ("import_module('torch')", False),
    ],
)
def test_string_imports_are_detected(source, is_reported):
    assert bool(list_string_imports(source)) == is_reported


def test_no_module_of_gpureg_is_imported_by_string():
    """import-linter and mypy see only import statements."""
    calls = [
        f"{path.relative_to(ROOT)}: {call}"
        for path in (ROOT / "gpureg").rglob("*.py")
        for call in list_string_imports(path.read_text("utf-8"))
    ]
    assert calls == []
