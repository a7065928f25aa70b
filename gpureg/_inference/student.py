"""The p-values and confidence intervals of moving fits, derived from an engine's results."""

from collections.abc import Sequence
from functools import lru_cache
from operator import add, sub

import numpy as np

from gpureg._engines.interface import Job
from gpureg._inference import tail_tables
from gpureg._inference.distributions import compute_t_critical, compute_t_pvalue
from gpureg._lib.array_info import ArrayInfo, get_array_info
from gpureg._lib.devices import from_host
from gpureg._lib.typing import Array

# The statistics that each derived statistic is computed from, besides the degrees of freedom.
DERIVED_STATISTICS = {
    "pvalue": ("tstat",),
    "ci_low": ("slope", "stderr"),
    "ci_high": ("slope", "stderr"),
}
INTERVAL_OPERATORS = {"ci_low": sub, "ci_high": add}
MAX_CRITICAL_TABLE_LENGTH = 2**16


def get_engine_statistics(stats: Sequence[str]) -> tuple[str, ...]:
    """Return the statistics that an engine must compute so that all of `stats` can be derived."""
    sources = [source for name in stats for source in DERIVED_STATISTICS.get(name, (name,))]
    return (*dict.fromkeys(sources), "dof") if DERIVED_STATISTICS.keys() & stats else tuple(stats)


@lru_cache(256)
def _get_critical_value(level: float, dof: float) -> float:
    dofs = np.array([dof])
    return float(compute_t_critical(get_array_info(dofs), level, dofs)[0])


@lru_cache(8)
def _get_critical_table(level: float, length: int) -> Array:
    dofs = np.arange(float(length))
    return compute_t_critical(get_array_info(dofs), level, dofs)


def _round_up_table_length(min_length: int) -> int:
    """Return a length of at least `min_length`. There are few, so that calls share their tables."""
    length = tail_tables.BATCH_SIZE
    while length < min_length:
        length *= 4
    return length


class Inference:
    """Derives statistics from an engine's results, chunk by chunk, at the confidence `level`.

    A p-value is a long sum and a critical value is a search, so both come from tables where degrees
    of freedom repeat. `job` and its input `y` tell whether they do: with weights, they depend on
    the missing values and on the regressors. Without them, no table is used.
    """

    def __init__(
        self, info: ArrayInfo, level: float, job: Job | None = None, y: Array | None = None
    ) -> None:
        self.info, self.level = info, level
        self.tail_table: Array | None = None
        self.critical_table: Array | None = None
        self.constant_dof = 0.0  # The degrees of freedom if all windows have the same, or else 0.
        if job is None or y is None or job.accumulator.model.is_weighted:
            return
        model = job.accumulator.model
        length = y.shape[job.axis] if job.algorithm == "scan" else job.window_length
        self.max_dof = max(length - model.parameter_count, 1)
        self.constant_dof = 0.0 if model.allows_missing else float(self.max_dof)
        table_length = _round_up_table_length(self.max_dof + 1)
        if "tstat" in model.stats:
            if self.constant_dof:
                table = tail_tables.get_single_table(self.constant_dof)
            else:
                table = tail_tables.get_table(min(table_length, tail_tables.MAX_ROW_COUNT))
            self.tail_table = from_host(info, table, y)
        has_intervals = "stderr" in model.stats
        if has_intervals and model.allows_missing and table_length <= MAX_CRITICAL_TABLE_LENGTH:
            self.critical_table = from_host(info, _get_critical_table(level, table_length), y)

    def _to_row_indices(self, dof: Array) -> Array:
        """Return the table row of each of `dof`, and 0 for NaN."""
        xp = self.info.xp
        indices: Array = xp.astype(xp.where(dof > 0, dof, 0.0), xp.int64)
        return indices

    def _compute_pvalues(self, tstat: Array, dof: Array) -> Array:
        xp, table = self.info.xp, self.tail_table
        if table is None:
            return compute_t_pvalue(self.info, tstat, dof)
        if self.constant_dof:
            return tail_tables.compute_pvalues(xp, table, tstat, self.constant_dof, None)
        if self.max_dof < tail_tables.MAX_ROW_COUNT:
            return tail_tables.compute_pvalues(xp, table, tstat, dof, self._to_row_indices(dof))
        pvalues: Array = xp.empty_like(tstat)
        in_table = dof < tail_tables.MAX_ROW_COUNT
        rows = self._to_row_indices(dof[in_table])
        pvalues[in_table] = tail_tables.compute_pvalues(
            xp, table, tstat[in_table], dof[in_table], rows
        )
        pvalues[~in_table] = compute_t_pvalue(self.info, tstat[~in_table], dof[~in_table])
        return pvalues

    def _compute_critical_values(self, dof: Array) -> Array | float:
        if self.constant_dof:
            return _get_critical_value(self.level, self.constant_dof)
        if self.critical_table is None:
            return compute_t_critical(self.info, self.level, dof)
        return self.critical_table[self._to_row_indices(dof)]

    def add_statistics(self, results: dict[str, list[Array]], stats: Sequence[str]) -> None:
        """Add the derived statistics among `stats` to `results`."""
        (dof,) = results["dof"]
        if "pvalue" in stats:
            results["pvalue"] = [self._compute_pvalues(tstat, dof) for tstat in results["tstat"]]
        if names := INTERVAL_OPERATORS.keys() & stats:
            critical_values = self._compute_critical_values(dof)
            margins = [critical_values * stderr for stderr in results["stderr"]]
            for name in names:
                results[name] = list(map(INTERVAL_OPERATORS[name], results["slope"], margins))
