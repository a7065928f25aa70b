"""Time the functions, windows and interfaces on many shapes, and write `sweep.md`."""

import argparse
import re
from collections.abc import Sequence
from datetime import date
from pathlib import Path
from time import perf_counter

from tqdm import tqdm

from benchmarks import machine, report
from benchmarks.measure import suppress_warnings
from benchmarks.sweep import arrays, cross_sections, interfaces
from benchmarks.sweep.cells import Grid, Timing

GRIDS = (arrays.GRID, interfaces.CONTAINER_GRID, cross_sections.GRID, interfaces.COMMAND_GRID)


def _measure_grid(grid: Grid, options: argparse.Namespace) -> dict[str, dict[str, Timing]]:
    """Return the timings by row and then by shape. Each column's sample starts one row later."""
    rows: dict[str, dict[str, Timing]] = {}
    for shape_index, (shape_name, shape) in enumerate(tqdm(grid.shapes.items(), grid.title)):
        if options.shape and shape_name not in options.shape:
            continue
        sample_step = 1 if options.all_cells else shape.sample_step
        cells = grid.iterate_cells(shape, shape.make_values(options.scale))
        for row_index, (row_name, measure_cell) in enumerate(cells):
            row = rows.setdefault(row_name, {})
            is_sampled = (row_index - shape_index) % sample_step == 0
            if is_sampled and re.search(options.row, row_name) and (timing := measure_cell()):
                row[shape_name] = timing
    return {name: row for name, row in rows.items() if row}


def _parse_arguments(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sweep", description=__doc__)
    shape_names = dict.fromkeys(name for grid in GRIDS for name in grid.shapes)
    add = parser.add_argument
    add("--out", type=Path, default=Path("report"), help="the report's directory (default: report)")
    add("--table", action="append", choices=[grid.title for grid in GRIDS], help="run only these")
    add("--shape", action="append", choices=shape_names, help="run only these")
    add("--row", default="", help="run only the rows that match this regular expression")
    add("--all-cells", action="store_true", help="measure every cell, and not a sample")
    add("--scale", type=float, default=1, help="a factor for each dimension (default: 1)")
    return parser.parse_args(arguments)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the sweep with the command-line `arguments`, and write `sweep.md`."""
    options, start_seconds = _parse_arguments(arguments), perf_counter()
    options.out.mkdir(parents=True, exist_ok=True)
    grids = [grid for grid in GRIDS if not options.table or grid.title in options.table]
    with suppress_warnings():
        tables = [(grid, _measure_grid(grid, options)) for grid in grids]
    page = report.TEMPLATES.get_template("sweep.md.jinja").render(
        date=date.today(),
        machine=machine.describe_machine(),
        minutes=(perf_counter() - start_seconds) / 60,
        tables=tables,
        options=options,
    )
    (options.out / "sweep.md").write_text(page, encoding="utf-8")
    print(f"Wrote {options.out / 'sweep.md'}")


if __name__ == "__main__":
    main()
