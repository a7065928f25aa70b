"""Arithmetic through which a gradient of 0 stays 0.

The formulas produce NaN and inf, and discard them with `where`. A backward pass would multiply them
by the 0 from that `where`, and add the NaN to the gradients of values that other windows share. So
wherever an operation's derivative is not finite, the recorded operation has ones as its operands.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from math import isfinite
from types import EllipsisType
from typing import Any, TypeGuard

from gpureg._lib.tracing import stop_gradient
from gpureg._lib.typing import Array, DType, Namespace, Shape

type Operand = GradientSafeArray | Array | float


def _is_number(value: Operand) -> TypeGuard[float]:
    return isinstance(value, int | float)


def _unwrap_value(value: Operand) -> Any:
    """Return the array in a `GradientSafeArray`, or any other `value` unchanged."""
    return value.array if isinstance(value, GradientSafeArray) else value


def _detach_value(value: Operand) -> Any:
    """Return `value` as an array or a number that carries no gradient."""
    return stop_gradient(value.array) if isinstance(value, GradientSafeArray) else value


class GradientSafeArray:
    """A wrapper of an `array` that may carry a gradient. Other arrays need no wrapper."""

    def __init__(self, xp: Namespace, array: Array) -> None:
        self.xp, self.array = xp, array

    @property
    def shape(self) -> Shape:
        return tuple(self.array.shape)

    def _wrap_array(self, array: Array) -> GradientSafeArray:
        return GradientSafeArray(self.xp, array)

    def apply_masked(
        self, is_differentiable: Array, function: Callable[..., Array], *operands: Operand
    ) -> GradientSafeArray:
        """Return `function(*operands)`, with a gradient only where `is_differentiable`."""
        where = self.xp.where
        safe_operands = (
            value if _is_number(value) else where(is_differentiable, _unwrap_value(value), 1.0)
            for value in operands
        )
        recorded, detached = function(*safe_operands), function(*map(_detach_value, operands))
        return self._wrap_array(where(is_differentiable, recorded, detached))

    def _divide_values(self, dividend: Operand, divisor: Operand) -> GradientSafeArray:
        value = _detach_value(divisor)
        derivative = _detach_value(dividend) * (1 / (value * value))
        is_differentiable = self.xp.isfinite(derivative + value)
        return self.apply_masked(is_differentiable, operator.truediv, dividend, divisor)

    def __getitem__(self, index: tuple[EllipsisType, slice]) -> GradientSafeArray:
        return self._wrap_array(self.array[index])

    def __add__(self, other: Operand) -> GradientSafeArray:
        if _is_number(other) and not other:
            return self
        return self._wrap_array(self.array + _unwrap_value(other))

    def __sub__(self, other: Operand) -> Operand:
        # `x - x` is a test for NaN. Its two opposite gradients would round away the true one of x.
        if other is self:
            zeros: Array = _detach_value(self) - _detach_value(self)
            return zeros
        return self._wrap_array(self.array - _unwrap_value(other))

    def __rsub__(self, other: Array | float) -> GradientSafeArray:
        return self._wrap_array(other - self.array)

    def __neg__(self) -> GradientSafeArray:
        return self._wrap_array(-self.array)

    def __mul__(self, other: Operand) -> GradientSafeArray:
        if _is_number(other) and isfinite(other):
            return self if other == 1 else self._wrap_array(self.array * other)
        is_differentiable = self.xp.isfinite(_detach_value(self) * _detach_value(other))
        return self.apply_masked(is_differentiable, operator.mul, self, other)

    def __truediv__(self, other: Operand) -> GradientSafeArray:
        return self._divide_values(self, other)

    def __rtruediv__(self, other: Operand) -> GradientSafeArray:
        return self._divide_values(other, self)

    def __eq__(self, other: Operand) -> Any:  # type: ignore[override]
        return self.array == _unwrap_value(other)

    def __lt__(self, other: Operand) -> Any:
        return self.array < _unwrap_value(other)

    def __gt__(self, other: Operand) -> Any:
        return self.array > _unwrap_value(other)

    def __ge__(self, other: Operand) -> Any:
        return self.array >= _unwrap_value(other)

    def __le__(self, other: Operand) -> Any:
        return self.array <= _unwrap_value(other)

    __radd__ = __add__
    __rmul__ = __mul__


class GradientSafeNamespace:
    """A wrapper of `xp` that accepts `GradientSafeArray`s. Numbers become `dtype` on `device`."""

    def __init__(self, xp: Namespace, dtype: DType, device: object) -> None:
        self.xp, self.dtype, self.device = xp, dtype, device

    def __getattr__(self, name: str) -> Any:
        return getattr(self.xp, name)

    def _wrap_result(self, result: Array, operands: Sequence[Operand]) -> Operand:
        has_gradient = any(isinstance(value, GradientSafeArray) for value in operands)
        return GradientSafeArray(self.xp, result) if has_gradient else result

    def to_array(self, value: Operand) -> Array:
        """Return `value` as an array of `xp`."""
        array: Array = (
            self.xp.full((), value, dtype=self.dtype, device=self.device)
            if _is_number(value)
            else _unwrap_value(value)
        )
        return array

    def to_result(self, value: Operand) -> Array:
        """Return `value` as an array whose non-finite elements take no gradient, not even NaN."""
        if not isinstance(value, GradientSafeArray):
            return self.to_array(value)
        result: Array = self.xp.where(self.isfinite(value), value.array, _detach_value(value))
        return result

    def where(self, condition: Array, if_true: Operand, if_false: Operand) -> Operand:
        result = self.xp.where(condition, self.to_array(if_true), self.to_array(if_false))
        return self._wrap_result(result, (if_true, if_false))

    def concat(self, values: Sequence[Operand], axis: int) -> Operand:
        result = self.xp.concat([_unwrap_value(value) for value in values], axis=axis)
        return self._wrap_result(result, values)

    def isfinite(self, value: Operand) -> Array:
        is_finite: Array = self.xp.isfinite(_detach_value(value))
        return is_finite

    def zeros_like(self, value: Operand) -> Array:
        zeros: Array = self.xp.zeros_like(self.to_array(value))
        return zeros

    def sqrt(self, value: Operand) -> Operand:
        if isinstance(value, GradientSafeArray):
            return value.apply_masked((value > 0) & self.isfinite(value), self.xp.sqrt, value)
        root: Array = self.xp.sqrt(self.to_array(value))
        return root
