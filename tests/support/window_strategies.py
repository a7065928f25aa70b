"""Hypothesis strategies for each kind of window."""

from hypothesis import strategies as st

from gpureg import Decay, Expanding, Weights

WINDOW_KINDS = [
    "full",
    "gaps",
    "weights",
    "weights and gaps",
    "expanding",
    "decay",
    "cut-off decay",
]


@st.composite
def draw_window(draw, kind, parameter_count, series_length):
    """Draw a window of `kind` that can determine `parameter_count` parameters, and its options."""
    length = draw(st.integers(max(parameter_count + 1, 5), series_length - 1))
    options = {"pad": draw(st.booleans())}
    if kind in ("expanding", "decay", "cut-off decay"):
        lam, cutoff = draw(st.sampled_from([0.25, 0.625, 0.875])), length if "cut" in kind else None
        win = Expanding() if kind == "expanding" else Decay(lam=lam, win=cutoff)
        return win, {"min_periods": draw(st.none() | st.integers(0, length)), **options}
    if "gaps" in kind:
        options["min_periods"] = draw(st.integers(0, length - 1))
    if "weights" not in kind:
        return length, options
    weights = draw(st.lists(st.sampled_from([0, 0.25, 1, 3]), min_size=length, max_size=length))
    for index in draw(st.permutations(range(length)))[:parameter_count]:
        weights[index] += 1
    return Weights(weights), options
