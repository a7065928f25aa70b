"""Directories, partitions, compressed files and workbooks."""

import gzip
import sys
from pathlib import Path

import pytest

from tests.support.command_layouts import (
    CLOSE,
    CLOSES,
    DAYS,
    LONG,
    SLOPES,
    assert_slopes,
    write_csv,
)


@pytest.mark.parametrize("keys", [["date"], ["ticker"], ["year", "ticker"]], ids=str)
@pytest.mark.parametrize("pattern", ["", "/**/*.parquet"])
def test_partitioned_parquet_is_one_table(run_slope, keys, pattern):
    LONG.assign(date=LONG["date"].dt.date, year=2025).to_parquet("lake", partition_cols=keys)
    run_slope(f"lake{pattern}")
    assert_slopes(SLOPES)


@pytest.mark.parametrize(
    ("template", "message"),
    [("lake/ticker={}/a.csv", "ticker column"), ("lake/{}/a.csv", "rename")],
)
def test_files_with_the_same_name_are_not_treated_as_repeats(run_slope, template, message):
    for ticker in CLOSES:
        write_csv({"date": DAYS, "close": CLOSES[ticker].to_numpy()}, template.format(ticker))
    error = run_slope("lake", status=2)
    assert message in error
    assert "--repeats" not in error


def test_directory_is_read_recursively_and_skipped_entries_are_named(run_slope):
    write_csv({"date": DAYS, "close": CLOSE}, "data/XY.csv")
    columns = {"<TICKER>": "007", "<PER>": "D", "<DATE>": DAYS.strftime("%Y%m%d")}
    write_csv(columns | {"<TIME>": "000000", "<CLOSE>": CLOSES["007"].to_numpy()}, "data/us/a.txt")
    others = [Path("data", name) for name in ("a.json", "us/b.zip", ".backup.csv", "README.txt")]
    for path in others:
        path.write_text("no prices")
    output = run_slope("data")
    assert_slopes(SLOPES)
    assert all(str(path) in output for path in others)


def test_gzip_and_feather(run_slope):
    Path("LONG.CSV.GZ").write_bytes(gzip.compress(LONG.to_csv().encode()))
    LONG.assign(date=LONG["date"].dt.tz_localize("Asia/Seoul")).to_feather("long.feather")
    for name in "LONG.CSV.GZ", "long.feather":
        run_slope(name)
        assert_slopes(SLOPES)


def write_workbook(**sheets):
    pytest.importorskip("python_calamine")
    with pytest.importorskip("xlsxwriter").Workbook(
        "book.xlsx", {"default_date_format": "dd/mm/yy"}
    ) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for index, row in enumerate(rows):
                sheet.write_row(index, 0, row)


@pytest.mark.parametrize("options", ["", "--decimal ,"])
def test_workbook_keeps_its_dates_and_numbers(run_slope, options):
    write_workbook(
        prices=[["A title"], list(LONG), *LONG.replace("XY", 600).to_numpy()], notes=[["Closes"]]
    )
    assert "the sheet 'notes'" in run_slope(f"book.xlsx {options}")
    assert_slopes({"007": SLOPES["007"], "600": SLOPES["XY"]})


def test_workbook_with_several_sheets_needs_the_sheet_option(run_slope):
    write_workbook(first=[list(LONG), *LONG[:6].to_numpy()], second=[list(LONG), *LONG.to_numpy()])
    assert "'first', 'second' with --sheet" in run_slope("book.xlsx", status=2)
    run_slope("book.xlsx --sheet second")
    assert_slopes(SLOPES)


def test_archive_is_not_a_workbook(run_slope):
    pytest.importorskip("python_calamine")
    Path("book.xlsx").write_bytes(b"PK\3\4")
    assert "not a readable workbook" in run_slope("book.xlsx", status=2)


def test_missing_workbook_reader_names_the_extra(run_slope, monkeypatch):
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    Path("book.xlsx").write_bytes(b"PK\3\4")
    assert "gpureg[cli]" in run_slope("book.xlsx", status=2)
