"""Times a training step from Python against `lamina bench`, in rounds that take turns.

usage: python_step.py CONFIG [ROUNDS]
The network takes images or flat features, and ends with classes. It needs the lamina package.
"""

import json
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import numpy as np

import lamina

STEPS = 200


def bench_ms(config: str) -> dict[str, float]:
    command = [sys.executable, "-m", "lamina", "bench", config, "--json"]
    return dict(json.loads(subprocess.check_output(command))["train_step_ms"])


def median_ms(work: Callable[[], object], calls: int) -> float:
    times = []
    for _ in range(calls):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)


def main(path: str, rounds: str = "7") -> None:
    config = json.loads(Path(path).read_text())
    batch = config["training"]["batch_size"]
    net = lamina.Network(config["network"])
    random = np.random.default_rng(0)
    x = random.random((STEPS * batch, *config["network"]["input"]), np.float32)
    y = random.integers(len(net.class_names), size=len(x))
    ways: dict[str, Callable[[], float]] = {
        "fit": lambda: median_ms(lambda: net.fit(x, y, 1, batch, progress=False), 3) / STEPS,
        "fit with on_step": lambda: (
            median_ms(lambda: net.fit(x, y, 1, batch, on_step=len, progress=False), 3) / STEPS
        ),
        "fit_batch": lambda: median_ms(lambda: net.fit_batch(x[:batch], y[:batch]), 3 * STEPS),
        "fit of one batch": lambda: median_ms(
            lambda: net.fit(x[:batch], y[:batch], 1, batch), 3 * STEPS
        ),
    }
    # An epoch's time holds its slow steps too, which the mean counts and the median does not.
    ratios: dict[tuple[str, str], list[float]] = defaultdict(list)
    for _ in range(int(rounds)):
        plain = bench_ms(path)
        for name, way in ways.items():
            step_ms = way()
            for figure in ("median", "mean"):
                ratios[name, figure].append(step_ms / plain[figure])
    for (name, figure), found in ratios.items():
        spread = f"{min(found):.3f} to {max(found):.3f}"
        print(f"{name:18} {statistics.median(found):.3f}x bench's {figure:6}  ({spread})")


if __name__ == "__main__":
    main(*sys.argv[1:])
