"""`gpureg memory` prints the properties of a decay."""

import subprocess
import sys

import numpy as np
import pytest

from gpureg import Decay
from gpureg.cli import main


def run_memory(capsys, *arguments):
    """Run the command, and return the cells of each row by its first word."""
    assert main(["memory", *arguments]) == 0
    return {line.split()[0]: line.split()[1:] for line in capsys.readouterr().out.splitlines()}


@pytest.mark.parametrize(
    "name", ["lam", "alpha", "halflife", "span", "com", "mean_memory", "trend_memory"]
)
def test_printed_value_round_trips_as_an_option(capsys, name):
    value = run_memory(capsys, "--lam", "0.9")[name][0]
    rows = run_memory(capsys, f"--{name.replace('_', '-')}", value)
    values = [float(rows[row][0]) for row in ("lam", "mean_memory", "trend_memory")]
    assert values == pytest.approx([0.9, 19, 34.535], rel=1e-5)


def test_cut_off_decay_is_printed_beside_the_uncut_one(capsys):
    rows = run_memory(capsys, "--halflife", "63", "--win", "252")
    for name in "mean_memory", "trend_memory", "average_age", "mean_variance", "slope_variance":
        expected = [getattr(Decay(halflife=63, win=win), name) for win in (None, 252)]
        np.testing.assert_allclose([float(cell) for cell in rows[name][:2]], expected, rtol=1e-5)


def test_lam_near_1_has_enough_digits(capsys):
    assert run_memory(capsys, "--alpha", "1.23456e-7")["lam"][0] == "0.999999876544"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "exactly one of --lam"),
        ("--lam 0.9 --span 19", "exactly one of --lam"),
        ("--lam high", "--lam 'high'"),
        ("--lam 1.5", "between 0 and 1"),
        ("--halflife -3", "above 0"),
        ("--trend-memory nan", "above 2"),
        ("--lam 0.9 --win 1", "--win 1"),
        ("--lam 0.9 --win 2.5", "--win '2.5'"),
    ],
)
def test_invalid_value_gives_a_one_line_error(capsys, arguments, message):
    assert main(["memory", *arguments.split()]) == 2
    out, err = capsys.readouterr()
    assert (out, err.count("\n"), message in err) == ("", 1, True)


def test_command_needs_no_optional_dependency():
    script = (
        "import sys; sys.modules.update(duckdb=None, matplotlib=None);"
        "from gpureg.cli import main; sys.exit(main(['memory', '--lam', '0.9']))"
    )
    assert b"34.5349" in subprocess.check_output([sys.executable, "-c", script])
