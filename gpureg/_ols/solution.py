"""The least-squares solution of each series, and the fitted values that follow from it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from math import nan

from gpureg._lib.array_info import get_array_info
from gpureg._lib.typing import Array, Namespace
from gpureg._math.solution import SolutionFields, get_solution_slices
from gpureg._math.values import evaluate_line, subtract_parts
from gpureg._ols.linalg import count_dependent, is_estimable
from gpureg._ols.sample import ColumnParts, Sample, SeriesIndex

get_field_slices = cache(get_solution_slices)


@cache
def locate_null_space(regressor_count: int) -> slice:
    """Return the range of `Solution.null_space`, which follows the kernels' fields."""
    start = max(field.stop for field in get_solution_slices(regressor_count))
    return slice(start, start + regressor_count**2)


def count_packed_fields(sample: Sample) -> int:
    """Return the length of the last axis of `Solution.packed` for `sample`."""
    effect_count = sample.absorbed[0].size if sample.stores_effects else 0
    absorbed_field_count = 2 + effect_count if sample.absorbed else 0
    return locate_null_space(len(sample.model.regressors)).stop + absorbed_field_count


@dataclass(frozen=True)
class Solution:
    """The `SolutionFields` of each series, packed along a last axis as the kernels write them.

    They are followed by `null_space`; see `Orthogonalization`. A regressor that depends on earlier
    ones has its dependence as a column of that matrix, and a column of zeros in `basis_matrix`.
    For a series without a solution, all fields but `nobs` are NaN.

    With fixed effects, the basis is that of the demeaned regressors, and the last fields are
    `absorbed_rank`, `absorbed_ss`, and `effects` if `Sample.stores_effects`.
    """

    regressor_count: int
    packed: Array

    def __getitem__(self, index: SeriesIndex) -> "Solution":
        return replace(self, packed=self.packed[index])

    @property
    def xp(self) -> Namespace:
        return get_array_info(self.packed).xp

    @property
    def _slices(self) -> SolutionFields[slice]:
        return get_field_slices(self.regressor_count)

    @property
    def nobs(self) -> Array:
        return self.packed[..., self._slices.nobs.start]

    @property
    def total_weight(self) -> Array:
        return self.packed[..., self._slices.total_weight.start]

    @property
    def residual_ss(self) -> Array:
        return self.packed[..., self._slices.residual_ss.start]

    @property
    def condition_estimate(self) -> Array:
        return self.packed[..., self._slices.condition_estimate.start]

    @property
    def reference_values(self) -> Array:
        return self.packed[..., self._slices.reference_values]

    @property
    def mean_offsets(self) -> Array:
        return self.packed[..., self._slices.mean_offsets]

    @property
    def basis_coefficients(self) -> Array:
        return self.packed[..., self._slices.basis_coefficients]

    @property
    def basis_matrix(self) -> Array:
        return self._get_matrix(self._slices.basis_matrix)

    @property
    def null_space(self) -> Array:
        return self._get_matrix(locate_null_space(self.regressor_count))

    @property
    def absorbed_rank(self) -> Array | int:
        """The rank that the fixed effects add to the constant's."""
        return self._get_absorbed_field(0)

    @property
    def absorbed_ss(self) -> Array | int:
        """The sum of squares that the fixed effects explain without the regressors."""
        return self._get_absorbed_field(1)

    @property
    def effects(self) -> Array:
        return self.packed[..., locate_null_space(self.regressor_count).stop + 2 :]

    def _get_absorbed_field(self, offset: int) -> Array | int:
        index = locate_null_space(self.regressor_count).stop + offset
        return self.packed[..., index] if index < self.packed.shape[-1] else 0

    def _get_matrix(self, field: slice) -> Array:
        shape = (*self.packed.shape[:-1], self.regressor_count, self.regressor_count)
        return self.xp.reshape(self.packed[..., field], shape)

    @property
    def explained_ss(self) -> Array:
        """The sum of squares that the regressors explain."""
        return self.xp.sum(self.basis_coefficients**2, axis=-1)

    @cached_property
    def slope_rank(self) -> Array:
        """The number of linearly independent regressors."""
        return self.regressor_count - count_dependent(self.xp, self.null_space)

    @property
    def is_any_rank_deficient(self) -> bool:
        return bool(self.xp.any(self.slope_rank < self.regressor_count))

    @property
    def slopes(self) -> Array:
        """The slopes per stored unit of each regressor. That of a dependent regressor is 0."""
        return self.xp.sum(self.basis_matrix * self.basis_coefficients[..., None, :], axis=-1)

    @property
    def relative_intercept(self) -> Array:
        """The fitted value at the regressors' references, minus y's reference."""
        y_offset, x_offsets = self.mean_offsets[..., :1], self.mean_offsets[..., 1:]
        return y_offset - self.xp.sum(self.slopes * x_offsets, axis=-1, keepdims=True)

    def subtract_reference(self, column_index: int, parts: ColumnParts) -> Array:
        """Return the values in `parts` minus the reference of their column. y is column 0."""
        return subtract_parts(tuple(parts), (self.reference_values[..., column_index, None],))

    def predict_relative(self, points: Sequence[ColumnParts]) -> Array:
        """Return the fitted values minus y's reference. `points` has each regressor's values."""
        slopes = self.xp.unstack(self.slopes[..., None], axis=-2)
        shifted = [self.subtract_reference(index, x) for index, x in enumerate(points, 1)]
        return evaluate_line(self.relative_intercept, slopes, shifted)

    def predict_values(self, points: Sequence[ColumnParts], has_intercept: bool) -> Array:
        """Return the fitted values at `points`, or NaN where they are not estimable."""
        xp, values = self.xp, self.reference_values[..., :1] + self.predict_relative(points)
        if not self.is_any_rank_deficient:
            return values
        return xp.where(self.is_estimable(self.center_points(points), has_intercept), values, nan)

    def is_estimable(self, centered: Array, has_intercept: bool) -> Array:
        """Return whether the fitted value is estimable at each of the `centered` points."""
        null_coordinates = self.xp.matrix_transpose(self.null_space) @ centered
        basis_coordinates = self.transform_centered(centered, has_intercept)
        return is_estimable(self.xp, null_coordinates, basis_coordinates)

    def transform_to_basis(self, points: Sequence[ColumnParts], has_intercept: bool) -> Array:
        """Return the coordinates of `points` in the orthonormal basis, any constant first.

        The coordinates lie along axis -2, and the points along the last axis.
        """
        return self.transform_centered(
            self.center_points(points) if points else None, has_intercept
        )

    def transform_centered(self, centered: Array | None, has_intercept: bool) -> Array:
        """Like `transform_to_basis`, for a result of `center_points`, or None for no regressor."""
        xp = self.xp
        # A batch of 1 × 1 matrix products is far slower than an elementwise product.
        multiply = xp.multiply if self.regressor_count == 1 else xp.matmul
        transposed = xp.matrix_transpose(self.basis_matrix)
        rows = [] if centered is None else [multiply(transposed, centered)]
        if has_intercept:
            constant = 1 / xp.sqrt(self.total_weight[..., None, None])
            point_count = rows[0].shape[-1] if rows else 1
            rows.insert(0, xp.broadcast_to(constant, (*constant.shape[:-1], point_count)))
        return xp.concat(rows, axis=-2)

    def center_points(self, points: Sequence[ColumnParts]) -> Array:
        """Return `points` minus the regressors' means, with the regressors along axis -2."""
        centered = [
            self.subtract_reference(index, x) - self.mean_offsets[..., index, None]
            for index, x in enumerate(points, 1)
        ]
        return self.xp.stack(self.xp.broadcast_arrays(*centered), axis=-2)
