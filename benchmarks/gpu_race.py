#!/usr/bin/env python3
"""Times a training step on a GPU, as Lamina's CUDA graph and in eager PyTorch.

Both use the config's precision with TF32 off, let cuDNN time its algorithms and take any of them,
copy the batch from the host and read the score on every step. PyTorch's batch is already pinned.
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch_network import Network

Json = dict[str, Any]

# How many times as fast as PyTorch each example is meant to be.
GOALS = {"conv_pool": 2, "conv_batchnorm": 2, "conv_lrn": 2, "lenet": 2, "resnet18": 1}
SETTINGS = ("graph=true", "tf32=false", "timed_search=true", "deterministic=false")


def median_ms(step: Any, seconds: float) -> float:
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def pytorch_ms(config: Path, summary: Json, device: str) -> float:
    dtype = getattr(torch, summary["dtype"])
    twin = Network(json.loads(config.read_text())["network"]).to(device, dtype)
    if sum(tensor.numel() for tensor in twin.parameters()) != summary["parameters"]:
        raise ValueError("PyTorch's network differs from Lamina's in its parameters")
    batch, pin = summary["batch_size"], device == "cuda"
    features = torch.rand(batch, *summary["input"], dtype=dtype, pin_memory=pin)
    labels = torch.randint(summary["layers"][-1]["output_shape"][0], [batch], pin_memory=pin)
    updater = torch.optim.SGD(twin.parameters(), lr=1e-9, momentum=0.9, nesterov=True, fused=True)

    def step() -> float:
        updater.zero_grad()
        logits = twin(features.to(device, non_blocking=True))
        loss = nn.functional.cross_entropy(logits, labels.to(device, non_blocking=True))
        loss.backward()
        updater.step()
        return float(loss.item())

    median_ms(step, 0.5)  # the search for algorithms, and the allocator's first requests
    return median_ms(step, 2)


def ask_lamina(arguments: argparse.Namespace, command: str, config: Path) -> Json:
    settings = [f"runtime.cudnn.{setting}" for setting in SETTINGS] + arguments.set
    line = [arguments.lamina, command, config, "--helpers", "cudnn", "--json"]
    line += [word for setting in settings for word in ("--set", setting)]
    answer: Json = json.loads(subprocess.run(line, check=True, stdout=subprocess.PIPE).stdout)
    return answer


def race(arguments: argparse.Namespace, config: Path) -> str:
    bench = ask_lamina(arguments, "bench", config)
    if not bench["captured"]:
        raise ValueError(f"{config} did not run as a graph; see `lamina summary` for the reason")
    ours = bench["train_step_ms"]["median"]
    theirs = pytorch_ms(config, ask_lamina(arguments, "summary", config), arguments.device)
    goal = GOALS[config.stem]
    return (
        f"{config.stem:<15} {bench['dtype']}  Lamina {ours:8.3f} ms  PyTorch {theirs:8.3f} ms  "
        f"{theirs / ours:5.2f}x  goal {goal}x {'met' if theirs / ours >= goal else 'MISSED'}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lamina", help="the program")
    parser.add_argument("examples", type=Path, help="the folder of the example configs")
    parser.add_argument("--set", action="append", default=[], help="passed on to lamina")
    parser.add_argument("--device", default="cuda", help="PyTorch's; cpu is for a rehearsal")
    arguments = parser.parse_args()
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cuda.matmul.allow_tf32 = False
    print(f"PyTorch {torch.__version__} on {arguments.device}")
    failures = 0
    for name in GOALS:
        try:
            print(race(arguments, arguments.examples / f"{name}.json"), flush=True)
        except (ValueError, subprocess.CalledProcessError) as error:
            print(f"error: {name}: {error}", file=sys.stderr, flush=True)
            failures += 1
    sys.exit(1 if failures else 0)


if __name__ == "__main__":
    main()
