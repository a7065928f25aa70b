"""Generated code depends on a formula's operations, and not on the spelling of any name."""

import math

import pytest

from gpureg._codegen.trace import Trace


def generate_example(function_name, parameter_names):
    """Trace a formula that has a dead operation, which alone reads the third parameter."""
    trace = Trace()
    a, b, c = parameters = trace.create_parameters(parameter_names)
    _dead = c * c + a
    return trace.generate_function(function_name, parameters, [trace.sqrt(a * a + b * b), 2])


def compile_function(function):
    namespace = {"sqrt": math.sqrt, "real": float}
    exec(function.source, namespace)
    return namespace[function.name]


@pytest.mark.parametrize(
    ("function_name", "parameter_names"),
    [
        ("finish", ["left0", "left1", "left2"]),
        ("v1", ["v3", "v2", "v0"]),
        ("hypotenuse", ["e", "x", "r"]),
    ],
)
def test_renaming_changes_no_instruction(function_name, parameter_names):
    original = generate_example("example", ["a", "b", "c"])
    renamed = generate_example(function_name, parameter_names)
    assert compile_function(renamed).__code__.co_code == compile_function(original).__code__.co_code
    assert compile_function(renamed)(3.0, 4.0, None) == (5, 2)
    assert (renamed.result_count, renamed.unused_parameter_indices) == (2, (2,))


def test_parameter_named_like_a_called_function_is_unused():
    assert generate_example("example", ["a", "b", "sqrt"]).unused_parameter_indices == (2,)


def test_parameter_cannot_collide_with_a_generated_variable():
    with pytest.raises(ValueError, match="_v0"):
        Trace().create_parameters(["_v0"])


def test_repeated_operation_is_recorded_once():
    trace = Trace()
    a, b = parameters = trace.create_parameters("ab")
    function = trace.generate_function("example", parameters, [a * b, a * b + a])
    assert function.source.count("*") == 1


def test_formula_cannot_branch_on_a_symbol():
    (a,) = Trace().create_parameters("a")
    with pytest.raises(TypeError, match=r"xp\.where"):
        bool(a < 0)


def test_conjunction_with_a_constant_is_folded():
    (a,) = Trace().create_parameters("a")
    condition = a < 0
    assert (True & condition) is condition
    assert (False & condition) is (condition & False) is False
