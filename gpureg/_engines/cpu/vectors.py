"""A SIMD vector type for Numba, with one series in each lane, and the formulas on such vectors.

Numba's own loops are vectorized along time, where each sum depends on the previous one.
"""

from collections.abc import Callable, Iterator, Sequence
from types import FunctionType

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.datamodel import DataModelManager
from numba.core.typing import Signature
from numba.extending import intrinsic, models, register_model

INT32 = ir.IntType(32)

# A tuple of values of a `VectorType`, as a kernel template sees it.
type Vectors = tuple[object, ...]
# An intrinsic's typing function returns its signature, and the function that emits its LLVM IR.
type Overload = tuple[Signature, Callable[..., ir.Value | None]]
# The result of `numba.extending.intrinsic`, which only compiled code can call.
type Intrinsic = object


class VectorType(types.Type):
    """`lane_count` values of `dtype`. LLVM splits them over as many registers as the CPU needs."""

    def __init__(self, dtype: types.Float, lane_count: int) -> None:
        self.dtype, self.lane_count = dtype, lane_count
        super().__init__(f"vector({dtype} x {lane_count})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: DataModelManager, vector_type: VectorType) -> None:
        element_type = manager.lookup(vector_type.dtype).get_value_type()
        super().__init__(manager, vector_type, ir.VectorType(element_type, vector_type.lane_count))


def emit_shuffle(builder: ir.IRBuilder, a: ir.Value, b: ir.Value, indices: list[int]) -> ir.Value:
    """Select the lanes `indices` from the concatenation of `a` and `b`."""
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(INT32, len(indices)), indices))


def emit_broadcast(builder: ir.IRBuilder, scalar: ir.Value, lane_count: int) -> ir.Value:
    """Return a vector with `scalar` in each of its `lane_count` lanes."""
    zeros = ir.VectorType(scalar.type, lane_count)(None)
    first_lane = builder.insert_element(zeros, scalar, INT32(0))
    return emit_shuffle(builder, first_lane, zeros, [0] * lane_count)


def _create_operator(
    method_name: str, *leading_arguments: str, **options: object
) -> Callable[..., "_Operand"]:
    """Return a function of `_Operand`s that calls the `IRBuilder` method `method_name`."""

    def emit_instruction(*operands: "_Operand") -> "_Operand":
        builder, values = operands[0].builder, (operand.value for operand in operands)
        method = getattr(builder, method_name)
        return _Operand(builder, method(*leading_arguments, *values, **options))

    return emit_instruction


class _Operand:
    """A vector during compilation. Each operation on it emits one instruction."""

    def __init__(self, builder: ir.IRBuilder, value: ir.Value) -> None:
        self.builder, self.value = builder, value

    # "contract" allows fused multiply-adds. The other fast-math flags would remove tests for NaN.
    __add__ = _create_operator("fadd", flags=["contract"])
    __sub__ = _create_operator("fsub", flags=["contract"])
    __mul__ = _create_operator("fmul", flags=["contract"])
    __truediv__ = _create_operator("fdiv")
    __neg__ = _create_operator("fneg")
    __and__ = _create_operator("and_")
    __lt__ = _create_operator("fcmp_ordered", "<")
    __ge__ = _create_operator("fcmp_ordered", ">=")
    __eq__ = _create_operator("fcmp_ordered", "==")  # type: ignore[assignment]


def _create_builtins(
    builder: ir.IRBuilder, vector_type: VectorType, llvm_type: ir.VectorType
) -> dict[str, Callable[..., _Operand]]:
    """Return the global functions that generated formulas call."""

    def create_constant(number: float) -> _Operand:
        return _Operand(builder, llvm_type([number] * vector_type.lane_count))

    def call_llvm(name: str, operand: _Operand) -> _Operand:
        full_name = f"llvm.{name}.v{vector_type.lane_count}f{vector_type.dtype.bitwidth}"
        function_type = ir.FunctionType(llvm_type, [llvm_type])
        function = cgutils.get_or_insert_function(builder.module, function_type, full_name)
        return _Operand(builder, builder.call(function, [operand.value]))

    def shift_to_exponent(operand: _Operand) -> _Operand:
        """Return the float64 whose sign and exponent are the lowest 12 bits of `operand`."""
        integer_type = ir.VectorType(ir.IntType(64), vector_type.lane_count)
        shifts = integer_type([52] * vector_type.lane_count)
        bits = builder.shl(builder.bitcast(operand.value, integer_type), shifts)
        return _Operand(builder, builder.bitcast(bits, llvm_type))

    return {
        "shift_to_exponent": shift_to_exponent,
        "real": create_constant,
        "where": _create_operator("select"),
        "sqrt": lambda value: call_llvm("sqrt", value),
        "isfinite": lambda value: call_llvm("fabs", value) < create_constant(float("inf")),
    }


