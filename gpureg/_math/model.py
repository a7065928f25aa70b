"""The description of a fit: its input columns, its statistics and its window."""

from collections.abc import Sequence
from functools import reduce
from itertools import islice
from math import nan
from operator import and_
from typing import Literal, NamedTuple

from gpureg._math.values import (
    FormulaNamespace,
    Mask,
    Parts,
    Value,
    evaluate_line,
    subtract_parts,
    sum_values,
)

# One observation, as an engine reads it: a value from each input array.
type Observation = Sequence[Value]
# One observation by column name: "t" for time, "y", "x0", "x1" and so on, and "w" for a weight.
type Row = dict[str, Parts]
# A product of columns, in sorted order: ("y",) is y and ("t", "t", "y") is t²y.
type Term = tuple[str, ...]


class Column(NamedTuple):
    """The description of an input series."""

    part_count: int = 1  # The number of arrays whose sum is the series.
    unit: float = 1  # A slope on this column is per `unit` of its values.
    rounding_error: float = 0  # The values' relative error, if they were stored in a narrow dtype.
    time_dtype: str = ""  # The NumPy dtype of datetimes or durations.


class Model(NamedTuple):
    """The statistics `stats` of a fit of y, the first of `columns`, to the others.

    Without regressor columns, the fit is to the powers of time up to `degree`.
    """

    stats: tuple[str, ...]
    allows_missing: bool = False  # Whether a window with a missing value can have a result.
    window: Literal["plain", "weights", "expanding"] = "plain"
    columns: tuple[Column, ...] = (Column(),)
    degree: int = 1
    intercept: bool = True
    has_sample_weights: bool = False  # Whether the last of `columns` holds observation weights.
    # Whether y is replaced by its weighted squared residual from an earlier fit. That fit follows
    # the columns, as inputs that are constant in time: a bias, each column's reference value, the
    # slopes, and a scale that keeps the residuals' fourth powers within the range of float64.
    squares_residuals: bool = False
    has_decay: bool = False  # Whether weights fall by a constant factor for each position.
    # Whether rounding errors decay so fast that any number of observations can be added in a row.
    has_fast_decay: bool = False
    has_explicit_time: bool = False  # Whether there are two more inputs; see `explicit_time.py`.
    # The dtype of the timestamps, if windows are measured in time and not in positions. Such
    # windows allow missing values. Times are then in the timestamps' unit, and may repeat.
    timestamp_dtype: Literal["", "int64", "float64"] = ""
    time_unit: float = 1  # A slope on time is per `time_unit` of the times.
    has_ridge: bool = False  # Whether the objective includes `Window.ridge` × Σ slope².
    # Whether a window can meet `min_periods` with too few observations for some of `stats`.
    checks_nobs: bool = False

    @property
    def has_window_weights(self) -> bool:
        """Whether positions have weights, which unlike sample weights imply no variance."""
        return self.has_decay or self.window == "weights"

    @property
    def has_centered_sums(self) -> bool:
        """Whether states keep their sums about the mean. `ols` turns to QR where it needs that."""
        return self.has_decay or (self.has_sample_weights and self.stats != ("solution",))

    @property
    def is_weighted(self) -> bool:
        """Whether observations have weights of any kind."""
        uses_sample_weights = self.has_sample_weights and not self.squares_residuals
        return self.has_window_weights or uses_sample_weights

    @property
    def constant_count(self) -> int:
        """The number of inputs that are constant in time. They are the last inputs."""
        return 2 * len(self.column_names) + 1 if self.squares_residuals else 0

    @property
    def input_count(self) -> int:
        """The number of input arrays."""
        part_count = sum(column.part_count for column in self.columns)
        return part_count + self.constant_count + 2 * self.has_explicit_time

    @property
    def column_names(self) -> list[str]:
        """The name of each of `columns`, except the weights."""
        return ["y", *(f"x{i}" for i in range(len(self.columns) - 1 - self.has_sample_weights))]

    @property
    def regressors(self) -> list[Term]:
        """The columns of the design matrix, without the constant."""
        powers: list[Term] = [("t",) * power for power in range(1, self.degree + 1)]
        return [(name,) for name in self.column_names[1:]] or powers

    @property
    def x_columns(self) -> tuple[Column, ...]:
        """The columns of the regressors. There are none in a fit to time."""
        return self.columns[1 : len(self.columns) - self.has_sample_weights]

    @property
    def parameter_count(self) -> int:
        """The number of coefficients, including the intercept."""
        return (len(self.column_names) - 1 or self.degree) + self.intercept

    @property
    def min_nobs(self) -> int:
        """The fewest observations for a result. A ridge penalty determines any number of slopes."""
        return 1 + self.intercept if self.has_ridge else self.parameter_count

    @property
    def slope_units(self) -> list[float]:
        """For each regressor, the amount of it that its public slope is measured per."""
        return [column.unit for column in self.x_columns] or [self.time_unit]

    def create_row(self, observation: Observation, time: Value) -> Row:
        """Return `observation` and its `time` by column name."""
        inputs = iter(observation)
        parts = [tuple(islice(inputs, column.part_count)) for column in self.columns]
        row: Row = {"t": (time,), **dict(zip([*self.column_names, "w"], parts, strict=False))}
        if self.squares_residuals:
            bias = next(inputs)
            y, *xs = [subtract_parts(row[name], (next(inputs),)) for name in self.column_names]
            residual = (y - evaluate_line(bias, list(islice(inputs, len(xs))), xs)) * next(inputs)
            row["y"] = (residual * residual,)
            if self.has_sample_weights:  # w / w turns a weight of 0 into a missing value.
                weight = sum_values(row.pop("w"))
                row["y"] = (residual * residual * weight * (weight / weight),)
        return row

    def is_complete(self, xp: FormulaNamespace, observation: Observation) -> Mask:
        """Return whether `observation` has no missing value, and a positive weight if any."""
        row = self.create_row(observation, 0)
        if self.has_sample_weights and self.has_centered_sums:
            # One comparison is faster than a mask for each column. These weights are never inf.
            nan_flags = [row[name][0] - row[name][0] for name in self.column_names]
            return sum_values([row["w"][0], *nan_flags]) > 0
        conditions = [xp.isfinite(parts[0]) for name, parts in row.items() if name != "t"]
        return reduce(and_, [*conditions, row["w"][0] > 0] if "w" in row else conditions)


class Window(NamedTuple):
    """The `length` positions around `center_time`, and the call's thresholds for a result.

    An expanding window, or one with timestamps, is described by its last position alone, with a
    `length` of 1.
    """

    last_observation: Observation
    center_time: Value
    length: Value
    position_count: Value  # The number of the series' positions up to the window's end.
    min_periods: Value
    min_r2: Value
    ridge: Value = nan  # Only a model with `has_ridge` reads it.
    first_time: Value = nan  # With timestamps, the first observation's time; see `first_time.py`.
    weight_scale: Value = 1  # The listed weights are this times those that were summed.

    @property
    def end_time(self) -> Value:
        """The time of the window's last position."""
        return self.center_time + (self.length - 1) * 0.5

    def compute_start_time(self, xp: FormulaNamespace, model: Model) -> Value:
        """Return the time of the first position inside the series, where a trend's intercept is."""
        if model.timestamp_dtype:
            return self.first_time
        length = self.length
        if model.window == "expanding":
            length = self.position_count
        elif model.allows_missing:
            length = xp.where(self.position_count < length, self.position_count, length)
        return self.end_time - (length - 1)
