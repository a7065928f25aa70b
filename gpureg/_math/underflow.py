"""Tell a constant y from one whose squares underflow, since both have sums of 0.

The sum `VARIATION` is exactly 0 for a constant y, and otherwise positive.

- Without a decay it is Σw (d × `VARIATION_SCALE`)², over y's deviations d from reference values.
  No nonzero d underflows in it. For values of ordinary size it overflows, which does no harm.
- With a decay, inf would never decay. It is instead the total weight of the observations before
  each change in y that is below `MIN_SAFE_CHANGE`.
"""

from gpureg._math.model import Model
from gpureg._math.sums import VARIATION, Sums, Y
from gpureg._math.tolerances import EPSILON, FLUSH_THRESHOLD, MIN_SQUARES
from gpureg._math.values import FormulaNamespace, Mask, Value

VARIATION_SCALE = 2.0**540
# Down to a weight of `FLUSH_THRESHOLD`, the square of such a change is above `MIN_SQUARES`.
MIN_SAFE_CHANGE = 1e-80


def _square_scaled(value: Value) -> Value:
    scaled = value * VARIATION_SCALE
    return scaled * scaled


def compute_variation(xp: FormulaNamespace, deviation: Value, weight: Value | None = None) -> Value:
    """Return what `deviation` adds to `VARIATION` without a decay. `weight` defaults to 1."""
    square = _square_scaled(deviation)
    return square if weight is None else xp.where(weight > 0, weight * square, 0)


def is_tiny_change(change: Value) -> Mask:
    """Return whether `change` is nonzero, and smaller in magnitude than `MIN_SAFE_CHANGE`."""
    square = _square_scaled(change)
    return (square > 0) & (square < _square_scaled(MIN_SAFE_CHANGE))


def _get_variation(xp: FormulaNamespace, model: Model, sums: Sums) -> Value:
    """Return `VARIATION`. Without an intercept, y's reference value deviates from 0 too."""
    variation, reference = sums.totals[VARIATION], sums.references["y"][0]
    if model.intercept:
        return variation
    if model.has_decay:
        return xp.where(is_tiny_change(reference), 1, variation)
    return variation + compute_variation(xp, reference)


def may_squares_underflow(sums: Sums) -> Mask:
    """Return whether y's squares underflow or y is a tiny constant. It needs no `VARIATION`.

    A y that differs from the reference value does so by at least that value's rounding unit.
    """
    rounding_unit = sums.references["y"][0] * EPSILON
    return sums.totals[Y * 2] + rounding_unit * rounding_unit < MIN_SQUARES


def do_squares_underflow(xp: FormulaNamespace, model: Model, sums: Sums) -> Mask:
    """Return whether y varies, although the sum of its squares is below `MIN_SQUARES`."""
    is_small = sums.totals[Y * 2] < MIN_SQUARES if model.intercept else may_squares_underflow(sums)
    min_variation = FLUSH_THRESHOLD if model.has_decay else 0
    return (_get_variation(xp, model, sums) > min_variation) & is_small
