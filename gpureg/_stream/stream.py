"""The public class `Stream`."""

from collections.abc import Hashable, Iterable
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Literal, Self, SupportsIndex, TypeGuard, cast

import numpy as np

from gpureg._containers.long_format.execution import check_windows_have_rows
from gpureg._containers.regression import Regression
from gpureg._engines import load_range_stepper_class, load_stepper_class, select_engine
from gpureg._engines.interface import Job
from gpureg._engines.range_interface import RangeJob
from gpureg._execution.request import group_outputs, is_per_regressor
from gpureg._inference.student import Inference
from gpureg._lib.array_info import ArrayInfo
from gpureg._lib.devices import from_host, to_host, use_device_of
from gpureg._lib.typing import Array, Shape
from gpureg._lib.validation import validate_bool
from gpureg._math.model import Column, Model
from gpureg._stream import archive, serialization
from gpureg._stream.aggregators import Aggregator, BoundedAggregator, UnboundedAggregator
from gpureg._stream.alignment import AlignedInputs, CallArguments, align_history, align_time_step
from gpureg._stream.archive import Members
from gpureg._stream.labels import LabelState, drop_labels, locate_series
from gpureg._stream.layout import REGRESSOR, InputLayout, RowReader, create_row_reader
from gpureg._stream.position_calls import PositionCall
from gpureg._stream.range_aggregator import (
    RangeAggregator,
    RangeState,
    RowBatch,
    create_empty_state,
)
from gpureg._stream.range_states import StateOperations
from gpureg._stream.serialization import Header, Snapshot
from gpureg._stream.settings import StreamSettings, validate_settings
from gpureg._stream.sources import Source
from gpureg._stream.timed_alignment import align_timed_history, align_timed_step
from gpureg._stream.timed_calls import TimedCall
from gpureg._stream.timestamps import WindowBounds
from gpureg._types.arguments import Axis
from gpureg._types.decay import Decay
from gpureg._types.duration import DurationLike
from gpureg._types.sample_weights import validate_sample_weights
from gpureg._types.windows import Expanding
from gpureg._types.x_structure import name_regressors, pack_like_x, strip_weights

FLOAT64 = np.dtype(np.float64)
MAX_WINDOW_BYTES = 2**36
MAX_SERIES_PADDING = 16  # A stepper pads the series axis by less than this.


