"""The overloads and the docstrings of the public functions agree with their signatures."""

import doctest
import inspect
import re
import typing

import pytest

import gpureg

FUNCTION_NAMES = [
    *("mean", "polyfit", "regress", "returns", "rise_over_run", "slope", "std", "windows"),
    *("corr", "cov", "kurt", "skew", "sum", "var", "zscore"),
]
# pytest misses the doctests of methods that are not defined in their class's `__module__`.
RELOCATED_CLASSES = [
    value
    for name in gpureg.__all__
    if inspect.isclass(value := getattr(gpureg, name)) and value.__module__ == "gpureg"
]


def get_parameter_names(function):
    """Return the parameters of `function`, with `**keywords: Unpack[...]` expanded."""
    names = set(inspect.signature(function).parameters)
    if keywords := function.__annotations__.get("keywords"):
        (typed_dict,) = typing.get_args(keywords)
        names = (names - {"keywords"}) | typed_dict.__optional_keys__
    return names


@pytest.mark.parametrize("name", [name for name in FUNCTION_NAMES if name != "regress"])
def test_overloads_accept_every_keyword(name):
    function = getattr(gpureg, name)
    overloads = typing.get_overloads(function)
    assert overloads
    for overload in overloads:
        assert get_parameter_names(overload) == get_parameter_names(function)


@pytest.mark.parametrize("name", FUNCTION_NAMES)
def test_docstring_describes_every_parameter(name):
    function = getattr(gpureg, name)
    documented = re.findall(r"^(\w+) : ", function.__doc__, re.MULTILINE)
    assert sorted(documented) == sorted(get_parameter_names(function))


@pytest.mark.parametrize("public_class", RELOCATED_CLASSES)
def test_class_examples(public_class):
    module = inspect.getmodule(public_class.__init__)
    namespace = vars(module) | {"gpureg": gpureg}
    runner = doctest.DocTestRunner()
    for test in doctest.DocTestFinder().find(public_class, module=False, globs=namespace):
        runner.run(test)
    failure_count, example_count = runner.summarize()
    assert example_count
    assert not failure_count
