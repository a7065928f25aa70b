"""Select the date, ticker and price columns of a table, by name or by declared type."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from gpureg.cli.readers.options import ReadOptions
from gpureg.cli.terminal import format_truncated

# Each role's normalized names, in order of precedence. A "period" is the date column only if there
# is no other. A "field" is part of a price bar; a "quantity" is another number about one stock.
# A "size" is that of one trade.
_ALIASES = {
    "date": "date tradedate datetime timestamp date1 datadate pricedate observationdate caldt "
    "dlycaldt mthcaldt opentime dates datum fecha 日期 交易日期",
    "period": "day week month year period time 时间",
    "time": "time zeit uhrzeit 时间",
    "ticker": "permno ticker symbol tscode code stock instrument asset security name 股票代码 代码 "
    "gvkey isin cusip sedol",
    "price": "adjclose adjustedclose closeadj close closelast closeprice closingprice pxlast "
    "price prc dlyprc mthprc prccd prccm schlusskurs schluss zuletzt 收盘 收盘价",
    "crsp_price": "prc dlyprc mthprc altprc",
    "field": "open high low last bid ask vol volume turnover hoch tief volumen 开盘 最高 成交量",
    "quantity": "split splits dividend dividends factor coefficient shares shrout lot quarter "
    "trades count transactions amount stuecke 成交额",
    "size": "size qty quantity",
}
ALIASES = {role: names.split() for role, names in _ALIASES.items()}
# No name, or one that pandas, DuckDB or `table.Table` generates, as for a data frame's index.
is_unnamed = re.compile(r"|column ?\d+|Unnamed: \d+|__index_level_\d+__").fullmatch


class Columns(NamedTuple):
    """Column indices. Without a `ticker` column, `stock_names` has a name for each of `prices`."""

    date: int
    time: int | None
    ticker: int | None
    prices: list[int]
    stock_names: list[str]
    unread: list[int]
    is_wide: bool = False

    def describe_selection(self, names: list[str]) -> str:
        """Return the selection as text, given the table's column `names`."""
        ticker = "" if self.ticker is None else f", ticker={names[self.ticker]}"
        prices = "one column per stock" if self.is_wide else f"price={names[self.prices[0]]}"
        return f"date={names[self.date]}{ticker}, {prices}"


@lru_cache(2**14)
def _normalize_name(name: str) -> str:
    return re.sub(r"^\d\. |[\W_]", "", name.lower())  # Alpha Vantage has "4. close".


def has_role(name: str, role: str) -> bool:
    """Return whether `name` is an alias of `role`."""
    return _normalize_name(name) in ALIASES[role]


def find_words(name: str, *roles: str) -> list[str]:
    """Return the words of `name` that are aliases of any of `roles`, as VOLUME in PX_VOLUME."""
    return [word for word in re.findall(r"[^\W\d_]+", name) for r in roles if has_role(word, r)]


def find_name(names: Sequence[str], name: str) -> int | None:
    """Return the index of `name` in `names`, or else of its only case-insensitive match."""
    if name in names:
        return names.index(name)
    matches = [index for index, other in enumerate(names) if other.casefold() == name.casefold()]
    return matches[0] if len(matches) == 1 else None


def require_column(names: Sequence[str], name: str, option: str) -> int:
    """Return the index of `name`, the value of the command-line `option`, or raise ValueError."""
    if (index := find_name(names, name)) is None:
        listed = format_truncated(names)
        raise ValueError(f"--{option} {name!r} is not a column; the columns are {listed}")
    return index


def _find_alias(names: Sequence[str], indices: Sequence[int], role: str) -> int | None:
    by_name = {_normalize_name(names[index]): index for index in reversed(indices)}
    return next((by_name[alias] for alias in ALIASES[role] if alias in by_name), None)


def order_levels(first: list[str], second: list[str]) -> tuple[list[str], list[str]]:
    """Return the two levels of a header in the order (fields, tickers)."""
    # yfinance calls the level of fields "Price".
    has_price = any(has_role(name, "price") for name in first if name != "Price")
    return (first, second) if has_price else (second, first)


def find_date_column(
    names: list[str], options: ReadOptions, typed_indices: Sequence[int] = ()
) -> int | None:
    """Return the index of the date column. `typed_indices` are the columns of a date type."""
    if options.date:
        return find_name(names, options.date)
    if (index := _find_alias(names, range(len(names)), "date")) is not None:
        return index
    if typed_indices:
        return typed_indices[0] if len(typed_indices) == 1 else None
    # In upper case, DAY is a ticker.
    candidates = [index for index, name in enumerate(names) if not (index and name.isupper())]
    index = _find_alias(names, candidates, "period")
    return 0 if index is None and is_unnamed(names[0]) else index


def select_columns(
    names: list[str], date: int, tickers: list[str], options: ReadOptions, default_ticker: str
) -> Columns:
    """Return the columns to read. `tickers` is the second level of the header, if it has one."""
    ignored = {date, *(require_column(names, name, "ignore") for name in options.ignore)}
    filtered = {require_column(names, name, "where") for name, _ in options.where}
    candidates = [index for index in range(len(names)) if index not in ignored]
    time = _find_alias(names, [index for index in candidates if index not in filtered], "time")
    if time is not None and names[time] == "TIME" and not names[date].isupper():
        time = None  # It is a ticker.
    available = [index for index in candidates if index not in filtered and index != time]
    if not (named := [index for index in available if not is_unnamed(names[index])]):
        raise ValueError(f"there is no column of prices beside the dates in {names[date]!r}")
    ticker, price = (
        require_column(names, name, role) if name else _find_alias(names, candidates, role)
        for role, name in (("ticker", options.ticker), ("price", options.price))
    )
    if options.wide:
        ticker = price = None
    elif tickers and price is not None:
        prices = [index for index in named if names[index] == names[price]]
        return Columns(date, time, None, prices, [tickers[index] for index in prices], [])
    counts = Counter(names)
    for index in (date, *named) if price is None else (date, price, ticker):
        if index is not None and counts[names[index]] > 1:
            raise ValueError(f"the column {names[index]!r} occurs twice; remove or rename one")

    # In upper case, a short word such as LOW or OPEN may be a ticker.
    words = [word for index in named for word in find_words(names[index], "field")]
    has_fields = any(len(word) > 4 or not word.isupper() for word in words)
    has_fields = has_fields or 2 * len(words) >= max(len(named), 3)
    listed = format_truncated([names[index] for index in named])
    if price is None:
        if not options.wide and (has_fields or ticker is not None):
            raise ValueError(
                f"no column of {listed} is known to hold prices; name it with --price, or pass "
                "--wide if each of these names is a stock"
            )
        unread = [index for index in available if is_unnamed(names[index])]
        return Columns(date, time, None, named, [names[index] for index in named], unread, True)
    has_fields |= any(has_role(names[i], "size") and not names[i].isupper() for i in named)
    is_certain = options.price or ticker is not None or has_fields or len(named) == 1
    is_like_ticker = names[price].isupper() and not names[date].isupper()
    if not is_certain and (is_like_ticker or _normalize_name(names[price]) in ("price", "prc")):
        raise ValueError(
            f"{names[price]!r} could be one stock among {listed}, or the only prices; pass --wide "
            "if it is a stock, and otherwise name it with --price"
        )
    unread = [index for index in available if index not in (price, ticker)]
    return Columns(date, time, ticker, [price], [default_ticker] * (ticker is None), unread)
