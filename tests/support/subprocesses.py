"""Run a script in a new Python process, for tests of imports, forks and process limits."""

import os
import subprocess
import sys
import textwrap

import pytest

requires_linux = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's system calls")

PRELUDE = """
import os, sys, threading, numpy as np, gpureg
def assert_slope_works():
    assert np.allclose(gpureg.slope(np.arange(1e6), 20), 1)
"""


def run_script(script, **environment):
    """Run `script` after `PRELUDE`, assert that it succeeds, and return its standard output."""
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(script)]
    process = subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, timeout=120
    )
    assert process.returncode == 0, process.stderr
    assert "Traceback" not in process.stderr
    return process.stdout.strip()
