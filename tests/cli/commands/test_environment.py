"""Invalid options, missing dependencies and the progress bar."""

import io
import subprocess
import sys
import threading

import pytest

from gpureg.cli import arguments, terminal


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("slope wide.csv --win 31", "--win 31 is more than the file's 30 dates"),
        ("slope wide.csv --win 1", "--win 1 is too small"),
        ("slope wide.csv --win 5 --expanding", "omit one"),
        ("slope wide.csv --lam 2", "lam"),
        ("slope wide.csv --keep 0.6", "--keep"),
        ("regress wide.csv --method lts", "--engine 'array' cannot run --method 'lts'"),
        ("slope wide.csv --x SPY", "--x 'SPY' is not a file, ticker or column"),
        ("slope wide.csv --x MKT,mkt", "'MKT' twice"),
        ("slope wide.csv --x A,B,MKT,SMB", "no stock is left"),
        ("slope --x wide.csv:A", "none of the stocks' dates"),
        ("slope wide.csv --x-holds percent", "without --x"),
        ("slope wide.csv --only Z", "--only 'Z' is not a ticker"),
        ("slope wide.csv --start 2030-01-01", "from 2024-01-15 to 2024-02-23"),
        ("regress wide.csv --stats beta", "--stats has 'beta'"),
        ("ols wide.csv --stats fitted", "--stats has 'fitted'"),
        ("ols wide.csv --lags 2", "pass --cov 'HAC'"),
        ("ols wide.csv --weights volume", "'volume' is not a column"),
    ],
)
def test_invalid_option_error_names_the_cause(run_gpureg, command, message):
    assert message in run_gpureg(command, status=2)


@pytest.mark.parametrize(
    ("missing_module", "options", "extra"),
    [("duckdb", "", "cli"), ("matplotlib", "--plot a.png", "plot")],
)
def test_missing_extra_gives_a_one_line_error(
    run_gpureg, monkeypatch, missing_module, options, extra
):
    monkeypatch.setattr(arguments, "find_spec", lambda name: name != missing_module)
    (line,) = run_gpureg(f"regress {options}", status=2).splitlines()
    assert f"pip install 'gpureg[{extra}]'" in line


def test_command_needs_no_data_frame_library(tmp_path):
    code = (
        "import sys; sys.modules.update(pandas=None, polars=None, pyarrow=None); "
        "from gpureg.cli import main; "
        "sys.exit(main(['regress', '--engine', 'array', '--out', 'out.parquet']))"
    )
    process = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True)
    assert (process.returncode, process.stderr) == (0, b"")


def test_progress_is_shown_only_on_a_terminal(run_gpureg, monkeypatch):
    monkeypatch.setattr(terminal, "PROGRESS_DELAY_SECONDS", 0)
    assert "reading" not in run_gpureg("slope wide.csv")
    stderr = io.StringIO()
    stderr.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", stderr)
    run_gpureg("slope wide.csv --out out.csv")
    assert all(step in stderr.getvalue() for step in ("reading", "fitting", "writing"))
    assert "progress" not in [thread.name for thread in threading.enumerate()]
