"""The declared dependencies agree with the pins and the docs. `.ci/packages` installs them."""

import re
import tomllib

import pytest
from packaging.requirements import Requirement

import gpureg
from tests.support.markdown import ROOT, read_page

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
REQUIREMENTS_BY_EXTRA = {
    extra: list(map(Requirement, requirements))
    for extra, requirements in {
        "None": PROJECT["dependencies"],
        **PROJECT["optional-dependencies"],
    }.items()
}


def format_minimum_version(requirement):
    (version,) = (clause.version for clause in requirement.specifier if clause.operator == ">=")
    return f"`{requirement.name}` {version}"


def test_the_docs_give_every_minimum_version():
    rows = re.findall(r"^\| `?(\w+)`? \|.*\| (`.*) \|$", read_page("docs/install.md"), re.MULTILINE)
    assert dict(rows) == {
        extra: ", ".join(map(format_minimum_version, requirements))
        for extra, requirements in REQUIREMENTS_BY_EXTRA.items()
    }


def test_every_dependency_is_pinned_within_its_range():
    constraints = (ROOT / "constraints.txt").read_text("utf-8")
    pins = dict(re.findall(r"^(\S+)==(\S+)", constraints, re.MULTILINE))
    for requirements in REQUIREMENTS_BY_EXTRA.values():
        for requirement in requirements:
            assert pins[requirement.name] in requirement.specifier


@pytest.mark.parametrize("columns", ["y", "*"])
def test_polars_float16_expressions_give_float32(columns):
    pl = pytest.importorskip("polars")
    frame = pl.DataFrame({"y": [1, 2, 4]}, {"y": pl.Float16})
    slopes = frame.select(gpureg.slope(pl.col(columns), 2, engine="array"))["y"]
    assert (slopes.dtype, slopes.to_list()) == (pl.Float32, [None, 1, 2])
