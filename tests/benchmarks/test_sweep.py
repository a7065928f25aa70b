"""The sweep checks each interface's result, and reports a sample of its cells."""

import re
from dataclasses import replace

import pytest

from benchmarks.implementations import command, public_api, tables
from benchmarks.measure import select_correct_variants, suppress_warnings
from benchmarks.sweep import __main__ as sweep
from benchmarks.sweep import arrays, cells, interfaces

VALUES = cells.Shape(3, 200).make_values(scale=1)


def run_sweep(directory, *arguments):
    sweep.main(["--out", str(directory), "--scale=0.02", *arguments])
    return (directory / "sweep.md").read_text(encoding="utf-8")


def test_each_column_samples_its_applicable_rows(tmp_path, monkeypatch):
    cases = {name: case._replace(peers=()) for name, case in arrays.CASES.items()}
    monkeypatch.setattr(public_api, "CPU", public_api.ARRAY)
    monkeypatch.setattr(cells, "CHECKED_LENGTH", 30)
    monkeypatch.setattr(arrays, "CASES", cases)
    shapes = ["--table=Arrays", "--shape=2,048 × 2,048, time-major", "--shape=50% gaps"]
    page = run_sweep(tmp_path, *shapes, "--all-cells")
    assert re.search(r"\| slope 30min \| \([\d.]+\) \| \([\d.]+\) \|", page)
    assert "slope 1,000" not in page
    page = run_sweep(tmp_path, *shapes, "--row=^slope (2|10)$")
    assert "| Sampled rows | 1 in 3 |\n| slope 2 | (" in page
    assert "| slope 10 |" not in page


def test_containers_and_cross_sections_have_rows(tmp_path):
    shapes = ["--table=Containers", "--table=Cross-sections", "--shape=37 × 1,009"]
    page = run_sweep(tmp_path, *shapes, "--shape=1 × 100 × 3", "--row=: (mean 10|ols)$")
    for name in "pandas", "polars", "xarray", "polars expression", "long pandas":
        assert re.search(rf"\| {name}: mean 10 \| [\d.*]+ \([\d.]+\) \|", page)
    assert "| long polars: ols |" in page


@pytest.mark.parametrize("peer", [tables.PANDAS, tables.POLARS, tables.POLARS_OVER])
@pytest.mark.parametrize("case_name", interfaces.CASES)
def test_each_table_library_has_a_correct_result(peer, case_name):
    problem = interfaces.CASES[case_name].make_problem(VALUES, -1)
    with suppress_warnings():
        _, entry = select_correct_variants(peer, problem)
    assert entry["error"] < 1e-3


def test_the_command_and_its_peer_have_correct_results():
    problem = interfaces.CASES["mean 10"].make_problem(VALUES, -1)
    for implementation in command.GPUREG, command.POLARS:
        assert select_correct_variants(implementation, problem)[1]["error"] < 1e-9


def test_a_wrong_result_stops_the_sweep():
    def make_variants(problem):
        return public_api.ARRAY.make_variants(replace(problem, y=problem.y * 1.001))

    wrong = replace(public_api.ARRAY, make_variants=make_variants)
    with pytest.raises(AssertionError, match=r"has an error of .* in slope"):
        cells.measure_case(interfaces.CASES["slope 10"], wrong, VALUES, -1)
