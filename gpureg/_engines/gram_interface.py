"""The inputs and the sums of full-sample fits that are solved through their Gram matrices."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol, cast

from gpureg._lib.typing import Array, DType, Shape


@dataclass(frozen=True)
class IndexedColumn:
    """The array `column[row_indices]`, which is never built whole.

    It is a long table's NumPy column in the layout of a dense block. Indexing it gives an array.
    """

    column: Array
    row_indices: Array  # They are int32.

    @property
    def shape(self) -> Shape:
        return tuple(self.row_indices.shape)

    @property
    def dtype(self) -> DType:
        dtype: DType = self.column.dtype
        return dtype

    def as_array(self) -> Array:
        """Return this object, typed as the array that it stands for in a `Sample`."""
        return cast("Array", self)

    def __getitem__(self, key: tuple[int | slice, ...]) -> Array:
        values: Array = self.column[self.row_indices[key]]
        return values


type DesignColumn = Array | IndexedColumn


class DesignBatch(NamedTuple):
    """Several designs, each with the responses that share it.

    `y` has the axes (design, response, observation), and the other arrays broadcast to the shape
    of one response. All are floats, but for the int32 `codes`, which are negative for a missing
    label. All indexed columns have the same `row_indices`.
    """

    y: Array
    regressors: list[DesignColumn]
    weights: DesignColumn | None
    codes: list[Array]
    category_count: int  # That of `codes[0]` if it is absorbed, and otherwise 0.
    has_intercept: bool


class CrossProducts(NamedTuple):
    """The weighted sums of each design, over the observations that any of its responses has.

    The columns are the k regressors and then the responses, each minus its reference. A response
    that lacks one of those observations has sums that are not finite. Without absorbed categories,
    there is one group.
    """

    nobs: Array  # (design,)
    references: Array  # (design, column): the first observation, or 0 without an intercept.
    group_weights: Array  # (design, group): Σw.
    group_sums: Array  # (design, column, group): Σwx.
    squares: Array  # (design, column): Σwx².
    products: Array  # (design, column, k): Σwxx'. Only the lower triangle is defined.


class LinearPredictors(NamedTuple):
    """The fits `y - y_reference = intercept + effect + Σ slope × (x - x_reference)`."""

    x_references: Array  # (design, 1, k)
    y_references: Array  # (design, response, 1)
    intercepts: Array  # (design, response, 1)
    slopes: Array  # (design, response, k)
    effects: Array  # (design, response, category)


class GramEngine(Protocol):
    """A module that reads the observations of a batch. `designs` are indices into `batch`."""

    def compute_cross_products(self, batch: DesignBatch, designs: Array) -> CrossProducts:
        """Return the sums of the `designs`."""

    def write_residuals(
        self, batch: DesignBatch, designs: Array, predictors: LinearPredictors, out: Array
    ) -> Array:
        """Fill the `designs` of `out`, which is shaped like y, and return each response's Σwe²."""
