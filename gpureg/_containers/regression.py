"""The result of `regress` and of a `Stream`."""

from typing import Any

from gpureg._containers.flat_table import KeyArguments, build_flat_table
from gpureg._types.read_only import ReadOnly


class Regression(ReadOnly):
    """The statistics that `regress` or a `Stream` computed, as read-only attributes.

    There is one attribute for each name in `stats`, in the container of `y`. If `x` is a tuple or
    a dict, so is each statistic of a slope. Instances are not created directly.

    Examples
    --------
    >>> import gpureg
    >>> fit = gpureg.regress([1, 3, 5, 7], 3, stats=("slope", "r2"))
    >>> fit.slope.round(9), fit.r2.round(9)
    (array([2., 2.]), array([1., 1.]))
    """

    __module__ = "gpureg"  # Pickles then name the public path.
    # A slot, so that `vars` holds the statistics alone.
    __slots__ = ("_frame_arguments",)

    def __init__(
        self, key_arguments: KeyArguments | None = None, x: object = None, /, **stats: object
    ) -> None:
        """`x` is the caller's argument. It is kept only if it is a sequence of column names."""
        vars(self).update(stats)
        regressor_names = None
        if isinstance(x, list | tuple) and all(isinstance(item, str) for item in x):
            regressor_names = tuple(x)
        object.__setattr__(self, "_frame_arguments", (key_arguments, regressor_names))

    def to_frame(self) -> Any:
        """Return one flat table, with a row for each result and a column for each statistic.

        If `x` is a dict or a tuple, the statistics of a slope have a column for each regressor,
        with its name or index as a suffix. The results of several series are stacked, and their
        labels are in the index (pandas) or the first columns (polars).

        Returns
        -------
        DataFrame, LazyFrame, list or dict
            polars input gives a polars table. An expression gives named expressions: a list for
            polars' `with_columns`, or a dict for pandas' `assign`. Any other input gives a pandas
            DataFrame on the host, so Dask results are computed.

        Raises
        ------
        ValueError
            If two columns would have the same name.
        TypeError
            If the results are traced or differentiated tensors.

        Examples
        --------
        >>> import gpureg
        >>> factors = {"mkt": [0, 1, 0, 2], "smb": [0, 0, 1, 1]}
        >>> gpureg.regress([1, 3, 4, 8], 4, x=factors, stats=("slope", "r2")).to_frame().round(9)
           slope_mkt  slope_smb   r2
        0        2.0        3.0  1.0
        """
        return build_flat_table(vars(self), *self._get_frame_arguments())

    def _get_frame_arguments(self) -> tuple[KeyArguments | None, tuple[str, ...] | None]:
        return getattr(self, "_frame_arguments", (None, None))  # `Stream.update` skips `__init__`.

    def __reduce__(self) -> tuple[Any, ...]:
        return Regression, self._get_frame_arguments(), vars(self)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(
            f"this result has no {name!r}, only {', '.join(vars(self))}; name it in stats="
        )

    def __repr__(self) -> str:
        return f"Regression({', '.join(f'{name}={value!r}' for name, value in vars(self).items())})"
