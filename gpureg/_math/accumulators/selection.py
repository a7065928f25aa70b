"""The choice of the accumulator for a model."""

from functools import cache

from gpureg._math.accumulators.base import Accumulator
from gpureg._math.accumulators.centered import CenteredAccumulator
from gpureg._math.accumulators.combined import CombinedAccumulator
from gpureg._math.accumulators.decaying import DecayAccumulator, FastDecayAccumulator
from gpureg._math.accumulators.endpoints import FullEndpointAccumulator, MaskedEndpointAccumulator
from gpureg._math.accumulators.explicit_time import ExplicitTimeAccumulator
from gpureg._math.accumulators.first_time import FirstTimeAccumulator
from gpureg._math.accumulators.full_windows import FullWindowAccumulator
from gpureg._math.accumulators.listed_weights import ListedWeightsAccumulator
from gpureg._math.accumulators.masked import MaskedAccumulator
from gpureg._math.accumulators.orthogonal import OrthogonalPolynomialAccumulator
from gpureg._math.model import Model
from gpureg._math.statistics import get_statistic, reads_start_time

# The highest degrees at which sums of powers are accurate: in full plain windows, and in others.
MAX_FULL_WINDOW_DEGREE, MAX_POWER_SUM_DEGREE = 5, 2


@cache
def select_accumulator(model: Model) -> Accumulator:
    """Return the cheapest accurate accumulator for `model`. Equal models get the same object."""
    if model.has_explicit_time:
        inner = select_accumulator(model._replace(has_explicit_time=False))
        return ExplicitTimeAccumulator(model, inner)
    if model.stats == ("rise_over_run",):
        return (MaskedEndpointAccumulator if model.allows_missing else FullEndpointAccumulator)(
            model
        )
    can_miss_x = model.allows_missing and len(model.column_names) > 1
    if can_miss_x and any(get_statistic(name).is_univariate for name in model.stats):
        return CombinedAccumulator(model, select_accumulator)
    accumulator = _select_least_squares_accumulator(model)
    if model.timestamp_dtype and reads_start_time(model):
        return FirstTimeAccumulator(accumulator)
    return accumulator


def _select_least_squares_accumulator(model: Model) -> Accumulator:
    is_full = model.window == "plain" and not model.allows_missing
    if model.degree > (MAX_FULL_WINDOW_DEGREE if is_full else MAX_POWER_SUM_DEGREE):
        return OrthogonalPolynomialAccumulator(model)
    if model.has_decay:
        return (FastDecayAccumulator if model.has_fast_decay else DecayAccumulator)(model)
    if not model.allows_missing:
        return FullWindowAccumulator(model)
    accumulator = (CenteredAccumulator if model.has_centered_sums else MaskedAccumulator)(model)
    return ListedWeightsAccumulator(accumulator) if model.window == "weights" else accumulator
