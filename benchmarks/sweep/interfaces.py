"""The tables of moving functions on each container, and through the command."""

from collections.abc import Iterator
from functools import partial

from benchmarks.implementations import command, containers, tables
from benchmarks.problem import MEAN, SLOPE, define_moment
from benchmarks.sweep.cells import (
    HALF_HOUR,
    LARGE_INPUT_SIZE,
    TEN_MINUTE_DECAY,
    Cell,
    Grid,
    Shape,
    SweepCase,
    measure_case,
)
from gpureg._lib.typing import Array

CASES = {
    "mean 10": SweepCase(MEAN, 10),
    "slope 10": SweepCase(SLOPE, 10),
    "zscore 13": SweepCase(define_moment("zscore"), 13),
    "skew 13": SweepCase(define_moment("skew"), 13),
    "corr 13": SweepCase(define_moment("corr"), 13, has_x=True),
    "mean 10, weights": SweepCase(MEAN, 10, has_weights=True),
    "mean 30min": SweepCase(MEAN, HALF_HOUR),
    "mean Decay 10min": SweepCase(MEAN, TEN_MINUTE_DECAY),
}
WIDE_PEERS = {
    tables.GPUREG_PANDAS: (tables.PANDAS,),
    tables.GPUREG_POLARS: (tables.POLARS,),
    tables.GPUREG_XARRAY: (tables.XARRAY, tables.PANDAS),
}
LONG_PEERS = dict.fromkeys(
    (tables.GPUREG_EXPRESSION, tables.GPUREG_LONG_PANDAS), (tables.POLARS_OVER,)
)
TENSORS = containers.ARRAY_LIBRARIES[1:]  # The first is xarray.


def _iterate_container_cells(shape: Shape, y: Array) -> Iterator[Cell]:
    interfaces = WIDE_PEERS if y.size > LARGE_INPUT_SIZE else WIDE_PEERS | LONG_PEERS
    for interface, peers in interfaces.items():
        for name, case in CASES.items():
            measure = partial(measure_case, case._replace(peers=peers), interface, y, shape.axis)
            yield f"{interface.name}: {name}", measure
    for interface in TENSORS:
        measure = partial(measure_case, CASES["slope 10"], interface, y, shape.axis)
        yield f"{interface.name.removeprefix('gpureg ')}: slope 10", measure


def _iterate_command_cells(shape: Shape, y: Array) -> Iterator[Cell]:
    for name, case in CASES.items():
        case = case._replace(peers=(command.POLARS,))
        yield name, partial(measure_case, case, command.GPUREG, y, shape.axis)


# The sample steps have no factor in common with the number of cases, so the interfaces differ.
CONTAINER_SHAPES = {
    "1 × 100": Shape(1, 100),
    "37 × 1,009": Shape(37, 1009),
    "1 × 1 million": Shape(1, 10**6, 3),
    "20,011 × 53": Shape(20_011, 53, 5),
    "1,999 × 2,101": Shape(1999, 2101, 3),
    "50,000 × 2,520": Shape(50_000, 2520, 11),
}
COMMAND_SHAPES = {
    "1 × 100": Shape(1, 100, 4),
    "37 × 1,009": Shape(37, 1009, 4),
    "503 × 2,101": Shape(503, 2101, 4),
    "1,999 × 2,101": Shape(1999, 2101, 8),
}
CONTAINER_GRID = Grid("Containers", CONTAINER_SHAPES, _iterate_container_cells)
COMMAND_GRID = Grid("Command", COMMAND_SHAPES, _iterate_command_cells)
