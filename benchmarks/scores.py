"""Ratios of measured times, and whether they meet their targets."""

from itertools import combinations
from typing import Any

from benchmarks.cases import (
    CASES_BY_REGRESSOR_COUNT,
    MAIN_JOB,
    STREAM_BY_WINDOW,
    TENFOLD_SERIES,
    TICKS_BY_DURATION,
    Target,
)
from benchmarks.footprint import LimitRow
from benchmarks.implementations.public_api import CPU
from benchmarks.implementations.streaming import STREAM

MAX_WINDOW_TIME_RATIO = 1.5  # Up to this, a time counts as independent of the window.
MAX_TENFOLD_TIME_RATIO = 11


def compute_bandwidth_ratio(run: dict[str, Any], seconds: float, copy_seconds: float) -> float:
    """Return the bandwidth of a call that takes `seconds` in `run`, relative to a copy's."""
    return float(copy_seconds / seconds * run["traffic"])


def select_timed_entries(run: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Return the entries of `run` that have a time, by implementation name."""
    return {name: entry for name, entry in run["times"].items() if "seconds" in entry}


def score_target(target: Target, runs: list[dict[str, Any]]) -> dict[str, Any]:
    """Return the ratio that `target` bounds in each of `runs`, and the windows that miss it."""
    ratios, missed_windows, is_scaled = [], [], False
    for run in runs:
        entries = select_timed_entries(run)
        subject = entries.get(target.subject.name)
        baselines = [entries[item.name] for item in target.baselines if item.name in entries]
        if not (subject and baselines):
            continue
        fastest = min(baselines, key=lambda entry: entry["seconds"])
        is_scaled |= subject["scaled"] or fastest["scaled"]
        if target.kind == "faster":
            ratios.append(fastest["seconds"] / subject["seconds"])
            is_met = ratios[-1] >= target.bound
        else:
            ratios.append(subject["seconds"] / fastest["seconds"])
            is_met = ratios[-1] <= target.bound
        if not is_met:
            missed_windows.append(run["win"])
    alternative = score_target(target.alternative, runs) if target.alternative else None
    if alternative and alternative["figures"]:
        missed_windows = [win for win in missed_windows if win in alternative["missed"]]
    return {
        "ours": target.subject.name,
        "kind": target.kind,
        "bound": target.bound,
        "against": target.baselines[0].name if len(target.baselines) == 1 else "the fastest peer",
        "figures": ratios,
        "missed": missed_windows,
        "scaled": is_scaled,
        "alternative": alternative,
    }


def _list_seconds(cases: dict[str, Any], case_name: str, implementation_name: str) -> list[float]:
    runs = cases[case_name]["runs"] if case_name in cases else []
    return [run["times"][implementation_name]["seconds"] for run in runs]


def score_stream_scaling(cases: dict[str, Any]) -> list[LimitRow]:
    """Return the row for the spread of a stream's update times, if several windows were run."""
    seconds = _list_seconds(cases, STREAM_BY_WINDOW, STREAM.name)
    if len(seconds) < 2:
        return []
    name, ratio = (
        "Time for a Stream.update, slowest window over fastest",
        max(seconds) / min(seconds),
    )
    return [LimitRow(name=name, value=ratio, limit=MAX_WINDOW_TIME_RATIO, unit="×")]


def score_size_scaling(cases: dict[str, Any]) -> list[LimitRow]:
    """Return the row for the time ratio at ten times the series, if both cases were run."""
    base, tenfold = (_list_seconds(cases, name, CPU.name) for name in (MAIN_JOB, TENFOLD_SERIES))
    if not (base and tenfold):
        return []
    name, ratio = "Time for ten times the data, cpu engine", tenfold[0] / base[0]
    return [LimitRow(name=name, value=ratio, limit=MAX_TENFOLD_TIME_RATIO, unit="×")]


def score_duration_scaling(cases: dict[str, Any]) -> list[LimitRow]:
    """Return the row for the largest growth in time from a shorter duration to a longer one."""
    seconds = _list_seconds(cases, TICKS_BY_DURATION, CPU.name)
    if len(seconds) < 2:
        return []
    name = "Time for a longer duration over that for a shorter one, at most"
    ratio = max(longer / shorter for shorter, longer in combinations(seconds, 2))
    return [LimitRow(name=name, value=ratio, limit=MAX_WINDOW_TIME_RATIO, unit="×")]


def score_regressor_scaling(cases: dict[str, Any]) -> list[LimitRow]:
    """Return a row for each regressor count that was run together with the smallest."""
    (base_count, base_seconds), *others = (
        (count, _list_seconds(cases, name, CPU.name))
        for count, name in CASES_BY_REGRESSOR_COUNT.items()
    )
    return [
        LimitRow(
            name=f"Time for {count} factors over that for {base_count}",
            value=seconds[0] / base_seconds[0],
            limit=(count / base_count) ** 2,
            unit="×",
        )
        for count, seconds in others
        if seconds and base_seconds
    ]
