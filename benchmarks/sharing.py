"""Times `lamina train` on a machine that it shares, and prints a Markdown table.

Each figure is the wall time of whole runs on Fashion-MNIST with the default threads, over that of
the same runs with `--threads 1`. It exits with 1 if one misses its goal. Run nothing else.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

EXAMPLES = Path(__file__).resolve().parent.parent / "examples"
CORES = len(os.sched_getaffinity(0))


@dataclass(frozen=True)
class Situation:
    name: str
    runs: int
    busy_processes: int
    goal: float


SITUATIONS = (
    Situation("idle", runs=1, busy_processes=0, goal=1.0),
    Situation(f"{CORES} runs at once", runs=CORES, busy_processes=0, goal=1.25),
    Situation("beside a busy process", runs=1, busy_processes=1, goal=1.15),
)


@contextmanager
def neighbours(count: int) -> Iterator[None]:
    processes = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(count)]
    try:
        yield
    finally:
        for process in processes:
            process.kill()
            process.wait()


def seconds(command: list[str], situation: Situation) -> float:
    """The time until the last of the runs has ended."""
    with tempfile.TemporaryDirectory() as folder, neighbours(situation.busy_processes):
        start = time.perf_counter()
        runs = [
            subprocess.Popen(
                [*command, "--out", f"{folder}/{index}"],
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
            for index in range(situation.runs)
        ]
        if any([run.wait() for run in runs]):  # noqa: C419, since every run must be waited for
            raise SystemExit(f"this failed; run it to see why: {' '.join(command)}")
        return time.perf_counter() - start


def training_command(lamina: str, config: Path, epochs: int) -> list[str]:
    """Trains on the 10,000 test images, which keeps a round short."""
    images = json.loads((EXAMPLES / "fashion_mnist.json").read_text())["data"]["test"]
    settings = [f"data={json.dumps({'train': images})}", f"training.epochs={epochs}"]
    return [lamina, "train", str(config), *(word for x in settings for word in ("--set", x))]


def compare(command: list[str], situation: Situation, rounds: int) -> tuple[float, float]:
    """The medians with the default threads and with one, which take turns."""
    default, one = [], []
    for _ in range(rounds):
        default.append(seconds(command, situation))
        one.append(seconds([*command, "--threads", "1"], situation))
    return statistics.median(default), statistics.median(one)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "configs", nargs="*", type=Path, help="networks that take 28x28 pixels in ten classes",
        default=[EXAMPLES / f"{name}.json" for name in ("mlp", "lenet", "fashion_mnist")],
    )  # fmt: skip
    parser.add_argument("--lamina", default="build/lamina", help="the program")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    print("| network | machine | default threads, s | one thread, s | ratio | goal |")
    print("|---" * 6 + "|")
    misses = 0
    for config in options.configs:
        command = training_command(options.lamina, config, options.epochs)
        for situation in SITUATIONS:
            default, one = compare(command, situation, options.rounds)
            is_missed = default / one > situation.goal
            misses += is_missed
            print(
                f"| `{config.stem}` | {situation.name} | {default:.2f} | {one:.2f} |"
                f" {default / one:.2f}x | {situation.goal:.2f}x{', MISSED' * is_missed} |",
                flush=True,
            )
    sys.exit(1 if misses else 0)


if __name__ == "__main__":
    main()
