#!/usr/bin/env python3
"""Times a training step on a GPU, as Lamina's CUDA graph and in eager PyTorch.

Both use the config's precision, let cuDNN time its algorithms and take any of them, copy the batch
from the host and read the score on every step. PyTorch's batch is already pinned. Where a case
allows TF32, PyTorch is also timed as its users train large networks: in bfloat16 and channels-last.
"""

import argparse
import contextlib
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import nn
from torch_network import Network

Json = dict[str, Any]


class Case(NamedTuple):
    example: str
    goal: float  # how many times as fast as PyTorch it is meant to be
    batch: int | None = None
    tf32: bool = False

    def settings(self) -> list[str]:
        cudnn = {"graph": True, "tf32": self.tf32, "timed_search": True, "deterministic": False}
        batch = [f"training.batch_size={self.batch}"] if self.batch else []
        return batch + [f"runtime.cudnn.{key}={json.dumps(on)}" for key, on in cudnn.items()]


CASES = (
    *(Case(name, 2) for name in ("mlp", "lenet", "conv_pool", "conv_batchnorm", "conv_lrn")),
    *(Case(name, 1) for name in ("vgg_bn", "mobilenet_v1", "resnet18")),
    Case("resnet18", 1, batch=256, tf32=True),
)


def median_ms(step: Callable[[], float], seconds: float) -> float:
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def pytorch_ms(config: Path, summary: Json, device: str, mixed: bool = False) -> float:
    dtype = getattr(torch, summary["dtype"])
    twin = Network(json.loads(config.read_text())["network"]).to(device, dtype)
    if sum(tensor.numel() for tensor in twin.parameters()) != summary["parameters"]:
        raise ValueError("PyTorch's network differs from Lamina's in its parameters")
    batch, pin = summary["batch_size"], device == "cuda"
    features = torch.rand(batch, *summary["input"], dtype=dtype, pin_memory=pin)
    labels = torch.randint(summary["layers"][-1]["output_shape"][0], [batch], pin_memory=pin)
    if mixed:
        twin.to(memory_format=torch.channels_last)
        features = torch.empty_like(features, memory_format=torch.channels_last, pin_memory=pin)
        features.uniform_()
    updater = torch.optim.SGD(twin.parameters(), lr=1e-9, momentum=0.9, nesterov=True, fused=True)

    def step() -> float:
        updater.zero_grad()
        with torch.autocast(device, torch.bfloat16) if mixed else contextlib.nullcontext():
            logits = twin(features.to(device, non_blocking=True))
            loss = nn.functional.cross_entropy(logits, labels.to(device, non_blocking=True))
        loss.backward()
        updater.step()
        return float(loss.item())

    median_ms(step, 0.3)  # the search for algorithms, and the allocator's first requests
    return median_ms(step, 1)


def ask_lamina(lamina: str, command: str, config: Path, settings: list[str]) -> Json:
    line = [lamina, command, str(config), "--helpers", "cudnn", "--json"]
    line += [word for setting in settings for word in ("--set", setting)]
    answer: Json = json.loads(subprocess.run(line, check=True, stdout=subprocess.PIPE).stdout)
    return answer


def race(arguments: argparse.Namespace, case: Case) -> str:
    config = arguments.examples / f"{case.example}.json"
    settings = case.settings() + arguments.set
    bench = ask_lamina(arguments.lamina, "bench", config, settings)
    if not bench["captured"]:
        raise ValueError(f"{config} did not run as a graph; see `lamina summary` for the reason")
    summary = ask_lamina(arguments.lamina, "summary", config, settings)
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = case.tf32
    ours, theirs = bench["train_step_ms"]["median"], pytorch_ms(config, summary, arguments.device)
    verdict = "met" if theirs / ours >= case.goal else "MISSED"
    line = (
        f"{case.example:<14} {'TF32' if case.tf32 else bench['dtype']:<7} "
        f"batch {bench['batch_size']:<3}  Lamina {ours:7.3f} ms  PyTorch {theirs:7.3f} ms  "
        f"{theirs / ours:5.2f}x  goal {case.goal}x {verdict}"
    )
    if not case.tf32:
        return line
    mixed = pytorch_ms(config, summary, arguments.device, mixed=True)
    return f"{line}; PyTorch in bfloat16 {mixed:.3f} ms  {mixed / ours:.2f}x"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lamina", help="the program")
    parser.add_argument("examples", type=Path, help="the folder of the example configs")
    parser.add_argument("--set", action="append", default=[], help="passed on to lamina")
    parser.add_argument("--device", default="cuda", help="PyTorch's; cpu is for a rehearsal")
    arguments = parser.parse_args()
    torch.backends.cudnn.benchmark = True
    print(f"PyTorch {torch.__version__} on {arguments.device}")
    failures = 0
    for case in CASES:
        try:
            print(race(arguments, case), flush=True)
        except (ValueError, subprocess.CalledProcessError) as error:
            print(f"error: {case.example}: {error}", file=sys.stderr, flush=True)
            failures += 1
    sys.exit(1 if failures else 0)


if __name__ == "__main__":
    main()
