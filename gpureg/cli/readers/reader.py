"""Read the selected columns of one table into arrays, with a row for each price."""

from collections.abc import Container, Iterable, Sequence
from unicodedata import normalize

import numpy as np

from gpureg._lib.typing import Array
from gpureg.cli import sql
from gpureg.cli.readers import columns, stock_keys
from gpureg.cli.readers.dates import DateParser, has_date_type, has_time_of_day, to_datetimes
from gpureg.cli.readers.numbers import NUMBER_PATTERN, NumberParser
from gpureg.cli.readers.options import ReadOptions
from gpureg.cli.readers.rows import Rows
from gpureg.cli.readers.sources import Source
from gpureg.cli.readers.table import (
    TOO_FEW_FIELDS,
    TOO_MANY_FIELDS,
    UNCLOSED_QUOTE,
    NoPricesError,
    Table,
)
from gpureg.cli.terminal import format_count, format_truncated

_DEFECT_MESSAGES = {
    TOO_FEW_FIELDS: "has fewer fields than the header; complete or remove it, and use one "
    "delimiter throughout",
    TOO_MANY_FIELDS: "has more fields than the header; quote any cell that contains a delimiter",
    UNCLOSED_QUOTE: "has a quote that is not closed; close or remove it",
}


class TableReader:
    """Reads one table. `notes` lists how it was interpreted, and `omissions` what was skipped."""

    is_used: Array  # The mask of the table's rows that have a price. `read_rows` sets it.

    def __init__(self, table: Table, options: ReadOptions, source: Source) -> None:
        self.table, self.options, names = table, options, table.names
        typed_indices = [index for index, dtype in enumerate(table.types) if has_date_type(dtype)]
        if (date := columns.find_date_column(names, options, typed_indices)) is None:
            raise ValueError(f"name the date column among {format_truncated(names)} with --date")
        selected = columns.select_columns(
            names, date, table.tickers, options, source.default_ticker
        )
        self.has_tickers = selected.stock_names != [source.default_ticker]
        if not self.has_tickers and "=" in source.path.parent.name:
            raise ValueError("only Parquet is read as partitioned; add a ticker column to the file")
        self.columns, self.notes = selected, [selected.describe_selection(names)]
        unnamed = [index for index in selected.unread if selected.is_wide and index > date]
        self.omissions = [f"column {index + 1}, which has no name" for index in unnamed]
        self.omissions += [f"the sheet {name!r}" for name in table.other_sheets]
        self._dates = DateParser(table, selected, options.date_format, self.notes)
        self._numbers = NumberParser(table, selected, options, self.notes)

    def read_rows(self, extra_names: Sequence[str] = (), label_names: Sequence[str] = ()) -> Rows:
        """Return the prices, with those other columns that the table has.

        The columns `extra_names` hold numbers, and the columns `label_names` hold categories.
        """
        selected, date_sql = self.columns, self._dates.sql_by_format
        tickers, index_sql = self._list_tickers()
        expressions = [index_sql, f"({self.table.defect_sql})::TINYINT", self._build_filter_sql()]
        cells, stock_indices, defects, is_selected, *microseconds = self._numbers.fetch_cells(
            selected.prices, [*expressions, *date_sql.values()]
        )
        dates_by_format = dict(zip(date_sql, map(to_datetimes, microseconds), strict=True))
        is_dated = np.logical_or.reduce([~np.isnat(dates) for dates in dates_by_format.values()])
        is_data = self._find_data_rows(is_dated, cells, defects)
        is_selected &= is_data
        prices = self._parse_prices(cells, is_selected)
        has_price = ~np.isnan(prices) & is_selected[:, None]
        self.is_used = is_used = has_price.any(axis=1)
        if not is_used.any():
            raise NoPricesError
        dates = self._parse_dates(dates_by_format)
        extra_indices, label_indices = map(self._find_columns, (extra_names, label_names))
        extras = {name: self._read_extra_column(index) for name, index in extra_indices.items()}
        categories = {}
        for name, index in label_indices.items():
            categories[name], extras[name] = self._read_label_column(index)

        if selected.ticker is None:
            self._check_stock_keys(dates, prices, extra_indices.values(), label_indices.values())
            stock_indices = np.arange(len(tickers), dtype=np.int32)[None]
        else:
            is_blank = np.array([not ticker for ticker in tickers])[stock_indices] & is_used
            if is_blank.any():
                raise ValueError(f"{self.table.describe_row(is_blank.argmax())} has no ticker")
            is_ticker = np.zeros(len(tickers), bool)
            is_ticker[stock_indices[is_data]] = True  # The others are the text of footnotes.
            tickers = np.where(is_ticker, np.array(tickers, "O"), "").tolist()
            stock_indices = stock_indices[:, None]

        def stack_columns(values: Array) -> Array:
            """Return the `values` beside each price, one stock after another in a wide table."""
            by_stock = np.broadcast_to(values, prices.shape).T
            return by_stock.reshape(-1) if has_price.all() else by_stock[has_price.T]

        return Rows(
            [normalize("NFC", ticker) for ticker in tickers],
            stack_columns(stock_indices),
            stack_columns(dates[:, None]),
            stack_columns(prices),
            {name: stack_columns(values) for name, values in extras.items()},
            categories,
        )

    def _find_columns(self, names: Sequence[str]) -> dict[str, int]:
        """Return the index of each of `names` that is a column beside the prices."""
        return {
            name: index
            for name in names
            if not self.columns.is_wide
            and (index := columns.find_name(self.table.names, name)) is not None
        }

    def _build_filter_sql(self) -> str:
        """Return SQL for `--where`. Several values for one column are alternatives."""
        allowed: dict[int, list[str]] = {}
        for name, value in self.options.where:
            self.notes.append(f"where {name}={value}")
            index = columns.require_column(self.table.names, name, "where")
            allowed.setdefault(index, []).append(value)
        tests = [
            f"list_contains({sql.quote_list(values)}, trim(c{index}::VARCHAR))"
            for index, values in allowed.items()
        ]
        return f"coalesce({' AND '.join(tests) or 'true'}, false)"

    def _list_tickers(self) -> tuple[list[str], str]:
        """Return the tickers, and SQL for each row's index in that list."""
        if self.columns.ticker is None:
            return self.columns.stock_names, "false"
        return self._list_labels(self.columns.ticker)

    def _list_labels(self, index: int) -> tuple[list[str], str]:
        """Return the distinct texts in column `index`, and SQL for each row's index among them."""
        cell, connection = f"coalesce(c{index}::VARCHAR, '')", self.table.connection
        distinct = connection.execute(f"SELECT DISTINCT {cell} FROM {self.table.relation}")
        texts = [text for (text,) in distinct.fetchall()] or [""]
        connection.execute(
            f"CREATE OR REPLACE TEMP TYPE labels AS ENUM (SELECT unnest({sql.quote_list(texts)}))"
        )
        return [text.strip().strip("\0") for text in texts], f"enum_code({cell}::labels)::INTEGER"

    def _read_label_column(self, index: int) -> tuple[list[str], Array]:
        """Return the categories in column `index`, and each row's index among them, or NaN."""
        texts, index_sql = self._list_labels(index)
        (text_indices,) = self.table.fetch_arrays(index_sql)
        used_indices = [
            text_index
            for text_index in np.unique(text_indices[self.is_used])
            if texts[text_index] not in ("", *self.options.missing)
        ]
        codes = np.full(len(texts), np.nan)
        codes[used_indices] = np.arange(len(used_indices))
        labels = [normalize("NFC", texts[text_index]) for text_index in used_indices]
        return labels, codes[text_indices, None]

    def _find_data_rows(self, is_dated: Array, cells: Array, defects: Array) -> Array:
        """Return the mask of the data rows. Any other row must be blank, a note or the header."""
        if is_dated.all() and not defects.any():
            return is_dated
        has_started = np.logical_or.accumulate(is_dated)
        is_read = ~np.logical_or.accumulate(has_started & ~is_dated & self.options.first_table)
        texts = f"[{', '.join(f'trim(c{index}::VARCHAR)' for index in self.columns.prices)}]"
        names = sql.quote_list(self.table.names[index] for index in self.columns.prices)
        is_number = f"regexp_full_match(cell, {sql.quote_literal(NUMBER_PATTERN)})"
        has_partial_date, has_price, is_header = self.table.fetch_arrays(
            rf"regexp_full_match(coalesce(c{self.columns.date}::VARCHAR, ''), '\d[-/.\d]*')",
            f"len([cell FOR cell IN {texts} IF {is_number}]) > 0",
            f"{texts} IS NOT DISTINCT FROM {names}",
        )
        has_price = (has_price | ~np.isnan(np.ma.filled(cells, np.nan)).all(axis=1)) & ~is_header
        is_data = is_dated | has_price
        must_be_complete = is_dated | has_partial_date | ~is_data.any()
        is_defective = (defects == UNCLOSED_QUOTE) | (defects > 0) & must_be_complete
        is_inside = has_started & np.logical_or.accumulate(is_data[::-1])[::-1]
        has_text = np.ma.getmaskarray(cells).any(axis=1) & is_inside & ~is_header
        if (is_invalid := is_read & (is_defective | (has_price | has_text) & ~is_dated)).any():
            row = int(is_invalid.argmax())
            if is_defective[row]:
                raise ValueError(f"{self.table.describe_row(row)} {_DEFECT_MESSAGES[defects[row]]}")
            is_table_end = has_started[row] and not (has_price[row] and is_dated[row:].any())
            raise self._dates.make_error(row, is_table_end)
        if row_count := int(np.count_nonzero(is_data & ~is_read)):
            self.omissions.append(f"{format_count(row_count, 'row')} below the first table")
        return np.logical_and(is_dated, is_read)

    def _parse_prices(self, cells: Array, is_selected: Array) -> Array:
        indices = self.columns.prices
        prices = self._numbers.parse_cells(indices, cells, is_selected)
        if not self.columns.is_wide and columns.has_role(
            self.table.names[indices[0]], "crsp_price"
        ):
            self.notes.append("CRSP's negative prices as bid-ask midpoints")
            return np.where(prices == 0, np.nan, np.abs(prices))  # 0 is CRSP's missing value.
        self._numbers.check_sentinels(indices, prices, is_selected)
        return prices

    def _parse_dates(self, dates_by_format: dict[str, Array]) -> Array:
        dates = self._dates.choose_dates(dates_by_format, self.is_used)
        if (index := self.columns.time) is not None:
            if self._dates.needs_time_column():
                dates = self._dates.add_time_column(dates, index, self.is_used)
            elif self.columns.is_wide:
                self.omissions.append(f"the column {self.table.names[index]!r}")
        return self._dates.convert_to_utc(dates, self.is_used)

    def _read_extra_column(self, index: int) -> Array:
        (cells,) = self._numbers.fetch_cells([index])
        values = self._numbers.parse_cells([index], cells, self.is_used)
        self._numbers.check_sentinels([index], values, self.is_used)
        return values

    def _check_stock_keys(
        self,
        dates: Array,
        prices: Array,
        extra_indices: Iterable[int],
        label_indices: Container[int],
    ) -> None:
        if self.options.wide:
            return
        selected, repeats = self.columns, stock_keys.find_repeated_dates(dates, self.is_used)
        unread = [index for index in selected.unread if index not in label_indices]
        number_indices = {*extra_indices}
        if has_time_of_day(dates).any(where=self.is_used):  # Ticks of one time differ in size.
            names = self.table.names
            number_indices |= {
                index for index in unread if columns.find_words(names[index], "size")
            }
        stock_keys.check_unread_columns(
            self.table, selected._replace(unread=unread), self.is_used, repeats, number_indices
        )
        if selected.is_wide and len(selected.prices) > 1:
            stock_keys.check_wide_columns(selected, prices, self.is_used, repeats)
