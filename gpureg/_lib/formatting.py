"""Format text for a terminal: aligned tables, and escapes for control characters."""

from collections.abc import Container, Sequence
from typing import NamedTuple
from unicodedata import category, east_asian_width

COLUMN_SEPARATOR = "  "


class TableRow(NamedTuple):
    """A row's `cells`, and a `remark` that follows the last cell and affects no column's width."""

    cells: Sequence[str]
    remark: str = ""


def escape_text(text: str) -> str:
    """Return `text` with a backslash escape for each character that is not printable."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def measure_display_width(text: str) -> int:
    """Return the width of `text` in a terminal: 2 per wide character, 0 per combining mark."""
    if text.isascii():
        return len(text)
    return sum(
        1 + (east_asian_width(char) in "WF") for char in text if category(char) not in ("Mn", "Me")
    )


def format_table(
    rows: Sequence[TableRow],
    *,
    left_aligned: Container[int] = (0,),
    min_widths: Sequence[int] = (),
    extra_width: int = 0,
) -> list[str]:
    """Return one line for each row, with aligned columns and no trailing spaces.

    Parameters
    ----------
    rows
        The header, if any, and the body. The first row has a cell for every column; a later row
        may have fewer.
    left_aligned
        The indices of the left-aligned columns. The others are right-aligned.
    min_widths
        The minimum widths of the leading columns.
    extra_width
        Padding to distribute evenly over all columns but the first.
    """
    widths = [
        max(measure_display_width(row.cells[index]) for row in rows if index < len(row.cells))
        for index in range(len(rows[0].cells))
    ]
    for index, min_width in enumerate(min_widths):
        widths[index] = max(widths[index], min_width)
    for step in range(extra_width):
        widths[1 + step % (len(widths) - 1)] += 1

    def pad_cell(index: int, cell: str) -> str:
        padding = " " * (widths[index] - measure_display_width(cell))
        return cell + padding if index in left_aligned else padding + cell

    return [
        COLUMN_SEPARATOR.join([*map(pad_cell, range(len(widths)), row.cells), row.remark]).rstrip()
        for row in rows
    ]
