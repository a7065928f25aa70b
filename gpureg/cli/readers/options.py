"""The options that control how files are read."""

from argparse import Namespace
from collections.abc import Sequence
from typing import NamedTuple, Self

# A benchmark's file inherits these from the stocks' options, unless it overrides them.
_INHERITED_FIELDS = ("date_format", "decimal", "encoding", "missing", "repeats", "first_table")


class ReadOptions(NamedTuple):
    """Each field has a flag of the same name, and one with the prefix `--x-` for benchmarks."""

    date: str | None = None
    ticker: str | None = None
    price: str | None = None
    wide: bool = False
    columns: Sequence[str] = ()
    ignore: Sequence[str] = ()
    where: Sequence[tuple[str, str]] = ()
    sheet: str | None = None
    date_format: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    missing: Sequence[str] = ()
    repeats: str | None = None
    first_table: bool = False

    @classmethod
    def for_stocks(cls, options: Namespace) -> Self:
        """Return the command-line `options` that apply to the stocks' files."""
        return cls(**{name: value for name in cls._fields if (value := getattr(options, name))})

    @classmethod
    def for_benchmark(cls, options: Namespace) -> Self:
        """Return the command-line `options` that apply to a benchmark's file."""
        inherited = {name: value for name in _INHERITED_FIELDS if (value := getattr(options, name))}
        overrides = {
            name: value for name in cls._fields if (value := getattr(options, f"x_{name}"))
        }
        return cls(**inherited | overrides)
