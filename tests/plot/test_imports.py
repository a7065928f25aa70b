"""`gpureg.plot` imports Matplotlib only when it draws."""

import subprocess
import sys

import pytest

from gpureg import plot


def test_missing_matplotlib_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match=r"^[^\n]*pip install 'gpureg\[plot\]'$"):
        plot.trend([1, 2, 4], 2)


def test_importing_loads_neither_matplotlib_nor_scipy():
    # Python 3.12 has no lazy imports, so it loads SciPy's top level, but none of its subpackages.
    scipy_modules = ["scipy"] if sys.version_info >= (3, 15) else ["scipy.signal", "scipy.special"]
    unexpected = {"matplotlib", *scipy_modules}
    code = f"import sys, gpureg.plot; print({unexpected} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
