import ctypes
import operator
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from . import _library
from ._arrays import PillowImage, Values, c_array, c_data, c_pictures, is_pillow_image
from ._errors import InputError
from ._json import Path, c_json, c_options, c_path, c_text, settings
from ._library import NetworkHandle
from ._monitor import Monitor, OnEpoch, OnStep
from ._results import Result, ResultHandle
from ._rows import Table, c_rows, columns_of, is_table
from .layers import Layer
from .schedules import Schedule
from .updaters import Updater

Runtime: TypeAlias = Mapping[str, Any] | None
Inputs: TypeAlias = Values | Table | Path | PillowImage | Iterable[Any]
Outputs: TypeAlias = NDArray[np.floating[Any]]


class Network:
    """A network with its parameters and its updater's state. It pickles, and threads may share it.

    `network` is the "network" section of a config, a list of layers, or a built-in name such as
    "resnet18". The keywords set further keys of that section. `runtime` is the section of that
    name, such as {"threads": 2}.
    """

    def __init__(
        self,
        network: Mapping[str, Any] | Sequence[Layer | Mapping[str, Any]] | str,
        *,
        input: Sequence[int] | None = None,
        updater: Updater | Mapping[str, Any] | None = None,
        seed: int | None = None,
        runtime: Runtime = None,
        **keys: Any,
    ) -> None:
        keys.update(input=input, updater=updater, seed=seed)
        section = _section(network, {key: v for key, v in keys.items() if v is not None})
        self._handle = _new_handle(runtime, _library.network_create, c_json(section))

    @classmethod
    def _of_handle(cls, handle: NetworkHandle) -> "Network":
        network = cls.__new__(cls)
        network._handle = handle
        return network

    # Keeping it

    @classmethod
    def from_bytes(cls, content: bytes, runtime: Runtime = None) -> "Network":
        """From what `to_bytes` gives, which is the content of a model file."""
        content = bytes(memoryview(content))
        return cls._of_handle(
            _new_handle(runtime, _library.network_from_bytes, content, len(content))
        )

    def to_bytes(self) -> bytes:
        return self._ask(_library.network_to_bytes).array().tobytes()

    def save(self, path: Path) -> None:
        """Writes a safetensors file, from which training can go on."""
        if os.fspath(path).endswith(".onnx"):
            raise InputError(f"{path}: save it as .safetensors, and give that to lamina.convert")
        _library.network_save(self._handle, c_path(path))

    def copy(self) -> "Network":
        handle = NetworkHandle()
        _library.network_copy(self._handle, handle)
        return self._of_handle(handle)

    def __getstate__(self) -> dict[str, Any]:
        others = {key: value for key, value in vars(self).items() if key != "_handle"}
        return {"model": self.to_bytes(), "runtime": self.runtime, "attributes": others}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state["attributes"])
        self._handle = Network.from_bytes(state["model"], state["runtime"])._handle

    # Training

    def fit(
        self,
        x: Values,
        y: Values,
        epochs: int = 1,
        batch_size: int = 32,
        shuffle: bool = True,
        *,
        weights: Values | None = None,
        lengths: Values | None = None,
        validation: tuple[Values, Values] | tuple[Values, Values, Values] | None = None,
        resume: bool = False,
        on_step: OnStep = None,
        on_epoch: OnEpoch = None,
        progress: bool | None = None,
    ) -> Result:
        """Trains for `epochs` more epochs. The result's "history" has an entry for each.

        `weights` and `lengths` have a value for each example. `validation` is (x, y) or (x, y,
        lengths). An epoch that was interrupted starts again, unless `resume` says that the data is
        the same. A callback stops the training by returning True.
        """
        data = self._data(x, y, weights, lengths)
        options = c_options(epochs=epochs, batch_size=batch_size, shuffle=shuffle, resume=resume)
        monitor = Monitor(progress, on_step, on_epoch)
        held_out = _held_out(validation)
        return monitor.call(_library.network_fit, self._handle, data, held_out, options).result()

    def fit_batch(
        self, x: Values, y: Values, *, weights: Values | None = None, lengths: Values | None = None
    ) -> float:
        """Takes one step on all of `x`. Returns the score before the update."""
        score = ctypes.c_double()
        _library.network_fit_batch(self._handle, self._data(x, y, weights, lengths), score)
        return score.value

    # Prediction

    def output(
        self,
        x: Values,
        *,
        layer: str | int | None = None,
        lengths: Values | None = None,
        progress: bool | None = None,
    ) -> Outputs:
        """The outputs of the network or of one layer. It only scales uint8 pixels to [0, 1]."""
        data = self._data(x, None, None, lengths)
        return self._run(
            progress, _library.network_output, data, c_options(layer=_name(layer))
        ).array()

    def predict(
        self,
        inputs: Inputs,
        *,
        layer: str | int | None = None,
        lengths: Values | None = None,
        overrides: Mapping[str, Any] | None = None,
        progress: bool | None = None,
    ) -> Outputs:
        """The outputs for raw data, with the model's preprocessing, as `lamina predict` gives them.

        `inputs` are files or folders; a frame, a row as a dict, or a list of those; Pillow's
        images; or an array of the network's shape.
        """
        given = self._as_list_or_row(inputs)
        first = given[0] if isinstance(given, list | tuple) and given else given
        is_array = not (_is_path(first) or is_table(given) or is_pillow_image(first))
        if lengths is not None and not is_array:
            raise InputError("lengths go with an array of sequences; leave them out")
        options = c_options(layer=_name(layer), overrides=settings(overrides))
        if _is_path(first):
            return self._predict_files(given, options, progress).array()
        if is_table(given):
            rows = c_rows(columns_of(given))
            return self._run(progress, _library.network_predict_rows, rows, options).array()
        if is_pillow_image(first):
            return self._predict_pixels(given, False, options, progress)
        data = c_data(given, lengths=lengths)
        return self._run(progress, _library.network_predict_array, data, options).array()

    def predict_pixels(
        self,
        pictures: Values | PillowImage | Sequence[Any],
        *,
        order: Literal["rgb", "bgr"] = "rgb",
        progress: bool | None = None,
    ) -> Outputs:
        """The same for uint8 pictures of any sizes: one of [H, W] or [H, W, C], or a list."""
        if order not in ("rgb", "bgr"):
            raise InputError(f'order: expected "rgb" or "bgr", but found {order!r}')
        return self._predict_pixels(pictures, order == "bgr", None, progress)

    def predict_files(
        self,
        paths: Path | Sequence[Path],
        *,
        top: int | None = None,
        probabilities: bool | None = None,
        keep: Sequence[str] | None = None,
        images: Path | None = None,
        lengths: Path | None = None,
        overrides: Mapping[str, Any] | None = None,
        progress: bool | None = None,
    ) -> Result:
        """What `lamina predict --json` gives: each example's file or row, and its classes."""
        options = c_options(
            top=top,
            probabilities=probabilities,
            keep=keep,
            images=images,
            lengths=lengths,
            overrides=settings(overrides),
        )
        return self._predict_files(paths, options, progress).result()

    def top_classes(self, outputs: Values, count: int = 0) -> list[list[dict[str, Any]]]:
        """For each row of outputs, the "id", "name" and "probability" of its likeliest classes.

        With no `count`, these are the class or the labels that the model chooses.
        """
        array = c_array(outputs, "outputs")
        found = self._ask(_library.network_top_classes, array, operator.index(count))
        return list(found.json())

    def generate(
        self,
        prompt: str = "",
        *,
        length: int | None = None,
        temperature: float | None = None,
        seed: int | None = None,
        progress: bool | None = None,
    ) -> str:
        """What follows the prompt, from a model of plain text."""
        options = c_options(prompt=prompt, length=length, temperature=temperature, seed=seed)
        return str(self._run(progress, _library.network_generate, options).json()["text"])

    def _as_list_or_row(self, inputs: Any) -> Any:
        """Of a generator, an array of paths, or one row of a frame. Others stay as they are."""
        if isinstance(inputs, Iterator):
            return list(inputs)
        if getattr(inputs, "ndim", None) != 1 or len(inputs) == 0:
            return inputs
        if hasattr(inputs, "to_dict") and any(name in inputs for name in self.columns):
            return inputs.to_dict()
        return list(inputs) if _is_path(next(iter(inputs))) else inputs

    def _predict_files(self, paths: Any, options: bytes | None, progress: Any) -> ResultHandle:
        names = [c_path(path) for path in ([paths] if _is_path(paths) else paths)]
        files = (ctypes.c_char_p * len(names))(*names)
        return self._run(progress, _library.network_predict_files, files, len(names), options)

    def _predict_pixels(
        self, pictures: Any, is_bgr: bool, options: bytes | None, progress: bool | None
    ) -> Outputs:
        is_list = isinstance(pictures, list | tuple) or getattr(pictures, "ndim", 0) == 4
        pixels = c_pictures(list(pictures) if is_list else [pictures], is_bgr)
        function = _library.network_predict_pixels
        return self._run(progress, function, pixels, len(pixels), options).array()

    # Measuring it

    def evaluate(
        self,
        data: Values | Table | Path,
        y: Values | None = None,
        *,
        weights: Values | None = None,
        lengths: Values | None = None,
        top: int | None = None,
        masks: Path | None = None,
        targets: Path | None = None,
        images: Path | None = None,
        unlabelled: Sequence[str] | None = None,
        overrides: Mapping[str, Any] | None = None,
        progress: bool | None = None,
    ) -> Result:
        """What `lamina eval` gives.

        The data is features and `y`, as for `fit`; a frame that has the model's label; or the
        path of a config, a table or a folder of images.
        """
        options = c_options(
            top=top,
            masks=masks,
            targets=targets,
            images=images,
            unlabelled=unlabelled,
            overrides=settings(overrides),
        )
        given: Any = data
        is_raw = _is_path(data) or (is_table(data) and y is None)
        if not is_raw:
            arrays = self._data(given, y, weights, lengths)
            return self._run(progress, _library.network_evaluate, arrays, options).result()
        if y is not None or weights is not None or lengths is not None:
            raise InputError("y, weights and lengths go with an array; leave them out")
        if _is_path(data):
            function, source = _library.network_evaluate_files, c_path(given)
            return self._run(progress, function, source, options).result()
        rows = c_rows(columns_of(data))
        return self._run(progress, _library.network_evaluate_rows, rows, options).result()

    def validate(
        self,
        *,
        layers: Sequence[str] | None = None,
        workspace: Literal["enabled", "none"] | None = None,
        batch_size: int | None = None,
        progress: bool | None = None,
    ) -> Result:
        """Checks its helpers against the reference, on its own weights. See the key "passed"."""
        options = c_options(layers=layers, workspace=workspace, batch_size=batch_size)
        return self._run(progress, _library.network_validate, options).result()

    def summary(self, batch_size: int | None = None) -> Result:
        """Its layers, shapes, parameters, memory and helpers."""
        return self._ask(_library.network_summary, c_options(batch_size=batch_size)).result()

    # What it holds

    @property
    def config(self) -> dict[str, Any]:
        """The "network" section of a config."""
        return dict(self._get("config"))

    @property
    def runtime(self) -> dict[str, Any]:
        return dict(self._get("runtime"))

    @property
    def iteration(self) -> int:
        """How many steps it has been trained for."""
        return int(self._get("iteration"))

    @property
    def epoch(self) -> int:
        """How many whole epochs it has been trained for."""
        return int(self._get("epoch"))

    @property
    def columns(self) -> list[str]:
        """Those that a model of a table reads. Any other model has none."""
        return list(self._get("columns"))

    @property
    def parameters(self) -> "Parameters":
        return Parameters(self)

    def load_weights(self, path: Path) -> None:
        """Takes tensors by name from a model or a bare safetensors file, and warns of any left."""
        with Monitor() as monitor:
            _library.network_load_weights(self._handle, c_path(path), monitor)

    @property
    def task(self) -> str | None:
        """Classification, multi_label or regression. It is None until labels settle it."""
        kind: str | None = self._get("task")
        return kind

    @task.setter
    def task(self, kind: str) -> None:
        self._set("task", kind)

    @property
    def class_names(self) -> list[str]:
        return list(self._get("class_names"))

    @class_names.setter
    def class_names(self, names: Sequence[str]) -> None:
        self._set("class_names", names)

    @property
    def learning_rate(self) -> float:
        """That of the next step. Setting it replaces the config's number or schedule."""
        return float(self._get("learning_rate"))

    @learning_rate.setter
    def learning_rate(self, rate: float | Schedule | Mapping[str, Any]) -> None:
        self._set("learning_rate", rate)

    @property
    def thresholds(self) -> list[float]:
        """What class 1 of two, or each of several labels, must pass. Empty means 0.5."""
        return list(self._get("thresholds"))

    @thresholds.setter
    def thresholds(self, thresholds: Sequence[float]) -> None:
        self._set("thresholds", thresholds)

    def __repr__(self) -> str:
        config = self.config
        return (
            f"<lamina.Network of {len(config['layers'])} layers, for an input of {config['input']},"
            f" after {self.iteration} iterations>"
        )

    def _data(self, x: Any, *others: Values | None) -> _library.Data:
        if is_table(x) and self.columns:
            raise InputError(
                "the model encodes a table's columns itself; give the table to predict, or with its"
                " label to evaluate. To train it further, name its file as a config's network"
            )
        return c_data(x, *others)

    def _get(self, key: str) -> Any:
        return self._ask(_library.network_get, key.encode()).json()

    def _set(self, key: str, value: Any) -> None:
        _library.network_set(self._handle, key.encode(), c_json(value))

    def _ask(self, function: Callable[..., None], *arguments: Any) -> ResultHandle:
        result = ResultHandle()
        function(self._handle, *arguments, result)
        return result

    def _run(
        self, progress: bool | None, function: Callable[..., None], *arguments: Any
    ) -> ResultHandle:
        return Monitor(progress).call(function, self._handle, *arguments)


