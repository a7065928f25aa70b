"""Fixtures for the tests of the `gpureg` command."""

import shlex

import pytest

from gpureg.cli import main


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run_gpureg(capsys):
    """Return a function that runs a command, checks its exit status and returns its output.

    The command is a list, or a string that is split as by a shell. It uses the array engine,
    which compiles nothing.
    """

    def run_command(command, status=0):
        arguments = shlex.split(command) if isinstance(command, str) else command
        actual_status = main([*arguments, "--engine", "array"])
        output = "".join(capsys.readouterr())
        assert actual_status == status, output
        return output

    return run_command
