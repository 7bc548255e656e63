"""Sets whole networks in Lamina against PyTorch and ONNX Runtime, and prints a Markdown table.

Every measurement runs in a process of its own, whose peak resident memory is taken too.
"""

import argparse
import contextlib
import functools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from allocator import keep_freed_memory

LAYOUTS = ("contiguous", "channels_last")
NATIVE_BFLOAT16 = ("--set", "runtime.precision=bfloat16", "--set", "runtime.cpu.amx=true")


@dataclass
class Measurement:
    output: Any
    mebibytes: float


def measure(command: Sequence[str]) -> Measurement:
    """Runs a command that prints JSON."""
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        output = process.stdout.read() if process.stdout else b""
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != 0:
        raise SystemExit(f"{' '.join(command)} exited with {process.returncode}")
    return Measurement(json.loads(output), usage.ru_maxrss / 1024)


def median_milliseconds(call: Callable[[], object]) -> float:
    call()
    times: list[float] = []
    while len(times) < 2 or sum(times) < 1.5:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def time_peer(job: str, path: Path, batch: int, threads: int) -> float:
    """`job` is "onnx", or else "train", "autocast" or "predict" and then a layout."""
    # Imported here, so that the parent stays small: a child starts with its parent's peak memory.
    import torch
    from torch_network import Network, random_features

    keep_freed_memory()
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
    config = json.loads(path.read_text())["network"]
    dtype = getattr(torch, config.get("dtype", "float32"))
    network = Network(config).to(dtype)
    features = random_features(config, batch, dtype)
    if job.endswith("channels_last") and features.dim() == 4:
        network = network.to(memory_format=torch.channels_last)
        features = features.to(memory_format=torch.channels_last)
    if job == "onnx":
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
            torch.onnx.export(
                network.eval(), (features,), file.name, input_names=["x"], dynamo=False
            )
            session = onnxruntime.InferenceSession(file.name, options)
        return median_milliseconds(lambda: session.run(None, {"x": features.numpy()}))
    if job.startswith("predict"):
        network.eval()
        with torch.inference_mode():
            return median_milliseconds(lambda: network(features))

    classes, *positions = network.output_shape
    labels = torch.randint(classes, (batch, *positions)).flatten()
    updater = torch.optim.SGD(network.parameters(), 1e-9, momentum=0.9, nesterov=True, fused=True)
    precision: Callable[[], Any] = contextlib.nullcontext
    if job.startswith("autocast"):
        precision = functools.partial(torch.autocast, "cpu", torch.bfloat16)

    def step() -> None:
        updater.zero_grad()
        with precision():
            logits = network(features)
            rows = logits.movedim(1, -1).flatten(0, -2) if positions else logits
            loss = torch.nn.functional.cross_entropy(rows, labels)
        loss.backward()
        updater.step()

    return median_milliseconds(step)


@dataclass
class Contest:
    """The contestants take turns, and each keeps its best round."""

    lamina: str
    threads: int
    rounds: int

    def run(self, path: Path, batch: int, jobs: Sequence[str]) -> dict[str, list[Measurement]]:
        """Lamina runs against `jobs`: its own "bfloat16", or those of `time_peer`."""
        threads = ["--threads", str(self.threads)]
        size = f"training.batch_size={batch}"
        bench = [self.lamina, "bench", str(path), "--json", "--helpers", "cpu", "--set", size]
        commands = {"lamina": [*bench, *threads]}
        for job in jobs:
            peer = [sys.executable, "-B", "-W", "ignore", __file__, "--peer", job, str(batch)]
            commands[job] = [*peer, *threads, str(path)]
        if "bfloat16" in jobs:
            commands["bfloat16"] = [*commands["lamina"], *NATIVE_BFLOAT16]
        results: dict[str, list[Measurement]] = {name: [] for name in commands}
        for _ in range(self.rounds):
            for name, command in commands.items():
                results[name].append(measure(command))
        return results


def print_row(*cells: object) -> None:
    print("|", " | ".join(str(cell) for cell in cells), "|", flush=True)


def print_heading(*cells: str) -> None:
    print_row(*cells)
    print("|" + "---|" * len(cells))


def batch_of(path: Path) -> int:
    return int(json.loads(path.read_text()).get("training", {}).get("batch_size", 32))


