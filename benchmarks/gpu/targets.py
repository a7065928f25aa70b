"""The targets of each run, and whether its measured times meet them."""

from typing import Any, NamedTuple

from benchmarks.footprint import compute_memory_limit
from benchmarks.gpu import cases
from benchmarks.implementations import gpu, public_api
from benchmarks.problem import Problem
from benchmarks.scores import compute_bandwidth_ratio

CUDA, COPY = gpu.CUDA.name, gpu.COPY.name


class Score(NamedTuple):
    """A target beside its figure, which is None if a measurement that it needs is missing."""

    kind: str
    bound: float
    figure: float | None
    is_met: bool
    implementation_name: str | None = None  # The subject or the baseline of the figure.


def list_targets(case: cases.GpuCase, problem: Problem) -> list[dict[str, Any]]:
    """Return the targets of `case` for `problem`, as they are saved with the results."""
    targets: list[dict[str, Any]] = []
    if bound := case.min_bandwidth:
        if (
            problem.axis == 0
            and problem.window.is_bounded
            and problem.window_length > cases.MAX_SHORT_WINDOW
        ):
            bound = min(bound, cases.LONG_WINDOW_BANDWIDTH)
        targets.append({"kind": "bandwidth", "bound": bound})
    if case.peers:
        targets.append(
            {
                "kind": "peer speedup",
                "bound": cases.MIN_PEER_SPEEDUP,
                "against": [peer.name for peer in case.peers],
                "sufficient_bandwidth": cases.SUFFICIENT_BANDWIDTH,
            }
        )
    if bound := case.min_cpu_speedup:
        targets.append({"kind": "CPU speedup", "bound": bound, "against": [public_api.CPU.name]})
    if "host time" in case.extra_metrics:
        for name, bound in cases.MAX_HOST_SECONDS.items():
            targets.append({"kind": "host time", "bound": bound, "contender": name})
    if "memory" in case.extra_metrics:
        targets.append({"kind": "memory", "bound": compute_memory_limit(problem, "cuda")})
    return targets


def compute_bandwidth_share(run: dict[str, Any]) -> float | None:
    """Return the CUDA engine's share of the device copy's bandwidth, if both were timed."""
    seconds, copy_seconds = (run["times"][name].get("seconds") for name in (CUDA, COPY))
    return compute_bandwidth_ratio(run, seconds, copy_seconds) if seconds and copy_seconds else None


def _score_speedup(run: dict[str, Any], target: dict[str, Any]) -> Score:
    kind, bound, times = target["kind"], target["bound"], run["times"]
    timed = [name for name in target["against"] if "seconds" in times[name]]
    is_near_copy = "sufficient_bandwidth" in target and (
        (compute_bandwidth_share(run) or 0) >= target["sufficient_bandwidth"]
    )
    if not timed or "seconds" not in times[CUDA]:
        return Score(kind, bound, None, is_near_copy)
    fastest = min(timed, key=lambda name: times[name]["seconds"])
    speedup = times[fastest]["seconds"] / times[CUDA]["seconds"]
    return Score(kind, bound, speedup, speedup >= bound or is_near_copy, fastest)


def score_target(run: dict[str, Any], target: dict[str, Any]) -> Score:
    """Return the figure of one of `run["targets"]`. A target without a figure is not met."""
    kind, bound = target["kind"], target["bound"]
    if kind.endswith("speedup"):
        return _score_speedup(run, target)
    if kind == "bandwidth":
        share = compute_bandwidth_share(run)
        return Score(kind, bound, share, share is not None and share >= bound)
    if kind == "host time":
        cost = run["times"][target["contender"]].get("host_seconds")
    else:
        extra_bytes = run["times"][CUDA].get("extra_bytes")
        cost = None if extra_bytes is None else extra_bytes / 1e6
    return Score(kind, bound, cost, cost is not None and cost <= bound, target.get("contender"))


def score_run(run: dict[str, Any]) -> list[Score]:
    """Return the score of each of the targets of `run`."""
    return [score_target(run, target) for target in run["targets"]]
