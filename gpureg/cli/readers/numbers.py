"""Parse a table's numeric columns. A number whose value is ambiguous is an error."""

import re
from collections.abc import Sequence

import numpy as np

from gpureg._lib.typing import Array
from gpureg.cli import sql
from gpureg.cli.readers.columns import Columns
from gpureg.cli.readers.options import ReadOptions
from gpureg.cli.readers.table import Table

MISSING_WORDS = (
    *("", "na", "n/a", "n.a.", "#n/a", "#na", "#n/a n/a", "null", "none", "nan"),
    *(".", "-", "--", "\N{EM DASH}"),
)
# Kenneth French's codes for a missing value, with the values that they have in a float32 column.
_SENTINELS = {-99.99: float(np.float32(-99.99)), -999.0: -999.0}
_IGNORED_CHARACTERS = r"[\s\x{a0}\x{202f}$€£¥₹₩'\x{2019}]"
_SIGN = "[-+\N{MINUS SIGN}]?"
# A number with either decimal separator.
NUMBER_PATTERN = rf"\s*{_SIGN}[$€£¥₹₩]?\s*{_SIGN}[.,]?\d[\d\s.,']*([eE][-+]?\d+)?\s*[$€£¥₹₩]?\s*"
is_number = re.compile(NUMBER_PATTERN).fullmatch
_may_be_grouped = re.compile(r"[-+]?[1-9]\d?\d?(\.\d\d\d)?").fullmatch  # As 987 and 1.012.
_is_european = re.compile(r"\d\d?\.\d\d?\.\d\d.*|[-+]?[\d.]+,\d\d?\D*").fullmatch  # 1.2.24, 0,69%


def _build_number_sql(decimal: str | None, missing: Sequence[str]) -> str:
    """Return SQL for the number in the column `cell`: NaN if missing, and NULL for other text.

    Without a `decimal` separator, only plain numbers such as 1234.5 are parsed, which is faster.
    """
    plain = "cell"
    if decimal:
        point, group = (r"\.", ",") if decimal == "." else (",", r"\.")
        integer = rf"(\d*|[1-9]\d?\d?({group}\d\d\d?)*{group}\d\d\d)"
        pattern = rf"(?i)^[-+]?({integer}({point}\d*)?(e[-+]?\d+)?|inf|infinity)$"
        plain = f"regexp_replace(cell, {sql.quote_literal(_IGNORED_CHARACTERS)}, '', 'g')"
        plain = f"regexp_extract(replace({plain}, '\N{MINUS SIGN}', '-'), '{pattern}')"
        plain = f"replace(replace({plain}, '{group[-1]}', ''), ',', '.')"
    words = sql.quote_list([*MISSING_WORDS, *(word.strip().lower() for word in missing)])
    is_missing = f"cell IS NULL OR list_contains({words}, lower(trim(cell)))"
    return f"coalesce(TRY_CAST({plain} AS DOUBLE), if({is_missing}, 'nan'::DOUBLE, NULL))"


