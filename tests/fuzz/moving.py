"""Random calls of the moving functions and of streams, against exact arithmetic.

Exact arithmetic is too slow for every window. All results are therefore compared with a baseline
call, and the oracle checks the windows that differ most, along with random ones.
"""

from collections import Counter, defaultdict

import numpy as np

from tests.fuzz.cases import draw_case, draw_kernel_spec
from tests.fuzz.input_paths import INPUT_PATHS, compute_baseline
from tests.fuzz.limits import override_limits
from tests.fuzz.oracle import assert_matches_oracle


def select_windows(rng, results, baseline, has_result):
    """Return the indices of the windows that the oracle should check, keyed by their series."""
    max_differences = 0
    for name, result in results.items():
        expected = baseline[name]
        assert (result.shape, result.dtype) == (expected.shape, expected.dtype), name
        with np.errstate(all="ignore"):
            absolute = np.nan_to_num(abs(result.astype(float) - expected))
            relative = np.nan_to_num(absolute / np.fmin(abs(result), abs(expected)), posinf=1)
        differences = np.array([absolute, relative, np.isfinite(result) != np.isfinite(expected)])
        differences = differences.reshape(3, -1, *result.shape[-2:]).max(axis=1)
        max_differences = np.maximum(max_differences, differences * has_result)

    absolute, relative, nan_mismatch = max_differences
    noise = rng.random(absolute.shape) * has_result
    windows_by_series = defaultdict(set)
    for score in absolute, relative, (relative > 1e-9) + noise, nan_mismatch + noise, noise:
        series, window = np.unravel_index(score.argmax(), score.shape)
        if noise[series, window]:  # It is 0 for a window without a result.
            windows_by_series[int(series)].add(int(window))
    return {series: sorted(windows) for series, windows in windows_by_series.items()}


def check_case(seed, engines, spec=None):
    """Raise if a result is wrong. Return the counts of cases and windows by engine."""
    case = draw_case(np.random.default_rng([seed, 1]), spec or draw_kernel_spec(seed))
    baseline, counts = compute_baseline(case, "cpu" if case.spec.method else "array"), Counter()
    for engine in engines:
        if engine == "cuda" and "stream" in case.input_path:
            continue
        if engine == "array" and case.spec.method:
            continue
        rng = np.random.default_rng([seed, 2])
        try:
            with override_limits(case.constants, case.thread_count, engine, seed):
                results, has_result = INPUT_PATHS[case.input_path](rng, case, engine)
            for series, indices in select_windows(rng, results, baseline, has_result).items():
                selected = {name: result[..., series, indices] for name, result in results.items()}
                assert_matches_oracle(case, series, selected, indices)
                counts[engine, "windows checked"] += len(indices)
        except Exception as error:
            error.add_note(f"Seed {seed}, on {engine}: {case}, of shape {case.y.shape}")
            raise
        counts[engine, "cases"] += 1
    return counts
