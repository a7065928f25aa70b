"""`Summary`, which renders tables of formatted cells as text and as HTML."""

from collections.abc import Sequence
from html import escape
from typing import NamedTuple

from gpureg._lib.formatting import COLUMN_SEPARATOR, TableRow, format_table, measure_display_width

_MAX_REPR_ROWS = 20  # The repr and the HTML show half of these from each end of a longer table.


class SummaryTable(NamedTuple):
    """One table of a summary. The `header` may be empty."""

    header: Sequence[str]
    rows: Sequence[TableRow]
    label_columns: Sequence[int] = (0,)  # The columns that hold names, and are left-aligned.


class Summary:
    """The result of `OLS.summary`: a title, tables and a footnote.

    `print` shows every row. The repr and the HTML omit the middle rows of a long table.
    """

    def __init__(self, title: str, tables: list[SummaryTable], footnote: str = "") -> None:
        self._title, self._tables, self._footnote = title, tables, footnote

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update({"_footnote": state.get("_note"), **state})  # Its name in version 0.1.0.

    def __str__(self) -> str:
        return _render_text(self._title, self._tables, self._footnote)

    def __repr__(self) -> str:
        return _render_text(self._title, *self._truncate_rows())

    def _repr_html_(self) -> str:
        return _render_html(self._title, *self._truncate_rows())

    def _truncate_rows(self) -> tuple[list[SummaryTable], str]:
        """Return the tables and the footnote, with a long table of series cut to its ends."""
        rows, end_count = self._tables[0].rows, _MAX_REPR_ROWS // 2
        if len(self._tables) > 1 or len(rows) <= _MAX_REPR_ROWS:
            return self._tables, self._footnote
        visible_rows = [*rows[:end_count], TableRow(["..."]), *rows[-end_count:]]
        hint = f"Showing {_MAX_REPR_ROWS} of {len(rows):,} rows; print the summary for all."
        return [self._tables[0]._replace(rows=visible_rows)], f"{self._footnote} {hint}".lstrip()


def _format_lines(table: SummaryTable, extra_width: int = 0) -> list[str]:
    """Return the lines of the header and the rows, padded by `extra_width` in total."""
    rows = [TableRow(table.header), *table.rows] if table.header else table.rows
    if indented := set(table.label_columns) - {0}:  # Set each label apart from the preceding value.
        rows = [
            TableRow(
                [COLUMN_SEPARATOR * (i in indented) + cell for i, cell in enumerate(row.cells)]
            )
            for row in rows
        ]
    return format_table(rows, left_aligned=table.label_columns, extra_width=extra_width)


def _render_text(title: str, tables: list[SummaryTable], footnote: str) -> str:
    blocks = [_format_lines(table) for table in tables]
    widths = [measure_display_width(block[0]) for block in blocks]
    width = max(widths)
    if len(tables) > 1:
        blocks = [_format_lines(t, width - own) for t, own in zip(tables, widths, strict=True)]
    (header, *rows), *later_blocks = blocks
    lines = [title, "=" * width, header, "-" * width, *rows]
    for block in later_blocks:
        lines += ["-" * width, *block]
    return "\n".join([*lines, "=" * width, footnote]).rstrip()


def _render_html_row(table: SummaryTable, row: TableRow, tag: str) -> str:
    def render_cell(text: str, alignment: str, attributes: str = "") -> str:
        style = f"text-align:{alignment};white-space:nowrap"
        return f'<{tag}{attributes} style="{style}">{escape(text)}</{tag}>'

    cells = [
        render_cell(text, "left" if index in table.label_columns else "right")
        for index, text in enumerate(row.cells)
    ]
    if row.remark:
        column_span = len(table.header) - len(cells) + 1
        cells.append(render_cell(row.remark, "left", f' colspan="{column_span}"'))
    return f"<tr>{''.join(cells)}</tr>"


def _render_html(title: str, tables: list[SummaryTable], footnote: str) -> str:
    # These classes keep a notebook from reading "$" in a name as the start of a formula.
    elements = ['<div class="tex2jax_ignore mathjax_ignore">', f"<p><b>{escape(title)}</b></p>"]
    for table in tables:
        header_row = _render_html_row(table, TableRow(table.header), "th")
        head = f"<thead>{header_row}</thead>" if table.header else ""
        body = "\n".join(_render_html_row(table, row, "td") for row in table.rows)
        elements.append(f"<table>{head}<tbody>\n{body}\n</tbody></table>")
    if footnote:
        elements.append(f"<p>{escape(footnote)}</p>")
    return "\n".join([*elements, "</div>"])