class NumberParser:
    """Parses the numbers of `table`, and appends how it did so to `notes`."""

    def __init__(
        self, table: Table, columns: Columns, options: ReadOptions, notes: list[str]
    ) -> None:
        self.table, self.columns, self.options, self.notes = table, columns, options, notes

    def fetch_cells(
        self, indices: list[int], expressions: Sequence[str] = (), decimal: str | None = None
    ) -> list[Array]:
        """Return the columns `indices` as one array, masked where a cell is not a number.

        The values of the SQL `expressions` follow it in the result, and come from the same scan.
        """
        table, width = self.table, len(indices)
        if all(re.search("INT|FLOAT|DOUBLE|DECIMAL", table.types[index]) for index in indices):
            dtype, number = "DOUBLE", "coalesce(cell, 'nan'::DOUBLE)"
        else:
            decimal = decimal or ("," if self.options.decimal == "," else None)
            dtype, number = "VARCHAR", _build_number_sql(decimal, self.options.missing)
        cell = ", ".join(f"c{index}::{dtype}" for index in indices)
        cell = f"[{cell}]" if width > 1 else cell
        query = f"SELECT {cell} AS cell, {sql.alias_expressions(expressions)} FROM {table.relation}"
        if width > 1:  # An unnest beside thousands of columns would copy them all.
            query = f"SELECT * REPLACE (unnest(cell) AS cell) FROM ({query})"
        query = f"SELECT * REPLACE ({number} AS cell) FROM ({query})"
        cells, *others = table.connection.execute(query).fetchnumpy().values()
        by_row = [np.require(values[::width], requirements=["C", "W"]) for values in others]
        return [np.asanyarray(cells).reshape(-1, width), *by_row]

    def parse_cells(self, indices: list[int], cells: Array, is_used: Array) -> Array:
        """Return the `cells` of the columns `indices` as floats, with NaN for a missing value."""
        if len(_find_invalid(cells, is_used)) or self._may_group_thousands(indices, cells):
            cells = self._parse_with_separators(indices, is_used)
        values: Array = np.ma.filled(cells, np.nan)
        for word in self.options.missing:
            if re.fullmatch(r"[-+]?\d+[.,]?\d*", word):
                code = float(word.replace(",", "."))
                is_code = np.isin(values, [code, _SENTINELS.get(code, code)])
                self.notes += [f"{code:g} as a missing value"] * bool(is_code.any())
                values[is_code] = np.nan
        values[np.isinf(values)] = np.nan
        return values

    def check_sentinels(self, indices: list[int], values: Array, is_used: Array) -> None:
        """Reject -99.99 and -999, which may be prices or codes, unless `--missing` says which."""
        if "none" in self.options.missing or not (values < -99).any():
            return
        is_sentinel = np.isin(values, [*_SENTINELS, *_SENTINELS.values()]) & is_used[:, None]
        for row, column in np.argwhere(is_sentinel)[:1]:
            raise ValueError(
                f"{self.table.describe_cell(row, indices[column], self.columns)} may be a code for "
                f"a missing value; pass --missing {values[row, column]:g} if it is, and otherwise "
                "--missing none"
            )

    def _parse_with_separators(self, indices: list[int], is_used: Array) -> Array:
        """Return the numbers on which all decimal separators that parse every used cell agree."""
        separators = self.options.decimal or ".,"
        parsed = {key: self.fetch_cells(indices, decimal=key)[0] for key in separators}
        failures = {key: _find_invalid(cells, is_used) for key, cells in parsed.items()}
        if not (valid := [key for key in separators if not len(failures[key])]):
            row, column = min(failures.values(), key=len)[0]
            advice = "correct it"
            if not re.search(r"\d", self.table.fetch_row(row)[indices[column]]):
                advice += ", or pass it to --missing if it means a missing value"
            if self.columns.is_wide:
                advice += "; if the column is not a stock, see --ignore, --ticker and --price"
            cell = self.table.describe_cell(row, indices[column], self.columns)
            raise ValueError(f"{cell} is not a number; {advice}")
        if len(valid) > 1:
            differs = np.ma.filled(abs(parsed["."] - parsed[","]) > 0, False)
            for row, column in np.argwhere(differs)[:1]:
                raise ValueError(
                    f"{self.table.describe_cell(row, indices[column], self.columns)} could have a "
                    "decimal or a thousands separator; pass --decimal . or --decimal ,"
                )
        elif valid == [","]:  # That holds for the table's other columns too.
            self.notes.append("decimal commas")
            self.options = self.options._replace(decimal=",")
        return parsed[valid[0]]

    def _may_group_thousands(self, indices: list[int], cells: Array) -> bool:
        """Return whether numbers such as 1.234 come with a sign that the point groups thousands."""
        table = self.table
        texts = filter(is_number, (row[index] for row in table.head for index in indices))
        if self.options.decimal or not table.delimiter or not all(map(_may_be_grouped, texts)):
            return False
        sizes = np.abs(np.ma.filled(cells, np.nan))
        crosses_1000 = ((sizes == np.floor(sizes)) & (sizes >= 100)).any(0) & (sizes < 10).any(0)
        is_european = any(_is_european(cell) for row in table.head for cell in row)
        return table.delimiter == ";" or is_european or bool(crosses_1000.any())


def _find_invalid(cells: Array, is_used: Array) -> Array:
    """Return the (row, column) index of each of `cells` that is masked in a used row."""
    return np.argwhere(np.ma.getmask(cells) & is_used[:, None])
