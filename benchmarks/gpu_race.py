#!/usr/bin/env python3
"""Times a training step on a GPU, as Lamina's CUDA graph and in eager PyTorch.

Both let cuDNN time its algorithms and take any of them, and copy a batch of floats from the host
and read the score on every step. PyTorch's batch is already pinned. The ResNets run as their users
train them: in bfloat16, which for PyTorch is autocast and channels-last. The rest use the config's
type, with TF32 off.
"""

import argparse
import contextlib
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import nn
from torch_network import Network

Json = dict[str, Any]


class Case(NamedTuple):
    network: str
    goal: float  # how many times as fast as PyTorch it is meant to be
    batch: int | None = None
    precision: str = "full"

    def settings(self) -> list[str]:
        return [
            *([f"training.batch_size={self.batch}"] if self.batch else []),
            f"runtime.precision={self.precision}",
            "runtime.cudnn.timed_search=true",
            "runtime.cudnn.deterministic=false",
        ]


CASES = {
    **{name: [Case(name, 1.2, 256, "bfloat16")] for name in ("resnet18", "resnet50")},
    **{name: [Case(name, 2)] for name in ("lenet", "mlp")},
    "others": [
        *(Case(name, 2) for name in ("conv_pool", "conv_batchnorm", "conv_lrn")),
        *(Case(name, 1) for name in ("vgg_bn", "mobilenet_v1")),
    ],
}


def resnet50() -> Json:
    """The layers of Lamina's built-in network, spelled out so that PyTorch can build them too."""
    layers: list[Json] = []

    def convolve(source: str, n_out: int, kernel: int, stride: int, activation: str) -> str:
        shape = {"n_out": n_out, "kernel": kernel, "stride": stride, "padding": kernel // 2}
        name = f"norm{len(layers)}"
        layers.append({"type": "conv2d", "inputs": [source], "bias": False, **shape})
        layers.append({"type": "batch_norm", "activation": activation, "name": name})
        return name

    convolve("input", 64, 7, 2, "relu")
    last = "pool"
    layers.append({"type": "pool2d", "kernel": 3, "stride": 2, "padding": 1, "name": last})
    for stage, blocks in enumerate((3, 4, 6, 3)):
        for block in range(blocks):
            width, stride = 64 << stage, 2 if stage > 0 and block == 0 else 1
            path = convolve(convolve(last, width, 1, 1, "relu"), width, 3, stride, "relu")
            path = convolve(path, 4 * width, 1, 1, "identity")
            shortcut = convolve(last, 4 * width, 1, stride, "identity") if block == 0 else last
            last = f"layer{stage + 1}.{block}"
            layers.append({"type": "add", "inputs": [path, shortcut]})
            layers.append({"type": "activation", "activation": "relu", "name": last})
    layers += [{"type": "global_pool"}, {"type": "output", "n_out": 1000}]
    return {"input": [3, 224, 224], "defaults": {"weight_init": "he"}, "layers": layers}


def median_ms(step: Callable[[], float], seconds: float) -> float:
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def pytorch_ms(config: Path, summary: Json, device: str) -> float:
    mixed = summary["precision"] == "bfloat16"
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


def race(arguments: argparse.Namespace, case: Case, scratch: Path) -> str:
    config = arguments.examples / f"{case.network}.json"
    if case.network == "resnet50":
        config = scratch / config.name
        config.write_text(json.dumps({"network": resnet50()}))
    settings = case.settings() + arguments.set
    bench = ask_lamina(arguments.lamina, "bench", config, settings)
    if not bench["captured"]:
        raise ValueError(f"{config} did not run as a graph; see `lamina summary` for the reason")
    summary = ask_lamina(arguments.lamina, "summary", config, settings)
    ours, theirs = bench["train_step_ms"]["median"], pytorch_ms(config, summary, arguments.device)
    verdict = "met" if theirs / ours >= case.goal else "MISSED"
    kind = summary["dtype"] if summary["precision"] == "full" else summary["precision"]
    return (
        f"{case.network:<14} {kind:<8} batch {bench['batch_size']:<3}  Lamina {ours:7.3f} ms  "
        f"PyTorch {theirs:7.3f} ms  {theirs / ours:5.2f}x  goal {case.goal}x {verdict}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lamina", help="the program")
    parser.add_argument("examples", type=Path, help="the folder of the example configs")
    parser.add_argument("--set", action="append", default=[], help="passed on to lamina")
    parser.add_argument("--device", default="cuda", help="PyTorch's; cpu is for a rehearsal")
    parser.add_argument("--only", action="append", choices=CASES, help="by default, all of them")
    arguments = parser.parse_args()
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    print(f"PyTorch {torch.__version__} on {arguments.device}")
    failures = 0
    for case in (case for name in arguments.only or CASES for case in CASES[name]):
        try:
            with tempfile.TemporaryDirectory() as scratch:
                print(race(arguments, case, Path(scratch)), flush=True)
        # PyTorch's errors, such as a lack of memory, are RuntimeErrors.
        except (OSError, RuntimeError, ValueError, subprocess.CalledProcessError) as error:
            print(f"error: {case.network}: {error}", file=sys.stderr, flush=True)
            failures += 1
        torch.cuda.empty_cache()  # Lamina needs that memory for the next case
    sys.exit(1 if failures else 0)


if __name__ == "__main__":
    main()
