"""The layers that resize, gate and rearrange images as PyTorch operations, for timing only."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.nn import functional

Spec = dict[str, Any]


class Scale(nn.Module):  # type: ignore[misc]
    def __init__(self, _spec: Spec, example: Any) -> None:
        super().__init__()
        self.factors = nn.Parameter(torch.ones(example.shape[1]))

    def forward(self, x: Any) -> Any:
        return (x.movedim(1, -1) * self.factors).movedim(-1, 1)


class ClassToken(nn.Module):  # type: ignore[misc]
    def __init__(self, spec: Spec, example: Any) -> None:
        super().__init__()
        self.tokens = nn.Parameter(torch.randn(1, spec.get("count", 1), example.shape[1]))

    def forward(self, x: Any) -> Any:
        return torch.cat((self.tokens.expand(len(x), -1, -1), x.transpose(1, 2)), 1).transpose(1, 2)


def multiply(values: Any, factors: Any) -> Any:
    return values * factors.view(*factors.shape, *[1] * (values.dim() - factors.dim()))


def transposed_convolution(spec: Spec, example: Any) -> Any:
    options = {
        key: spec[key] for key in ("stride", "padding", "output_padding", "bias") if key in spec
    }
    return nn.ConvTranspose2d(example.shape[1], spec["n_out"], spec["kernel"], **options)


def upsampling(spec: Spec, _example: Any) -> Any:
    mode, aligns = spec.get("mode", "nearest"), spec.get("align_corners")
    return lambda x: functional.interpolate(x, None, spec["scale"], mode, aligns or None)


def sides_of(margins: int | list[int]) -> list[int]:
    """In PyTorch's order: left, right, top, bottom."""
    given = margins if isinstance(margins, list) else [margins]
    top, bottom, left, right = (side for side in given for _ in range(4 // len(given)))
    return [left, right, top, bottom]


def padding(spec: Spec, _example: Any) -> Any:
    sides, mode = sides_of(spec["padding"]), spec.get("mode", "zeros").replace("zeros", "constant")
    return lambda x: functional.pad(x, sides, mode)


def cropping(spec: Spec, example: Any) -> Any:
    left, right, top, bottom = sides_of(spec["cropping"])
    height, width = example.shape[2:]
    return lambda x: x[:, :, top : height - bottom, left : width - right]


def slicing(spec: Spec, example: Any) -> Any:
    axis, start = spec.get("axis", 0) + 1, spec.get("start", 0)
    size = spec.get("size", example.shape[axis] - start)
    return lambda x: x.narrow(axis, start, size)


PIXEL_LAYERS: dict[str, Callable[[Spec, Any], Any]] = {
    "channel_shuffle": lambda spec, _: nn.ChannelShuffle(spec["groups"]),
    "class_token": ClassToken,
    "conv_transpose2d": transposed_convolution,
    "crop2d": cropping,
    "group_norm": lambda spec, x: nn.GroupNorm(spec["groups"], x.shape[1]),
    "multiply": lambda _spec, _example: multiply,
    "pad2d": padding,
    "reshape": lambda spec, _: lambda x: x.reshape(-1, *spec["shape"]),
    "scale": Scale,
    "slice": slicing,
    "upsample2d": upsampling,
}
