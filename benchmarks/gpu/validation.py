"""Run the GPU tests, compute-sanitizer and the GPU benchmark, and write their results.

Nothing is installed. Other arguments, such as a price file or `--case`, go to the benchmark.
"""

import argparse
import json
import sys
import tempfile
import time
from collections.abc import Sequence
from datetime import date
from pathlib import Path

import gpureg
from benchmarks import machine
from benchmarks.gpu import benchmark
from benchmarks.gpu.backend import CudaBackend
from benchmarks.gpu.stage_results import StageResult
from benchmarks.gpu.stages import STAGES, StageContext
from benchmarks.options import create_report_directory
from benchmarks.report import TEMPLATES, write_json

SUMMARY_PAGE_NAME = "validation.md"
STAGE_TIMEOUT = 440  # With the time to stop its processes, a stage stays under eight minutes.
MAX_PRINTED_DETAIL_COUNT = 8


def _create_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.gpu.validation", description=__doc__, allow_abbrev=False
    )
    add = parser.add_argument
    add("--stage", nargs="+", action="extend", choices=list(STAGES), help="default: all")
    add("--out", type=Path, default=benchmark.DEFAULT_DIRECTORY, help="default: %(default)s")
    add("--timeout", type=float, default=STAGE_TIMEOUT, help="seconds for each stage (%(default)s)")
    add("--workers", type=int, help="processes for each stage (default: one per core)")
    add("--commit", help="the commit that the reports name (default: git's, if there is one)")
    add("--summarize", action="store_true", help="only rewrite the summary; it needs no GPU")
    return parser


def _get_record_path(directory: Path, stage_name: str) -> Path:
    return directory / f"validation-{stage_name}.json"


def write_summary(directory: Path) -> None:
    """Write the summary page from the records of all stages that have run in `directory`."""
    paths = {name: _get_record_path(directory, name) for name in STAGES}
    records = {
        name: json.loads(path.read_text(encoding="utf-8")) if path.exists() else None
        for name, path in paths.items()
    }
    machines = {str(record["machine"]): record["machine"] for record in records.values() if record}
    template = TEMPLATES.get_template("gpu-validation.md.jinja")
    page = template.render(records=records, machines=machines.values())
    (directory / SUMMARY_PAGE_NAME).write_text(page, encoding="utf-8")


def _print_result(name: str, result: StageResult, seconds: float) -> None:
    outcome = "passed" if result.passed else "FAILED"
    print(f"{name}: {outcome} after {seconds:.0f} s, {result.summary}", flush=True)
    if not result.passed:
        for detail in result.details[:MAX_PRINTED_DETAIL_COUNT]:
            print(f"  {detail}", flush=True)


def _run_stage(name: str, context: StageContext, timeout: float, facts: dict[str, object]) -> bool:
    """Run a stage, replace its record and the summary, and return whether it passed."""
    path = _get_record_path(context.output_directory, name)
    path.unlink(missing_ok=True)
    write_summary(context.output_directory)
    start = time.monotonic()
    results = STAGES[name](context, start + timeout)
    seconds = time.monotonic() - start
    serialized = {check: result._asdict() for check, result in results.items()}
    write_json({**facts, "seconds": seconds, "results": serialized}, path)
    write_summary(context.output_directory)
    for check, result in results.items():
        _print_result(check, result, seconds)
    return all(result.passed for result in results.values())


def main(arguments: Sequence[str] | None = None, backend: CudaBackend | None = None) -> int:
    """Run the chosen stages. The exit status is 0 only if they all pass."""
    options, extra_arguments = _create_parser().parse_known_args(arguments)
    if price_file := benchmark.create_parser().parse_args(extra_arguments).file:
        # The benchmark runs in the repository's root.
        extra_arguments = [
            str(price_file.resolve()) if Path(argument) == price_file else argument
            for argument in extra_arguments
        ]
    directory, backend = options.out.resolve(), backend or CudaBackend()
    try:
        if options.summarize:
            write_summary(directory)
            return 0
        backend.require_device()
        create_report_directory(directory)
        (directory / "logs").mkdir(exist_ok=True)
    except (gpureg.EngineUnavailableError, OSError, ValueError) as error:
        print(f"The GPU validation cannot start: {error}", file=sys.stderr)
        return 1

    commit = options.commit or machine.find_commit()
    facts = {
        "date": date.today().isoformat(),
        "commit": commit,
        "machine": machine.describe_machine(),
    }
    stage_names = [name for name in STAGES if not options.stage or name in options.stage]
    with tempfile.TemporaryDirectory(prefix="gpureg-validation-") as cache_directory:
        context = StageContext(
            output_directory=directory,
            cache_directory=Path(cache_directory),
            worker_count=options.workers or backend.count_workers(),
            free_device_bytes=backend.get_free_bytes(),
            stage_names=stage_names,
            benchmark_arguments=[f"--commit={commit}", *extra_arguments],
        )
        outcomes = [_run_stage(name, context, options.timeout, facts) for name in stage_names]
    print(f"Wrote {directory / SUMMARY_PAGE_NAME}")
    return int(not all(outcomes))


if __name__ == "__main__":
    sys.exit(main())
