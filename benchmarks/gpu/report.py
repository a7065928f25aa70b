"""`python -m benchmarks.gpu.report DIRECTORY`: render a GPU report from its `results.json`."""

import argparse
import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchmarks import charts
from benchmarks.cases import MAIN_JOB
from benchmarks.gpu.targets import Score, compute_bandwidth_share, score_run
from benchmarks.report import PAGE_NAME, RESULTS_FILE_NAME, TEMPLATES, format_ratio, write_page
from benchmarks.scores import select_timed_entries

MAIN_CHART_OMISSIONS = ("device copy", "gpureg array on CuPy")


def describe_layout(run: dict[str, Any]) -> str:
    """Return the dtype and axis order of `run`."""
    return f"{run['dtype']}, {'time-major' if run['axis'] == 0 else 'time-last'}"


def describe_run(run: dict[str, Any]) -> str:
    """Return the case, window and layout of `run`."""
    window = f", window {run['win']}" if run["win"] else ""
    return f"{run['case']}{window}, {describe_layout(run)}"


def format_value(value: float | None, kind: str) -> str:
    """Return the bound or the figure of a target of this `kind`, with its unit."""
    if value is None:
        return "not measured"
    if kind == "host time":
        return charts.format_duration(value)
    if kind == "bandwidth":  # Rounding up could make a miss look like its bound.
        return f"{int(value * 100 + 1e-9)}%"
    return f"{value:.3g} MB" if kind == "memory" else format_ratio(value)


def describe_score(score: Score) -> str:
    """Return the figure of `score` beside its bound."""
    figure, bound = (format_value(value, score.kind) for value in (score.figure, score.bound))
    name = f" ({score.implementation_name})" if score.implementation_name else ""
    return f"{score.kind} {figure}{name}, target {bound}"


def list_failures(runs: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Return each implementation's distinct error texts, with the runs that gave them."""
    run_names = defaultdict(list)
    for run in runs:
        for name, entry in run["times"].items():
            for error in entry.get("failures", ()):
                run_names[name, entry.get("absent"), error].append(describe_run(run))
    return [
        {"name": name, "absent": absent, "error": error, "runs": names}
        for (name, absent, error), names in run_names.items()
    ]


def _draw_charts(runs: list[dict[str, Any]]) -> dict[str, str]:
    """Return each chart that `runs` have figures for, by file name."""
    svgs, panels, shares = {}, defaultdict(list), defaultdict(list)
    for run in runs:
        if run["case"] == MAIN_JOB:
            times = {
                name: entry
                for name, entry in run["times"].items()
                if name not in MAIN_CHART_OMISSIONS
            }
            if select_timed_entries(charted_run := run | {"times": times}):
                svgs["main-job.svg"] = charts.draw_bars(charted_run)
        if run["case"] == "slope" and run["axis"] == -1 and select_timed_entries(run):
            panels[f"slope, {run['dtype']}"].append(run)
        has_target = any(target["kind"] == "bandwidth" for target in run["targets"])
        if has_target and (share := compute_bandwidth_share(run)):
            shares[f"{run['case']} ({run['dtype']})"].append(100 * share)
    if panels:
        svgs["windows.svg"] = charts.draw_lines(panels, "win", "Window")
    if shares:
        svgs["bandwidth.svg"] = charts.draw_bandwidth(shares)
    return svgs


def _tabulate_scores(runs: list[dict[str, Any]]) -> dict[str, dict[Any, dict[str, Score]]]:
    """Return the scores by kind of target, by (case, window, implementation), and by layout."""
    tables: dict[str, Any] = defaultdict(lambda: defaultdict(dict))
    for run in runs:
        for target, score in zip(run["targets"], score_run(run), strict=True):
            row_key = run["case"], run["win"], target.get("contender")
            tables[score.kind][row_key][describe_layout(run)] = score
    return dict(tables)


def write_report(results: dict[str, Any], directory: Path) -> None:
    """Write `README.md` and its charts into `directory`."""
    runs, runs_by_case = results["runs"], defaultdict(list)
    for run in runs:
        runs_by_case[run["case"]].append(run)
    svgs = _draw_charts(runs)
    markdown = TEMPLATES.get_template("gpu-report.md.jinja").render(
        results,
        charts=svgs,
        tables=_tabulate_scores(runs),
        scores=[score for run in runs for score in score_run(run)],
        layouts=list(dict.fromkeys(map(describe_layout, runs))),
        runs_by_case=runs_by_case,
        failures=list_failures(runs),
        format_value=format_value,
        describe_layout=describe_layout,
        compute_bandwidth_share=compute_bandwidth_share,
    )
    write_page(markdown, svgs, directory)


def read_results(directory: Path) -> dict[str, Any]:
    """Return the results that the GPU benchmark saved in `directory`."""
    path = directory / RESULTS_FILE_NAME
    results = json.loads(path.read_text(encoding="utf-8"))
    if not isinstance(results, dict) or "runs" not in results:
        raise ValueError(f"{path} does not hold the results of the GPU benchmark")
    return results


def main(arguments: Sequence[str] | None = None) -> None:
    """Render the report again, without a GPU."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu.report", description=__doc__)
    parser.add_argument("directory", type=Path)
    directory = parser.parse_args(arguments).directory
    try:
        results = read_results(directory)
    except (OSError, ValueError) as error:
        parser.error(str(error))
    write_report(results, directory)
    print(f"Wrote {directory / PAGE_NAME}")


if __name__ == "__main__":
    main()
