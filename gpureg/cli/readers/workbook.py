"""Convert a sheet of a workbook to CSV."""

import csv
import re
from pathlib import Path
from typing import TextIO

from gpureg.cli.readers.options import ReadOptions
from gpureg.cli.terminal import format_truncated


def write_sheet(path: Path, options: ReadOptions, output: TextIO) -> list[str]:
    """Write `options.sheet`, or else the only sheet with digits. Return the other sheets' names."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with CalamineWorkbook.from_path(path) as workbook:
            names = workbook.sheet_names
            sheets = {
                name: workbook.get_sheet_by_name(name, load_merged_cells=False).to_python(
                    preserve_errors=True
                )
                for name in names
                if options.sheet in (None, name)
            }
    except CalamineError as error:
        raise ValueError(f"this is not a readable workbook ({error}); unpack an archive") from error
    selected = [name for name in sheets if any(re.search(r"\d", str(row)) for row in sheets[name])]
    if len(selected) > 1 or not sheets:
        raise ValueError(f"name one of the sheets {format_truncated(names)} with --sheet")
    for name in selected:
        rows = ([_format_cell(cell, options) for cell in row] for row in sheets[name])
        csv.writer(output).writerows(rows)
    return [name for name in names if name not in selected]


def _format_cell(cell: object, options: ReadOptions) -> object:
    """Return `cell` for CSV. A float never has three decimals, which would be ambiguous."""
    if not isinstance(cell, float):
        return getattr(cell, "value", cell)  # An error cell's value is its text, such as #N/A.
    text = re.sub(r"\.\d\d\d$", r"\g<0>0", repr(cell).removesuffix(".0"))
    return text.replace(".", options.decimal or ".")
