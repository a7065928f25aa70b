"""The fixture for the engines that compute Gram matrices."""

import pytest

from tests.support.engines import create_runner


@pytest.fixture(params=["cpu", "array", "array-cupy"])
def gram_engine(request):
    """The CPU engine, and the array engine on the two libraries that `absorb=` supports."""
    return create_runner(request.param)
