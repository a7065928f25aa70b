"""A signal or a failed allocation ends the command with one line, and leaves no file."""

import os
import subprocess
import sys
from pathlib import Path

import duckdb
import pytest

from gpureg.cli import main, sql

pytestmark = pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")

# Raises the signal `name` at the first audit event `event_name` whose first argument has `text`.
SCRIPT = """
import runpy, signal, sys
name, event_name, text, *sys.argv[1:] = sys.argv[1:]
signal.signal(signal.SIGINT, signal.default_int_handler)
pending = [signal.Signals[name]]

def raise_on_event(event, arguments):
    if pending and event == event_name and text in str(arguments[0]):
        signal.raise_signal(pending.pop())

sys.addaudithook(raise_on_event)
runpy.run_module("gpureg", run_name="__main__")
"""
ARGUMENTS = ["slope", "in.csv", "--win", "2", "--engine", "array", "--out", "out.csv"]


@pytest.fixture(autouse=True)
def unchanged_directory(tmp_path, monkeypatch, working_directory):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]), os.pathsep)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    Path("in.csv").write_text("date,A\n2025-03-03,1\n2025-03-04,2\n")
    Path("out.csv").write_text("existing")
    yield
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.csv", "out.csv"]
    assert Path("out.csv").read_text() == "existing"


@pytest.mark.parametrize(
    ("name", "event", "text", "status"),
    [
        ("SIGINT", "import", "numpy", 130),
        ("SIGTERM", "open", "copy.csv", 143),
        ("SIGTERM", "os.rename", ".gpureg-", 143),
    ],
    ids=["importing", "reading", "writing"],
)
def test_signal_ends_with_one_line(name, event, text, status):
    if event == "import" and sys.version_info < (3, 15):
        pytest.skip("without lazy imports, NumPy is imported before the command starts")
    command = [sys.executable, "-c", SCRIPT, name, event, text, *ARGUMENTS, "--encoding", "cp1252"]
    process = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (process.returncode, process.stderr) == (status, f"gpureg: stopped by {name}\n")


def assert_out_of_memory(capsys):
    assert main(ARGUMENTS) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("gpureg: out of memory")


def test_failed_allocation_while_writing(monkeypatch, capsys):
    monkeypatch.setattr(os, "fsync", lambda descriptor: bytearray(2**62))
    assert_out_of_memory(capsys)


def test_failed_allocation_in_duckdb(monkeypatch, capsys):
    config = {"memory_limit": "1KB", "temp_directory": ""}
    monkeypatch.setattr(sql, "open_connection", lambda: duckdb.connect(config=config))
    assert_out_of_memory(capsys)
