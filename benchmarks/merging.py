"""Merge the results of some cases into an existing CPU report."""

import json
from pathlib import Path
from typing import Any

from benchmarks.cases import CASES
from benchmarks.report import RESULTS_FILE_NAME

type Results = dict[str, Any]


def _describe_setup(results: Results) -> dict[str, object]:
    """Return what must be equal for two runs to share a report."""
    machine = results.get("machine", {})
    inputs = {name: results.get(name) for name in ("source", "series", "length", "seconds")}
    return inputs | {name: machine.get(name) for name in ("CPU", "Threads")}


def read_previous_results(directory: Path, setup: Results) -> Results | None:
    """Return the results in `directory`, if any. Raise ValueError unless they have this `setup`."""
    path = directory / RESULTS_FILE_NAME
    if not path.exists():
        return None
    previous: Results = json.loads(path.read_text(encoding="utf-8"))
    if "cases" not in previous:
        raise ValueError(f"{path} does not hold the CPU benchmark's results; choose another --out")
    expected = _describe_setup(setup)
    for name, value in _describe_setup(previous).items():
        if value != expected[name]:
            raise ValueError(
                f"--case cannot be merged into {path}, which has {name}={value!r} and not "
                f"{expected[name]!r}; choose another --out"
            )
    return previous


def merge_results(previous: Results, current: Results) -> Results:
    """Return `current`, with the cases and limits that only `previous` has measured.

    Each of those rows has the key "commit", unless that equals the commit of `current`.
    """

    def label_row(row: Results) -> Results:
        labelled = {"commit": previous.get("commit", "unknown")} | row
        if labelled["commit"] == current["commit"]:
            del labelled["commit"]
        return labelled

    cases = {name: label_row(case) for name, case in previous["cases"].items()} | current["cases"]
    limits = {row["name"]: label_row(row) for row in previous["limits"]}
    for row in current["limits"]:
        if row["value"] is not None or row["name"] not in limits:
            limits[row["name"]] = row
    return current | {
        "cases": {case.name: cases[case.name] for case in CASES if case.name in cases},
        "limits": list(limits.values()),
    }
