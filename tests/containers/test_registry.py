"""The adapter registries import a library only for its own objects."""

import subprocess
import sys
from fractions import Fraction

import pytest

from gpureg._containers.registry import Registry


def test_no_container_library_is_imported():
    script = (
        "import sys, gpureg; gpureg.slope([1, 2, 4], 2, engine='array'); "
        "print({'pandas', 'polars', 'xarray', 'dask', 'torch', 'jax'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_an_adapter_is_loaded_once_and_only_for_its_own_classes():
    registry, loads = Registry(), []

    @registry.register("fractions", "Fraction", "AbsentClass")
    def load_adapter():
        loads.append("fractions")
        return "adapter"

    registry.register("absent_library", "Fraction")(lambda: loads.append("absent_library"))
    assert (registry.find(1.5), loads) == (None, [])
    assert [registry.find(Fraction(1)), registry.get(Fraction(2))] == ["adapter"] * 2
    assert loads == ["fractions"]
    with pytest.raises(TypeError, match="no adapter accepts an object of type float"):
        registry.get(1.5)


def test_a_type_is_not_cached_while_its_library_lacks_a_class(monkeypatch):
    registry = Registry()
    registry.register("builtins", "LateClass")(lambda: "adapter")
    assert registry.find(1.5) is None
    monkeypatch.setattr("builtins.LateClass", float, raising=False)
    assert registry.find(1.5) == "adapter"
