"""Extreme arguments raise a clear error, or need little memory."""

from tests.support.subprocesses import requires_linux, run_script

# Each call, and the last value of its result or a part of its error message. `y` is 0, 1, … 29, and
# `ones` creates a broadcast array, which needs no memory.
EXPECTED_OUTPUTS = {
    "slope(y, 10**400, pad=True)": "nan",
    "slope(y, 10**18, pad=True, min_periods=2)": "1.0",
    "slope(y, 10**400, min_periods=2, by=y // 10, time=y % 10)": "1.0",
    "slope(y, 10**18, min_periods=10**17, by=y // 10, time=False)": "nan",
    "slope(y, Expanding(), min_periods=10**400)": "nan",
    "slope(y, 10**18, method='lts', pad=True)": "use at most 1024",
    "slope(y, Weights(ones(10**6)), pad=True, min_periods=2, engine='array')": "1.0",
    "mean(y, Decay(lam=1 - 2**-53), min_periods=1, engine='array')": "14.5",
    "mean(y, Decay(lam=0.5, win=10**400), pad=True, min_periods=1, engine='array')": "28.0",
    "polyfit(y, 10**18, 200, pad=True)": "nan",
    "polyfit(y, 10**18, 10**17, pad=True)": "use at most 200",
    "Decay(lam=0.5).slope_kernel(2**63)": "is too large; use at most",
    "Decay(lam=1 - 1e-12, win=10**12).mean_memory": "too long to describe",
    "Stream(10**18).update(y)": "use fewer series or an uncut Decay",
    "Stream(Expanding()).update(ones(10**12))": "for 1000000000000 series needs over 64 GiB",
    "Stream(5, stats='mean', engine='array').extend(ones(3, 10**17)).mean": "1.0",
    "windows(ones(10**12), 10**6)": "1.0",
    "slope(ones(10**9, 10**9), 5)": "Unable to allocate 6.94 EiB",
    "slope(ones(10**15), 5, x=ones(10**15, dtype='M8[D]'))": "Unable to allocate",
    "slope(y, 5, x=ones(10**15, dtype='m8[s]'))": "x has 1000000000000000 values",
    "slope(ones(10**15, dtype='i8'), 5, method='lad')": "Unable to allocate",
    "slope(ones(10**12), 5, by=ones(10**12), time=False)": "pass at most 2147483647",
}


@requires_linux
def test_extreme_arguments_stay_within_a_memory_limit():
    script = f"""
        import resource
        from gpureg import *
        y = np.arange(30.0)
        ones = lambda *shape, dtype="f8": np.broadcast_to(np.ones((), dtype), shape)
        slope(y, 5)
        mapped_bytes = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (mapped_bytes + 2**29,) * 2)
        for call in {list(EXPECTED_OUTPUTS)}:
            try:
                print(round(eval(call).item(-1), 6))
            except (ValueError, MemoryError) as error:
                print(error)
    """
    lines = run_script(script).splitlines()
    for (call, expected), actual in zip(EXPECTED_OUTPUTS.items(), lines, strict=True):
        assert actual == expected or (" " in expected and expected in actual), (call, actual)
