"""Run a formula once on symbols, and record the operations that its results depend on."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

type Operand = Symbol | float


class Assignment(NamedTuple):
    """One recorded operation: `target = expression`, which reads the variables `operands`."""

    target: str
    expression: str
    operands: tuple[str, ...]


class GeneratedFunction(NamedTuple):
    """The source of a function that takes scalars and returns a tuple of `result_count` scalars."""

    name: str
    source: str
    result_count: int
    unused_parameter_indices: tuple[int, ...]


class Trace:
    """The namespace of a traced formula. It records one assignment per distinct operation.

    Each assignment lists its operands, so dead-code elimination does not depend on any name.
    """

    def __init__(self) -> None:
        self._assignments: dict[str, Assignment] = {}

    def create_parameters(self, names: Iterable[str]) -> list["Symbol"]:
        """Return a symbol for each of `names`, which must not start with an underscore."""
        names = list(names)
        if reserved := [name for name in names if name.startswith("_")]:
            raise ValueError(f"parameter names must not start with '_', got {reserved}")
        return [Symbol(self, name) for name in names]

    def apply(self, pattern: str, *operands: Operand) -> "Symbol":
        """Return the value of the format string `pattern`, with its fields filled by `operands`."""
        expression = pattern.format(*map(format_operand, operands))
        assignment = Assignment(f"_v{len(self._assignments)}", expression, _get_names(operands))
        return Symbol(self, self._assignments.setdefault(expression, assignment).target)

    def where(self, condition: "Symbol | bool", a: Operand, b: Operand) -> Operand:
        if isinstance(condition, bool):
            return a if condition else b
        return self.apply("where({}, {}, {})", condition, a, b)

    def isfinite(self, value: "Symbol") -> "Symbol":
        return self.apply("isfinite({})", value)

    def sqrt(self, value: Operand) -> "Symbol":
        return self.apply("sqrt({})", value)

    def zeros_like(self, value: "Symbol") -> float:
        return 0

    def generate_function(
        self, name: str, parameters: Sequence["Symbol"], results: Sequence[Operand]
    ) -> GeneratedFunction:
        """Return the function `name`, with only the assignments that `results` depend on."""
        statements, live_names = [], set(_get_names(results))
        for target, expression, operands in reversed(self._assignments.values()):
            if target in live_names:
                statements.append(f"{target} = {expression}")
                live_names.update(operands)
        parameter_names = _get_names(parameters)
        lines = [
            f"def {name}({', '.join(parameter_names)}):",
            *reversed(statements),
            f"return ({', '.join(map(format_operand, results))},)",
        ]
        unused = tuple(
            i for i, parameter in enumerate(parameters) if parameter.name not in live_names
        )
        return GeneratedFunction(name, "\n    ".join(lines) + "\n", len(results), unused)


def format_operand(operand: Operand) -> str:
    """Return the code for `operand`. A constant is cast, since a literal would promote float32."""
    return operand.name if isinstance(operand, Symbol) else f"real({float(operand)!r})"


def _get_names(operands: Iterable[Operand]) -> tuple[str, ...]:
    return tuple(operand.name for operand in operands if isinstance(operand, Symbol))


def _is_constant(operand: Operand, constant: float) -> bool:
    return not isinstance(operand, Symbol) and operand == constant


class Symbol:
    """A value in a traced formula. Its product with the constant 0 is 0, even if it is NaN."""

    def __init__(self, trace: Trace, name: str) -> None:
        self.trace, self.name = trace, name

    def __bool__(self) -> bool:
        raise TypeError("a formula cannot branch on a value; use xp.where")

    def __add__(self, other: Operand) -> Operand:
        return self if _is_constant(other, 0) else self.trace.apply("{} + {}", self, other)

    def __sub__(self, other: Operand) -> Operand:
        return self if _is_constant(other, 0) else self.trace.apply("{} - {}", self, other)

    def __rsub__(self, other: float) -> Operand:
        return -self if other == 0 else self.trace.apply("{} - {}", other, self)

    def __neg__(self) -> Operand:
        return self.trace.apply("-{}", self)

    def __mul__(self, other: Operand) -> Operand:
        if _is_constant(other, 0):
            return 0
        return self if _is_constant(other, 1) else self.trace.apply("{} * {}", self, other)

    def __truediv__(self, other: Operand) -> Operand:
        return self.trace.apply("{} / {}", self, other)

    def __rtruediv__(self, other: float) -> Operand:
        return 0 if other == 0 else self.trace.apply("{} / {}", other, self)

    def __eq__(self, other: Operand) -> "Symbol":  # type: ignore[override]
        return self.trace.apply("{} == {}", self, other)

    def __lt__(self, other: Operand) -> "Symbol":
        return self.trace.apply("{} < {}", self, other)

    def __gt__(self, other: Operand) -> "Symbol":
        return self.trace.apply("{} < {}", other, self)

    def __ge__(self, other: Operand) -> "Symbol":
        return self.trace.apply("{} >= {}", self, other)

    def __le__(self, other: Operand) -> "Symbol":
        return self.trace.apply("{} >= {}", other, self)

    def __and__(self, other: "Symbol | bool") -> "Symbol | bool":
        if isinstance(other, bool):
            return self if other else False
        return self.trace.apply("{} & {}", self, other)

    __rand__ = __and__
    __radd__ = __add__
    __rmul__ = __mul__
