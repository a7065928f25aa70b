"""The CPU benchmark: its checks of results, its scaled times, its scores and its report."""

import json
import platform
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gpureg
from benchmarks import __main__ as benchmark
from benchmarks import merging, report, scores
from benchmarks.cases import (
    CASES,
    MAIN_JOB,
    STREAM_BY_WINDOW,
    TICKS_BY_DURATION,
    limit_slowdown,
    require_speedup,
)
from benchmarks.footprint import compute_memory_limit, measure_footprint
from benchmarks.implementations import (
    copies,
    factor_libraries,
    full_sample,
    kunquant,
    public_api,
    robust,
    solvers,
    streaming,
)
from benchmarks.implementations.interface import Implementation, Variant
from benchmarks.measure import measure_implementations, select_correct_variants
from benchmarks.options import load_prices
from benchmarks.problem import (
    LAD,
    LTS,
    MEAN,
    OLS,
    OLS_WITH_TESTS,
    SLOPE,
    THEIL_SEN,
    Problem,
    TimeWindow,
    define_regress,
)
from benchmarks.reference import compute_errors
from tests.support.benchmark_inputs import make_smallest_prices
from tests.support.series import make_random_walk

CASES_BY_NAME = {case.name: case for case in CASES}
COMMITTED_REPORT = Path(__file__).parents[2] / "docs/benchmark"


def read_results(directory):
    return json.loads((directory / "results.json").read_text("utf-8"))


def read_page(directory):
    return (directory / "README.md").read_text("utf-8")


def test_report_on_a_price_file(tmp_path):
    for package in "duckdb", "numbagg", "polars", "talib", "alpha", "screamer":
        pytest.importorskip(package)
    prices = pd.DataFrame(make_random_walk((16, 300)).T, pd.date_range("2020-01-01", periods=300))
    path, output_directory = tmp_path / "<img src=x>|*a*.csv", tmp_path / "out"
    prices.add_prefix("S").to_csv(path)
    case_names = [MAIN_JOB, "slope", "slope, 18% gaps", "mean", "slope, a tenth of the series"]
    options = [f"--case={name}" for name in case_names]
    benchmark.main([str(path), f"--out={output_directory}", "--seconds=0", *options])

    results = read_results(output_directory)
    for name, entry in results["cases"][MAIN_JOB]["runs"][0]["times"].items():
        assert entry["seconds"] > 0, name
        assert entry["scaled"] == (name in ("Polynomial.fit loop", "screamer, one thread"))
    assert [run["win"] for run in results["cases"]["slope"]["runs"]] == [5, 20, 60, 252]
    assert max(results["accuracy"]["slope"]["errors"]["gpureg cpu"].values()) < 1e-13
    limit_values = {row["name"]: row["value"] for row in results["limits"]}
    assert 0 < limit_values["Extra memory, cpu engine: slope"] < 16
    assert limit_values["A first call, which compiles: slope"] > 0

    page = read_page(output_directory)
    chart_names = re.findall(r"!\[.*\]\((.*)\)", page)
    assert len(chart_names) == 4
    file_names = {path.name for path in output_directory.iterdir()}
    assert file_names == {"README.md", "results.json", *chart_names}
    assert "&#60;img src&#61;x&#62;&#124;&#42;a&#42;.csv" in page
    assert "| Polynomial.fit loop | ~" in page


def test_no_peers_option_times_only_gpureg(tmp_path):
    options = ["--series=4", "--days=50", "--seconds=0", f"--case={MAIN_JOB}", "--no-peers"]
    benchmark.main([f"--out={tmp_path}", *options])
    results = read_results(tmp_path)
    (run,) = results["cases"][MAIN_JOB]["runs"]
    assert list(run["times"]) == ["gpureg cpu", "gpureg cpu, new pages", "gpureg array"]
    assert list(results["accuracy"]["slope"]["errors"]) == ["gpureg cpu", "gpureg array"]
    assert "as fast as Polynomial.fit loop | not measured |" in read_page(tmp_path)


