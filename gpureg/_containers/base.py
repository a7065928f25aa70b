"""The adapter protocols, and `Table`, which is any container of y as an array with labels.

An adapter is a module of `adapters`. It implements one of the protocols below with plain functions.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager
from datetime import tzinfo
from typing import Any, NamedTuple, NoReturn, Protocol

import numpy as np

from gpureg._containers import keys, registry
from gpureg._containers.cross_sections import ApplyCrossSections, CrossSectionInputs
from gpureg._containers.keys import Key
from gpureg._containers.labels import YEAR_NAMES, AxisLabels
from gpureg._containers.long_format import rows
from gpureg._containers.long_format.rows import RowIndex
from gpureg._containers.operation import Operation
from gpureg._lib.typing import Array
from gpureg._types import x_structure

# `dispatch.apply_operation`, with `calendar` bound.
type ApplyEager = Callable[
    [Operation, object, object, object, object, object, object], tuple[Any, list[Any]]
]

MISSING_TIME_MESSAGE = (
    "by= needs each row's date, so that a missing day stays a gap; pass time= with the dates, or "
    "time=False if each series' rows are in order and consecutive"
)


class ResultKeys(NamedTuple):
    """What tells the key columns of a result from its values, for `to_frame`.

    `axis`, `by` and `time` are the arguments of a moving call, whose results repeat y's key
    columns. For results of `Table.build_result`, `statistic_name` names the first statistic.
    """

    axis: object = None
    by: object = None
    time: object = None
    statistic_name: str | None = None


class ContainerAdapter[Container](Protocol):
    """What the adapters of labelled and of composite containers have in common."""

    def extract_factors(self, x: Container, table: "Table", /) -> dict[Any, Any] | None:
        """Return the regressors in `x` by name, or None if `x` is one regressor for `table`."""

    def find_key_name(self, key: Container, result: object, names: Collection[object], /) -> object:
        """Return the one of `names` in `result` that the `by` or `time` argument `key` equals."""

    def combine_results(self, results: dict[str, Container], result_keys: ResultKeys, /) -> object:
        """Return one flat table with a column for each of `results`, which have equal labels."""


class TableAdapter[Container](ContainerAdapter[Container], Protocol):
    """The adapter of a library's in-memory tables and columns."""

    def create_table(self, y: Container, axis: object, by: object, time: object, /) -> "Table":
        """Return `y` as a `Table`. The other arguments are the caller's, not yet validated."""

    def create_step_table(self, name: str, step: Container, /) -> "Table | None":
        """Return one time step of a stream as a `Table` whose time axis has length 1.

        The result is None if `step` is a column with a value for each series. Errors call the
        argument `name`.
        """

    def to_numpy(self, container: Container, /) -> Array:
        """Return the values on the host, without a copy if possible. Zoned dates are in UTC."""

    def labels_to_numpy(self, column: Container, /) -> Array:
        """Return a key column on the host, as objects where `to_numpy` would lose information."""

    def encode_labels(self, column: Container, /) -> tuple[Array, Array | bool]:
        """Return integers that are equal where the labels are, and the mask of missing labels.

        The integers are unspecified if any label is missing.
        """

    def take_rows(self, column: Container, rows: Array, /) -> Container:
        """Return the elements of `column` at the indices `rows`."""

    def get_name(self, container: Container, /) -> object:
        """Return the name of a single column or array, or None if it has none."""

    def get_timezone(self, column: Container, /) -> tzinfo | None:
        """Return the time zone of the dates in `column`, or None if they have none."""


class CompositeAdapter[Container](ContainerAdapter[Container], Protocol):
    """The adapter of objects that evaluate to tables, or consist of several."""

    def apply_operation(
        self,
        apply_eager: ApplyEager,
        operation: Operation,
        y: Container,
        x: object,
        axis: object,
        by: object,
        time: object,
        /,
    ) -> tuple[Any, list[Any]]:
        """Return what `dispatch.apply_operation` does, by calling `apply_eager` on each table."""

    def map_cross_sections(
        self, apply_eager: ApplyCrossSections, y: Container, inputs: CrossSectionInputs, /
    ) -> object:
        """Return the result of `apply_eager` on the values of `y` and `inputs`, as a container."""

    def raise_not_eager(self, name: str, container: Container, /) -> NoReturn:
        """Raise a TypeError that says how to convert the argument `name` to one in-memory table."""


class ArrayAdapter(Protocol):
    """The adapter of an array library whose arrays no engine reads directly."""

    def apply_operation(
        self, operation: Operation, y: Any, x: object, axis: int, pad: bool, /
    ) -> list[Any]:
        """Return the results of `operation` in the library of `y`. `x` is aligned with `y`."""


