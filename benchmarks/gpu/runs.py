"""The runs that the cases expand to, and their inputs, which all workers map from files."""

from collections.abc import Iterable
from dataclasses import replace
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks import inputs
from benchmarks.gpu.cases import CASES, GpuCase
from benchmarks.problem import Problem

PRICES_FILE_NAME = "prices.npy"


class Run(NamedTuple):
    """One case at one window, in one dtype and axis order."""

    case_name: str
    window_index: int
    dtype: str
    axis: int

    @property
    def case(self) -> GpuCase:
        """The case, with this run's axis."""
        return replace(next(case for case in CASES if case.name == self.case_name), axis=self.axis)

    def get_input_owner(self) -> "Run":
        """Return the first run of the table that has the same arrays as this one."""
        get_functions = attrgetter("make_y", "make_x", "make_keywords")
        name = next(case.name for case in CASES if get_functions(case) == get_functions(self.case))
        return self._replace(case_name=name, window_index=0)


def list_runs(cases: Iterable[GpuCase]) -> list[Run]:
    """Return every run of `cases`, in the report's order."""
    return [
        Run(case.name, window_index, dtype, axis)
        for case in cases
        for window_index in range(len(case.windows))
        for dtype in case.dtypes
        for axis in case.axes
    ]


def _get_input_directory(directory: Path, run: Run) -> Path:
    owner = run.get_input_owner()
    return directory / f"{owner.case_name}, {owner.dtype}, {owner.axis}"


def save_inputs(directory: Path, run: Run) -> None:
    """Make the arrays of `run` from the prices in `directory`, and save them under it."""
    arrays = run.case.make_inputs(np.load(directory / PRICES_FILE_NAME))
    input_directory = _get_input_directory(directory, run)
    input_directory.mkdir()
    for index, array in enumerate(arrays):
        np.save(input_directory / f"{index:03}.npy", inputs.cast_floats(array, run.dtype))


def load_problem(directory: Path, run: Run) -> Problem:
    """Return the problem of `run`, on read-only maps of the files that `save_inputs` wrote."""
    paths = sorted(_get_input_directory(directory, run).iterdir())
    arrays = [np.asarray(np.load(path, mmap_mode="r")) for path in paths]
    return run.case.bind_inputs(*arrays)[run.window_index]
