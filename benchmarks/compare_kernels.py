"""Times Lamina's kernels and PyTorch's operators, family by family, and prints their ratios.

Every case's own figures go to standard error, and the Markdown summary to standard output.
"""

import argparse
import json
import math
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch_peers
from allocator import keep_freed_memory
from torch_peers import Call, Problem

TRIALS = 5
TRIAL_SECONDS = 0.02
FEWEST_TRIALS = 3
CASE_SECONDS = 1.0  # once a case has taken this long, its fewest trials are enough
HOPELESS = 2.0  # a layout whose first trial is this many times slower gets no more


@dataclass
class Result:
    """Median microseconds for one case on one number of threads."""

    family: str
    case: str
    threads: int
    problem: Problem
    lamina: float
    peer: float = math.nan

    @property
    def is_copy(self) -> bool:
        return self.problem.get("operation") == "copy"

    @property
    def has_peer(self) -> bool:
        """A copy, an unfused convolution and a half type's float32 kernels are only yardsticks."""
        return not self.is_copy and all(self.problem.get(key, True) for key in ("fused", "native"))

    @property
    def ratio(self) -> float:
        return self.peer / self.lamina


def list_cases(program: Sequence[str], pattern: str) -> list[str]:
    command = [*program, "--benchmark_list_tests", f"--benchmark_filter={pattern}"]
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout.split()


def run_lamina(program: Sequence[str], pattern: str) -> list[Result]:
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "results.json")
        command = [*program, f"--benchmark_filter={pattern}", f"--benchmark_out={out}"]
        if subprocess.run(command, stdout=sys.stderr, check=False).returncode != 0:
            sys.exit("kernel_benchmarks failed, so there is nothing to compare; see above")
        runs = json.loads(out.read_text())["benchmarks"]
    results = []
    for run in runs:
        if run.get("aggregate_name") == "median":
            family, *keys, _threads, _clock = run["run_name"].split("/")
            problem = json.loads(run["label"])
            results.append(
                Result(family, "/".join(keys), round(run["team"]), problem, run["real_time"])
            )
    return results


def seconds_per_call(call: Call, count: int) -> float:
    start = time.perf_counter()
    for _ in range(count):
        call()
    return (time.perf_counter() - start) / count


def median_seconds(call: Call, to_beat: float) -> float:
    """Works as Google Benchmark does: finds how many calls fill a trial, then repeats that."""
    count = 1
    while (first := seconds_per_call(call, count)) * count < TRIAL_SECONDS:
        count = min(10 * count, math.ceil(1.4 * TRIAL_SECONDS / first))
    trials = [first]
    while len(trials) < TRIALS:
        is_long = sum(trials) * count > CASE_SECONDS
        if is_long and (len(trials) >= FEWEST_TRIALS or min(trials) > HOPELESS * to_beat):
            break
        trials.append(seconds_per_call(call, count))
    return statistics.median(trials)


def run_peer(result: Result) -> None:
    best = math.inf
    for call in torch_peers.ways_to_run(result.family, result.problem, result.threads):
        best = min(best, median_seconds(call, best))
    result.peer = best * 1e6
    print(
        f"{result.family}/{result.case}/threads:{result.threads}: Lamina {result.lamina:.2f} us, "
        f"PyTorch {result.peer:.2f} us, {result.ratio:.2f}x",
        file=sys.stderr,
    )


