"""Rows of values in global or shared memory, addressed relative to a thread's position."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import nan
from typing import NamedTuple

from gpureg._codegen.trace import Operand, Symbol
from gpureg._engines.cuda.expansion import template
from gpureg._engines.cuda.tracing import Index, Integer, Pointer
from gpureg._math.values import Value


class Field(NamedTuple):
    """One value of each row. That of row `i` is at `pointer + offset + i * stride`."""

    pointer: Pointer
    stride: Index
    offset: Index = 0


@dataclass(frozen=True)
class Cursor:
    """Rows with a value in each of `fields`. Those from `start` to `stop` exist."""

    fields: Sequence[Field]
    start: Integer | None = None
    stop: Integer | None = None

    def advance(self, count: Index) -> "Cursor":
        """Return the cursor whose row 0 is this one's row `count`."""
        fields = [f._replace(pointer=f.pointer + count * f.stride) for f in self.fields]
        bounds = (None if bound is None else bound - count for bound in (self.start, self.stop))
        return Cursor(fields, *bounds)

    def skip_fields(self, count: int) -> "Cursor":
        """Return the cursor without its first `count` fields."""
        return replace(self, fields=self.fields[count:])

    def contains(self, index: Index) -> Symbol | bool:
        """Return whether row `index` exists."""
        if self.stop is None:
            return True
        is_before_stop = self.stop > index
        return is_before_stop if self.start is None else is_before_stop & (self.start <= index)

    def load_stored(self, index: Index) -> list[Symbol]:
        """Read a row in its stored dtype. One before `start` is missing.

        No result depends on a row past `stop`, so that may be 0, which takes fewer instructions.
        """
        mask, default = self.contains(index), 0 if self.start is None else nan
        return [f.pointer.load(f.offset + index * f.stride, mask, default) for f in self.fields]

    def load(self, index: Index) -> list[Operand]:
        """Read a row in the compute dtype."""
        return [self.fields[0].pointer.trace.to_real(value) for value in self.load_stored(index)]

    def store(self, index: Index, row: Sequence[Value]) -> None:
        """Write a row, which must exist."""
        for field, value in zip(self.fields, row, strict=True):
            field.pointer.store(field.offset + index * field.stride, value)


@template
def store_if_in_bounds(cursor: Cursor, index: Index, row: Sequence[Value]) -> None:
    """Write a row, if it exists."""
    if cursor.contains(index):
        cursor.store(index, row)
