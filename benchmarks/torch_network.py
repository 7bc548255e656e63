"""A config's network as a PyTorch module that does the same work. It is for timing only."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.nn import functional
from torch_pixels import PIXEL_LAYERS
from torch_sequences import SEQUENCE_LAYERS

Spec = dict[str, Any]
Operation = Callable[..., Any]

ACTIVATIONS: dict[str, Operation] = {
    "identity": lambda x: x,
    "softmax": lambda x: x.softmax(1),
    "swish": functional.silu,
    "hard_sigmoid": functional.hardsigmoid,
    "hard_swish": functional.hardswish,
    **{
        name: getattr(functional, name)
        for name in "relu relu6 leaky_relu elu selu gelu softplus sigmoid tanh".split()  # noqa: SIM905
    },
}
INHERIT_ACTIVATION = (
    "conv1d",
    "conv2d",
    "conv_transpose2d",
    "depthwise_conv2d",
    "dense",
    "activation",
)


def random_features(network: Spec, batch: int, dtype: Any = torch.float32) -> Any:
    shape, first = (batch, *network["input"]), network["layers"][0]
    if first["type"] == "embedding":
        return torch.randint(first["vocabulary"], shape)
    return torch.rand(shape, dtype=dtype)


def both_axes(value: int | list[int]) -> tuple[int, int]:
    return (value[0], value[1]) if isinstance(value, list) else (value, value)


def padding_of(spec: Spec) -> tuple[int, int]:
    """PyTorch pads both sides alike, so `same` is taken only where that is the same thing."""
    if spec.get("padding") != "same":
        return both_axes(spec.get("padding", 0))
    rows, columns = both_axes(spec["kernel"])
    stride = spec.get("stride", spec["kernel"] if spec["type"] == "pool2d" else 1)
    if rows % 2 == 0 or columns % 2 == 0 or stride != 1 or "dilation" in spec:
        raise ValueError(f'give this layer\'s padding as numbers, and not as "same": {spec}')
    return rows // 2, columns // 2


def convolution(spec: Spec, channels: int) -> Operation:
    depthwise = spec["type"] == "depthwise_conv2d"
    module: Operation = nn.Conv2d(
        channels,
        channels * spec.get("multiplier", 1) if depthwise else spec["n_out"],
        both_axes(spec["kernel"]),
        stride=both_axes(spec.get("stride", 1)),
        padding=padding_of(spec),
        dilation=both_axes(spec.get("dilation", 1)),
        groups=channels if depthwise else spec.get("groups", 1),
        bias=spec.get("bias", True),
    )
    return module


def pooling(spec: Spec) -> Operation:
    window = both_axes(spec["kernel"]), both_axes(spec.get("stride") or spec["kernel"])
    module: Operation
    if spec.get("mode", "max") == "max":
        module = nn.MaxPool2d(*window, padding_of(spec))
    else:
        counts = spec.get("count_padding", False)
        module = nn.AvgPool2d(*window, padding_of(spec), count_include_pad=counts)
    return module


def operation_of(spec: Spec, example: Any) -> Operation:
    """The layer without its activation, for inputs that are shaped like `example`."""
    channels = example.shape[1]
    operation: Operation
    match spec["type"]:
        case kind if kind in SEQUENCE_LAYERS:
            operation = SEQUENCE_LAYERS[kind](spec, example)
        case kind if kind in PIXEL_LAYERS:
            operation = PIXEL_LAYERS[kind](spec, example)
        case "conv2d" | "depthwise_conv2d":
            operation = convolution(spec, channels)
        case "pool2d":
            operation = pooling(spec)
        case "global_pool":
            is_mean = spec.get("mode", "avg") == "avg"
            positions = tuple(range(2, example.dim()))
            operation = functools.partial(torch.mean if is_mean else torch.amax, dim=positions)
        case "dense" | "output":
            linear = nn.Linear(example[0].numel(), spec["n_out"], spec.get("bias", True))
            operation = nn.Sequential(nn.Flatten(), linear)
        case "batch_norm":
            operation = (nn.BatchNorm2d if example.dim() == 4 else nn.BatchNorm1d)(channels)
        case "lrn":
            operation = nn.LocalResponseNorm(spec.get("n", 5), k=spec.get("k", 2))
        case "dropout":
            operation = nn.Dropout(spec.get("rate", 0.5))
        case "activation" | "loss":
            operation = ACTIVATIONS["identity"]  # a module would cost PyTorch a slower call
        case "add":
            return lambda *inputs: functools.reduce(operator.add, inputs)
        case "concat":
            return lambda *inputs: torch.cat(inputs, 1)
        case other:
            raise ValueError(f"the comparison has no {other} layer")
    return operation


class Network(nn.Module):  # type: ignore[misc]
    """Gives the logits. Like hand-written code, it drops each value after its last reader."""

    def __init__(self, network: Spec) -> None:
        super().__init__()
        self.steps: list[tuple[str, list[str], Operation, Operation]] = []
        default = network.get("defaults", {}).get("activation", "identity")
        examples = {"input": random_features(network, 2)}
        for index, spec in enumerate(network["layers"]):
            name = spec.get("name", str(index))
            sources = spec.get("inputs", [next(reversed(examples))])
            operation = operation_of(spec, examples[sources[0]])
            if isinstance(operation, nn.Module):
                self.add_module(f"layer{index}", operation)
            inherits = spec["type"] in INHERIT_ACTIVATION
            activation = spec.get("activation", default if inherits else "identity")
            if spec["type"] in ("output", "loss"):
                activation = "identity"
            self.steps.append((name, sources, operation, ACTIVATIONS[activation]))
            examples[name] = operation(*(examples[source] for source in sources)).detach()
        self.output_shape = examples[name].shape[1:]
        self.last_reader = {source: step[0] for step in self.steps for source in step[1]}

    def forward(self, features: Any) -> Any:
        values = {"input": features}
        for name, sources, operation, activation in self.steps:
            values[name] = activation(operation(*(values[source] for source in sources)))
            for source in set(sources):
                if self.last_reader[source] == name:
                    del values[source]
        return values[self.steps[-1][0]]
