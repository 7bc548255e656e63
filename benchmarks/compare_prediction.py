"""Sets prediction in Lamina against ONNX Runtime and OpenVINO, and prints a Markdown table.

All three run one ONNX file, which is exported from timm with random weights.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from compare_networks import measure, median_milliseconds, print_heading, print_row

NETWORKS = (
    "resnet18", "mobilenetv1_100", "mobilenetv3_small_100", "mobilenetv3_large_100",
    "efficientnet_b0",
)  # fmt: skip
PEERS = ("onnxruntime", "openvino")
IMAGE = (3, 224, 224)


def export(name: str, batch: int, path: Path) -> None:
    import timm
    import torch

    features = torch.rand(batch, *IMAGE)
    network = timm.create_model(name)
    # Statistics that fit the weights keep the values from fading into denormals.
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1
    network(torch.rand(8, *IMAGE))
    torch.onnx.export(network.eval(), (features,), path, input_names=["x"], dynamo=False)


def predictor(peer: str, path: Path, threads: int) -> Callable[[Any], object]:
    if peer == "onnxruntime":
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        session = onnxruntime.InferenceSession(path, options)
        return lambda features: session.run(None, {"x": features})
    os.environ["CI"] = "true"  # or else OpenVINO reports its import to its makers
    import openvino

    # Left alone, it would choose bfloat16 where the processor has it.
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": threads}
    request = openvino.Core().compile_model(path, "CPU", settings).create_infer_request()
    return lambda features: request.infer(features, share_inputs=True)


def time_peer(peer: str, path: Path, batch: int, threads: int) -> float:
    predict = predictor(peer, path, threads)
    features = np.random.default_rng(0).random((batch, *IMAGE), np.float32)
    return median_milliseconds(lambda: predict(features))


def compare(name: str, batch: int, options: argparse.Namespace, folder: Path) -> None:
    """The contestants take turns, each in a process of its own, and keep their best round."""
    onnx, model = folder / "model.onnx", folder / "model.safetensors"
    export(name, batch, onnx)
    subprocess.run([options.lamina, "convert", onnx, model], capture_output=True, check=True)
    threads = ["--threads", str(options.threads)]
    bench = [options.lamina, "bench", str(model), "--json", "--helpers", "cpu", *threads]
    script = [sys.executable, "-B", __file__, str(onnx), "--batch", str(batch), *threads]
    rounds = []
    for _ in range(options.rounds):
        own = measure([*bench, "--set", f"training.batch_size={batch}"]).output
        others = [measure([*script, "--peer", peer]).output for peer in PEERS]
        rounds.append([own["inference_ms"]["median"], *others])
    ours, *peers = np.min(rounds, axis=0)
    times = (f"{time:.1f}" for time in (ours, *peers))
    print_row(f"`{name}`", batch, *times, f"{min(peers) / ours:.2f}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("networks", nargs="*", default=NETWORKS, help="as timm names them")
    parser.add_argument("--batch", type=int, nargs="+", default=[1, 32])
    parser.add_argument("--lamina", default="build/lamina", help="the program")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--peer", choices=PEERS, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.peer:
        print(time_peer(options.peer, Path(options.networks[0]), options.batch[0], options.threads))
        return
    print_heading(
        "network", "batch", "Lamina, ms", "ONNX Runtime, ms", "OpenVINO, ms", "ratio to the faster"
    )
    with tempfile.TemporaryDirectory() as folder:
        for name in options.networks:
            for batch in options.batch:
                compare(name, batch, options, Path(folder))


if __name__ == "__main__":
    main()
