"""The docs' links resolve, and their lists of modules, options and signatures match the code."""

import enum
import inspect
import re
from operator import attrgetter
from pathlib import Path

import pytest

import gpureg
from gpureg._inference import student
from gpureg._math.statistics import STATISTICS
from gpureg.cli.arguments import parse_arguments
from tests.support.markdown import CODE_BLOCK, PAGES, ROOT, parametrize_pages, read_page

# Each table row of the API reference, by the name that it starts with.
API_ROWS = {
    match[1]: match[0]
    for match in re.finditer(r"^\| `([\w.]+).*", read_page("docs/api.md"), re.MULTILINE)
}


def read_prose(page):
    return CODE_BLOCK.sub("", read_page(page))


def list_anchors(page):
    """Return the anchors that GitHub generates for the headings of `page`."""
    headings = re.findall(r"^#+ (.*)", read_prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def list_links(page):
    """Return the path and the anchor of each relative link on `page`."""
    return re.findall(r"\]\((?!https://)([^)#]*)#?([^)]*)\)", read_prose(page))


@parametrize_pages()
def test_links_resolve(page):
    for path, anchor in list_links(page):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in list_anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    readme = ROOT / "README.md"
    assert set(PAGES) - {ROOT / path for path, _ in list_links(readme)} == {readme}


def test_the_layout_names_every_part_of_the_package():
    page = read_page("docs/development.md")
    layout = page.partition("| Path in `gpureg/` |")[2].partition("\n\n")[0]
    first_column = "".join(re.findall(r"^\|[^|]*", layout, re.MULTILINE))
    documented = set(re.findall(r"`([\w./]+)`", first_column))
    package = Path(gpureg.__file__).parent
    actual = {path.name for path in package.iterdir() if not re.match(r"__|py\.typed", path.name)}
    assert {name.partition("/")[0] for name in documented} == actual
    assert [name for name in documented if not (package / name).exists()] == []


def test_every_command_line_option_is_documented(capsys):
    actual = set()
    for command in "slope", "regress", "ols", "memory", "info":
        with pytest.raises(SystemExit):
            parse_arguments([command, "--help"])
        actual |= set(re.findall(r"^  (--[\w-]+)", capsys.readouterr().out, re.MULTILINE))
    documented = set(re.findall(r"--\w+(?:-\w+)*", read_page("docs/command-line.md")))
    # The page describes the `--x-` counterparts of the reading options as a group.
    x_counterparts = {option.replace("--", "--x-", 1) for option in actual}
    assert actual - x_counterparts <= documented <= actual | x_counterparts


def list_public_members(cls):
    """Return the names of the public methods of `cls`, and those of its other public attributes."""
    names = {
        name
        for base in cls.__mro__
        if base.__module__.startswith("gpureg")
        for name in (*vars(base), *inspect.get_annotations(base))
        if not name.startswith("_")
    }
    methods = {name for name in names if callable(getattr(cls, name, None))}
    return methods, names - methods


def format_signature(name):
    """Return the call of `gpureg.<name>` as the reference writes it, without annotations."""
    parameters = [
        parameter.replace(
            annotation=parameter.empty,
            default=... if isinstance(parameter.default, enum.Enum) else parameter.default,
        )
        for parameter in inspect.signature(attrgetter(name)(gpureg)).parameters.values()
        if parameter.name != "self"
    ]
    return name + str(inspect.Signature(parameters)).replace("'", '"').replace("Ellipsis", "...")


def test_the_reference_has_every_public_name():
    names = {*gpureg.__all__, "sum", *(f"plot.{name}" for name in gpureg.plot.__all__)} - {"plot"}
    for name in list(names):
        if inspect.isclass(cls := attrgetter(name)(gpureg)):
            methods, _ = list_public_members(cls)
            names |= {f"{name}.{method}" for method in methods}
    assert API_ROWS.keys() == names


@pytest.mark.parametrize(
    "name", sorted(API_ROWS.keys() - {"OLS", "Regression", "EngineUnavailableError"})
)
def test_the_reference_has_the_actual_signature(name):
    assert API_ROWS[name].split("`")[1] == format_signature(name)


def test_the_reference_has_every_attribute():
    def list_documented(name):
        return set(re.findall(r"`(\w+)`", API_ROWS[name].split("|")[-2]))

    for name in "Decay", "Expanding", "OLS", "Stream", "Weights":
        _, attributes = list_public_members(getattr(gpureg, name))
        assert list_documented(name) == attributes
    fit = gpureg.ols([1, 3, 4, 8], [0, 1, 2, 3], engine="array")
    assert list_documented("OLS.predict") == set(fit.predict(1)._fields)
    assert list_documented("OLS.breusch_pagan") == set(fit.breusch_pagan()._fields)
    assert list_documented("Regression") - {"stats"} == {*STATISTICS, *student.DERIVED_STATISTICS}
