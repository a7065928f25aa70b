"""`python -m benchmarks`: measure the CPU cases, and write the report."""

import argparse
from collections.abc import Sequence
from datetime import date
from pathlib import Path
from typing import Any

from tqdm import tqdm

from benchmarks import machine, merging, report, scores
from benchmarks.accuracy import measure_accuracy
from benchmarks.cases import CASES, Case
from benchmarks.footprint import measure_footprint
from benchmarks.measure import describe_problem, measure_implementations
from benchmarks.options import (
    add_report_options,
    create_report_directory,
    describe_source,
    load_prices,
)
from gpureg._lib.typing import Array


def create_parser() -> argparse.ArgumentParser:
    """Return the parser of the benchmark's options."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add_report_options(parser, CASES, Path("report"))
    add = parser.add_argument
    add("--seconds", type=float, default=0.25, help="the length of each round (default: 0.25)")
    add("--no-peers", action="store_true", help="time only gpureg, without peers or copies")
    return parser


def _measure_case(
    case: Case, prices: Array, options: argparse.Namespace, progress: tqdm
) -> dict[str, Any]:
    """Return the record of `case`: one run for each window, and the score of each target."""
    implementations = [
        implementation
        for implementation in case.implementations
        if implementation.is_gpureg or not options.no_peers
    ]
    runs = []
    for problem in case.make_problems(prices):
        label = problem.window_label
        progress.set_description(f"{case.name}, window {label}" if label else case.name)
        if description := describe_problem(problem):
            times = measure_implementations(problem, implementations, options.seconds)
            runs.append(description | {"times": times})
        progress.update()
    return {"runs": runs, "targets": [scores.score_target(target, runs) for target in case.targets]}


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the benchmark with the command-line `arguments`."""
    parser = create_parser()
    options = parser.parse_args(arguments)
    try:
        prices = load_prices(options)
        create_report_directory(options.out)
        setup = {
            "source": describe_source(options),
            "series": len(prices),
            "length": prices.shape[1],
            "seconds": options.seconds,
            "machine": machine.describe_machine(),
        }
        previous = merging.read_previous_results(options.out, setup) if options.case else None
    except (OSError, ValueError) as error:
        parser.error(str(error))

    revision = {"date": date.today().isoformat(), "commit": machine.find_commit()}
    cases = [case for case in CASES if not options.case or case.name in options.case]
    with tqdm(total=sum(len(case.windows) for case in cases) + 2, unit="step") as progress:
        case_results = {case.name: _measure_case(case, prices, options, progress) for case in cases}
        progress.set_description("memory and start-up")
        limits = [
            *measure_footprint(prices, cases),
            *scores.score_size_scaling(case_results),
            *scores.score_stream_scaling(case_results),
            *scores.score_duration_scaling(case_results),
            *scores.score_regressor_scaling(case_results),
        ]
        progress.update()
        progress.set_description("accuracy")
        accuracy = measure_accuracy(with_peers=not options.no_peers)
        progress.update()

    results = {
        **revision,
        **setup,
        "cases": case_results,
        "limits": limits,
        "accuracy": accuracy,
    }
    if previous:
        results = merging.merge_results(previous, results)
    report.write_report(results, options.out)
    print(f"Wrote {options.out / report.PAGE_NAME}")


if __name__ == "__main__":
    main()
