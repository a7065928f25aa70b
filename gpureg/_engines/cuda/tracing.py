"""Record a kernel's operations on symbolic values, as straight-line source for cupyx.jit.

A value is known at one of three stages. A Python number is a compile-time constant. A *uniform*
value depends only on the launch's arguments, so the host computes it once for each plan and passes
it as a parameter. All other values are computed by each thread.
"""

from collections import ChainMap
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from typing import NamedTuple, cast

from gpureg._codegen.trace import Operand, Symbol, Trace, format_operand
from gpureg._math.values import Value

type Index = Integer | int
type Variable = Symbol | Integer | Pointer


class Statement(NamedTuple):
    """A line of source. One with a `target` is dropped unless that variable is read."""

    depth: int
    code: str
    operands: tuple[str, ...]
    target: str | None


class KernelTrace(Trace):
    """The namespace of the formulas and of the templates, for one kernel."""

    def __init__(self) -> None:
        self.depth = 0
        self.device_statements: list[Statement] = []
        self.host_statements: list[Statement] = []
        self.uniform_names: set[str] = set()
        self.array_dtypes: dict[str, str] = {}
        self._expressions: ChainMap[str, str] = ChainMap()
        self._counter = count()

    def create_name(self) -> str:
        """Return an unused variable name."""
        return f"v{next(self._counter)}"

    def emit(
        self, pattern: str, *operands: Variable | float | str, target: str | None = None
    ) -> None:
        """Append a device statement: `pattern`, with its braces filled by `operands`."""
        self.device_statements.append(_create_statement(self.depth, pattern, operands, target))

    def assign(self, pattern: str, *operands: Variable | float | str) -> str:
        """Evaluate an expression on the device at this point, and return its variable's name."""
        name = self.create_name()
        self.emit(pattern, *operands, target=name)
        return name

    def evaluate(self, pattern: str, *operands: Variable | float | str) -> str:
        """Like `assign` for a pure expression, which is evaluated once, on the host if uniform."""
        expression = _create_statement(0, pattern, operands, None)
        if name := self._expressions.get(expression.code):
            return name
        if self.uniform_names.issuperset(expression.operands):
            name = self._expressions.maps[-1][expression.code] = self.create_name()
            self.uniform_names.add(name)
            self.host_statements.append(_create_statement(0, pattern, operands, name))
        else:
            name = self._expressions[expression.code] = self.assign(pattern, *operands)
        return name

    @contextmanager
    def open_scope(self, header: str, *operands: Variable) -> Iterator[None]:
        """Nest the statements of the `with` block under `header`, such as "if {}:"."""
        self.emit(header, *operands)
        self.depth, self._expressions = self.depth + 1, self._expressions.new_child()
        yield
        self.emit("pass")
        self.depth, self._expressions = self.depth - 1, self._expressions.parents

    def apply(self, pattern: str, *operands: Operand) -> Symbol:
        return Symbol(self, self.evaluate(pattern, *operands))

    def where(self, condition: Symbol | bool, a: Operand, b: Operand) -> Operand:
        if isinstance(condition, bool):
            return a if condition else b
        return (
            a
            if format_operand(a) == format_operand(b)
            else self.apply("{} if {} else {}", a, condition, b)
        )

    def to_real(self, value: Symbol | Index | float) -> Operand:
        """Convert `value` to the compute dtype."""
        if isinstance(value, Symbol | Integer):
            return Symbol(self, self.evaluate("real({})", value))
        return value

    def to_integer(self, value: Symbol | Index, dtype: str = "int32") -> "Integer":
        """Convert `value` to a run-time integer of `dtype`."""
        if isinstance(value, int):  # As a uniform value, it would take a parameter.
            return Integer(self, self.assign(f"{dtype}({value})"))
        return Integer(self, self.evaluate(f"{dtype}({{}})", value))

    def select_integer(self, condition: Symbol | bool, value: "Integer", default: int) -> "Integer":
        """Return `value` if `condition` holds, and else `default`."""
        return Integer(self, self.assign(f"{{}} if {{}} else {default}", value, condition))

    def get_builtin(self, name: str) -> "Integer":
        """Return a CUDA index, such as "threadIdx.x", as int32."""
        return Integer(self, self.assign(f"int32(jit.{name})"))

    def get_array(self, name: str, dtype: str) -> "Pointer":
        """Return the kernel parameter that points to the array `name`."""
        self.array_dtypes[name] = dtype
        return Pointer(self, name, dtype)

    def get_shared_memory(self, dtype: str) -> "Pointer":
        """Return the start of the block's dynamic shared memory, which all dtypes alias."""
        return Pointer(self, self.assign(f"jit.shared_memory({dtype}, None)"), dtype)

    def sync_threads(self) -> None:
        """Wait until every thread of the block has reached this barrier."""
        self.emit("jit.syncthreads()")


