"""The labels of a fit's series and regressors, and their text in summaries and plots."""

from itertools import product
from typing import NamedTuple

from gpureg._containers.labels import AxisLabels, format_label
from gpureg._lib.formatting import escape_text

_MAX_NAME_LENGTH = 31


class SeriesLabels(NamedTuple):
    """The labels along each of the `axes` of a statistic, and the name of y, if it has one."""

    axes: list[AxisLabels]
    y_name: object

    def list_series_names(self) -> list[str] | None:
        """Return the name of each series in C order, or None if an axis has no labels."""
        axes = [[column for _, column in levels] for levels in self.axes]
        if any(column is None for columns in axes for column in columns):
            return None
        names_by_axis = [
            [",".join(map(format_label, label)) for label in zip(*columns, strict=True)]
            for columns in axes
        ]
        return [",".join(names) for names in product(*names_by_axis)]


def format_name(name: object) -> str:
    """Return `name` as one line of bounded length, without control characters.

    A name that is blank, or that could be mistaken for the intercept's, is quoted.
    """
    text = escape_text(str(name))
    if text == "intercept" or not text.strip():
        return repr(text[:_MAX_NAME_LENGTH])
    if len(text) <= _MAX_NAME_LENGTH:
        return text
    end_length = (_MAX_NAME_LENGTH - len("...")) // 2
    return f"{text[:end_length]}...{text[-end_length:]}"
