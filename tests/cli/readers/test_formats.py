"""One table in many formats gives one ranking, or an error that names the cause."""

import gzip
import io
import itertools
import re
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

from gpureg.cli import main
from gpureg.cli.readers.prices import read_prices
from tests.support.command_output import parse_ranking

WIDE_CSV = "date,UP,007,DOWN\n2024-01-15,10,5,30\n2024-01-16,11,,28\n2024-01-17,12,7,26\n"
LONG_CSV = "date,ticker,close\n" + "".join(
    f"2024-01-{day},{ticker},{price}\n"
    for day, ticker, price in [
        *[(17, "UP", 12), (15, "UP", 10), (16, "UP", 11), (15, "007", 5), (17, "007", 7)],
        *[(15, "DOWN", 30), (16, "DOWN", 28), (17, "DOWN", 26)],
    ]
)
RANKING = [("007", "+14.286%"), ("UP", "+8.333%"), ("DOWN", "-7.692%")]
ONE_STOCK = "Date,Open,Close,Volume\n2024-01-15,1,10,5\n2024-01-16,1,11,5\n2024-01-17,1,12,9\n"
YFINANCE = """Price,Close,Close,Close,Volume
Ticker,UP,007,DOWN,UP
Date,,,,
2024-01-15,10,5,30,900
2024-01-16,11,,28,800
2024-01-17,12,7,26,700
"""


def format_dates(template):
    return re.sub(r"2024-01-..", lambda day: pd.Timestamp(day[0]).strftime(template), WIDE_CSV)


def format_prices(template, separator=";"):
    """Return `WIDE_CSV` with each price substituted into the regex replacement `template`."""
    return re.sub(r"(?<=;)(\d\d?)\b", template, WIDE_CSV.replace(",", ";")).replace(";", separator)


@pytest.fixture
def rank_file(run_gpureg):
    """Return a function that writes `content`, unless it is None, and runs `gpureg slope` on it."""

    def run_command(content, *options, name="prices.csv", status=0):
        if isinstance(content, pl.DataFrame):
            content.write_parquet(name)
        elif content is not None:
            Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
        return run_gpureg(["slope", name, "--win", "3", "--min-periods", "2", *options], status)

    return run_command


@pytest.mark.parametrize(
    "content",
    [
        WIDE_CSV,
        LONG_CSV,
        YFINANCE,
        YFINANCE.replace("Date,,,,\n", ""),
        YFINANCE.replace("Price", "").replace("Ticker", ""),
        ",Closing prices\n" + WIDE_CSV.replace("date", ""),
        "\ufeff" + WIDE_CSV.replace("\n", "\r\n").replace(",", ";"),
        LONG_CSV.replace(",", "\t").replace("\n", "\r", 2),
        LONG_CSV.replace(",", ", ").replace("\n", "\n\n  \n,,\n"),
        WIDE_CSV.replace(",,", ",NA,").replace("2024-01-", "202401"),
        WIDE_CSV.replace(",,", ",NaN,").replace("date", "") + "\nCopyright 2024\n",
        '"Prices,\ndaily"\nSource: a, b, c, d, e\nDate,2024-02-01\n\n' + WIDE_CSV,
        WIDE_CSV.replace("\n", "\n,USD,USD,USD\n", 1),
        WIDE_CSV + "2024-01-18,,,\n",
        LONG_CSV + LONG_CSV,
        *map(
            format_dates,
            ["%d/%m/%Y", "%m/%d/%y %I:%M %p", "%d-%b-%y", '"%B %d, %Y"', "%Y年%m月%d日"],
        ),
        format_dates("%Y-%m-%dT00:00:00-05:00"),
        re.sub(r"2024-01-(..)", lambda day: str(45291 + int(day[1])), WIDE_CSV),
        re.sub(r"2024-01-(..)", lambda day: str(1703980800 + 86400 * int(day[1])), WIDE_CSV),
        "Kurse, in EUR\n" + format_prices(r"\1.000,00 €"),
        format_prices(r'"$\1,000.00"', ","),
        format_prices("\\1\N{NO-BREAK SPACE}000"),
        LONG_CSV.replace("date,ticker,close", "Trade Date,SYMBOL,Adj Close"),
        LONG_CSV.replace("date,ticker,close", "日期,股票代码,收盘"),
        pd.read_csv(io.StringIO(WIDE_CSV)).to_csv(),
        pl.read_csv(WIDE_CSV.encode(), try_parse_dates=True),
        pl.read_csv(LONG_CSV.encode(), infer_schema=False),
        pl.read_csv(WIDE_CSV.encode()).rename(lambda name: str((name, "Close" * (name != "date")))),
        pl.read_csv(WIDE_CSV.encode())
        .rename(lambda name: str(("Close", name)) if name != "date" else name)
        .with_columns(pl.lit(9).alias("('Volume', 'UP')")),
        pl.read_csv(WIDE_CSV.encode(), try_parse_dates=True).select(
            "UP", "007", "DOWN", __index_level_0__="date"
        ),
    ],
    ids=itertools.count(),
)
def test_every_format_of_one_table_gives_the_same_ranking(rank_file, content):
    output = rank_file(content)
    assert parse_ranking(output) == RANKING
    assert "trend on 2024-01-17 (" in output