def test_selected_cases_are_merged_into_an_existing_report(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(benchmark, "measure_accuracy", lambda with_peers: {})

    def run_cases(commit, *case_names, series_count=4):
        monkeypatch.setattr(benchmark.machine, "find_commit", lambda: commit)
        arguments = [f"--series={series_count}", "--days=30", "--seconds=0", "--no-peers"]
        benchmark.main([f"--out={tmp_path}", *arguments, *(f"--case={n}" for n in case_names)])
        return read_results(tmp_path)["cases"]

    first = run_cases("aaa", "mean", "slope, time-major")
    run_cases("aaa", "mean")
    assert "Commit" not in read_page(tmp_path)
    run_cases("bbb", "mean")
    merged = run_cases("ccc", MAIN_JOB)
    assert list(merged) == [MAIN_JOB, "slope, time-major", "mean"]
    assert merged["slope, time-major"]["runs"] == first["slope, time-major"]["runs"]
    assert merged["mean"]["runs"] != first["mean"]["runs"]
    commits = re.findall(r"^\| ([^|]+) \| [≥≤].* (\w+) \|$", read_page(tmp_path), re.MULTILINE)
    assert dict(commits) == {MAIN_JOB: "ccc", "slope, time-major": "aaa", "mean": "bbb"}

    with pytest.raises(SystemExit):
        run_cases("ddd", "mean", series_count=5)
    assert "has series=4 and not 5" in capsys.readouterr().err
    assert read_results(tmp_path)["cases"] == merged


def test_merging_keeps_a_limit_that_was_not_measured_again():
    def make_results(commit, **values):
        limits = [{"name": name, "value": value} for name, value in values.items()]
        return {"commit": commit, "cases": {}, "limits": limits}

    merged = merging.merge_results(
        make_results("old", a=1, b=2, c=3), make_results("new", b=None, c=4, d=5)
    )
    rows = [(row["name"], row["value"], row.get("commit")) for row in merged["limits"]]
    assert rows == [("a", 1, "old"), ("b", 2, "old"), ("c", 4, None), ("d", 5, None)]


def test_a_price_file_takes_a_missing_code_and_a_date_format(tmp_path):
    pytest.importorskip("duckdb")
    dates = [f"{day:02}/{month:02}/2024" for month in (1, 2) for day in range(1, 11)]
    prices = np.arange(20) + 0.5
    table = pd.DataFrame({"date": dates, "A": prices, "B": np.where(prices < 1, "void", prices)})
    table.to_csv(path := tmp_path / "prices.csv", index=False)
    arguments = [str(path), "--missing=void", "--date-format=%d/%m/%Y"]
    actual = load_prices(benchmark.create_parser().parse_args(arguments))
    np.testing.assert_array_equal(actual, [prices, [np.nan, *prices[1:]]])


def test_an_unrelated_readme_is_not_overwritten(tmp_path):
    (tmp_path / "README.md").write_text("unrelated")
    with pytest.raises(SystemExit):
        benchmark.main(["--out", str(tmp_path), "--series=2"])
    assert read_page(tmp_path) == "unrelated"


def test_a_wrong_result_is_not_timed():
    problem = Problem(SLOPE, make_random_walk((3, 100)), 10)
    variant = Variant(lambda: -gpureg.slope(problem.y, problem.win), np.asarray)
    negated = Implementation("negated", lambda problem: [variant])
    entries = measure_implementations(problem, [negated], 0)
    assert entries == {"negated": {"absent": "wrong result", "ours": False}}
    with pytest.raises(AssertionError, match="negated has an error of"):
        measure_implementations(problem, [replace(negated, is_gpureg=True)], 0)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_every_case_passes_its_check(case, monkeypatch):
    """The array engine replaces the fused ones, and KunQuant is omitted, to avoid compilation."""
    monkeypatch.setattr("benchmarks.reference.SAMPLED_WINDOW_COUNT", 200)
    monkeypatch.setattr(robust, "QUANTREG_WINDOWS_PER_CORE", 10)
    monkeypatch.setattr("benchmarks.reference.MAX_PRODUCT_COUNT", 10**6)
    monkeypatch.setattr(solvers, "HAC_WINDOWS_PER_CORE", 10)
    problem = case.make_problems(make_smallest_prices(case))[0]
    omitted = (kunquant.KUNQUANT, kunquant.TIME_MAJOR)
    if platform.machine() == "aarch64":  # These have no wheels.
        omitted += factor_libraries.ALL
    peers = [peer for peer in case.implementations if not (peer.is_gpureg or peer in omitted)]
    for implementation in peers if case.workload.method else (public_api.ARRAY, *peers):
        variants, entry = select_correct_variants(implementation, problem)
        expected_count = len(implementation.make_variants(problem))
        assert len(variants) == expected_count, (implementation.name, entry)


@pytest.mark.parametrize(
    ("case_name", "output_index"),
    [
        *((name, 0) for name in ("sum", "var", "zscore", "cov", "corr", "skew", "kurt")),
        ("slope, ticks, Decay", 0),
        ("beta, HAC errors", 1),
        ("ols, 10 styles and 30 industries", 10),
        ("ols, 10 styles and 30 industries", 49),
        ("residualize, 10 factors on 40 styles", 0),
    ],
)
def test_an_error_in_a_statistic_fails_its_check(case_name, output_index):
    case = CASES_BY_NAME[case_name]
    problem = replace(case.make_problems(make_smallest_prices(case))[0], sample_count=5)
    (variant,) = public_api.ARRAY.make_variants(problem)
    rows = list(variant.to_rows(variant.run()))
    rows[output_index] = rows[output_index] * (1 + 1e-6)
    errors = [errors.max() for errors in compute_errors(problem, rows)]
    assert errors.pop(output_index) > 1e-10 > max(errors, default=0)


@pytest.mark.parametrize(
    ("win", "expected"),
    [
        (TimeWindow(2, "min"), [1, 1.5, 3, 8]),
        (TimeWindow(1, "min", is_halflife=True), [1, 5 / 3, 3, 37.25 / 5.75]),
    ],
)
def test_the_reference_of_a_window_in_time_excludes_its_left_edge(win, expected):
    time = np.array([0, 1, 2, 4], "M8[m]").astype("M8[ns]")
    problem = Problem(MEAN, np.array([1.0, 2, 4, 8]), win, time=time)
    assert compute_errors(problem, np.array([expected]))[0].max() < 1e-15


def perturb_output(implementation, problem, output_index):
    """Return `implementation` as a peer, with an error of 1e-3 in one output of `problem`."""
    (variant,) = implementation.make_variants(problem)

    def list_perturbed_rows(result):
        outputs = enumerate(variant.to_rows(result))
        return [output + 1e-3 * (index == output_index) for index, output in outputs]

    return Implementation("perturbed", lambda problem: [Variant(variant.run, list_perturbed_rows)])


@pytest.mark.parametrize("output_index", range(8))
def test_each_output_at_each_window_is_checked(output_index):
    y, x = np.random.default_rng(0).normal(size=(2, 3, 40))
    problem = Problem(define_regress("slope", "intercept", "r2", "tstat"), y, (5, 10), x=(x,))
    perturbed = perturb_output(public_api.ARRAY, problem, output_index)
    assert select_correct_variants(perturbed, problem) == ([], {"absent": "wrong result"})


@pytest.mark.parametrize("output_index", [None, *range(13)])
def test_each_output_of_ols_is_checked(output_index):
    y, x = np.random.default_rng(0).normal(size=(2, 3, 40))
    y[:, 7] = np.nan
    problem = Problem(OLS_WITH_TESTS, y, None, x=(x[0] + 2,))
    perturbed = perturb_output(full_sample.STATSMODELS_SERIAL, problem, output_index)
    variants, _ = select_correct_variants(perturbed, problem)
    assert bool(variants) == (output_index is None)


@pytest.mark.parametrize("axis", [0, -1])
def test_ols_cases_allow_series_with_few_observations(axis):
    y, x = np.random.default_rng(0).normal(size=(2, 6, 6))
    y[np.triu_indices(6)] = np.nan
    problem = Problem(OLS, y, None, axis, x=(x if axis == 0 else x[0],))
    entries = measure_implementations(problem, [public_api.ARRAY, full_sample.SUMS], 0)
    assert all(entry["error"] < 1e-10 for entry in entries.values())


@pytest.mark.parametrize("case_name", ["slope, Decay", "mean, Decay"])
def test_decay_cases_allow_missing_values(case_name):
    pytest.importorskip("numbagg")
    case, y = CASES_BY_NAME[case_name], make_random_walk((3, 120))
    y[0, :9] = y[1, 80:83] = np.nan
    for implementation in (public_api.ARRAY, *case.targets[0].baselines):
        _, entry = select_correct_variants(implementation, case.make_problems(y)[0])
        assert entry["error"] < 1e-9


def test_robust_time_is_scaled_up_from_a_checked_tenth_of_the_series():
    y = make_random_walk((20, 60)).round(1)
    y[0, 30], y[1, :25] = np.nan, 7
    problem = Problem(LTS, y, 20)
    (variant,) = robust.GPUREG_THEIL_SEN.make_variants(problem)
    assert (variant.work_ratio, variant.run().shape) == (0.1, (2, 41))
    (entry,) = measure_implementations(problem, [robust.GPUREG_THEIL_SEN], 0).values()
    assert entry["scaled"]
    assert entry["error"] < 1e-13


@pytest.mark.parametrize(
    ("workload", "y", "optimal_slopes", "other_slopes"),
    [
        (THEIL_SEN, [0, 1, 4, 9], [3], [2, 3 + 1e-9]),
        (LAD, [0, 1, 1, 0], [-1 / 3, 0, 0.25, 1 / 3], [0.51, -1]),
        (LTS, [0, 1, 1, 0], [0.5, -0.5], [0, 0.5 + 1e-9]),
        (LTS, [0, 2, 500, 6], [2], [2 + 1e-9, 250]),
    ],
)
def test_a_robust_check_accepts_exactly_the_optima(workload, y, optimal_slopes, other_slopes):
    problem = Problem(workload, np.array(y, float), 4)
    for slope in (*optimal_slopes, *other_slopes, np.nan):
        (error,) = compute_errors(problem, np.array([[slope]], float))
        assert (error < 1e-13) == (slope in optimal_slopes), slope


def test_a_stream_is_checked_and_timed_for_one_update(monkeypatch):
    monkeypatch.setattr("benchmarks.measure.time_on_host", lambda *_: streaming.UPDATES_PER_CALL)
    y = make_random_walk((3, 50))
    y[1, 25] = np.nan
    stream = replace(
        streaming.STREAM,
        make_variants=lambda problem: streaming.make_stream_variants("array", problem),
    )
    entries = measure_implementations(Problem(SLOPE, y, 20), [stream, streaming.RING_BUFFER], 0)
    for entry in entries.values():
        assert (entry["seconds"], entry["scaled"]) == (1, False)
        assert entry["error"] < 1e-10


def test_stream_scaling_is_the_slowest_window_over_the_fastest():
    assert streaming.STREAM in CASES_BY_NAME[STREAM_BY_WINDOW].implementations
    runs = [{"times": {streaming.STREAM.name: {"seconds": seconds}}} for seconds in (3, 8, 2)]
    (row,) = scores.score_stream_scaling({STREAM_BY_WINDOW: {"runs": runs}})
    assert row["value"] == 4
    assert scores.score_stream_scaling({STREAM_BY_WINDOW: {"runs": runs[:1]}}) == []
    assert scores.score_stream_scaling({}) == []


def test_scaling_with_the_duration_and_the_regressor_count():
    def make_case(*all_seconds):
        return {"runs": [{"times": {"gpureg cpu": {"seconds": value}}} for value in all_seconds]}

    (row,) = scores.score_duration_scaling({TICKS_BY_DURATION: make_case(8, 2, 3)})
    assert row["value"] == 1.5
    cases = {"8 factors": make_case(2), "32 factors": make_case(10)}
    (row,) = scores.score_regressor_scaling(cases)
    assert (row["value"], row["limit"]) == (5, 16)
    assert scores.score_regressor_scaling({"32 factors": make_case(10)}) == []


def test_a_window_in_time_may_hold_an_index_for_each_row():
    y = np.broadcast_to(0.0, 25_000_000)
    assert compute_memory_limit(Problem(SLOPE, y, 20), "cpu") == 16
    ticks = Problem(SLOPE, y, TimeWindow(1, "h"), time=y.view("M8[ns]"))
    assert [compute_memory_limit(ticks, engine) for engine in ("cpu", "array")] == [220, 456]


def test_memory_is_not_measured_where_the_input_is_too_small_for_the_case():
    rows = measure_footprint(make_random_walk((5, 30)), [CASES_BY_NAME["ols, 40 styles"]])
    assert [row["value"] for row in rows] == [None, None, None]


def test_bandwidth_counts_every_input_and_result():
    y = np.ones((4, 100))
    problem = Problem(define_regress("slope", "r2"), y, 11, x=(y, y[0]))
    assert problem.traffic_ratio == (400 + 400 + 100 + 3 * 4 * 90) / 800
    assert Problem(replace(SLOPE, options={"pad": True}), y, 11).traffic_ratio == 1


def test_a_score_lists_the_windows_that_miss_the_target():
    def make_run(win, seconds):
        times = {
            public_api.CPU.name: {"seconds": seconds, "scaled": False},
            copies.INPUT.name: {"seconds": 2, "scaled": False},
        }
        return {"win": win, "times": times}

    runs = [make_run(5, seconds=2), make_run(20, seconds=3)]
    score = scores.score_target(limit_slowdown(1.3, copies.INPUT), runs)
    assert (score["figures"], score["missed"]) == ([1, 1.5], [20])


def test_a_target_is_met_wherever_its_alternative_is():
    peer = Implementation("peer", list)
    target = replace(require_speedup(2, peer), alternative=limit_slowdown(1.3, copies.INPUT))
    runs = [
        {
            "win": win,
            "times": {
                name: {"seconds": value, "scaled": False}
                for name, value in zip(("gpureg cpu", "peer", "copy"), seconds, strict=True)
            },
        }
        for win, seconds in enumerate([(2, 4, 1), (2, 3, 2), (2, 3, 1)])
    ]
    assert scores.score_target(target, runs)["missed"] == [2]


def test_the_committed_report_is_rendered_from_its_results(tmp_path):
    report.write_report(read_results(COMMITTED_REPORT), tmp_path)
    assert read_page(tmp_path) == read_page(COMMITTED_REPORT)