def print_table(title: str, headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = ["| " + " | ".join(map(str, row)) + " |" for row in rows]
    if lines:
        print(f"{title}\n\n| {' | '.join(headings)} |\n{'|---' * len(headings)}|")
        print(*lines, sep="\n", end="\n\n")


def print_families(results: Sequence[Result]) -> None:
    groups: dict[tuple[str, int], list[Result]] = {}
    for result in results:
        if result.has_peer:
            unit = f", {result.case.rpartition('/')[2]}" if result.problem.get("native") else ""
            groups.setdefault((result.family + unit, result.threads), []).append(result)
    rows = []
    for (family, threads), group in groups.items():
        mean = statistics.geometric_mean(result.ratio for result in group)
        worst = min(group, key=lambda result: result.ratio)
        slower = f"{sum(result.ratio < 1 for result in group)} of {len(group)}"
        rows.append([family, threads, f"{mean:.2f}x", f"{worst.ratio:.2f}x", worst.case, slower])
    print_table(
        f"PyTorch {torch_peers.version()}'s time over Lamina's:",
        ["family", "threads", "geometric mean", "worst", "worst case", "slower cases"],
        rows,
    )


def print_bandwidth(results: Sequence[Result]) -> None:
    scalars = [result for result in results if result.family == "scalar"]
    operations = list(dict.fromkeys(r.problem["operation"] for r in scalars if not r.is_copy))
    times = {(r.case, r.threads): r.lamina for r in scalars}

    def shares(copy: Result, operation: str) -> str:
        length = copy.problem["length"]
        cases = [f"{operation}/{length}/{place}" for place in ("in_place", "out_of_place")]
        found = [times.get((case, copy.threads)) for case in cases]
        return ", ".join(f"{copy.lamina / taken:.0%}" if taken else "-" for taken in found)

    rows = []
    for copy in (result for result in scalars if result.is_copy):
        length = copy.problem["length"]
        moved = 2 * 4 * length  # each float is read and written
        rate = f"{moved / copy.lamina / 1e3:.1f}"
        rows.append([length, copy.threads, rate, *(shares(copy, name) for name in operations)])
    print_table(
        "Share of the copy bandwidth, in place and out of place:",
        ["length", "threads", "copy, GB/s", *operations],
        rows,
    )


def print_fusion(results: Sequence[Result]) -> None:
    times = {(r.case, r.threads): r.lamina for r in results if r.family == "fusion"}
    rows = []
    for (case, threads), fused in times.items():
        name, _, variant = case.partition("/")
        if variant == "fused" and (separate := times.get((f"{name}/separate", threads))):
            rows.append([name, threads, f"{separate / fused:.2f}x"])
    print_table("Lamina's separate time over its fused time:", ["case", "threads", "ratio"], rows)


def print_precisions(results: Sequence[Result]) -> None:
    times: dict[tuple[str, int], dict[str, float]] = {}
    for result in results:
        if result.family == "half_convolution":
            case, _, kernels = result.case.rpartition("/")
            times.setdefault((case, result.threads), {})[kernels] = result.lamina
    names = list(dict.fromkeys(name for row in times.values() for name in row if name != "float32"))
    rows = [
        [*key, *(f"{row['float32'] / row[name]:.2f}x" if name in row else "-" for name in names)]
        for key, row in times.items()
        if "float32" in row
    ]
    print_table("Lamina's time in float32 over its time on:", ["case", "threads", *names], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="the path of kernel_benchmarks")
    parser.add_argument("families", nargs="*", metavar="family", help="default: all")
    parser.add_argument("--match", default="", help="only cases that hold this regular expression")
    parser.add_argument("--longest", action="store_true", help="add tensors of 2^30 values")
    options = parser.parse_intermixed_args()

    program = [options.program, *(["--longest"] if options.longest else [])]
    known = list(dict.fromkeys(name.split("/")[0] for name in list_cases(program, ".")))
    if unknown := set(options.families) - set(known):
        parser.error(f"unknown family {', '.join(sorted(unknown))}; valid: {', '.join(known)}")
    match = f".*({options.match})" if options.match else ""
    patterns = [f"^{family}/{match}" for family in options.families or known]
    patterns = [pattern for pattern in patterns if list_cases(program, pattern)]
    if not patterns:
        parser.error(f"no case matches {options.match!r}")

    keep_freed_memory()
    results: list[Result] = []
    for pattern in patterns:
        family = run_lamina(program, pattern)
        for result in family:
            if result.has_peer:
                run_peer(result)
        results += family
    print_families(results)
    print_bandwidth(results)
    print_fusion(results)
    print_precisions(results)


if __name__ == "__main__":
    main()
