"""Fixtures of the long-table tests."""

import pytest

from gpureg._containers.long_format import blocks
from tests.support.long_tables import force_packed_blocks


@pytest.fixture(params=["single", "packed"])
def block_layout(request, monkeypatch):
    """Run a test with one dense block, and again with many small packed ones."""
    if request.param == "packed":
        force_packed_blocks(monkeypatch)
        monkeypatch.setattr(blocks, "MAX_BLOCK_CELLS", 64)
