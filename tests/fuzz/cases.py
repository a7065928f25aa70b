"""Draw a random call of a moving function: its statistics, values, window and input path."""

from dataclasses import dataclass, field
from math import prod
from typing import NamedTuple

import numpy as np

from gpureg import Decay, Expanding, Weights
from tests.fuzz.limits import draw_constants
from tests.fuzz.random_arrays import SEEDS_PER_KERNEL, choose_one, draw_sample_weights, draw_values
from tests.support.exact_robust import ROBUST_METHODS
from tests.support.window_strategies import WINDOW_KINDS

UNWEIGHTED_KINDS = ("full", "gaps")
SERIES_SHAPES = [(), (1,), (2,), (3,), (8,), (9,), (17,), (40,), (131,), (2, 9), (3, 2, 4)]


class KernelSpec(NamedTuple):
    """The properties of a call that determine which kernels it needs."""

    function: str  # "moments" is `regress`, with every moment beside the slope.
    window_kind: str = "full"  # One of `WINDOW_KINDS`.
    dtype: str = "f8"
    regressor_count: int = 0
    fit_intercept: bool = True
    degree: int = 1
    method: str | None = None  # A robust method, or None for least squares.
    has_weights: bool = False  # Whether the last of `Case.xs` is the argument `weights`.


@dataclass
class Case:
    """One call. Time is the last axis of `y`, and each of `xs` broadcasts to `y`."""

    spec: KernelSpec
    win: int | Weights | Decay | Expanding
    min_periods: int | None
    pad: bool
    input_path: str  # A key of `input_paths.INPUT_PATHS`.
    thread_count: int
    constants: list = field(repr=False)  # From `draw_constants`.
    y: np.ndarray = field(repr=False)
    xs: list = field(repr=False)

    @property
    def window_options(self):
        return {"min_periods": self.min_periods, "pad": self.pad}


def draw_kernel_spec(seed):
    rng, spec = np.random.default_rng([seed // SEEDS_PER_KERNEL, 3]), _draw_unweighted_spec(seed)
    if spec.method or spec.function == "rise_over_run":
        return spec
    if spec.function == "regress" and rng.random() < 0.4:
        spec = spec._replace(function="moments", regressor_count=min(spec.regressor_count, 2))
    return spec._replace(has_weights=rng.random() < 0.35)


def _draw_unweighted_spec(seed):
    rng = np.random.default_rng([seed // SEEDS_PER_KERNEL, 0])
    linear_functions = ["slope", "slope", "mean", "rise_over_run"]
    function = choose_one(
        rng, *linear_functions, *["regress"] * 5, "std", "polyfit", "polyfit", "robust"
    )
    window_kind = choose_one(rng, *WINDOW_KINDS, *UNWEIGHTED_KINDS)
    dtype = choose_one(rng, *["f8"] * 7, "f4", "f4", "f4", ">f8", "f2", "i4", "i8")
    if function == "robust":
        method, window_kind = choose_one(rng, *ROBUST_METHODS), choose_one(rng, *UNWEIGHTED_KINDS)
        return KernelSpec("regress", window_kind, "f8", choose_one(rng, 0, 1), method=method)
    if function == "regress":
        regressor_count = choose_one(rng, 0, 0, 1, 1, 1, 2, 3)
        return KernelSpec(function, window_kind, dtype, regressor_count, rng.random() < 0.8)
    if function == "rise_over_run":
        window_kind = choose_one(rng, *UNWEIGHTED_KINDS)
    degree = {"polyfit": choose_one(rng, 2, 2, 3, 5), "mean": 0, "std": 0}.get(function, 1)
    return KernelSpec(function, window_kind, dtype, degree=degree)


def draw_case(rng, spec):
    input_path = _draw_input_path(rng, spec)
    is_stream = "stream" in input_path
    pad = input_path == "long table" or is_stream or rng.random() < 0.5
    series_shape = choose_one(rng, *SERIES_SHAPES)
    max_length = min(choose_one(rng, 20, 100, 400, 1500), 8000 // prod(series_shape))
    if spec.method or is_stream or spec.degree > 2 or "weights" in spec.window_kind:
        max_length = min(max_length, 160)
    length = int(rng.integers(8, max_length + 1))

    def draw_input(dtype, broadcast_probability):
        """Return an input in which each series axis has length 1 with that probability."""
        shape = [1 if rng.random() < broadcast_probability else size for size in series_shape]
        return draw_values(rng, (*shape, length), dtype, is_well_scaled=bool(spec.method))

    y = np.broadcast_to(draw_input(spec.dtype, 0.05), (*series_shape, length))
    x_broadcast_probability = choose_one(rng, 0, 0.5, 1, 1)
    xs = [draw_input("f8", x_broadcast_probability) for _ in range(spec.regressor_count)]
    if spec.has_weights:
        shape = [1 if rng.random() < x_broadcast_probability else size for size in series_shape]
        xs.append(draw_sample_weights(rng, (*shape, length)))
    constants = draw_constants(rng)
    win, min_periods = _draw_window(rng, spec, length, pad)
    thread_count = choose_one(rng, 1, 2, 3, 7)
    return Case(spec, win, min_periods, pad, input_path, thread_count, constants, y, xs)


def _draw_window(rng, spec, series_length, pad):
    """Return the arguments `win` and `min_periods`."""
    kind = spec.window_kind
    min_nobs = (spec.regressor_count or spec.degree) + 1 + (spec.function == "std")
    min_nobs = 4 if spec.function == "moments" else min_nobs
    max_length = min(series_length + 9 * pad, choose_one(rng, 12, 70, 140, 2000))
    if spec.method:  # The references of robust fits are slow.
        max_length = min(max_length, 12 if spec.method == "lts" else 70)
    length = int(rng.integers(min_nobs + 1, max_length + 1))
    min_periods = int(rng.integers(0, choose_one(rng, length, min(length, 6))))
    if "decay" in kind or kind == "expanding":
        # A result may depend on the oldest weight, so its square must not underflow.
        lams = [lam for lam in (0.25, 0.875, 31 / 32, 511 / 512) if lam**series_length > 1e-60]
        decay = Decay(lam=choose_one(rng, *lams), win=length if "cut" in kind else None)
        return Expanding() if kind == "expanding" else decay, choose_one(rng, None, min_periods)
    min_periods = min_periods if "gaps" in kind else None
    if "weights" not in kind:
        return length, min_periods
    weights = rng.choice([0, 0.25, 1, 3], length)
    weights[rng.permutation(length)[:min_nobs]] += 1
    return Weights(weights), min_periods


def _draw_input_path(rng, spec):
    input_paths = ["array"] * 4 + ["long table"]
    if spec.function in ("slope", "mean", "std", "rise_over_run"):
        input_paths += ["out", "out"]
    has_stream_stats = (
        spec.function in ("slope", "mean", "std", "regress", "moments") and not spec.method
    )
    if has_stream_stats and "weights" not in spec.window_kind:
        input_paths += ["stream", "labelled stream"]
    return choose_one(rng, *input_paths)
