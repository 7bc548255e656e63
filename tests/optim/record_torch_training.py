"""Trains a one-layer network with PyTorch's own optimisers, schedulers and losses.

It prints tests/fixtures/torch_training.json, which torch_values_test.cpp holds Lamina to.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import optim
from torch.nn import functional
from torch.optim import lr_scheduler

STEPS = 8
FEATURES = [[0.5, -1.0], [2.0, 0.25], [-1.5, 1.0], [0.75, 3.0]]
LABELS = [0, 2, 1, 2]
WEIGHT = [[0.1, -0.2], [0.3, 0.4], [-0.5, 0.6]]
CLASS_WEIGHTS = [2.0, 0.5, 1.0]


def tensor(values: Any) -> Any:
    return torch.tensor(values, dtype=torch.float64)


def one_hot(labels: Any) -> Any:
    return functional.one_hot(labels, 3).double()


@dataclass
class Case:
    """The first two fields are Lamina's keys, and the rest do the same in PyTorch."""

    updater: dict[str, Any]
    output: dict[str, Any] = field(default_factory=dict)
    optimiser: Callable[[Any], Any] = lambda w: optim.SGD(w, 0.5)
    scheduler: Callable[[Any], Any] = lambda o: lr_scheduler.ConstantLR(o, 1)
    clip: Callable[[Any], Any] = lambda w: None
    loss: Callable[[Any, Any], Any] = functional.cross_entropy


def sgd(rate: Any = 0.5, **keys: Any) -> dict[str, Any]:
    return {"type": "sgd", "learning_rate": rate, **keys}


def schedule(kind: str, **keys: Any) -> dict[str, Any]:
    return sgd({"type": kind, "unit": "iteration", **keys})


CASES = {
    "adam": Case({"type": "adam"}, optimiser=optim.Adam),
    "adamw": Case(
        {"type": "adam", "learning_rate": 0.1, "beta1": 0.8, "beta2": 0.95, "eps": 1e-3},
        {"weight_decay": 0.2},
        lambda w: optim.AdamW(w, 0.1, (0.8, 0.95), 1e-3, 0.2),
    ),
    "rmsprop": Case({"type": "rmsprop"}, optimiser=lambda w: optim.RMSprop(w, 0.001)),
    "rmsprop with settings": Case(
        {"type": "rmsprop", "learning_rate": 0.05, "decay": 0.9, "eps": 1e-3},
        optimiser=lambda w: optim.RMSprop(w, 0.05, 0.9, 1e-3),
    ),
    "cosine": Case(
        schedule("cosine", initial=0.5, final=0.1, length=STEPS - 1),
        scheduler=lambda o: lr_scheduler.CosineAnnealingLR(o, STEPS - 1, 0.1),
    ),
    "exponential": Case(
        schedule("exponential", initial=0.5, decay=0.7),
        scheduler=lambda o: lr_scheduler.ExponentialLR(o, 0.7),
    ),
    "piecewise": Case(
        schedule("piecewise", boundaries=[2, 5], values=[0.5, 0.1, 0.02]),
        scheduler=lambda o: lr_scheduler.MultiStepLR(o, [2, 5], 0.2),
    ),
    "warm-up": Case(
        schedule("exponential", initial=0.5, decay=0.7, warmup_iterations=4),
        scheduler=lambda o: lr_scheduler.ChainedScheduler(
            [lr_scheduler.LinearLR(o, 0.25, 1, 3), lr_scheduler.ExponentialLR(o, 0.7)]
        ),
    ),
    "clip_norm": Case(sgd(clip_norm=0.4), clip=lambda w: torch.nn.utils.clip_grad_norm_(w, 0.4)),
    "clip_value": Case(sgd(clip_value=0.2), clip=lambda w: torch.nn.utils.clip_grad_value_(w, 0.2)),
    "label_smoothing": Case(
        sgd(),
        {"label_smoothing": 0.1},
        loss=lambda z, y: functional.cross_entropy(z, y, label_smoothing=0.1),
    ),
    "class_weights": Case(
        sgd(),
        {"label_smoothing": 0.1, "class_weights": CLASS_WEIGHTS},
        loss=lambda z, y: functional.cross_entropy(
            z, one_hot(y), tensor(CLASS_WEIGHTS), label_smoothing=0.1
        ),
    ),
    "binary_cross_entropy": Case(
        sgd(),
        {"loss": "binary_cross_entropy", "activation": "sigmoid", "class_weights": CLASS_WEIGHTS},
        loss=lambda z, y: (
            3 * functional.binary_cross_entropy_with_logits(z, one_hot(y), tensor(CLASS_WEIGHTS))
        ),
    ),
    "mse": Case(
        sgd(),
        {"loss": "mse", "activation": "tanh"},
        loss=lambda z, y: functional.mse_loss(z.tanh(), one_hot(y)),
    ),
}


def record(case: Case) -> dict[str, Any]:
    weight = tensor(WEIGHT).requires_grad_()
    optimiser = case.optimiser([weight])
    scheduler = case.scheduler(optimiser)
    scores = []
    for _ in range(STEPS):
        optimiser.zero_grad()
        score = case.loss(tensor(FEATURES) @ weight.T, torch.tensor(LABELS))
        score.backward()
        case.clip([weight])
        optimiser.step()
        scheduler.step()
        scores.append(score.item())
    layer = {"type": "output", "n_out": 3, "bias": False, **case.output}
    network = {"dtype": "float64", "input": [2], "updater": case.updater, "layers": [layer]}
    return {"network": network, "scores": scores, "weight": weight.flatten().tolist()}


def main() -> None:
    start = {
        "features": tensor(FEATURES).flatten().tolist(),
        "labels": LABELS,
        "weight": tensor(WEIGHT).flatten().tolist(),
    }
    rows = (f"  {json.dumps(name)}: {json.dumps(record(case))}" for name, case in CASES.items())
    print(f'{{"start": {json.dumps(start)}, "cases": {{\n' + ",\n".join(rows) + "\n}}")


if __name__ == "__main__":
    main()
