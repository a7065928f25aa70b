"""The thresholds at which a float64 sum is taken to be rounding error."""

EPSILON = 2.0**-52
MIN_SQUARES = 1e-305  # A smaller sum of squares may have lost digits to underflow.
FLUSH_THRESHOLD = 1e-140  # A smaller decayed weight is set to 0, before its square would underflow.

# A regressor is collinear with the earlier ones if what it adds is below either of these fractions:
COLLINEARITY_TOLERANCE = 1e-11  # Of the centered sums of squares.
ROUNDING_TOLERANCE = 1e-14  # Of the sums as they are stored, which is their rounding error.

# The rounding error of Σwe², as a fraction of the sums that it is derived from.
PERFECT_FIT_TOLERANCE = 4e-15
# Above this fraction of those sums, Σwe² has at least two correct digits.
MIN_RESOLVED_FRACTION = 1e-12
