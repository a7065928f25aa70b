"""The report's charts, as SVG."""

import io
from itertools import cycle
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from benchmarks.cases import MAIN_JOB, SERIES_FACTORS
from benchmarks.implementations import copies, public_api
from benchmarks.scores import compute_bandwidth_ratio, select_timed_entries

CPU_COLOR, CUDA_COLOR, PEER_COLOR, COPY_COLOR = "#0b6fb8", "#1a9850", "#9a9a9a", "#222222"
LINE_COLORS = {
    "gpureg cpu": CPU_COLOR,
    "gpureg cuda": CUDA_COLOR,
    "copy": COPY_COLOR,
    "device copy": COPY_COLOR,
}
PEER_LINE_COLORS = ("#d95f02", "#e6ab02", "#7570b3", "#e7298a", "#a6761d", "#666666", "#66c2a5")
SVG_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "gpureg", "font.family": "sans-serif"}


def format_duration(seconds: float) -> str:
    """Return `seconds` with three significant digits, in s, ms or µs."""
    unit, factor = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{float(f'{seconds * factor:.3g}'):,g} {unit}"


def _render_svg(figure: Figure) -> str:
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    buffer = io.StringIO()
    with matplotlib.rc_context(SVG_STYLE):  # type: ignore[arg-type]
        figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
    return buffer.getvalue()


def _choose_bar_color(name: str, entry: dict[str, Any]) -> str:
    if entry["ours"]:
        return CUDA_COLOR if "cuda" in name else CPU_COLOR
    return COPY_COLOR if "copy" in name else PEER_COLOR


def draw_bars(run: dict[str, Any]) -> str:
    """Return the chart of each implementation's time in `run`."""
    entries = dict(sorted(select_timed_entries(run).items(), key=lambda item: -item[1]["seconds"]))
    seconds = [entry["seconds"] for entry in entries.values()]
    colors = [_choose_bar_color(name, entry) for name, entry in entries.items()]
    labels = [
        format_duration(entry["seconds"]) + " (scaled up)" * entry["scaled"]
        for entry in entries.values()
    ]
    figure = Figure((8, 0.9 + 0.3 * len(entries)), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(list(entries), seconds, color=colors, log=True)
    axes.bar_label(bars, labels, padding=3)
    axes.set_xlim(min(seconds) / 4, max(seconds) * 60)
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: format_duration(value)))
    axes.set_xlabel(f"Time for every slope at window {run['win']} (log scale)")
    return _render_svg(figure)


def draw_lines(panels: dict[str, list[dict[str, Any]]], x_key: str, x_label: str) -> str:
    """Return the chart of time against `run[x_key]`, with one panel for each list of runs."""
    figure = Figure((9, 3.6), layout="constrained")
    colors, peer_colors, lines = dict(LINE_COLORS), cycle(PEER_LINE_COLORS), {}
    all_axes = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    for axes, (title, runs) in zip(all_axes, panels.items(), strict=True):
        points_by_name: dict[str, list[tuple[int, float]]] = {}
        for run in runs:
            for name, entry in select_timed_entries(run).items():
                points_by_name.setdefault(name, []).append((run[x_key], entry["seconds"]))
        for name, points in points_by_name.items():
            if name not in colors:
                colors[name] = next(peer_colors)
            style = "--" if "copy" in name else "o-"
            (lines[name],) = axes.loglog(*zip(*points, strict=True), style, color=colors[name])
        axes.set(title=title, xlabel=x_label)
        axes.set_xticks([run[x_key] for run in runs], [f"{run[x_key]:,}" for run in runs])
        axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: format_duration(value)))
        axes.yaxis.set_major_locator(matplotlib.ticker.LogLocator(subs=(1, 2, 5)))
        axes.minorticks_off()
    figure.legend(lines.values(), lines.keys(), loc="outside right center", frameon=False)
    return _render_svg(figure)


def draw_bandwidth(percentages: dict[str, list[float]]) -> str:
    """Return the chart of `percentages` of a copy's bandwidth, with one row for each key."""
    figure = Figure((8, 0.9 + 0.3 * len(percentages)), layout="constrained")
    axes = figure.subplots()
    for name, values in percentages.items():
        axes.plot(values, [name] * len(values), "o", color=CPU_COLOR, alpha=0.7)
    axes.axvline(100, color=COPY_COLOR, linestyle="--")
    axes.set(xlim=(0, None), xlabel="Share of a copy's bandwidth in %, with a dot for each window")
    axes.invert_yaxis()
    axes.grid(axis="y", color="#eeeeee")
    return _render_svg(figure)


def _list_bandwidth_percentages(runs: list[dict[str, Any]]) -> list[float]:
    """Return the CPU engine's percentage of the copy's bandwidth in each run that timed both."""
    percentages = []
    for run in runs:
        entries = select_timed_entries(run)
        engine, copy = entries.get(public_api.CPU.name), entries.get(copies.INPUT.name)
        if engine and copy:
            ratio = compute_bandwidth_ratio(run, engine["seconds"], copy["seconds"])
            percentages.append(100 * ratio)
    return percentages


def _draw_size_chart(runs: list[dict[str, Any]]) -> str:
    """Return the chart of time against the series count, for the implementations in all `runs`."""
    common_names = set.intersection(*(set(run["times"]) for run in runs))
    panel = [
        run | {"times": {name: run["times"][name] for name in run["times"] if name in common_names}}
        for run in sorted(runs, key=lambda run: run["series"])
    ]
    return draw_lines({"slope, window 20": panel}, "series", "Series")


def draw_cpu_charts(cases: dict[str, Any]) -> dict[str, str]:
    """Return each chart of the CPU report that `cases` has results for, by file name."""
    runs = {name: case["runs"] for name, case in cases.items() if case["runs"]}
    charts = {}
    if MAIN_JOB in runs:
        charts["main-job.svg"] = draw_bars(runs[MAIN_JOB][0])
    if panels := {name: runs[name] for name in runs if name in ("slope", "slope, time-major")}:
        charts["windows.svg"] = draw_lines(panels, "win", "Window")
    size_runs = [runs[name][0] for name in (MAIN_JOB, *SERIES_FACTORS) if name in runs]
    if len(size_runs) > 1:
        charts["sizes.svg"] = _draw_size_chart(size_runs)
    percentages = {f"{name} (cpu)": _list_bandwidth_percentages(runs[name]) for name in runs}
    if percentages := {name: values for name, values in percentages.items() if len(values) > 1}:
        charts["bandwidth.svg"] = draw_bandwidth(percentages)
    return charts
