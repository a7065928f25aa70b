"""`gpureg info`."""

import sys

import numpy as np

from gpureg._engines.cuda import device
from gpureg._execution.plan import clear_plan_cache
from gpureg._lib import cuda_runtime
from gpureg.cli import main


def test_info_checks_each_engine(capsys, cuda_emulator, monkeypatch):
    monkeypatch.setattr(cuda_runtime, "get_device_name", lambda: "the host")
    assert main(["info"]) == 0
    assert capsys.readouterr().out.count("and agrees") == 2
    monkeypatch.setattr(device, "download_array", lambda array, out: np.add(array, 1e-6, out=out))
    assert main(["info"]) == 1
    assert "the host and DISAGREES" in capsys.readouterr().out


def test_info_reports_why_cuda_cannot_run(capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    clear_plan_cache()
    assert main(["info"]) == 0
    assert "cuda   cannot run: CuPy is not installed; install" in capsys.readouterr().out
