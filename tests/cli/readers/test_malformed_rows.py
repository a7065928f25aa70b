"""Rows that do not match the header."""

import re
from pathlib import Path

import pytest

from tests.support.command_layouts import (
    CLOSES,
    SINGLE_SLOPE,
    SLOPES,
    assert_slopes,
)


def test_header_with_another_delimiter_is_rejected(run_slope):
    rows = "".join(f"{day:%Y/%m/%d},1,{close}\n" for day, close in CLOSES["XY"].items())
    Path("input.txt").write_text(f"1 日线\n 日期\t 开盘\t 收盘\n{rows}来源\n", "gbk")
    assert "one delimiter" in run_slope("input.txt --encoding gbk", status=2)
    run_slope("input.txt --encoding gbk --columns date,open,close")
    assert_slopes(SINGLE_SLOPE)


@pytest.mark.parametrize(
    ("content", "row"),
    [
        ("date,close,volume\n2025-03-03,71.5,9\n2025-03-04,7", 2),
        ("date,close,volume\n2025-03-03,71.5,9\n2025-0", 2),
        ("date,A,B\n2025-03-03,500\n2025-03-04,5,501\n", 1),
    ],
)
def test_short_row_is_not_padded(run_slope, content, row):
    Path("input.csv").write_text(content)
    assert re.search(rf"data row {row} .* fewer fields", run_slope("input.csv", status=2))


def test_first_table_counts_the_rows_below_it(run_slope):
    Path("input.csv").write_text(
        f"{CLOSES.to_csv()}\nAnnual returns\n,A,B,C\n2024,1,2,3\n2025,1,2,3\n"
    )
    assert "--first-table" in run_slope("input.csv", status=2)
    assert "2 rows below the first table" in run_slope("input.csv --first-table")
    assert_slopes(SLOPES)
    Path("input.csv").write_text(CLOSES.to_csv().replace("2025-03-05", "n/a"))
    assert "--first-table" not in run_slope("input.csv", status=2)  # It would drop the later dates.
