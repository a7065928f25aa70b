"""Every public function, class, method and property has a numpydoc docstring."""

import inspect
import re
from functools import cached_property

import pytest

import gpureg

SECTION_HEADER = re.compile(r"^(\w[\w ]*)\n-{3,}\n", re.MULTILINE)
# gpureg returns these classes, and their constructors are not public.
RESULT_CLASSES = (gpureg.OLS, gpureg.Regression)


def collect_public_objects():
    """Return the public functions and classes, and the methods and properties of those, by name."""
    objects = {name: getattr(gpureg, name) for name in (*gpureg.__all__, "sum") if name != "plot"}
    objects |= {f"plot.{name}": getattr(gpureg.plot, name) for name in gpureg.plot.__all__}
    for class_name, cls in list(objects.items()):
        for name, member in inspect.getmembers(cls) if inspect.isclass(cls) else ():
            is_property = isinstance(member, property | cached_property)
            is_method = inspect.isfunction(member) or inspect.ismethod(member)
            if not name.startswith("_") and (is_property or is_method):
                objects[f"{class_name}.{name}"] = member
    return objects


def parse_sections(docstring):
    """Return the body of each numpydoc section by its title, with the summary under ""."""
    summary, *parts = SECTION_HEADER.split(docstring)
    return {"": summary, **dict(zip(parts[::2], parts[1::2], strict=True))}


def parse_parameter_names(section):
    """Return the names in a Parameters section. An entry without a description does not count."""
    entries = re.findall(r"^(\S[^:\n]*?)(?: :.*)?\n +\S", section, re.MULTILINE)
    return [name.strip("\\* ") for entry in entries for name in entry.split(",")]


def list_parameter_names(public_object):
    """Return the names of the arguments that a user passes to `public_object`."""
    is_exception = inspect.isclass(public_object) and issubclass(public_object, Exception)
    if not callable(public_object) or is_exception or public_object in RESULT_CLASSES:
        return []
    return [name for name in inspect.signature(public_object).parameters if name != "self"]


PUBLIC_OBJECTS = collect_public_objects()


@pytest.mark.parametrize("name", PUBLIC_OBJECTS)
def test_docstring_documents_exactly_the_parameters(name):
    public_object = PUBLIC_OBJECTS[name]
    sections = parse_sections(inspect.cleandoc(public_object.__doc__ or ""))
    assert sections[""].strip(), "the summary is missing"
    documented = parse_parameter_names(sections.get("Parameters", ""))
    assert sorted(documented) == sorted(list_parameter_names(public_object))
    if inspect.isfunction(public_object) or inspect.ismethod(public_object):
        return_annotation = inspect.signature(public_object).return_annotation
        assert "Returns" in sections or return_annotation in (None, "None")


def test_the_parser_finds_only_described_parameters():
    docstring = """Summary.

    Parameters
    ----------
    y : array
        First paragraph.

        Second paragraph: with a colon.
    win, axis
        Two names.
    undescribed : int
    **options
        Variadic.

    Notes
    -----
    other_section
        Text.
    """
    sections = parse_sections(inspect.cleandoc(docstring))
    assert list(sections) == ["", "Parameters", "Notes"]
    assert parse_parameter_names(sections["Parameters"]) == ["y", "win", "axis", "options"]
