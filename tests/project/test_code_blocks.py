"""The code blocks in the docs run, and print the output that they show."""

import ast
import doctest
import inspect
import re
import shlex
import tomllib
from operator import attrgetter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from packaging.requirements import Requirement

import gpureg
import run
from gpureg import cli
from gpureg.cli.arguments import parse_arguments
from tests.support.markdown import (
    CODE_BLOCK,
    ROOT,
    list_code_blocks,
    parametrize_pages,
    read_page,
)

# Options for a Dask cluster of threads that listens only on the loopback interface.
THREAD_CLUSTER_OPTIONS = {
    "processes": False,
    "memory_limit": None,  # Each worker would count the whole process against it, and pause.
    "protocol": "tcp://",
    "host": "127.0.0.1",
    "dashboard_address": None,
    "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
}


@parametrize_pages()
def test_every_block_has_a_supported_language(page):
    text = read_page(page)
    languages = [language for language, _ in CODE_BLOCK.findall(text)]
    assert 2 * len(languages) == text.count("```")
    assert set(languages) <= {"pycon", "python", "sh", "console", "text"}


def assert_calls_match_signatures(code):
    """Check the arguments of each call of gpureg in `code`, without running it."""
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Call) and (name := ast.unparse(node.func)).startswith("gpureg."):
            function = attrgetter(name.removeprefix("gpureg."))(gpureg)
            keywords = {keyword.arg: keyword.value for keyword in node.keywords}
            inspect.signature(function).bind(*node.args, **keywords)


def requires_gpu(code):
    return bool(re.search(r"\b(cupy|cp)\b|\"cuda\"", re.sub("#.*", "", code)))


def use_thread_cluster(monkeypatch):
    client_class = pytest.importorskip("distributed").Client
    original_init = client_class.__init__

    def init_with_threads(self, **options):
        original_init(self, **options | THREAD_CLUSTER_OPTIONS)

    monkeypatch.setattr(client_class, "__init__", init_with_threads)
    monkeypatch.setenv("GPUREG_NUM_THREADS", "1")  # Otherwise a worker sets it permanently.


@parametrize_pages("pycon", "python")
def test_python_blocks(page, tmp_path, monkeypatch):
    """The blocks of a page run in order, in one namespace."""
    if page.name == "migrating.md":
        pytest.skip("test_migrating.py runs this page's blocks, together with its tables")
    monkeypatch.chdir(tmp_path)
    if page.name == "dask.md":
        use_thread_cluster(monkeypatch)
    namespace, runner = {}, doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE)
    for code in list_code_blocks(read_page(page), "pycon", "python"):
        session = doctest.DocTestParser().get_doctest(code, {}, page.name, str(page), 0)
        source = "".join(example.source for example in session.examples) or code
        if requires_gpu(source):
            assert_calls_match_signatures(source)
            continue
        for package in "torch", "jax", "polars":
            if re.search(rf"import .*\b{package}\b", source):
                pytest.importorskip(package)
        if session.examples:
            session.globs = namespace
            assert not runner.run(session, clear_globs=False).failed
        else:
            exec(code, namespace)


@pytest.fixture
def _input_files(tmp_path, monkeypatch):
    """Change to a directory with the input files that the docs' commands name."""
    monkeypatch.chdir(tmp_path)
    days = pd.bdate_range("2023-01-02", periods=300, name="date")
    returns = np.random.default_rng(0).normal(0.002, 0.01, (300, 6))
    prices = pd.DataFrame(100 * np.exp(returns[:, :3].cumsum(axis=0)), days, ["KO", "PEP", "SPY"])
    prices[["KO", "PEP"]].to_parquet("prices.parquet")
    prices.pop("SPY").rename("close").to_csv("spy.csv")
    factors = pd.DataFrame(100 * returns[:, 3:], days, ["Mkt-RF", "SMB", "HML"])
    factors.assign(RF=0.02).to_csv("factors.csv")
    rng = np.random.default_rng(1)
    rows = pd.DataFrame({"ticker": list("ABCDEFGHIJ") * 6, "industry": ["Banks", "Oil"] * 30})
    rows[["price", "size", "value"]] = rng.uniform(1, 2, (60, 3))
    rows.assign(date=days[:6].repeat(10)).to_csv("panel.csv", index=False)
    rows.assign(date=pd.date_range(days[0], periods=60, freq="10s")).to_csv(
        "ticks.csv", index=False
    )
    for directory in map(Path, ("downloads", "stocks")):
        directory.mkdir()
        for ticker in prices:
            prices[ticker].rename("close").to_csv(directory / f"{ticker}.csv")


def assert_requirements_are_declared(project_requirement, *other_requirements):
    """Check the extras and the packages of a `pip install` command against pyproject.toml."""
    pyproject = tomllib.loads(read_page("pyproject.toml"))
    extras = re.fullmatch(r"(?:\.|gpureg(?=.* @ ))(?:\[(.+)\])?(?: @ .+)?", project_requirement)[1]
    declared_extras = pyproject["project"]["optional-dependencies"].keys()
    assert set(re.findall(r"\w+", extras or "")) <= declared_extras
    declared_packages = {
        Requirement(entry).name
        for group in pyproject["dependency-groups"].values()
        for entry in group
        if isinstance(entry, str)
    }
    assert {Requirement(entry).name for entry in other_requirements} <= declared_packages


def check_command(words):
    """Run a command of gpureg, or check that what another command names exists.

    Return whether the command was run.
    """
    match words:
        case [assignment, *command] if "=" in assignment:
            return check_command(command)
        case ["python", "run.py", task, *arguments] if task in run.CLI_TASKS:
            return check_command(["gpureg", task, *arguments])
        case ["gpureg", "info"]:
            parse_arguments(["info"])  # Its output depends on the machine. tests/cli runs it.
        case ["gpureg", "memory", *arguments]:
            assert cli.main(["memory", *arguments]) == 0
            return True
        case ["gpureg", *arguments]:
            pytest.importorskip("duckdb")
            assert cli.main([*arguments, "--engine", "array"]) == 0  # This engine does not compile.
            return True
        case ["python", "run.py", task, *_]:
            assert f"python run.py {task} " in run.__doc__
        case ["pip", "install", *requirements]:
            assert_requirements_are_declared(*requirements)
        case ["docker", "compose", "-f", compose_file, "run", *_, service]:
            assert f"\n  {service}:\n" in read_page(compose_file)
        case ["docker", "cp", source, _]:
            assert source.partition(":")[2] in read_page("docker/Dockerfile.cpu").split()
        case [script, *_] if script.startswith(".ci/"):
            assert (ROOT / script).is_file()
        case _:
            pytest.fail(f"check_command has no case for {shlex.join(words)}")
    return False


def list_commands(page):
    """Return each shell command on `page`, with the output that is shown for it, or ""."""
    text = read_page(page)
    commands = [(line, "") for code in list_code_blocks(text, "sh") for line in code.splitlines()]
    for code in list_code_blocks(text, "console"):
        transcripts = re.split(r"^\$ ", code, flags=re.MULTILINE)[1:]
        commands += [transcript.split("\n", 1) for transcript in transcripts]
    return commands


@pytest.mark.usefixtures("_input_files")
@parametrize_pages("sh", "console")
def test_shell_blocks(page, capsys):
    """A command must print the output that is shown. If none is, it must print something."""
    commands = list_commands(page)
    assert commands
    for command, expected_output in commands:
        was_run = check_command(shlex.split(command, comments=True))
        captured = capsys.readouterr()
        if expected_output.strip():
            assert expected_output in captured.out, command
        elif was_run:
            assert (captured.out + captured.err).strip(), command
