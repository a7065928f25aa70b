"""A stream on the CUDA kernels gives the batch results of the array engine."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gpureg
from tests.support.engines import require_gpu
from tests.support.series import make_random_walk

STATS = ("slope", "intercept", "r2")


@pytest.fixture(params=["cuda-on-host", "cuda-cupy"])
def to_device(request, monkeypatch):
    """The conversion of an input. In the emulator, the CUDA stepper replaces the default one."""
    if request.param == "cuda-cupy":
        return require_gpu().asarray
    request.getfixturevalue("cuda_emulator")
    from gpureg._engines.cuda.stepper import CudaStepper

    monkeypatch.setattr("gpureg._stream.stream.load_stepper_class", lambda engine: CudaStepper)
    return np.asarray


@pytest.mark.parametrize(
    ("win", "min_periods", "has_x"),
    [(5, None, False), (100, 20, True), (gpureg.Decay(halflife=9), 20, False)],
    ids=str,
)
def test_updates_match_the_batch(to_device, win, min_periods, has_x):
    y = make_random_walk((131, 260), missing_fraction=0.02)
    x = make_random_walk(260, 1) if has_x else None
    options = {"stats": STATS, "min_periods": min_periods}
    expected = gpureg.regress(y, win, x=x, pad=True, engine="array", **options)
    stream = gpureg.Stream(win, **options)
    stream.extend(to_device(y[:, :200]), x[:200] if has_x else None)
    for index in range(200, 260):
        result = stream.update(to_device(y[:, index]), x[index] if has_x else None)
        for name in STATS:
            actual = np.array(getattr(result, name).tolist())
            assert_allclose(actual, getattr(expected, name)[:, index], rtol=1e-8, atol=1e-10)


def test_the_cuda_engine_rejects_a_numpy_stream():
    with pytest.raises(ValueError, match="state on the GPU, but y is a NumPy array"):
        gpureg.Stream(3, engine="cuda").update(np.ones(4))