class Stream:
    """The newest window of every series, updated incrementally in bounded memory.

    Each call returns what `regress` with ``pad=True`` returns at the newest position. The first
    call fixes the shape of the series, their library and device, the structure of `x`, and
    whether there are weights. The first labelled input fixes the series' labels. Later inputs may
    have them in any order, and an absent label is a missing value. A stream is not thread-safe.

    Parameters
    ----------
    win : int, str, timedelta, Duration, Decay or Expanding
        The window: a number of positions, or a duration such as "30min".
    stats : str or iterable of str
        Statistics of `regress`.
    min_periods : int, optional
        The minimum number of observations for a result other than NaN, as for `regress`.
    fit_intercept : bool
        Whether the fit has an intercept.
    level : float
        The confidence level of "ci_low" and "ci_high".
    ridge : float, optional
        The penalty on Σ slope², as for `regress`.
    new : {"error", "add"}
        What a new label does. With "add", it becomes a series whose earlier values are missing.
    engine : {"cpu", "cuda", "array"}, optional
        The default is "cpu" for NumPy arrays, "cuda" for CuPy arrays, and otherwise "array".

    Raises
    ------
    TypeError
        If `win` is a `Weights`, or an argument has the wrong type.
    ValueError
        If an argument is out of range.

    Examples
    --------
    >>> stream = Stream(3, stats="slope")
    >>> stream.extend([[1, 2, 3], [9, 7, 5]]).slope
    array([ 1., -2.])
    >>> stream.update([6, 3]).slope
    array([ 2., -2.])
    """

    __module__ = "gpureg"  # Pickles then name the public path.

    _settings: StreamSettings
    _layout: InputLayout | None
    _labels: LabelState
    _aggregator: Aggregator | RangeAggregator | None
    _fast_path_aggregator: Aggregator | None  # The same, unless the window is in time.
    _engine: str  # The engine of `_aggregator`.
    _is_inconsistent: bool
    # The state from a file or a pickle, and its position count, until `_aggregator` is created.
    _initial_state: Array | RangeState
    _initial_count: int
    _fast_path_shape: Shape | None  # None disables the fast path of `update`.
    _fast_path_has_x: bool
    _fast_path_has_weights: bool
    _fast_path_series: slice  # It excludes the padding.
    _fast_path_indices: list[tuple[str, tuple[int, slice]]]  # Of each statistic in the outputs.

    def __init__(
        self,
        win: SupportsIndex | DurationLike | Decay | Expanding,
        *,
        stats: str | Iterable[str] = ("slope", "intercept", "r2"),
        min_periods: SupportsIndex | None = None,
        fit_intercept: bool = True,
        level: float = 0.95,
        ridge: float | None = None,
        new: Literal["error", "add"] = "error",
        engine: Literal["array", "cpu", "cuda"] | None = None,
    ) -> None:
        settings = validate_settings(
            win, stats, min_periods, fit_intercept, level, ridge, new, engine
        )
        self._load_snapshot(Snapshot(settings, None, LabelState(), 0, np.empty(0)))

    @property
    def seen(self) -> int:
        """The number of positions so far, including those with missing values.

        Examples
        --------
        >>> stream = Stream(3, engine="array")
        >>> _ = stream.extend([1.0, float("nan")])
        >>> stream.seen
        2
        """
        return self._aggregator.position_count if self._aggregator else self._initial_count

    @property
    def labels(self) -> list[Hashable] | None:
        """The series' labels in the order of the results, or None unless one axis has labels.

        Examples
        --------
        >>> stream = Stream(3, engine="array")
        >>> _ = stream.extend([1.0, 2.0], by=["PEP", "KO"], time=[1, 1])
        >>> stream.labels
        ['KO', 'PEP']
        """
        labeled = [axis.labels for axis in self._labels.axes if axis.labels is not None]
        return list(labeled[0]) if len(labeled) == 1 else None

    def __repr__(self) -> str:
        win, stat_names = self._settings.win, ", ".join(self._settings.request.stats)
        return f"<Stream of {win!r} for {stat_names}, after {self.seen} positions>"

    def update(
        self,
        y: object,
        x: object = None,
        *,
        weights: object = None,
        time: object = None,
        calendar: object = None,
        commit: bool = True,
    ) -> Regression:
        """Append one time step, and return the statistics of the newest window.

        Parameters
        ----------
        y : array_like, Series, DataFrame or DataArray
            One value for each series: an array, a Series that is indexed by ticker, a table of one
            row, or a DataArray. NaN is a missing value.
        x : scalar, array_like, tuple or dict, optional
            The regressors. Each is a scalar, or has one value for each series. By default the
            regressor is time.
        weights : scalar or array_like, optional
            The inverse variance of each value. It is aligned as a regressor is.
        time : scalar, array_like, str or False, optional
            The time of this step, or the name of its column. The default is the date of `y`, which
            False ignores. For a window in time, each series may have its own. A series whose time
            is missing gets no row.
        calendar : array_like, optional
            All dates that are positions in time. Each one between the stream's latest date and the
            date of `y` is a missing value.
        commit : bool
            False gives the result for a time step that is still forming, and leaves the stream
            unchanged.

        Returns
        -------
        Regression
            Each statistic has one value for each series, in the library of `y`.

        Raises
        ------
        ValueError
            If the shape of `y` or the structure of `x` differs from the first call's, if `y` has a
            new label and `new` is "error", or if its date is not later than the stream's latest
            date (for a window in time, if it is earlier). The stream is then unchanged.
        TypeError
            If an input is lazy or traced, or has an incompatible library, device or dtype.

        Examples
        --------
        >>> stream = Stream(2, stats="slope", engine="array")
        >>> _ = stream.update([1.0, 5.0], x=0.0)
        >>> stream.update([2.0, 3.0], x=0.5).slope
        array([ 2., -4.])
        """
        if commit is not True:
            commit = validate_bool("commit", commit)
        # The fast path copies float64 vectors straight into the CPU engine's row.
        if (
            calendar is None
            and self._is_fast_path_input(y)
            and (
                isinstance(x, float) or self._is_fast_path_input(x)
                if self._fast_path_has_x
                else x is None
            )
            and (
                self._is_fast_path_input(weights)
                if self._fast_path_has_weights
                else weights is None
            )
        ):
            if weights is not None:
                validate_sample_weights(np.asarray(weights))
            if time is None and (aggregator := self._fast_path_aggregator):
                row = aggregator.get_next_row() if commit else aggregator.scratch_row
                series = self._fast_path_series
                try:
                    row[0, series] = y
                    if x is not None:
                        row[1, series] = x
                    if weights is not None:
                        row[-1, series] = weights
                    outputs = aggregator.commit_row() if commit else aggregator.preview_row()
                except BaseException:
                    self._mark_inconsistent()
                    raise
                result = object.__new__(Regression)
                for name, index in self._fast_path_indices:
                    result.__dict__[name] = outputs[index]
                return result
            if timed_result := self._append_plain_row((y, x, weights), time, commit):
                return timed_result
        arguments = CallArguments(y, x, weights, time, calendar, self._settings.adds_labels)
        if self._settings.time_window:
            inputs = align_timed_step(self._settings.win, arguments, self._labels, self._layout)
        else:
            inputs = align_time_step(arguments, self._labels, self._layout)
        return self._append_inputs(inputs, x, commit)

    def extend(
        self,
        y: object,
        x: object = None,
        *,
        weights: object = None,
        axis: Axis = None,
        by: object = None,
        time: object = None,
        calendar: object = None,
    ) -> Regression:
        """Append any number of time steps, and return the statistics of the newest window.

        Parameters
        ----------
        y : array_like, Series, DataFrame or DataArray
            The history, oldest first. Time is the last axis of an array, and the rows of a table.
        x : array_like, tuple or dict, optional
            The regressors, which are aligned with `y` as in `regress`. By default the regressor is
            time.
        weights : array_like or str, optional
            The inverse variance of each value, as in `regress`.
        axis : int or str, optional
            The time axis of `y`, or the name of that dimension.
        by : array_like, str or list, optional
            Each row's series in a long table of one column of values, or the name of that key.
            The keys are the series' labels.
        time : array_like, str or False, optional
            The date of each time step or row, or the name of their column. False ignores the dates
            of `y`.
        calendar : array_like, optional
            All dates that are positions in time. Each one that is skipped is a missing value.

        Returns
        -------
        Regression
            Each statistic has one value for each series, in the library of `y`.

        Raises
        ------
        ValueError
            If `y` has no time step, if its dates do not increase, or as for `update`. The stream
            is then unchanged.
        TypeError
            As for `update`.

        Examples
        --------
        >>> Stream(3, stats="mean", engine="array").extend([[0, 1, 2, 3], [9, 7, 5, 3]]).mean
        array([2., 5.])
        """
        settings = self._settings
        arguments = CallArguments(y, x, weights, time, calendar, settings.adds_labels)
        if settings.time_window:
            inputs = align_timed_history(settings.win, arguments, axis, by, self._labels)
        else:
            inputs = align_history(arguments, axis, by, self._labels)
        rows = inputs.cells.rows if inputs.cells and not self.seen else inputs.rows
        if rows and (window := settings.resolve_window()).model.window != "expanding":
            check_windows_have_rows(rows, window.window_length, window.min_periods)
        if inputs.cells:
            x_columns = (Column(),) * len(name_regressors(strip_weights(inputs.x)))
            inputs.cells.check_shift(settings.resolve_window(x_columns), self.seen)
        return self._append_inputs(inputs, x)

    def drop(self, labels: object, *, axis: Hashable = None) -> None:
        """Remove series, and free their memory.

        Parameters
        ----------
        labels : label or list of labels
            The series to remove. A tuple is one label. A later input that has one of them has a
            new label.
        axis : str, optional
            The dimension that has `labels`, if several have labels.

        Raises
        ------
        ValueError
            If the stream lacks one of `labels`, or if no series would remain.

        Examples
        --------
        >>> stream = Stream(3, engine="array")
        >>> _ = stream.extend([1.0, 2.0], by=["KO", "PEP"], time=[1, 1])
        >>> stream.drop("KO")
        >>> stream.labels
        ['PEP']
        """
        self._check_consistent()
        axes = drop_labels(self._labels.axes, labels, axis)
        assert self._layout
        indices = locate_series(self._layout.series_shape, self._labels.axes, axes)
        layout = self._layout._replace(series_shape=indices.shape)
        try:
            if aggregator := self._aggregator:
                self._set_aggregator(aggregator.select_series(indices.ravel()), layout)
            elif isinstance(self._initial_state, RangeState):
                self._initial_state = self._initial_state.select_series(indices.ravel())
            else:
                self._initial_state = self._initial_state.take(indices.ravel(), axis=-1)
            self._layout, self._labels = layout, self._labels._replace(axes=axes)
        except BaseException:
            self._mark_inconsistent()
            raise

    def save(self, path: str | PathLike[str]) -> None:
        """Write the stream to a file, which contains no pickle.

        Parameters
        ----------
        path : str or path-like
            An existing file is replaced atomically, so a failure leaves it intact.

        Raises
        ------
        TypeError
            If a label is not text, a number, a date or a tuple of those, or a key of `x` is not a
            str or an int. Such a stream can still be pickled.
        ValueError
            If an earlier call was interrupted.
        OSError
            If the file cannot be written.

        See Also
        --------
        load : Read such a file.
        """
        serialization.check_json_compatible(self._layout, self._labels)
        archive.write_archive(Path(path), *self.__getstate__())

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read a stream from a file.

        Parameters
        ----------
        path : str or path-like
            A file that `save` wrote, in this release or an earlier one.

        Returns
        -------
        Stream
            It continues exactly as the saved stream would, in the library of its next input.

        Raises
        ------
        ValueError
            If the file is damaged, or has a newer format version than this release reads.
        OSError
            If the file cannot be opened.

        Examples
        --------
        >>> from tempfile import TemporaryDirectory
        >>> stream = Stream(2, stats="slope", engine="array")
        >>> _ = stream.update([1.0])
        >>> with TemporaryDirectory() as directory:
        ...     stream.save(f"{directory}/trend.gpureg")
        ...     restored = Stream.load(f"{directory}/trend.gpureg")
        >>> restored.update([4.0]).slope
        array([3.])
        """
        stream, header_and_state = cls.__new__(cls), archive.read_archive(Path(path))
        try:
            stream.__setstate__(header_and_state)
        except serialization.UnsupportedVersionError:
            raise
        except (LookupError, TypeError, ValueError) as error:
            raise archive.create_damaged_file_error(Path(path), error) from error
        return stream

    def __getstate__(self) -> tuple[Header, Members | Array]:
        self._check_consistent()
        state = self._initial_state
        if isinstance(aggregator := self._aggregator, RangeAggregator):
            state = aggregator.export_state().move_arrays(partial(to_host, aggregator.info))
        elif aggregator and self._layout:
            state = aggregator.export_state()[..., : self._layout.series_count]
            state = to_host(aggregator.info, state)
        snapshot = Snapshot(self._settings, self._layout, self._labels, self.seen, state)
        return serialization.encode_snapshot(snapshot)

    def __setstate__(self, header_and_state: tuple[Header, Members | Array]) -> None:
        self._load_snapshot(serialization.decode_snapshot(*header_and_state))

    def _load_snapshot(self, snapshot: Snapshot) -> None:
        """Set every attribute. The next input creates the aggregator, in its own library."""
        self._settings, self._layout = snapshot.settings, snapshot.layout
        self._labels = snapshot.labels
        self._initial_state, self._initial_count = snapshot.state, snapshot.position_count
        self._aggregator, self._fast_path_shape, self._fast_path_has_x = None, None, False
        self._is_inconsistent = self._fast_path_has_weights = False

    def _is_fast_path_input(self, values: object) -> TypeGuard[Array]:
        return (
            type(values) is np.ndarray
            and values.shape == self._fast_path_shape
            and values.dtype is FLOAT64
        ) or (self._fast_path_shape == () and isinstance(values, float))

    def _append_plain_row(
        self, inputs: tuple[Array, object, object], time: object, commit: bool
    ) -> Regression | None:
        """Do the fast path's update at a shared `time`, or return None if that needs validation."""
        if (
            not isinstance(aggregator := self._aggregator, RangeAggregator)
            or not aggregator.is_shared
        ):
            return None
        tick = aggregator.bounds.time_format.convert_scalar(time)
        if tick is None or not aggregator.accepts_tick(tick):
            return None
        values = np.empty(
            (aggregator.job.accumulator.model.input_count, 1, aggregator.series_count)
        )
        for index, array in enumerate(array for array in inputs if array is not None):
            values[index] = cast("Array", array)
        try:
            batch = RowBatch(np.zeros(1, np.intp), np.ones(1, np.int64), np.array([tick]), values)
            with np.errstate(all="ignore"):
                outputs = aggregator.append_rows(batch, commit)
            aggregator.position_count += commit
        except BaseException:
            self._mark_inconsistent()
            raise
        outputs = outputs if self._fast_path_shape else outputs[:, 0]
        return Regression(**dict(zip(self._settings.request.stats, outputs, strict=True)))

    def _append_inputs(self, inputs: AlignedInputs, x: object, commit: bool = True) -> Regression:
        """Return the newest results after `inputs`. `x` is the caller's argument.

        Without `commit`, they are not appended.
        """
        layout, series_indices = self._layout, None
        if layout and inputs.adds_labels(self._labels):
            series_indices = locate_series(layout.series_shape, self._labels.axes, inputs.axes)
            layout = layout._replace(series_shape=series_indices.shape)
            series_indices = series_indices.ravel()
        time_format = inputs.times.time_format if inputs.times else None
        reader = create_row_reader(layout, inputs.y, inputs.x, inputs.series_shape, time_format)
        if inputs.rows or inputs.cells:
            positions = inputs.get_positions(self._labels, self.seen)
            reader = replace(reader, positions=positions, cells=inputs.cells)

        with use_device_of(reader.info, inputs.y), np.errstate(all="ignore"):
            aggregator = self._get_aggregator(reader, inputs)
            call: PositionCall | TimedCall
            if isinstance(aggregator, RangeAggregator):
                assert inputs.times
                call = TimedCall(aggregator, reader, inputs.times, series_indices)
            else:
                if series_indices is not None:
                    self._check_size(aggregator.job, reader.layout)
                call = PositionCall(aggregator, reader, series_indices)
            try:
                outputs = call.append_rows(commit)
                if commit:
                    self._labels = inputs.update_labels(
                        self._labels, call.aggregator.position_count
                    )
                    self._set_aggregator(call.aggregator, reader.layout)
            except BaseException:
                self._mark_inconsistent()
                raise
            model = aggregator.job.accumulator.model
            stats = self._build_statistics(outputs, model, reader, inputs.source)
        return Regression(None, x, **stats)

    def _mark_inconsistent(self) -> None:
        """Reject later calls, since an exception such as Ctrl-C interrupted a change of state."""
        self._is_inconsistent, self._fast_path_shape = True, None

    def _check_consistent(self) -> None:
        if self._is_inconsistent:
            raise ValueError(
                "this stream was interrupted during an update, so its state is inconsistent; "
                "load a saved copy, or initialize a new stream with extend"
            )

    def _build_statistics(
        self, stacked_outputs: Array, model: Model, reader: RowReader, source: Source
    ) -> dict[str, object]:
        """Return each statistic by its public name, in the container of `source`."""
        info, layout, request = reader.info, reader.layout, self._settings.request
        xp = info.xp
        outputs = [
            xp.reshape(stacked_outputs[index, : layout.series_count], layout.series_shape)
            for index in range(stacked_outputs.shape[0])
        ]
        outputs_by_stat = group_outputs(outputs, model.stats, len(model.regressors))
        if request.confidence_level is not None:
            Inference(info, request.confidence_level).add_statistics(outputs_by_stat, request.stats)
        stats = {}
        for name in request.stats:
            results = [
                source.wrap_result(xp.astype(xp.asarray(output), info.dtype, copy=False), name)
                for output in outputs_by_stat[name]
            ]
            stats[name] = pack_like_x(
                layout.x_structure if is_per_regressor(name) else None, results
            )
        return stats

    def _get_aggregator(
        self, reader: RowReader, inputs: AlignedInputs
    ) -> Aggregator | RangeAggregator:
        """Return the aggregator, or create one on the device of y.

        A loaded stream keeps it at once. An empty stream keeps it when a call is committed.
        """
        self._check_consistent()
        info, y, layout = reader.info, inputs.y, self._layout or reader.layout
        if aggregator := self._aggregator:
            if (info.library, y.device) != (aggregator.info.library, aggregator.device):
                raise TypeError(
                    f"y is a {info.library} array on {y.device}, but this stream's inputs were "
                    f"{aggregator.info.library} arrays on {aggregator.device}; convert y"
                )
            return aggregator

        if not layout.series_count:
            raise ValueError(
                f"y has shape {layout.series_shape} in each time step; pass at least one series"
            )
        if self._settings.engine == "cuda" and info.library == "numpy":
            raise ValueError(
                "engine='cuda' keeps a stream's state on the GPU, but y is a NumPy array; pass "
                "CuPy arrays, or use engine=None"
            )
        job = self._settings.create_job(layout)
        self._engine = select_engine(self._settings.engine, info.library, job.accumulator.model)
        if isinstance(job, Job):
            aggregator = self._create_aggregator(job, layout, info, y)
        else:
            aggregator = self._create_range_aggregator(job, layout, info, inputs)
        if self._initial_count:
            self._set_aggregator(aggregator, layout)
        return aggregator

    def _create_aggregator(
        self, job: Job, layout: InputLayout, info: ArrayInfo, y: Array
    ) -> Aggregator:
        self._check_size(job, layout)
        stepper = load_stepper_class(self._engine)(job, layout.series_count, y)
        is_unbounded = job.algorithm == "scan"
        aggregator = (UnboundedAggregator if is_unbounded else BoundedAggregator)(stepper, info, y)
        if self._initial_count and not isinstance(state := self._initial_state, RangeState):
            aggregator.restore_state(from_host(info, state, y), self._initial_count)
        return aggregator

    def _create_range_aggregator(
        self, job: RangeJob, layout: InputLayout, info: ArrayInfo, inputs: AlignedInputs
    ) -> RangeAggregator:
        window, state = self._settings.time_window, self._initial_state
        assert window and layout.time_format and inputs.times  # noqa: PT018
        if not info.is_strided:
            raise TypeError(
                f"y is a {info.library} array, but a stream with a window in time takes NumPy and "
                "CuPy arrays; convert y"
            )
        operations = StateOperations(load_range_stepper_class(self._engine)(job), info, inputs.y)
        if isinstance(state, RangeState):
            state = state.move_arrays(operations.upload_array)
        else:
            state = create_empty_state(operations, layout.series_count, inputs.times.ticks)
        bounds = WindowBounds(window.duration, layout.time_format)
        return RangeAggregator(operations, bounds, state, self._initial_count)

    def _set_aggregator(
        self, aggregator: Aggregator | RangeAggregator, layout: InputLayout
    ) -> None:
        """Keep `aggregator`, whose inputs have `layout`, and enable the fast path if it applies."""
        if aggregator is self._aggregator:
            return
        self._layout, self._aggregator, self._initial_state = layout, aggregator, np.empty(0)
        if (
            self._engine == "cpu"
            and len(layout.series_shape) in ((0, 1) if layout.time_format else (1,))
            and layout.x_structure in (None, REGRESSOR)
            and set(layout.columns) == {Column()}
            and self._settings.request.confidence_level is None
        ):
            self._fast_path_has_x = layout.x_structure is not None
            self._fast_path_has_weights = layout.has_weights
            self._fast_path_aggregator = aggregator if isinstance(aggregator, Aggregator) else None
            self._fast_path_series = series = slice(layout.series_count)
            stats = self._settings.request.stats
            self._fast_path_indices = [(name, (i, series)) for i, name in enumerate(stats)]
            self._fast_path_shape = layout.series_shape

    def _check_size(self, job: Job, layout: InputLayout) -> None:
        """Raise `ValueError` if the window needs too much memory."""
        row_size = job.accumulator.model.input_count * (layout.series_count + MAX_SERIES_PADDING)
        if job.window_length * row_size * FLOAT64.itemsize > MAX_WINDOW_BYTES:
            alternative = "" if job.algorithm == "scan" else " or an uncut Decay"
            raise ValueError(
                f"win={self._settings.win!r} for {layout.series_count} series needs over "
                f"{MAX_WINDOW_BYTES // 2**30} GiB; use fewer series{alternative}"
            )
