"""The fit of a pandas, polars or xarray container, whose results carry the labels of y."""

from collections.abc import Hashable, Iterable
from functools import partial
from typing import Any

import numpy as np

from gpureg._containers import registry
from gpureg._containers.base import Table
from gpureg._containers.flat_table import build_flat_table
from gpureg._containers.labels import AxisLabels, format_label
from gpureg._ols.interface import OLS
from gpureg._ols.labels import SeriesLabels
from gpureg._ols.queries import BreuschPagan, Prediction, Query
from gpureg._ols.wrappers.base import OLSWrapper
from gpureg._types.x_structure import map_regressors


class LabeledOLS(OLSWrapper):
    """Wraps the results of `inner_fit` in the container that `table` adapts.

    `group_labels` are those of a fit with `by`, and `category_labels` those of `effects`. `x` is
    the caller's argument.
    """

    _table: Table
    _group_labels: AxisLabels | None
    _category_labels: AxisLabels
    _regressor_names: tuple[str, ...]  # The items of `x`, if they are column names.

    def __init__(
        self,
        inner_fit: OLS,
        table: Table,
        group_labels: AxisLabels | None,
        category_labels: AxisLabels,
        x: object,
    ) -> None:
        names = x if isinstance(x, list | tuple) else ()
        is_names = all(isinstance(name, str) for name in names)
        super().__init__(
            inner_fit,
            _table=table,
            _group_labels=group_labels,
            _category_labels=category_labels,
            _regressor_names=tuple(names) if is_names else (),
        )

    def _replace_observation_labels(self, replacement: AxisLabels | None) -> list[AxisLabels]:
        """Return y's labels, with the axis of the observations replaced, or dropped for None."""
        axes, axis = self._table.get_labels(), self._table.axis
        return [*axes[:axis], *([replacement] if replacement else []), *axes[axis + 1 :]]

    def _get_series_labels(self) -> SeriesLabels:
        axes = self._replace_observation_labels(self._group_labels)
        return SeriesLabels(axes, self._table.series_name)

    def _evaluate_query(self, query: Query) -> list[Any]:
        results = self._inner_fit._evaluate_query(query)
        if query.is_per_observation:
            return [self._table.wrap_result(result) for result in results]
        axes = self._replace_observation_labels(self._group_labels)
        names = [query.statistic] * len(results)
        if query.statistic == "breusch_pagan":
            names = list(BreuschPagan._fields)
        elif query.statistic == "effects":
            axes.append(self._category_labels)
        elif query.statistic == "conf_int":
            terms = ["intercept"] if self._specification.model.intercept else []
            terms += map(str, self._specification.regressor_labels)
            axes += [[("term", terms)], [("end", ["low", "high"])]]
        pairs = zip(results, names, strict=True)
        return [self._table.build_result(result, axes, name) for result, name in pairs]

    def _build_frame(self, statistics: dict[str, Any]) -> Any:
        key_arguments, nobs = None, statistics["nobs"]
        if not registry.TABLE_ADAPTERS.find(nobs):  # The statistics of one Series are scalars.
            statistics = {
                name: map_regressors(partial(self._build_single_row, name), value)
                for name, value in statistics.items()
            }
        elif self._table.has_named_columns and len(self._shape) > 1:
            # Any leading columns of a result hold labels, whatever their names and dtypes.
            key_count = len(nobs.columns) - self._shape[1]
            key_arguments = (None, list(nobs.columns[:key_count]), None)
        return build_flat_table(statistics, key_arguments, self._regressor_names)

    def _build_single_row(self, statistic: str, _regressor_name: str, value: object) -> Any:
        """Return a scalar `value` as a table of one row, which is labelled with the name of y."""
        name = self._table.series_name
        labels: AxisLabels = [("series", [0 if name is None else format_label(name)])]
        array = np.array([value], object if isinstance(value, str) else None)
        return self._table.build_result(array, [labels], statistic)

    def _predict_points(self, x: object, level: float, weights: object) -> Prediction:
        table, x_structure = self._table, self._specification.x_structure
        if isinstance(x_structure, dict) and hasattr(x, "columns"):
            x = _select_columns(x, x_structure)
        point_labels: list[AxisLabels] = []

        def extract_values(name: str, values: object) -> object:
            if not registry.TABLE_ADAPTERS.find(values):
                return values
            array, labels = table.read_points(name, values)
            point_labels.append(labels)
            if not np.array_equal(labels[0][1], point_labels[0][0][1]):
                raise ValueError(f"{name} has other labels than the regressors before it; align it")
            return array

        x, weights = map_regressors(extract_values, x), extract_values("weights", weights)
        prediction = self._inner_fit._predict_points(x, level, weights)
        axes = self._replace_observation_labels(self._group_labels)
        if np.ndim(prediction.fitted) > len(axes):
            point_count = prediction.fitted.shape[-1 if self._group_labels else table.axis]
            points = point_labels[0] if point_labels else [("point", range(point_count))]
            axes = (
                [*axes, points] if self._group_labels else self._replace_observation_labels(points)
            )
        fields = prediction._asdict().items()
        return Prediction(*(table.build_result(result, axes, name) for name, result in fields))


def _select_columns(frame: Any, names: Iterable[Hashable]) -> dict[Hashable, object]:
    """Return the columns of a pandas or polars `frame` that are among `names`."""
    return {name: frame[name] for name in names if name in frame.columns}