class Parameters(Mapping[str, Outputs]):
    """A network's tensors, under names such as "0.weight". Assign to a name to change one."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self._names: list[str] = network._get("parameter_names")

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __getitem__(self, name: str) -> Outputs:
        if name not in self._names:
            raise KeyError(name)
        values = self._network._ask(_library.network_get_parameter, c_text(name)).array()
        values.flags.writeable = False  # it is a copy, so writing to it would change nothing
        return values

    def __setitem__(self, name: str, values: Values) -> None:
        _library.network_set_parameter(self._network._handle, c_text(name), c_array(values, name))


def load(path: Path, runtime: Runtime = None) -> Network:
    """From a model file, or the published file or folder of a known family."""
    if os.fspath(path).endswith((".onnx", ".zip")):
        raise InputError(f"{path}: make a .safetensors file of it first, with lamina.convert")
    return Network._of_handle(_new_handle(runtime, _library.network_load, c_path(path)))


def _new_handle(runtime: Runtime, function: Callable[..., None], *source: Any) -> NetworkHandle:
    handle = NetworkHandle()
    with Monitor() as monitor:
        function(*source, None if runtime is None else c_json(runtime), monitor, handle)
    return handle


def _section(network: Any, keys: dict[str, Any]) -> Any:
    if isinstance(network, Mapping):
        if "network" in network:
            raise InputError('this is a whole config; give its "network" section, or call train')
        return {**network, **keys}
    if not _is_path(network):
        return {"layers": list(network), **keys}
    if keys:
        raise InputError(f"{network} has its own {', '.join(keys)}; change a copy of its config")
    if os.fspath(network).endswith(".json"):
        raise InputError(f'{network}: read the file and give its "network" section, or call train')
    return network


def _held_out(validation: Any) -> _library.Data | None:
    if validation is None:
        return None
    if not isinstance(validation, tuple | list) or len(validation) not in (2, 3):
        raise TypeError("validation: give (x, y) or (x, y, lengths)")
    return c_data(validation[0], validation[1], None, *validation[2:])


def _name(layer: str | int | None) -> str | None:
    """A layer with no name of its own goes by its index."""
    return None if layer is None else str(layer)


def _is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)
