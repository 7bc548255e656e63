"""How far half precision's gradients are from float32's, in Lamina and under PyTorch's autocast.

Both get the same weights and batch. It prints a Markdown table of the distance between all
gradients, as a share of the length of that side's own float32 gradients.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy
import torch
from safetensors.torch import load_file, save_file
from torch_network import Network

HALF_TYPES = ("bfloat16", "float16")
Gradients = dict[str, Any]


def comparable(network: dict[str, Any]) -> dict[str, Any]:
    """In float32, and without dropout and penalties, which the two sides would not share."""
    for spec in [network.get("defaults", {}), *network["layers"]]:
        for key in ("l1", "l2"):
            spec.pop(key, None)
        if spec.get("type") == "dropout":
            spec["rate"] = 0
    return {**network, "dtype": "float32"}


def lamina_name(module: Network, torch_name: str) -> str:
    layer, *_, tensor = torch_name.split(".")
    return f"{module.steps[int(layer.removeprefix('layer'))][0]}.{tensor}"


def torch_gradients(module: Network, features: Any, labels: Any, precision: str) -> Gradients:
    """float16 gets the largest loss scale at which nothing overflows, as GradScaler would find."""
    scale = 2.0**16 if precision == "float16" else 1.0
    while True:
        module.zero_grad()
        half_type = None if precision == "full" else getattr(torch, precision)
        with torch.autocast("cpu", dtype=half_type, enabled=half_type is not None):
            loss = torch.nn.functional.cross_entropy(module(features), labels)
        (loss * scale).backward()
        found = {lamina_name(module, name): p.grad / scale for name, p in module.named_parameters()}
        if scale <= 1 or all(gradient.isfinite().all() for gradient in found.values()):
            return found
        scale /= 2


def lamina_gradients(program: Path, folder: Path, precision: str) -> Gradients:
    command = "trace c.json --weights w.safetensors --features x.npy --labels y.npy --out g"
    options = f"--helpers cpu --set runtime.precision={precision}"
    arguments = [str(program), *command.split(), *options.split()]
    subprocess.run(arguments, cwd=folder, check=True, capture_output=True)
    traced = load_file(folder / "g")
    return {n.removesuffix(".grad"): g.clone() for n, g in traced.items() if n.endswith(".grad")}


def distance(gradients: Gradients, exact: Gradients) -> float:
    found, wanted = (torch.cat([side[n].flatten() for n in exact]) for side in (gradients, exact))
    return float((found - wanted).double().norm() / wanted.double().norm())


def distances(program: Path, network: dict[str, Any], batch: int, seed: int) -> list[float]:
    """Between the two sides in float32, and then Lamina's and PyTorch's for each half type."""
    torch.manual_seed(seed)
    module = Network(network)
    features = torch.rand(batch, *network["input"])
    labels = torch.randint(network["layers"][-1]["n_out"], (batch,))
    precisions = ("full", *HALF_TYPES)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "c.json").write_text(json.dumps({"network": network}))
        weights = {lamina_name(module, n): p.detach() for n, p in module.named_parameters()}
        save_file(weights, folder / "w.safetensors")
        numpy.save(folder / "x.npy", features.numpy())
        numpy.save(folder / "y.npy", labels.numpy())
        ours = {p: lamina_gradients(program, folder, p) for p in precisions}
    theirs = {p: torch_gradients(module, features, labels, p) for p in precisions}
    halves = [distance(side[p], side["full"]) for p in HALF_TYPES for side in (ours, theirs)]
    return [distance(ours["full"], theirs["full"]), *halves]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("configs", type=Path, nargs="+")
    parser.add_argument("--batch", type=int, default=8)
    parser.add_argument("--seeds", type=int, default=3, help="how many draws to take the mean of")
    options = parser.parse_args()
    columns = ["network", "float32, against PyTorch"]
    columns += [f"{side} in {half}" for half in HALF_TYPES for side in ("Lamina", "PyTorch")]
    print("| " + " | ".join(columns) + " |\n" + "|---" * len(columns) + "|")
    for path in options.configs:
        network = comparable(json.loads(path.read_text())["network"])
        program = options.program.resolve()
        draws = [distances(program, network, options.batch, s) for s in range(options.seeds)]
        means = [f"{statistics.mean(column):.1e}" for column in zip(*draws, strict=True)]
        print(f"| `{path.stem}` | " + " | ".join(means) + " |", flush=True)


if __name__ == "__main__":
    main()
