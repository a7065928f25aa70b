"""Write the results as JSON, and as Markdown with charts."""

import json
import re
from pathlib import Path
from typing import Any

import jinja2

from benchmarks.charts import draw_cpu_charts, format_duration
from gpureg._lib.atomic_files import replace_atomically

PAGE_NAME, RESULTS_FILE_NAME = "README.md", "results.json"


def escape_markdown(text: str) -> str:
    """Return `text` on one line, with entities for the characters that Markdown interprets."""
    one_line = " ".join(text.split())
    return re.sub(r"[^\w\s,.()-]|\b_|_\b", lambda match: f"&#{ord(match[0])};", one_line)


def format_ratio(ratio: float) -> str:
    """Return `ratio` with three significant digits."""
    return f"{float(f'{ratio:.3g}'):,g}×"


def format_ratio_range(ratios: list[float]) -> str:
    """Return the minimum and the maximum of `ratios`, or one figure if they round to the same."""
    bounds = [min(ratios), max(ratios)] if ratios else []
    return " to ".join(dict.fromkeys(map(format_ratio, bounds)))


def format_entry(entry: dict[str, Any]) -> str:
    """Return the time in `entry`, marked ~ if it is scaled up, or the reason why it has none."""
    return str(entry.get("absent") or "~" * entry["scaled"] + format_duration(entry["seconds"]))


def format_error(error: float | str | None) -> str:
    """Return a numerical `error` with one significant digit, or its replacement text."""
    if error is None or isinstance(error, str):
        return error or ""
    return f"{error:.0e}" if error else "0"


def format_time_ratios(runs: list[dict[str, Any]], name: str, baseline_name: str) -> str:
    """Return the range over `runs` of the time of `name` divided by that of `baseline_name`."""
    pairs = [
        (run["times"][name], run["times"][baseline_name])
        for run in runs
        if "seconds" in run["times"][name]
    ]
    is_scaled = name != baseline_name and any(entry["scaled"] for pair in pairs for entry in pair)
    ratios = [entry["seconds"] / baseline["seconds"] for entry, baseline in pairs]
    return "~" * is_scaled + format_ratio_range(ratios)


def find_max_error(runs: list[dict[str, Any]], name: str) -> float | None:
    """Return the maximum error of the implementation `name` in `runs`, if it has any."""
    errors = (run["times"][name].get("error") for run in runs)
    return max((error for error in errors if error is not None), default=None)


TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
TEMPLATES.filters.update(
    escape_markdown=escape_markdown,
    format_ratio=format_ratio,
    format_ratio_range=format_ratio_range,
    format_entry=format_entry,
    format_error=format_error,
    format_time_ratios=format_time_ratios,
    find_max_error=find_max_error,
)


def write_json(value: object, path: Path) -> None:
    """Write `value` to `path` atomically, so that a killed process leaves the previous content."""
    with replace_atomically(path) as temporary_path:
        temporary_path.write_text(json.dumps(value, indent=1) + "\n", encoding="utf-8")


def write_page(markdown: str, charts: dict[str, str], directory: Path) -> None:
    """Write `markdown` as the README of `directory`, and each of `charts` under its file name."""
    for file_name, text in {**charts, PAGE_NAME: markdown}.items():
        (directory / file_name).write_text(text, encoding="utf-8")


def write_report(results: dict[str, Any], directory: Path) -> None:
    """Write the CPU benchmark's `results` into `directory`, as JSON and as a page with charts."""
    write_json(results, directory / RESULTS_FILE_NAME)
    charts = draw_cpu_charts(results["cases"])
    rows = [*results["cases"].values(), *results["limits"]]
    markdown = TEMPLATES.get_template("report.md.jinja").render(
        results, charts=charts, has_several_commits=any("commit" in row for row in rows)
    )
    write_page(markdown, charts, directory)