@pytest.mark.parametrize(
    ("content", "message", "options"),
    [
        (format_dates("%d/%m/%y"), "day, month or year", "--date-format %d/%m/%y"),
        (WIDE_CSV.replace("2024-01-1", "2024_01_0"), "is not a date", "--date-format %Y_%m_%d"),
        (
            re.sub(r"2024-01-1(.)", r"0\1/01/2024", WIDE_CSV),
            "or the month",
            "--date-format %d/%m/%Y",
        ),
        (WIDE_CSV.encode("utf-16"), "not in UTF-8", "--encoding utf-16"),
        (LONG_CSV.replace("date", "日期").encode("gbk"), "not in UTF-8", "--encoding gbk"),
        (
            LONG_CSV + "2024-01-17,UP,13\n",
            "'UP' has more than one price on 2024-01-17",
            "--repeats first",
        ),
        (
            LONG_CSV.replace("close\n", "close\n2024-01-15,UP,1\n"),
            "more than one",
            "--repeats last",
        ),
        (format_prices(r"\1,000"), "decimal or a thousands", "--decimal ,"),
        (WIDE_CSV.replace(",,", ",halt,"), "'halt' for '007' on '2024-01-16'", "--missing Halt"),
        (WIDE_CSV.replace(",,", ",-99.99,"), "may be a code", "--missing -99.99"),
        (
            WIDE_CSV + "date,DOWN,007,UP\n2024-01-18,1,2,3\n",
            "'date' is not a date",
            "--first-table",
        ),
        (WIDE_CSV + 'Total,"1,033.5",,\n', "'Total' is not a date", "--first-table"),
        (WIDE_CSV + "Total,33,12,84\n", "'Total' is not a date", "--first-table"),
        (WIDE_CSV + "\nAnnual\n,UP\n2024,1\n", "data row 5 (',UP')", "--first-table"),
        (
            LONG_CSV.replace("ticker,close", "it's,px"),
            "'UP' for \"it's\"",
            "--price px --ticker it's",
        ),
        (LONG_CSV.replace("close", "px"), "to hold prices", "--price px"),
        (WIDE_CSV.replace("\n", ",note\n"), "'note' for 'note'", "--ignore note"),
        (WIDE_CSV.replace("date", "when"), "names a date column", "--date when"),
    ],
    ids=itertools.count(),
)
def test_ambiguous_file_needs_the_option_that_the_error_names(rank_file, content, message, options):
    output = rank_file(content, status=2)
    assert message in output
    assert options.split()[0] in output
    assert parse_ranking(rank_file(content, *options.split())) == RANKING


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (WIDE_CSV.replace("2024-01-15", "oops"), "'oops' is not a date"),
        (WIDE_CSV.replace("2024-01-16", "2024-02-30"), "'2024-02-30' is not a date"),
        (
            format_prices(r"\1,5").replace("12,5", "12.5"),
            "'12.5' for 'UP' on '2024-01-17' is not a number",
        ),
        (LONG_CSV.replace(",UP,", ",,"), "has no ticker"),
        ("date,A,B\n2024-01-15,1,HK$5\n2024-01-16,1,HK$6\n", "'HK$5' for 'B'"),
        ("date,A\n", "there are no prices"),
        ("", "there are no prices"),
        (WIDE_CSV.replace("007", "PRICE"), "'PRICE' could be one stock"),
        (WIDE_CSV.replace("007", "UP"), "'UP' occurs twice"),
        (WIDE_CSV.replace("UP,007,DOWN", "open,last,volume"), "name it with --price"),
        (WIDE_CSV.replace(",28", ",1,028"), "more fields than the header"),
        (ONE_STOCK.replace(",5\n", ',"5\n', 1), "quote that is not closed"),
        (WIDE_CSV.partition("\n")[2], "there is no header"),
        (pl.DataFrame({"date": ["2024-01-15"], "A": [True]}), "'true' for 'A'"),
        (b"PAR1 and no more", "prices.csv: "),
        (None, "No such file"),
    ],
    ids=itertools.count(),
)
def test_invalid_file_error_names_the_cause(rank_file, content, message):
    assert message in rank_file(content, status=2)


def test_date_format_may_have_a_zone(rank_file):
    template = "%d/%m/%y %H:%M%z"
    assert (
        parse_ranking(rank_file(format_dates("%d/%m/%y 23:00-0500"), "--date-format", template))
        == RANKING
    )


