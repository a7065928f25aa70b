"""A stage's result, as read from exit statuses, pytest's JUnit files and the sanitizer's logs."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

MAX_MESSAGE_LENGTH = 300
SANITIZER_SUMMARY = re.compile(r"(?:ERROR|RACECHECK) SUMMARY: (\d+)")


class StageResult(NamedTuple):
    """Whether a check passed, a line on why, and any details."""

    passed: bool
    summary: str
    details: Sequence[str] = ()


def apply_exit_statuses(result: StageResult, statuses: Iterable[int | None]) -> StageResult:
    """Return `result` as a failure if any command failed, or had no status by its deadline."""
    causes = dict.fromkeys(
        "timeout" if status is None else f"exit status {status}"
        for status in statuses
        if status != 0
    )
    if not causes:
        return result
    return StageResult(False, "; ".join([*causes, result.summary]), result.details)


def read_test_results(junit_paths: Iterable[Path]) -> StageResult:
    """Return the totals of the files, with each failed test and each reason for skipping."""
    passed_count, failures, skip_reasons, unreadable = 0, [], Counter[str](), []
    for path in junit_paths:
        try:
            test_cases = list(ElementTree.parse(path).iter("testcase"))
        except (OSError, ElementTree.ParseError):
            unreadable.append(f"no results in {path.name}")
            continue
        for test_case in filter(lambda case: case.get("name"), test_cases):
            outcomes = [*test_case.iter("failure"), *test_case.iter("error")]
            if outcomes:
                message = " ".join(outcomes[0].get("message", "").split())[:MAX_MESSAGE_LENGTH]
                failures.append(f"failed: {test_case.get('name')}: {message}")
            elif (skip := test_case.find("skipped")) is not None:
                reason = skip.get("message", "")
                if reason == "collection skipped":  # The element's text ends with the reason.
                    reason = (skip.text or reason).rpartition("Skipped: ")[2].rstrip("'\")")
                skip_reasons[reason] += 1
            else:
                passed_count += 1
    totals = f"{passed_count} passed, {len(failures)} failed, {skip_reasons.total()} skipped"
    skips = [f"skipped ({count}): {reason}" for reason, count in skip_reasons.items()]
    passed = passed_count > 0 and not failures and not unreadable
    return StageResult(passed, "; ".join([*unreadable, totals]), failures + skips)


def read_sanitizer_results(log_paths: Sequence[Path]) -> StageResult:
    """Return one tool's findings and test results. Each log has its JUnit file beside it."""
    tests = read_test_results(path.with_suffix(".xml") for path in log_paths)
    counts = [SANITIZER_SUMMARY.findall(path.read_text(errors="replace")) for path in log_paths]
    finding_count = sum(int(count) for log_counts in counts for count in log_counts)
    findings = f"{finding_count} findings" if all(counts) else "no summary from compute-sanitizer"
    passed = tests.passed and all(counts) and not finding_count
    return StageResult(passed, f"{findings}; {tests.summary}", tests.details)