def inline_formula(
    vector_type: VectorType, result_count: int
) -> Callable[[Callable[..., object]], Callable[..., Vectors]]:
    """Return a decorator that turns a generated function into an intrinsic on vectors.

    The function returns a tuple of `result_count` values. Nested tuples among the intrinsic's
    arguments are flattened, and scalars are broadcast. The function runs once for each call site,
    and emits its instructions there. Numba would take seconds to infer the types of its variables.
    """

    def flatten_argument(
        context: BaseContext, builder: ir.IRBuilder, value: ir.Value, value_type: types.Type
    ) -> Iterator[ir.Value]:
        if isinstance(value_type, types.BaseTuple):
            items = cgutils.unpack_tuple(builder, value)
            for item, item_type in zip(items, value_type, strict=True):
                yield from flatten_argument(context, builder, item, item_type)
        elif value_type == vector_type:
            yield value
        else:
            scalar = context.cast(builder, value, value_type, vector_type.dtype)
            yield emit_broadcast(builder, scalar, vector_type.lane_count)

    def create_intrinsic(function: Callable[..., object]) -> Callable[..., Vectors]:
        def emit_formula(
            context: BaseContext,
            builder: ir.IRBuilder,
            signature: Signature,
            args: Sequence[ir.Value],
        ) -> ir.Value:
            builtins = _create_builtins(builder, vector_type, context.get_value_type(vector_type))
            formula = FunctionType(function.__code__, function.__globals__ | builtins)
            values = flatten_argument(context, builder, args[0], signature.args[0])
            results = formula(*(_Operand(builder, value) for value in values))
            result_values = [result.value for result in results]
            return context.make_tuple(builder, signature.return_type, result_values)

        @intrinsic
        def call_formula(_: object, *args: types.Type) -> Overload:
            result_type = types.UniTuple(vector_type, result_count)
            return result_type(types.StarArgTuple.from_types(args)), emit_formula

        formula: Callable[..., Vectors] = call_formula
        return formula

    return create_intrinsic


@intrinsic
def find_lanes_at_least(_: object, vector: VectorType, limit: types.Number) -> Overload:
    """Return the integer whose bit `i` is set if lane `i` of `vector` is at least `limit`."""

    def emit_mask(
        _: BaseContext, builder: ir.IRBuilder, __: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        limits = emit_broadcast(builder, args[1], vector.lane_count)
        flags = builder.fcmp_ordered(">=", args[0], limits)
        return builder.zext(builder.bitcast(flags, ir.IntType(vector.lane_count)), cgutils.intp_t)

    return types.intp(vector, vector.dtype), emit_mask


@intrinsic
def select_scalar(_: object, condition: types.Type, a: types.Type, b: types.Type) -> Overload:
    """Return `a if condition else b` for two floats, without a branch."""
    return a(condition, a, b), lambda _, builder, __, args: builder.select(*args)


def create_extremum(llvm_name: str) -> Intrinsic:
    """Return LLVM's "maxnum" or "minnum" of two floats that are not NaN, which it can vectorize."""

    def emit_call(
        _: BaseContext, builder: ir.IRBuilder, __: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        function_type = ir.FunctionType(args[0].type, [args[0].type] * 2)
        full_name = f"llvm.{llvm_name}.f64"
        function = cgutils.get_or_insert_function(builder.module, function_type, full_name)
        return builder.call(function, args, fastmath=("nnan", "nsz"))

    @intrinsic
    def compute_extremum(_: object, a: types.Type, b: types.Type) -> Overload:
        return types.float64(types.float64, types.float64), emit_call

    return compute_extremum
