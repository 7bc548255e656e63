"""PyTorch's ways to run each problem that kernel_benchmarks describes in its JSON output."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import torch
import torch.nn.functional as F

Problem = dict[str, Any]
Call = Callable[[], object]

LAYOUTS = (torch.contiguous_format, torch.channels_last)


def draw(shape: list[int], layout: Any = torch.contiguous_format) -> Any:
    return torch.empty(shape, memory_format=layout).uniform_(-1, 1)


def checked(call: Callable[[], Any], shape: list[int]) -> Call:
    """Runs `call` once, to warm it up and to see that it solves a problem of the right size."""
    actual = list(call().shape)
    if actual != shape:
        raise ValueError(f"PyTorch's result is {actual}, but Lamina's is {shape}")
    return call


def window(problem: Problem) -> tuple[list[int], list[int], list[int]]:
    """Stride, padding and dilation.

    PyTorch pads both sides alike. Where `same` pads only after, padding before as well gives as
    many windows, and spares PyTorch a padded copy of the input.
    """
    return problem["stride"], problem["padding_after"], problem["dilation"]


def convolution_in(layout: Any, problem: Problem) -> Call:
    """Against Lamina's native kernels, PyTorch's tensors are bfloat16 before the clock starts."""
    dtype = torch.bfloat16 if problem.get("native") else torch.float32
    x = draw(problem["inputs"][0], layout).to(dtype)
    weight = draw(problem["weight"], layout).to(dtype)
    groups = x.shape[1] // weight.shape[1]
    geometry = window(problem)
    if problem["pass"] == "forward":
        return checked(lambda: F.conv2d(x, weight, None, *geometry, groups), problem["output"])
    upstream = draw(problem["output"], layout).to(dtype)
    wanted = [problem["pass"] == "input_gradient", problem["pass"] == "weight_gradient", False]
    arguments = (upstream, x, weight, None, *geometry, False, [0, 0], groups, wanted)
    return checked(
        lambda: torch.ops.aten.convolution_backward(*arguments)[wanted.index(True)],
        problem["inputs"][0] if wanted[0] else problem["weight"],
    )


def fusion_in(layout: Any, problem: Problem) -> Call:
    x = draw(problem["inputs"][0], layout)
    weight = draw(problem["weight"], layout)
    bias = draw(problem["weight"][:1])
    geometry = window(problem)
    return checked(lambda: F.conv2d(x, weight, bias, *geometry).relu_(), problem["output"])


def max_pool_in(layout: Any, problem: Problem) -> Call:
    x = draw(problem["inputs"][0], layout)
    geometry = (problem["kernel"], *window(problem), False)
    if problem["pass"] == "forward":
        return checked(lambda: F.max_pool2d(x, *geometry), problem["output"])
    _, winners = torch.ops.aten.max_pool2d_with_indices(x, *geometry)
    upstream = draw(problem["output"], layout)
    return checked(
        lambda: torch.ops.aten.max_pool2d_with_indices_backward(upstream, x, *geometry, winners),
        problem["inputs"][0],
    )


def tile_assembly_in(layout: Any, problem: Problem) -> Call:
    """Copies each tile once, into a view of the output. Nested `cat` calls would copy it twice."""
    tiles = [draw(shape, layout) for shape in problem["inputs"]]
    columns = problem["columns"]

    def places_in(whole: Any) -> list[Any]:
        rows = whole.split([tile.shape[2] for tile in tiles[::columns]], dim=2)
        widths = [tile.shape[3] for tile in tiles[:columns]]
        return [place for row in rows for place in row.split(widths, dim=3)]

    copies = list(zip(places_in(draw(problem["output"], layout)), tiles, strict=True))
    if problem["pass"] == "forward_and_backward":
        gradients = [torch.empty_like(tile) for tile in tiles]
        copies += zip(gradients, places_in(draw(problem["output"], layout)), strict=True)

    def assemble() -> None:
        for to, source in copies:
            to.copy_(source)

    assemble()
    return assemble


def softmax(problem: Problem) -> Call:
    x = draw(problem["inputs"][0])
    output = torch.empty_like(x)
    return checked(lambda: torch.softmax(x, 1, out=output), problem["output"])


def top_k(problem: Problem) -> Call:
    x = draw([problem["rows"], problem["length"]])
    k = problem["k"]
    results = torch.topk(x, k)
    return lambda: torch.topk(x, k, out=results)


def scalar(problem: Problem) -> Call:
    x = torch.empty(problem["length"]).uniform_(*problem["range"])
    names = {"add": "add", "subtract": "sub", "multiply": "mul", "divide": "div", "power": "pow"}
    name = names[problem["operation"]]
    if problem["in_place"]:
        method, scalars = getattr(x, name + "_"), itertools.cycle(problem["scalars"])
        return checked(lambda: method(next(scalars)), list(x.shape))
    function, value, output = getattr(torch, name), problem["scalars"][0], torch.empty_like(x)
    return checked(lambda: function(x, value, out=output), list(x.shape))


IMAGE_FAMILIES = {
    "convolution": convolution_in,
    "depthwise": convolution_in,
    "fusion": fusion_in,
    "half_convolution": convolution_in,
    "max_pool": max_pool_in,
    "tile_assembly": tile_assembly_in,
}
FLAT_FAMILIES = {"scalar": scalar, "softmax": softmax, "top_k": top_k}


def ways_to_run(family: str, problem: Problem, threads: int) -> Iterator[Call]:
    """Yields one call for each layout. Each has already run once, on `threads` threads."""
    torch.set_num_threads(threads)
    if family in FLAT_FAMILIES:
        yield FLAT_FAMILIES[family](problem)
        return
    for layout in LAYOUTS:
        yield IMAGE_FAMILIES[family](layout, problem)


def version() -> str:
    return str(torch.__version__)
