"""Polynomial fits of any degree, in the basis that is orthonormal on the observations.

Sums of powers square the condition number of the design. In this basis it is 1, whatever the
missing values and weights. The polynomials q follow from the three-term recurrence

    norms[k + 1] q[k + 1](t) = (t - centers[k]) q[k](t) - norms[k] q[k - 1](t)

with q[0] = 1 / norms[0], and the fit is Σ coefficients[k] q[k]. The centers and norms form the
Jacobi matrix: symmetric, tridiagonal, and similar to the diagonal matrix of the times. A new
observation adds a row, and one Givens rotation for each degree restores the tridiagonal form.
"""

from itertools import islice
from math import nan
from typing import NamedTuple

from gpureg._math.accumulators.base import Accumulator, State
from gpureg._math.model import Model, Observation, Window
from gpureg._math.tolerances import FLUSH_THRESHOLD
from gpureg._math.values import FormulaNamespace, Value, add_offset, subtract_parts, sum_values


class Basis(NamedTuple):
    """An unpacked state. Times and values are relative to the reference observation."""

    nobs: Value
    reference_time: Value
    reference_y: list[Value]
    norms: list[Value]
    centers: list[Value]
    coefficients: list[Value]


class OrthogonalPolynomialAccumulator(Accumulator):
    """States cannot be merged, so each window is accumulated from its start to its end."""

    is_mergeable = False

    def __init__(self, model: Model) -> None:
        self.model, self.output_count = model, model.degree + 1
        self.list_sizes = (model.columns[0].part_count, *[self.output_count] * 3)
        self.state_size = 2 + sum(self.list_sizes)

    def _unpack_state(self, state: State) -> Basis:
        fields = iter(state[2:])
        return Basis(state[0], state[1], *(list(islice(fields, size)) for size in self.list_sizes))

    def create_state(self, xp: FormulaNamespace, observation: Observation) -> State:
        return [xp.zeros_like(observation[0])] * self.state_size

    def start_block(self, xp: FormulaNamespace, total: State) -> State:
        return total

    def merge_block(self, xp: FormulaNamespace, total: State, block: State, is_last: bool) -> State:
        return block

    def append_observation(
        self,
        xp: FormulaNamespace,
        state: State,
        observation: Observation,
        time: Value,
        weight: Value = 1,
    ) -> State:
        nobs, old_time, old_y, norms, centers, coefficients = self._unpack_state(state)
        row, is_valid = (
            self.model.create_row(observation, time),
            self.model.is_complete(xp, observation),
        )
        # The reference is the newest observation with a decay, and otherwise the first.
        is_reference = is_valid if self.model.has_decay else is_valid & (norms[0] == 0)
        reference_time = xp.where(is_reference, time, old_time)
        reference_y = [xp.where(is_reference, a, b) for a, b in zip(row["y"], old_y, strict=True)]
        if self.model.has_decay:  # `weight` is the decay across one position.
            is_kept = norms[0] * norms[0] * weight > FLUSH_THRESHOLD
            scale = xp.where(is_kept, xp.sqrt(weight), 0)
            coefficients[0] = coefficients[0] + norms[0] * subtract_parts(old_y, reference_y)
            coefficients = [value * scale for value in coefficients]
            norms = [norms[0] * scale, *(xp.where(is_kept, norm, 0) for norm in norms[1:])]
            centers = [xp.where(is_kept, c + (old_time - reference_time), 0) for c in centers]
        count = xp.where(is_valid, 1, xp.zeros_like(observation[0]))

        # The new row has `diagonal`, `upper` in the column of the last finished row, and `lower` in
        # column k. `bulge` is row k's entry in the column of the last finished row.
        upper = count * xp.sqrt(weight) if self.model.window == "weights" else count
        if "w" in row:
            upper = upper * xp.sqrt(xp.where(is_valid, sum_values(row["w"]), 0))
        y = upper * xp.where(is_valid, subtract_parts(row["y"], reference_y), 0)
        diagonal, bulge = time - reference_time, norms[0]
        lower: Value = 0
        for k in range(self.output_count):
            radius = xp.sqrt(upper * upper + bulge * bulge)
            is_identity, inverse_radius = upper * upper == 0, 1 / radius
            cos = xp.where(is_identity, 0, upper * inverse_radius)
            sin = xp.where(is_identity, 1, bulge * inverse_radius)
            update = cos * (diagonal - centers[k]) + 2 * sin * lower
            norms[k], centers[k] = radius, centers[k] + cos * update
            diagonal = diagonal - cos * update
            coefficients[k], y = cos * y + sin * coefficients[k], cos * coefficients[k] - sin * y
            if k + 1 < self.output_count:
                upper, lower, bulge = lower - sin * update, cos * norms[k + 1], sin * norms[k + 1]
        return [nobs + count, reference_time, *reference_y, *norms, *centers, *coefficients]

    def finalize_state(self, xp: FormulaNamespace, state: State, window: Window) -> list[Value]:
        nobs, reference_time, reference_y, norms, centers, coefficients = self._unpack_state(state)
        start_time = window.compute_start_time(xp, self.model) - reference_time
        # Clenshaw's recurrence, on polynomials in the time since `start_time`, lowest power first.
        polynomial: list[Value] = []
        previous: list[Value] = []
        for k in reversed(range(self.output_count)):
            terms = [[value] for value in (coefficients[k], *polynomial)]
            for power, value in enumerate(polynomial):
                terms[power].append((start_time - centers[k]) * value)
            for power, value in enumerate(previous):
                terms[power].append(-norms[k + 1] * value)
            inverse_norm = xp.where(norms[k] > 0, 1 / norms[k], nan)
            polynomial, previous = [sum_values(t) * inverse_norm for t in terms], polynomial
        polynomial[0] = add_offset(reference_y, polynomial[0])
        return self._apply_min_periods(xp, polynomial, nobs, window)
