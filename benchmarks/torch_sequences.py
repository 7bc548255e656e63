"""The layers for sequences as PyTorch modules, for timing only.

They take and give [N, C, T]. All but a wide convolution work on a transposed view of that, so that
a chain of them keeps the [N, T, C] memory that PyTorch's users would give it, and copies nothing.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.nn import functional

Spec = dict[str, Any]


class ChannelsLast(nn.Module):  # type: ignore[misc]
    def __init__(self, inner: Any) -> None:
        super().__init__()
        self.inner = inner

    def forward(self, x: Any) -> Any:
        return self.inner(x.movedim(1, -1)).movedim(-1, 1)


class Embedding(nn.Module):  # type: ignore[misc]
    def __init__(self, spec: Spec, _example: Any) -> None:
        super().__init__()
        self.rows = nn.Embedding(spec["vocabulary"], spec["n_out"])

    def forward(self, ids: Any) -> Any:
        return self.rows(ids).transpose(1, 2)


class PositionEmbedding(nn.Module):  # type: ignore[misc]
    def __init__(self, _spec: Spec, example: Any) -> None:
        super().__init__()
        self.rows = nn.Parameter(torch.randn(example.shape[2], example.shape[1]))

    def forward(self, x: Any) -> Any:
        return x + self.rows.T


class Recurrent(nn.Module):  # type: ignore[misc]
    def __init__(self, spec: Spec, example: Any) -> None:
        super().__init__()
        self.is_lstm, self.keeps_last = spec["type"] == "lstm", spec.get("keep") == "last"
        self.cells = (nn.LSTM if self.is_lstm else nn.GRU)(
            example.shape[1],
            spec["n_out"],
            batch_first=True,
            bidirectional=spec.get("bidirectional", False),
        )

    def forward(self, x: Any) -> Any:
        steps, state = self.cells(x.transpose(1, 2))
        if not self.keeps_last:
            return steps.transpose(1, 2)
        return torch.cat(tuple(state[0] if self.is_lstm else state), 1)


class Attention(nn.Module):  # type: ignore[misc]
    """On [N, T, C]."""

    def __init__(self, spec: Spec, channels: int) -> None:
        super().__init__()
        self.heads, self.is_causal = spec["heads"], spec.get("causal", False)
        self.spread, self.collect = nn.Linear(channels, 3 * channels), nn.Linear(channels, channels)

    def forward(self, x: Any) -> Any:
        parts = self.spread(x).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        mixed = functional.scaled_dot_product_attention(*parts, is_causal=self.is_causal)
        return self.collect(mixed.transpose(1, 2).flatten(2))


def convolution(spec: Spec, example: Any) -> Any:
    channels, bias = example.shape[1], spec.get("bias", True)
    kernel, stride, dilation, groups = (
        spec.get(key, 1) for key in ("kernel", "stride", "dilation", "groups")
    )
    before = after = spec.get("padding", 0)
    if isinstance(before, str):
        reach = dilation * (kernel - 1)
        before = reach if before == "causal" else reach // 2
        after = reach - before
    if (kernel, stride, groups, before) == (1, 1, 1, 0):
        return ChannelsLast(nn.Linear(channels, spec["n_out"], bias))
    even = min(before, after)
    module = nn.Conv1d(channels, spec["n_out"], kernel, stride, even, dilation, groups, bias)
    if before == after:
        return module
    return nn.Sequential(nn.ConstantPad1d((before - even, after - even), 0), module)


def pooling(spec: Spec, _example: Any) -> Any:
    kind = nn.MaxPool1d if spec.get("mode", "max") == "max" else nn.AvgPool1d
    if isinstance(spec.get("padding"), str):
        raise TypeError(f"give this layer's padding as a number: {spec}")
    return kind(spec["kernel"], spec.get("stride"), spec.get("padding", 0))


SEQUENCE_LAYERS: dict[str, Callable[[Spec, Any], Any]] = {
    "attention": lambda spec, x: ChannelsLast(Attention(spec, x.shape[1])),
    "conv1d": convolution,
    "embedding": Embedding,
    "gru": Recurrent,
    "layer_norm": lambda _, x: ChannelsLast(nn.LayerNorm(x.shape[1])),
    "lstm": Recurrent,
    "pool1d": pooling,
    "position_embedding": PositionEmbedding,
}
