"""Expand a kernel template: walk its syntax tree, and record what must happen on the device.

Python itself executes each simple statement, on symbolic values, so lists, records and calls leave
only scalar operations in the trace. Control flow is what needs the tree:

| Statement | Expansion |
|---|---|
| `for` | Unrolled |
| `if` on a Python value | Only the branch that is taken |
| `if` or `while` on a `Symbol` | The same statement in the kernel. It may not have an `else` |

A variable that such a run-time statement rebinds may hold numbers, or nested lists of them, and
must keep its structure. A Python number becomes a value of the compute dtype there.
"""

import ast
import inspect
from collections.abc import Callable, Iterable
from functools import cache, wraps
from types import CodeType
from typing import Any

from gpureg._codegen.trace import Symbol
from gpureg._engines.cuda.tracing import Integer, KernelTrace

# CuPy adds `#pragma unroll(1)` only to loops with constant bounds. With a step of 0, this one ends
# by `break` alone. Unrolling would multiply the code of loops that run a few times.
LOOP_HEADER = "for _ in jit.range(0, 1, 0, unroll=False):"


def template[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Let `function` branch and loop on run-time values. It may return only at its end."""
    signature = inspect.signature(function)

    @wraps(function)
    def expand(*args: P.args, **kwargs: P.kwargs) -> Any:
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        return _Expander(function, bound.arguments).expand_body()

    return expand


@cache
def _parse_function(function: Callable[..., Any]) -> list[ast.stmt]:
    lines, first_line = inspect.getsourcelines(function)
    (definition,) = ast.increment_lineno(ast.parse("".join(lines)), first_line - 1).body
    assert isinstance(definition, ast.FunctionDef)
    return definition.body


@cache
def _compile_node(node: ast.stmt | ast.expr, filename: str) -> CodeType:
    if isinstance(node, ast.expr):
        return compile(ast.Expression(node), filename, "eval")
    return compile(ast.Module([node], []), filename, "exec")


@cache
def _find_assigned_names(node: ast.stmt) -> list[str]:
    """The names that assignment statements within `node` bind, in a fixed order."""
    names: set[str] = set()
    for child in ast.walk(node):
        if isinstance(child, ast.Assign | ast.AnnAssign | ast.AugAssign):
            targets = child.targets if isinstance(child, ast.Assign) else [child.target]
            names.update(n.id for t in targets for n in ast.walk(t) if isinstance(n, ast.Name))
    return sorted(names)


def _map_leaves(function: Callable[..., Any], value: Any, *others: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_map_leaves(function, *items) for items in zip(value, *others, strict=True)]
    return function(value, *others)


class _MutableVariables:
    """The template's variables that a run-time statement rebinds, as variables of the kernel."""

    def __init__(self, trace: KernelTrace, scope: dict[str, Any], names: Iterable[str]) -> None:
        self.trace, self.scope = trace, scope
        self.names = [name for name in names if name in scope]
        self.variables = self._copy_values([scope[name] for name in self.names])

    def _copy_values(self, values: Any) -> Any:
        def copy_leaf(value: Any) -> Symbol | Integer:
            kind = Integer if isinstance(value, Integer) else Symbol
            return kind(self.trace, self.trace.assign("{}", value))

        return _map_leaves(copy_leaf, values)

    def load_names(self) -> None:
        """Bind the names to copies, so that no recorded expression has an operand that changes."""
        self.scope.update(zip(self.names, self._copy_values(self.variables), strict=True))

    def store_names(self) -> None:
        """Assign the names' current values to the variables."""

        def assign_leaf(variable: Symbol | Integer, value: Any) -> None:
            if isinstance(variable, Integer) != isinstance(value, Integer):
                raise TypeError(f"one of {self.names} changes between an integer and a float")
            self.trace.emit("{}", value, target=variable.name)

        _map_leaves(assign_leaf, self.variables, [self.scope[name] for name in self.names])


class _Expander(ast.NodeVisitor):
    def __init__(self, function: Callable[..., Any], variables: dict[str, Any]) -> None:
        self.function, self.filename = function, function.__code__.co_filename
        self.scope = function.__globals__ | variables

    def expand_body(self) -> Any:
        *body, last = _parse_function(self.function)
        if not isinstance(last, ast.Return):
            return self.expand_statements([*body, last])
        self.expand_statements(body)
        return last.value and self.execute_node(last.value)

    def expand_statements(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            self.visit(statement)

    def execute_node(self, node: ast.stmt | ast.expr) -> Any:
        return eval(_compile_node(node, self.filename), self.scope)

    def generic_visit(self, node: ast.AST) -> None:
        if not isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign | ast.Expr):
            raise self.create_error(node, f"{type(node).__name__} statement")
        self.execute_node(node)

    def create_error(self, node: ast.AST, description: str) -> SyntaxError:
        location = (self.filename, getattr(node, "lineno", 0), 1, None)
        return SyntaxError(f"a kernel template cannot have this {description}", location)

    def visit_For(self, node: ast.For) -> None:
        if node.orelse or not isinstance(node.target, ast.Name):
            raise self.create_error(node, "loop with an else or with several targets")
        for item in self.execute_node(node.iter):
            self.scope[node.target.id] = item
            self.expand_statements(node.body)

    def visit_If(self, node: ast.If) -> None:
        condition = self.execute_node(node.test)
        if not isinstance(condition, Symbol):
            self.expand_statements(node.body if condition else node.orelse)
            return
        variables = self.declare_variables(node, condition)
        with variables.trace.open_scope("if {}:", condition):
            self.expand_statements(node.body)
            variables.store_names()
        variables.load_names()

    def visit_While(self, node: ast.While) -> None:
        variables = self.declare_variables(node, self.execute_node(node.test))
        with variables.trace.open_scope(LOOP_HEADER):
            variables.load_names()
            with variables.trace.open_scope("if not {}:", self.execute_node(node.test)):
                variables.trace.emit("break")
            self.expand_statements(node.body)
            variables.store_names()
        variables.load_names()

    def declare_variables(self, node: ast.If | ast.While, condition: object) -> _MutableVariables:
        if node.orelse or not isinstance(condition, Symbol):
            raise self.create_error(node, "run-time else, or loop on a compile-time condition")
        assert isinstance(condition.trace, KernelTrace)
        return _MutableVariables(condition.trace, self.scope, _find_assigned_names(node))
