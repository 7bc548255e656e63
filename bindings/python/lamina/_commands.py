"""The program's commands. Each takes its options as keywords, and gives its JSON as a Result.

A config is a path or a dict. `overrides` are what --set takes, as in {"training.epochs": 5}.
"""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias

from . import _library
from ._json import Path, c_config, c_options, c_path, settings
from ._monitor import Monitor, OnEpoch, OnStep
from ._results import Result, ResultHandle

Helpers: TypeAlias = Literal["auto", "reference", "cpu", "cudnn"]


def train(
    config: Path | Mapping[str, Any],
    out: Path,
    *,
    resume: bool = False,
    weights: Path | None = None,
    tensorboard: bool = False,
    helpers: Helpers | None = None,
    threads: int | None = None,
    overrides: Mapping[str, Any] | None = None,
    on_step: OnStep = None,
    on_epoch: OnEpoch = None,
    progress: bool | None = None,
) -> Result:
    """Trains a config's network on its data, into the folder `out`. See the result's "model".

    A run that Ctrl-C or a callback stops is saved, and `resume` goes on with it.
    """
    if isinstance(config, Result) and "config" in config:
        config = config["config"]
    options = c_options(
        resume=resume,
        weights=weights,
        tensorboard=tensorboard,
        overrides=settings(overrides, helpers=helpers, threads=threads),
    )
    monitor = Monitor(progress, on_step, on_epoch)
    return monitor.call(_library.train, c_config(config), c_path(out), options).result()


def init(
    data: Path,
    out: Path | None = None,
    *,
    label: str | Sequence[str] | None = None,
    task: Literal["classification", "regression"] | None = None,
    text: str | Sequence[str] | None = None,
    sequence: str | None = None,
    forecast: int | None = None,
    group: str | None = None,
    time: str | None = None,
    images: Path | None = None,
    masks: Path | None = None,
    targets: Path | None = None,
    unlabelled: str | int | Sequence[str | int] | None = None,
    tiles: bool = False,
    pretrained: Path | None = None,
    unfreeze: bool = False,
    minutes: float | None = None,
    threads: int | None = None,
    overrides: Mapping[str, Any] | None = None,
    progress: bool | None = None,
) -> Result:
    """Proposes a config for a folder of images, a CSV or a text, and writes it to any `out`.

    The result's "config" is `out`, or else the config itself. Print the result, to read what was
    found and chosen, or give it to `train`.
    """
    if not isinstance(data, str | os.PathLike):
        raise TypeError("init takes a path; for a frame, use lamina.Classifier or lamina.Regressor")
    values = [unlabelled] if isinstance(unlabelled, str | int) else unlabelled
    options = c_options(
        label=label,
        task=task,
        text=text,
        sequence=sequence,
        forecast=forecast,
        group=group,
        time=time,
        images=images,
        masks=masks,
        targets=targets,
        unlabelled=None if values is None else [str(value) for value in values],
        tiles=tiles,
        pretrained=pretrained,
        unfreeze=unfreeze,
        minutes=minutes,
        threads=threads,
        overrides=settings(overrides, threads=threads),
    )
    file = None if out is None else c_path(out)
    return Monitor(progress).call(_library.propose, c_path(data), file, options).result()


def validate(
    config: Path | Mapping[str, Any],
    *,
    layers: Sequence[str] | None = None,
    weights: Path | None = None,
    data: bool = False,
    helpers: Helpers | None = None,
    workspace: Literal["enabled", "none"] | None = None,
    threads: int | None = None,
    overrides: Mapping[str, Any] | None = None,
    progress: bool | None = None,
) -> Result:
    """Checks the helpers against the reference, for a config or a model. See the key "passed"."""
    options = c_options(
        layers=layers,
        weights=weights,
        data=data,
        workspace=workspace,
        overrides=settings(overrides, helpers=helpers, threads=threads),
    )
    return Monitor(progress).call(_library.validate, c_config(config), options).result()


def convert(
    source: Path,
    out: Path,
    *,
    input: Sequence[int] | None = None,
    task: Literal["classification", "multi_label", "regression"] | None = None,
    dtype: Literal["float32", "bfloat16", "float16"] | None = None,
    weights_only: bool = False,
    with_preprocessing: bool = False,
    mirrored: bool = False,
) -> Result:
    """ONNX or Deeplearning4j to a model; a model to ONNX, or to a smaller or `mirrored` one."""
    options = c_options(
        input=input,
        task=task,
        dtype=dtype,
        weights_only=weights_only,
        with_preprocessing=with_preprocessing,
        mirrored=mirrored,
    )
    return Monitor().call(_library.convert, c_path(source), c_path(out), options).result()


def info() -> Result:
    """The version, and what can run on this machine."""
    result = ResultHandle()
    _library.info(result)
    return result.result()


def schema() -> dict[str, Any]:
    """A JSON Schema of configs."""
    result = ResultHandle()
    _library.schema(result)
    return dict(result.json())