def compare_training(contest: Contest, paths: Sequence[Path]) -> None:
    print_heading(
        "network", "type", "batch", "Lamina, ms", "PyTorch, ms", "ratio", "share of peak",
        "Lamina, MiB", "PyTorch, MiB",
    )  # fmt: skip
    ratios = []
    for path in paths:
        batch = batch_of(path)
        results = contest.run(path, batch, [f"train {layout}" for layout in LAYOUTS])
        ours = min(results.pop("lamina"), key=lambda run: run.output["train_step_ms"]["median"])
        peers = [run for runs in results.values() for run in runs]
        bench, peer_ms = ours.output, min(run.output for run in peers)
        our_ms = bench["train_step_ms"]["median"]
        ratios.append(peer_ms / our_ms)
        print_row(
            f"`{path.stem}`", bench["dtype"], batch, f"{our_ms:.1f}", f"{peer_ms:.1f}",
            f"{ratios[-1]:.2f}x", f"{bench['train_gflops'] / bench['machine']['peak_gflops']:.0%}",
            f"{ours.mebibytes:.0f}", f"{min(run.mebibytes for run in peers):.0f}",
        )  # fmt: skip
    machine = bench["machine"]
    print(
        f"\nGeometric mean {statistics.geometric_mean(ratios):.2f}x, on {contest.threads} threads"
        f" of {machine['processor']} ({machine['instruction_set']})."
    )


def compare_bfloat16(contest: Contest, paths: Sequence[Path]) -> None:
    """The kernels are validated first, since a time means nothing if their results are wrong."""
    for path in paths:
        command = [contest.lamina, "validate", str(path), "--helpers", "cpu", *NATIVE_BFLOAT16]
        if subprocess.run(command, stdout=sys.stderr, check=False).returncode != 0:
            raise SystemExit(f"{' '.join(command)} failed, so nothing was timed")
    print_heading(
        "network", "batch", "bfloat16, ms", "float32, ms", "ratio", "PyTorch's autocast, ms",
        "ratio",
    )  # fmt: skip
    for path in paths:
        batch = batch_of(path)
        results = contest.run(path, batch, ["bfloat16", *(f"autocast {x}" for x in LAYOUTS)])
        half, full = (
            min(run.output["train_step_ms"]["median"] for run in results.pop(name))
            for name in ("bfloat16", "lamina")
        )
        peer = min(run.output for runs in results.values() for run in runs)
        print_row(
            f"`{path.stem}`", batch, f"{half:.1f}", f"{full:.1f}", f"{full / half:.2f}x",
            f"{peer:.1f}", f"{peer / half:.2f}x",
        )  # fmt: skip
    summary = measure(
        [contest.lamina, "summary", str(paths[0]), "--json", "--helpers", "cpu", *NATIVE_BFLOAT16]
    ).output
    notes = "".join(f"; {note}" for note in summary["precision_notes"])
    print(f"\nOn {contest.threads} threads, with {summary['backends']['cpu']}{notes}.")


def compare_inference(contest: Contest, paths: Sequence[Path], batches: Sequence[int]) -> None:
    print_heading(
        "network", "batch", "Lamina, ms", "PyTorch, ms", "ratio", "ONNX Runtime, ms", "ratio"
    )
    for path in paths:
        for batch in batches:
            results = contest.run(path, batch, ["onnx", *(f"predict {x}" for x in LAYOUTS)])
            ours = min(run.output["inference_ms"]["median"] for run in results.pop("lamina"))
            onnx = min(run.output for run in results.pop("onnx"))
            peer = min(run.output for runs in results.values() for run in runs)
            print_row(
                f"`{path.stem}`", batch, f"{ours:.1f}", f"{peer:.1f}", f"{peer / ours:.2f}x",
                f"{onnx:.1f}", f"{onnx / ours:.2f}x",
            )  # fmt: skip


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("configs", nargs="+", type=Path)
    parser.add_argument("--lamina", default="build/lamina", help="the program")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=3)
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument(
        "--bfloat16", action="store_true",
        help="compare training in native bfloat16 with Lamina's float32 and PyTorch's autocast",
    )  # fmt: skip
    mode.add_argument(
        "--predict", type=int, action="append", metavar="BATCH",
        help="compare inference at this batch size, and not training; may be repeated",
    )  # fmt: skip
    parser.add_argument("--peer", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    contest = Contest(options.lamina, options.threads, options.rounds)
    if options.peer:
        job, batch = options.peer
        print(time_peer(job, options.configs[0], int(batch), options.threads))
    elif options.bfloat16:
        compare_bfloat16(contest, options.configs)
    elif options.predict:
        compare_inference(contest, options.configs, options.predict)
    else:
        compare_training(contest, options.configs)


if __name__ == "__main__":
    main()