class TensorAdapter(ArrayAdapter, Protocol):
    """The adapter of an array library that shares its memory through DLPack."""

    def use_export_context(self, y: Any, /) -> AbstractContextManager[object]:
        """Return the context in which `y` is exported and its results are allocated."""

    def wrap_result(self, array: Array, y: Any, /) -> Any:
        """Return a NumPy or CuPy `array` in the library and on the device of `y`."""

    def create_placeholder(self, y: Any, /) -> Any:
        """Return an empty tensor that can replace `y` in the two functions above."""


def convert_name_list(x: object) -> Any:
    """Return a list of column names or expressions as a tuple, or else `x` unchanged."""
    if isinstance(x, x_structure.WeightedRegressors):
        return x_structure.attach_weights(convert_name_list(x.x), x.weights)
    if not isinstance(x, list) or not x:
        return x
    is_names = all(isinstance(item, str) or registry.COMPOSITE_ADAPTERS.find(item) for item in x)
    return tuple(x) if is_names else x


class Table(ABC):
    """The values of y as an array with time along `axis`, and each position's series and date.

    An adapter's subclass sets `values` and `axis`, and then calls `__init__`. It implements the
    abstract methods, and overrides those hooks that apply to its container.
    """

    values: Array
    axis: int
    by: Sequence[Key] = ()
    time: Key | None = None  # The dates that order the rows.
    date_column: Key | None = None  # The first of y's columns that holds dates.
    calendar: Array | None = None  # The timestamps of `calendar=`, in increasing order.
    series_name: object = None  # The name of y, if it is a single column or array.
    has_labels = True
    has_named_columns = False  # Whether y is a data frame.
    is_axis_inferred = False  # Whether y's dates overrode the default axis.
    sort_hint = "sort it oldest first"  # For the error about dates that do not increase.
    _positional_dates: Key | None = None

    def __init__(self, by: object, time: object) -> None:
        if time is True:
            raise TypeError("time=True names no dates; pass a column of them, or False")
        self.by = [self._resolve_key("by", key) for key in keys.list_keys(by, self.has_column)]
        self._ignores_dates = time is False
        self._is_time_explicit = time is not None
        if time is None:
            self.time = self.find_label_dates() or (None if self.by else self.date_column)
        elif not self._ignores_dates:
            self.time = self._resolve_key("time", time)

    def _resolve_key(self, name: str, argument: object) -> Key:
        if self.has_column(argument):
            column, label = self.get_column(argument), argument
        elif keys.is_column(argument):
            column = self.align_to_y(name, argument)
            label = getattr(column, "name", getattr(argument, "name", None))
        else:
            raise ValueError(
                f"{name}={argument!r} names no column of y; pass one value for each row"
            )
        return keys.create_key(name, column, self.values.shape[self.axis], label)

    def set_calendar(self, calendar: object) -> None:
        """Validate and store the argument `calendar`."""
        if self._ignores_dates or self.find_dates() is None:
            cause = "time=False ignores y's dates" if self._ignores_dates else "y has no dates"
            raise ValueError(f"calendar is given, but {cause}; pass each row's date in time=")
        self.calendar = keys.parse_calendar(calendar)

    def check_single_series(self) -> None:
        """Raise unless the labels along `axis` are those of one series, oldest first."""
        if self.time:
            keys.check_order(self.time, self.sort_hint)
        if self._is_time_explicit:
            return
        if not self.time and self._positional_dates:
            hint = "y has no dates, so both are taken in row order; sort both oldest first"
            keys.check_order(self._positional_dates, hint)
        self.check_no_series_level("or pass time=False if they are one series, oldest first")

    def check_no_series_level(self, alternative: str) -> None:
        """Raise if y's labels show several series. `alternative` is a remedy."""
        if evidence := self.find_series_level() or self._find_year_decrease():
            raise ValueError(
                f"{evidence} shows that y's rows are not one series in order; name each row's "
                f"series with by= and its date with time=, {alternative}"
            )

    def _find_year_decrease(self) -> str | None:
        """Describe a column of years that decreases. Such a column is otherwise a plain series."""
        for name in filter(self.has_column, () if self.time else YEAR_NAMES):
            years = self.align_regressor(name, name)
            is_years = years.ndim == 1 and years.dtype.kind in "iuf" and not np.any(years % 1 > 0)
            if is_years and np.any(years[1:] < years[:-1]):
                return f"a decrease in {name!r}"
        return None

    def find_dates(self) -> Key | None:
        """Return the dates along `axis`, even with `time=False`."""
        return self.time or self.find_label_dates() or self.date_column

    def locate_wide_rows(self) -> RowIndex | None:
        """Return the positions of increasing dates, or None if no date is absent from y."""
        return rows.locate_wide_rows(self.time, self.calendar) if self.time else None

    def index_rows(self, requires_time: bool, allows_repeats: bool = False) -> RowIndex:
        """Return the series and the position of each row of a long table.

        With `allows_repeats`, dates that repeat within a group are ignored, unless the caller
        passed `time` or `calendar`.
        """
        if requires_time and self.time is None and not self._ignores_dates:
            raise ValueError(MISSING_TIME_MESSAGE)
        time = None if self._ignores_dates else self.find_dates()
        is_time_optional = allows_repeats and not self._is_time_explicit and self.calendar is None
        return rows.index_rows(list(self.by), time, self.calendar, is_time_optional)

    def align_regressors(self, x: object) -> Any:
        """Return `x` as arrays that are aligned with `values`. Factors in a table become a dict."""
        if x is None:
            return None
        if isinstance(x, x_structure.WeightedRegressors):
            weights = self.align_regressor("weights", x.weights)
            return x_structure.attach_weights(self.align_regressors(x.x), weights)
        x = convert_name_list(x)
        adapter = registry.find_container_adapter(x)
        if adapter and (factors := adapter.extract_factors(x, self)) is not None:
            x = factors
        return x_structure.map_regressors(self.align_regressor, x)

    def align_regressor(self, name: str, regressor: object) -> Any:
        """Return one regressor, or the weights, aligned with `values` and without labels."""
        if not isinstance(regressor, str):
            aligned = self.align_to_y(name, regressor)
        elif self.has_column(regressor):
            aligned = self.get_column(regressor)
        else:
            raise ValueError(f"{name}={regressor!r} names no column of y; pass its values")
        adapter = registry.TABLE_ADAPTERS.find(aligned)
        return adapter.to_numpy(aligned) if adapter else aligned

    def record_positional_dates(self, dates: Key) -> None:
        """Record the `dates` of a table in x whose rows are paired with y's by position.

        If y has no dates of its own, `check_single_series` checks these instead.
        """
        self._positional_dates = dates

    def reject_foreign_labels(self, name: str, argument: object) -> None:
        """Raise if `argument` has labels. Call it once y's own container types are ruled out."""
        if registry.find_container_adapter(argument):
            library = type(argument).__module__.partition(".")[0]
            raise TypeError(
                f"{name} is a {library} {type(argument).__name__}, which cannot be aligned with y; "
                "convert it to y's library, or pass its to_numpy() if it is in y's order"
            )

    # Hooks. The defaults suit a container without labels.

    @property
    def has_stacked_labels(self) -> bool:
        """Whether y has a multi-level index that `build_result` takes only after `drop_labels`."""
        return False

    def has_column(self, name: object) -> bool:
        """Return whether y has a column, an index level or a coordinate called `name`."""
        return False

    def get_column(self, name: object) -> Any:
        """Return the column, index level or coordinate `name`. It must have `shape` and `dtype`."""
        raise KeyError(name)

    def find_label_dates(self) -> Key | None:
        """Return the dates among y's labels along `axis`, if there are any."""
        return None

    def find_series_level(self) -> str | None:
        """Describe the labels along `axis` that distinguish several series, if there are any."""
        return None

    def parse_name(self) -> Key | None:
        """Return the name of y as one date or number, if it is one."""
        return None

    def align_to_y(self, name: str, argument: object) -> Any:
        """Return the argument `name` in the order of y's labels, if both have labels."""
        return argument

    def read_points(self, name: str, regressor: object) -> tuple[Array, AxisLabels]:
        """Return a labelled regressor at new points, aligned by series, and the points' labels."""
        raise NotImplementedError

    def drop_labels(self) -> "Table":
        """Return a table whose `build_result` attaches no labels other than its argument's."""
        return self

    @abstractmethod
    def get_labels(self) -> list[AxisLabels]:
        """Return the labels along each axis of `values`."""

    @abstractmethod
    def wrap_result(self, array: Array) -> Any:
        """Return `array`, which has the shape of `values`, in the container of y."""

    @abstractmethod
    def wrap_stacked_result(self, array: Array, axis_name: str) -> Any:
        """Return `array` in the container of y. It has one more axis, `axis_name`, at the end."""

    @abstractmethod
    def build_result(self, array: Array, labels: list[AxisLabels], name: str) -> Any:
        """Return the statistic `name` in y's library, with `labels` along the axes of `array`."""