def test_selected_columns_are_printed(rank_file):
    assert "(date=date, ticker=ticker, price=close)" in rank_file(LONG_CSV)
    assert "(date=date, one column per stock)" in rank_file(WIDE_CSV)
    assert "--price 'X' is not a column" in rank_file(WIDE_CSV, "--price", "X", status=2)


@pytest.mark.parametrize("name", ["stocks", "stocks/*", "**/[0DU]*.*"])
def test_directory_or_pattern_of_single_stock_files_is_one_table(rank_file, name):
    Path("stocks").mkdir()
    Path("stocks/UP.CSV").write_text(ONE_STOCK)
    Path("stocks/007.csv.gz").write_bytes(
        gzip.compress(b"Datum;Schluss\n17.1.2024;7,0\n15.1.2024;5")
    )
    pl.read_csv(WIDE_CSV.encode()).select("date", close="DOWN").write_parquet("stocks/DOWN.parquet")
    Path("stocks/DELISTED.csv").write_text("Date,Close\n")
    output = rank_file(None, name=name)
    assert parse_ranking(output) == RANKING
    assert "no prices in stocks/DELISTED.csv" in output


def test_file_name_with_wildcards_or_quotes_is_literal(rank_file):
    Path("it's1.csv").write_text(WIDE_CSV.replace("12", "99"))
    assert parse_ranking(rank_file(WIDE_CSV, name="it's[1].csv")) == RANKING


def test_values_property_is_a_stocks_by_dates_array():
    Path("long.csv").write_text(LONG_CSV)
    expected = [[5, np.nan, 7], [30, 28, 26], [10, 11, 12]]
    np.testing.assert_array_equal(read_prices(Path("long.csv")).values, expected)


def test_float32_column_does_not_round_the_others(rank_file):
    table = pl.read_csv(WIDE_CSV.encode()).cast({"DOWN": pl.Float32})
    output = rank_file(table.with_columns(C1=pl.col("UP") + 10**9))
    assert re.search(r"C1 +1e\+09 +\+1 ", output)


def test_stock_without_a_latest_price_is_not_ranked(rank_file):
    output = rank_file(LONG_CSV.replace("2024-01-17,DOWN,26\n", ""))
    assert parse_ranking(output) == RANKING[:2]
    assert "1 not ranked" in output


def test_ticker_is_escaped_and_never_parsed(rank_file):
    output = rank_file(LONG_CSV.replace("UP", "\x1b[2J');--").replace("DOWN", "NA"))
    assert [name for name, _ in parse_ranking(output)] == ["007", "\\x1b[2J');--", "NA"]


@pytest.mark.parametrize(
    ("name", "ticker", "rows", "date", "prices"),
    [  # The last date and the last two prices, as the files have them.
        ("akshare_000001_negative_qfq", "000001", 300, "1992-05-21", (-2.12, -2.12)),
        ("akshare_000002_recent", "000002", 300, "2025-08-04", (6.39, 6.41)),
        ("akshare_000002_reencoded_gbk", "000002", 300, "2025-08-04", (6.39, 6.41)),
        ("ariva_de_wkn840400_semicolon", None, 40, "2020-01-10", (220.70, 220.25)),
        ("investing_com_SP500_monthly", None, 300, "2023-04-01", (4109.31, 4137.64)),
        ("ken_french_10_industry_monthly", "Hlth", 300, "1951-06-01", (1.57, 0.83)),
        ("nasdaq_com_AAPL", None, 40, "2022-09-23", (152.74, 150.43)),
        ("tushare_000001.SZ", "000001.SZ", 30, "2023-04-28", (12.26, 12.55)),
        ("yahoo_SPY", None, 300, "2011-03-11", (111.175888, 111.945908)),
        ("yahoo_legacy_newest_first_GS", None, 300, "2012-09-12", (116.69, 118.24)),
        ("yfinance_multirow_GSPC", "^Gspc", 30, "2016-02-16", (1864.780029, 1895.579956)),
    ],
)
def test_vendor_downloads(data_directory, tmp_path, name, ticker, rows, date, prices):
    options = ["--win", "2", "--stats", "intercept,fitted", "--engine", "array"]
    options += ["--encoding", "gbk"] * name.endswith("gbk")
    options += ["--date-format", "%m/%d/%Y"] * name.startswith("investing")
    output_path = tmp_path / "out.csv"
    assert (
        main(
            [
                "regress",
                f"{data_directory}/downloads/{name}.csv",
                *options,
                "--out",
                str(output_path),
            ]
        )
        == 0
    )
    table = pl.read_csv(output_path, schema_overrides={"ticker": pl.String}).filter(
        ticker=ticker or name
    )
    assert (len(table), table["date"][-1], table["date"].is_sorted()) == (rows, date, True)
    np.testing.assert_allclose(table.row(-1)[2:], prices)
