"""`--out` and `--plot`."""

import os
from pathlib import Path

import pandas as pd
import pytest

pytest.importorskip("duckdb")

PRICES = "date,007,=1+1\n2024-01-15,5,30\n2024-01-16,6,27\n2024-01-17,8,26\n2024-01-18,,20\n"


@pytest.fixture
def run_on_input(run_gpureg):
    """Return a function that runs a command on `PRICES`, which is written to in.csv."""
    Path("in.csv").write_text(PRICES)

    def run_command(command, status=0):
        name, *options = command.split()
        return run_gpureg([name, "in.csv", *["--win", "2"] * (name != "ols"), *options], status)

    return run_command


def test_csv_has_every_date_the_raw_slope_and_no_formula(run_on_input):
    run_on_input("slope --out out.csv")
    assert Path("out.csv").read_text().splitlines() == [
        'date,"ticker",slope',
        '2024-01-15,"007",',
        '2024-01-16,"007",1.0',
        '2024-01-17,"007",2.0',
        '2024-01-15,"\'=1+1",',
        '2024-01-16,"\'=1+1",-3.0',
        '2024-01-17,"\'=1+1",-1.0',
        '2024-01-18,"\'=1+1",-6.0',
    ]


def test_parquet_keeps_tickers_and_times_of_day(run_on_input):
    Path("in.csv").write_text(PRICES.replace("-18", "-18 09:30:00"))
    run_on_input("regress --stats nobs,slope --out it's.PARQUET")
    table = pd.read_parquet("it's.PARQUET")
    assert list(table) == ["date", "ticker", "nobs", "slope"]
    assert list(table.iloc[-1]) == [pd.Timestamp("2024-01-18 09:30"), "=1+1", 2, -6]


@pytest.mark.parametrize(
    ("options", "link"),
    [
        ("--out ./in.csv", None),
        ("--out link.csv", Path.symlink_to),
        ("--out link.csv", Path.hardlink_to),
        ("--plot link.png", Path.symlink_to),
        ("--x other.csv:007 --out other.csv", None),
    ],
)
def test_no_input_is_overwritten(run_on_input, options, link):
    Path("other.csv").write_text(PRICES)
    if link:
        link(Path(options.split()[-1]), "in.csv")
    assert "would overwrite the input" in run_on_input(f"slope {options}", status=2)
    assert Path("in.csv").read_text() == Path("other.csv").read_text() == PRICES


@pytest.mark.parametrize(
    ("options", "message"),
    [("--out a.xlsx", "use .csv"), ("--plot a", "use .png"), ("--out no/a.csv", "does not exist")],
)
def test_invalid_output_path_is_rejected(run_on_input, options, message):
    assert message in run_on_input(f"slope {options}", status=2)


@pytest.mark.parametrize(("error", "status"), [(OSError("disk full"), 2), (KeyboardInterrupt, 130)])
def test_failed_write_leaves_the_existing_file_unchanged(run_on_input, monkeypatch, error, status):
    def raise_error(descriptor):
        raise error

    Path("out.csv").write_text("existing")
    monkeypatch.setattr(os, "fsync", raise_error)
    run_on_input("slope --out out.csv", status)
    assert Path("out.csv").read_text() == "existing"
    assert sorted(path.name for path in Path().iterdir()) == ["in.csv", "out.csv"]


def test_existing_file_keeps_its_link_and_its_permissions(run_on_input):
    Path("existing.csv").touch(0o600)
    Path("out.csv").symlink_to("existing.csv")
    run_on_input("slope --out out.csv")
    assert Path("existing.csv").read_text().startswith("date,")
    assert Path("existing.csv").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("command", "expected_text"),
    [("slope", "slope per step"), ("regress --stats forecast", "forecast"), ("ols", "R²")],
)
def test_each_command_writes_a_plot(run_on_input, command, expected_text):
    Path("in.csv").write_text(PRICES.replace("007", "$x^$"))
    run_on_input(f"{command} --only $x^$ --plot out.svg")
    svg = Path("out.svg").read_text("utf-8")
    assert expected_text in svg
    assert "$x^$" in svg