def _create_statement(
    depth: int, pattern: str, operands: tuple[Variable | float | str, ...], target: str | None
) -> Statement:
    """A string among `operands` is literal code, and a number is a constant of compute dtype."""
    codes, names = [], []
    for operand in operands:
        if isinstance(operand, Symbol | Integer | Pointer):
            names.append(operand.name)
            codes.append(operand.name)
        else:
            codes.append(operand if isinstance(operand, str) else format_operand(operand))
    code = pattern.format(*codes)
    return Statement(depth, f"{target} = {code}" if target else code, tuple(names), target)


def _format_index(index: Index) -> "Integer | str":
    return index if isinstance(index, Integer) else str(index)


def _equals(index: Index, constant: int) -> bool:
    return isinstance(index, int) and index == constant


class Integer:
    """A run-time integer. Its comparisons give a `Symbol`, like those of a formula."""

    def __init__(self, trace: KernelTrace, name: str) -> None:
        self.trace, self.name = trace, name

    def __bool__(self) -> bool:
        raise TypeError("only a function with the @template decorator can branch at run time")

    def _apply(self, pattern: str, other: Index) -> "Integer":
        return Integer(self.trace, self.trace.evaluate(pattern, self, _format_index(other)))

    def _compare(self, pattern: str, other: Index) -> Symbol:
        return Symbol(self.trace, self._apply(pattern, other).name)

    def __add__(self, other: Index) -> "Integer":
        return self if _equals(other, 0) else self._apply("{} + {}", other)

    def __sub__(self, other: Index) -> "Integer":
        return self if _equals(other, 0) else self._apply("{} - {}", other)

    def __rsub__(self, other: int) -> "Integer":
        return self._apply("{1} - {0}", other)

    def __mul__(self, other: Index) -> Index:
        if _equals(other, 0):
            return 0
        return self if _equals(other, 1) else self._apply("{} * {}", other)

    def __and__(self, other: Index) -> "Integer":
        return self._apply("{} & {}", other)

    def __rshift__(self, other: Index) -> "Integer":
        return self._apply("{} >> {}", other)

    def __divmod__(self, divisor: Index) -> tuple["Integer", "Integer"]:
        """On the device, `divisor` must be uniform, and both operands from 0 to 2³¹ - 1.

        The quotient is then exactly (self × ⌈2ˢ / divisor⌉) >> s, for s = 31 + ⌈log₂ divisor⌉.
        """
        if self.name in self.trace.uniform_names:
            quotient = self._apply("{} // {}", divisor)
        else:
            divisor = Integer(self.trace, self.trace.evaluate("int32({})", _format_index(divisor)))
            shift = divisor._apply("int32(31 + int({} - {}).bit_length())", 1)
            multiplier = divisor._apply("uint32(-(-(1 << int({1})) // int({0})))", shift)
            product = self._apply("uint64(uint32({})) * uint64({})", multiplier)
            quotient = product._apply("int32({} >> uint32({}))", shift)
        return quotient, self - quotient * divisor

    def __eq__(self, other: Index) -> Symbol:  # type: ignore[override]
        return self._compare("{} == {}", other)

    def __lt__(self, other: Index) -> Symbol:
        return self._compare("{} < {}", other)

    def __gt__(self, other: Index) -> Symbol:
        return self._compare("{} > {}", other)

    def __ge__(self, other: Index) -> Symbol:
        return self._compare("{} >= {}", other)

    def __le__(self, other: Index) -> Symbol:
        return self._compare("{} <= {}", other)

    def at_most(self, limit: Index) -> "Integer":
        """Return the minimum of this and `limit`."""
        return self._apply("min({}, {})", limit)

    def at_least(self, limit: Index) -> "Integer":
        """Return the maximum of this and `limit`."""
        return self._apply("max({}, {})", limit)

    __radd__ = __add__
    __rmul__ = __mul__


class Pointer:
    """An address in global or shared memory. Offsets count elements of `dtype`."""

    def __init__(self, trace: KernelTrace, name: str, dtype: str) -> None:
        self.trace, self.name, self.dtype = trace, name, dtype

    def __add__(self, offset: Index) -> "Pointer":
        if _equals(offset, 0):
            return self
        name = self.trace.evaluate("{} + {}", self, _format_index(offset))
        return Pointer(self.trace, name, self.dtype)

    def load(self, offset: Index, mask: Symbol | bool = True, default: float = 0) -> Symbol:
        """Read an element. Where `mask` is false, give `default` without accessing memory."""
        pattern = "{}[{}]" if mask is True else f"{{}}[{{}}] if {{}} else {self.dtype}({default})"
        return Symbol(self.trace, self.trace.assign(pattern, self, _format_index(offset), mask))

    def store(self, offset: Index, value: Value) -> None:
        """Write an element, rounded to `dtype`."""
        self.trace.emit(
            f"{{}}[{{}}] = {self.dtype}({{}})", self, _format_index(offset), cast(Operand, value)
        )
