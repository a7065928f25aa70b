"""The accumulator for statistics of y alone beside a regression on x, where x may be missing."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice

from gpureg._math.accumulators.base import Accumulator, State
from gpureg._math.model import Model, Observation, Window
from gpureg._math.statistics import get_statistic
from gpureg._math.values import FormulaNamespace, Value


class CombinedAccumulator(Accumulator):
    """A state is that of `regression`, if there is one, followed by that of `univariate`.

    The two sum different observations, since a missing x drops one only from the regression.
    `select_accumulator` returns the accumulator of a model.
    """

    def __init__(self, model: Model, select_accumulator: Callable[[Model], Accumulator]) -> None:
        self.model = model
        y_stats = tuple(name for name in model.stats if get_statistic(name).is_univariate)
        x_stats = tuple(name for name in model.stats if name not in y_stats)
        y_columns = (model.columns[0], *model.columns[len(model.column_names) :])
        y_model = model._replace(
            stats=y_stats, columns=y_columns, degree=0, intercept=True, has_ridge=False
        )
        self.univariate = select_accumulator(y_model)
        self.regression = select_accumulator(model._replace(stats=x_stats)) if x_stats else None
        self.parts = [*filter(None, [self.regression]), self.univariate]
        self.state_size = sum(part.state_size for part in self.parts)
        self.output_count = sum(part.output_count for part in self.parts)

    def _select_inputs(self, part: Accumulator, observation: Observation) -> Observation:
        """Return the values in `observation` that `part` reads."""
        if part is self.regression:
            return observation
        row = self.model.create_row(observation, 0)
        return [*row["y"], *row.get("w", ())]

    def _split_state(self, state: State) -> list[State]:
        fields = iter(state)
        return [list(islice(fields, part.state_size)) for part in self.parts]

    def _map_parts(self, operation: Callable[..., Sequence[Value]], *states: State) -> list[Value]:
        """Return `operation(part, *its states)` for each part, concatenated."""
        arguments = zip(self.parts, *map(self._split_state, states), strict=True)
        return [field for part_arguments in arguments for field in operation(*part_arguments)]

    def create_state(self, xp: FormulaNamespace, observation: Observation) -> State:
        return self._map_parts(
            lambda part: part.create_state(xp, self._select_inputs(part, observation))
        )

    def start_block(self, xp: FormulaNamespace, total: State) -> State:
        return self._map_parts(lambda part, fields: part.start_block(xp, fields), total)

    def merge_block(self, xp: FormulaNamespace, total: State, block: State, is_last: bool) -> State:
        return self._map_parts(lambda part, a, b: part.merge_block(xp, a, b, is_last), total, block)

    def append_observation(
        self,
        xp: FormulaNamespace,
        state: State,
        observation: Observation,
        time: Value,
        weight: Value = 1,
    ) -> State:
        return self._map_parts(
            lambda part, fields: part.append_observation(
                xp, fields, self._select_inputs(part, observation), time, weight
            ),
            state,
        )

    def prepend_observation(
        self,
        xp: FormulaNamespace,
        state: State,
        observation: Observation,
        time: Value,
        weight: Value = 1,
    ) -> State:
        return self._map_parts(
            lambda part, fields: part.prepend_observation(
                xp, fields, self._select_inputs(part, observation), time, weight
            ),
            state,
        )

    def shift_time(self, state: State, offset: Value) -> State:
        return self._map_parts(lambda part, fields: part.shift_time(fields, offset), state)

    def merge_shifted(
        self, xp: FormulaNamespace, left: State, right: State, *extent: Value
    ) -> State:
        return self._map_parts(
            lambda part, a, b: part.merge_shifted(xp, a, b, *extent), left, right
        )

    def merge_aligned(self, xp: FormulaNamespace, left: State, right: State) -> State:
        return self._map_parts(lambda part, a, b: part.merge_aligned(xp, a, b), left, right)

    def finalize_state(self, xp: FormulaNamespace, state: State, window: Window) -> list[Value]:
        outputs: list[Iterator[list[Value]]] = []  # Each part's values, by statistic.
        for part, fields in zip(self.parts, self._split_state(state), strict=True):
            last_observation = self._select_inputs(part, window.last_observation)
            part_window = window._replace(last_observation=last_observation)
            values = iter(part.finalize_state(xp, fields, part_window))
            outputs.append(iter([list(islice(values, count)) for count in part.output_counts]))
        results: list[Value] = []
        for statistic in map(get_statistic, self.model.stats):
            results += next(outputs[-1 if statistic.is_univariate else 0])
        return results
