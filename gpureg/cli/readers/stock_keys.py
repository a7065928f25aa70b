"""Reject a table without a ticker column if one of its columns could be that column.

Otherwise a long table would be read as one stock, or as a wide table. The values of a key are text
or integers, and a stock with two rows repeats its key; a column of any type could be the key if it
differs between two rows of one date. Neither test depends on the order of rows or columns, or on
`--repeats`.
"""

import re
from collections.abc import Container

import numpy as np

from gpureg._lib.typing import Array
from gpureg.cli.readers.columns import Columns, find_words, is_unnamed
from gpureg.cli.readers.numbers import MISSING_WORDS
from gpureg.cli.readers.table import HEAD_ROW_COUNT, Table

# A number with a fractional part, as 1.5, 0,69% or 2.25M, unless it may be a grouped integer.
_FRACTION_PATTERN = r"\W*[\d.,]*[.,]\d*[1-9]\d*([eE][-+]?\d+|[KMB]|\W*)"
_GROUPED_PATTERN = r"[1-9]\d?\d?([.,]\d\d\d)+"


def find_repeated_dates(dates: Array, is_used: Array) -> tuple[Array, Array]:
    """Return the indices of used rows that share one of `dates`, as two arrays of pairs."""
    rows = np.flatnonzero(is_used)
    rows = rows[np.argsort(dates[rows].view(np.int64), kind="stable")]
    is_repeat = dates[rows[1:]] == dates[rows[:-1]]
    return rows[:-1][is_repeat], rows[1:][is_repeat]


def check_unread_columns(
    table: Table,
    columns: Columns,
    is_used: Array,
    repeats: tuple[Array, Array],
    extra_indices: Container[int],
) -> None:
    """Raise ValueError if an unread column, other than `extra_indices`, could identify stocks."""
    first_rows, second_rows = repeats
    distinct_counts = {}
    head = [row for row in table.head if re.search(r"\d", row[columns.date])]
    for index in columns.unread:
        name, cell = table.names[index], f"trim(c{index}::VARCHAR)"
        words = {row[index].lower() for row in head} - {*MISSING_WORDS}
        has_text = any(re.match(r"[\d.]*[^\W\d]{2}|[^\W\d]", word) for word in words)
        if not has_text and (index in extra_indices or find_words(name, "field")):
            continue
        is_measurement = not has_text and bool(find_words(name, "period", "quantity"))
        if not len(first_rows) and (is_measurement or any(map(_is_fraction, words))):
            continue  # This saves a scan of the file.
        hashes, is_fraction = table.fetch_arrays(
            f"hash({cell})",
            f"coalesce(regexp_full_match({cell}, '{_FRACTION_PATTERN}') "
            f"AND NOT regexp_full_match({cell}, '{_GROUPED_PATTERN}'), false)",
        )
        distinct_count = len(np.unique(hashes[is_used]))
        is_unique = distinct_count == np.count_nonzero(is_used)
        if distinct_count == 1 or (is_unique and not has_text and is_unnamed(name)):
            continue  # It is a constant, or a row number.
        has_labels = not (is_measurement or is_fraction[is_used].any())
        splits_date = (hashes[first_rows] != hashes[second_rows]).any()
        if splits_date or (has_labels and (has_text or not is_unique)):
            distinct_counts[name] = distinct_count
    if distinct_counts:
        name = min(distinct_counts, key=distinct_counts.__getitem__)  # The likeliest key.
        raise _make_error(name, f"--ignore {name!r}")


def check_wide_columns(
    columns: Columns, prices: Array, is_used: Array, repeats: tuple[Array, Array]
) -> None:
    """Raise ValueError if a column of a wide table's `prices` could identify stocks instead."""
    rows = np.flatnonzero(is_used)
    has_fraction = (prices[rows[:HEAD_ROW_COUNT]] % 1 > 0).any(axis=0)
    for column in np.flatnonzero(~has_fraction):
        name, values = columns.stock_names[column], prices[rows, column]
        values = values[~np.isnan(values)]
        # In Tokyo and Seoul, prices are integers and tickers are codes of four digits or more.
        if (values % 1).any() or re.match(r"\d{4}", name):
            continue
        distinct_count = len(np.unique(values))
        is_suspended_stock = distinct_count == 1 and name == name.upper()
        if distinct_count < len(values) and not is_suspended_stock:
            raise _make_error(name, "--wide")
    if (differs := (abs(prices[repeats[0]] - prices[repeats[1]]) > 0).any(axis=0)).any():
        raise _make_error(columns.stock_names[differs.argmax()], "--wide")


def _is_fraction(text: str) -> bool:
    return bool(re.fullmatch(_FRACTION_PATTERN, text) and not re.fullmatch(_GROUPED_PATTERN, text))


def _make_error(name: str, alternative: str) -> ValueError:
    return ValueError(
        f"there is no known ticker column, and {name!r} could be one; pass --ticker {name!r} if it "
        f"identifies stocks, --ticker with another column if that does, and otherwise {alternative}"
    )
