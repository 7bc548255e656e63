"""Text, paths, configs and options as the C API takes them."""

import dataclasses
import json
import os
from collections.abc import Mapping
from typing import Any, ClassVar, TypeAlias

from ._errors import InputError

Path: TypeAlias = str | os.PathLike[str]


@dataclasses.dataclass
class Part:
    """The base of the layers, updaters and schedules, whose classes come from the config schema."""

    type: ClassVar[str]

    def to_dict(self) -> dict[str, Any]:
        """As a config has it, without the fields that have their defaults."""
        section: dict[str, Any] = {"type": self.type}
        for field in dataclasses.fields(self):
            value: Any = getattr(self, field.name)
            if type(value) is not type(field.default) or value != field.default:
                section[field.name] = value.to_dict() if isinstance(value, Part) else value
        return section

    def __repr__(self) -> str:
        names = [name for name in self.to_dict() if name != "type"]
        fields = ", ".join(f"{name}={getattr(self, name)!r}" for name in names)
        return f"{type(self).__name__}({fields})"


def _encodable(value: Any) -> Any:
    if isinstance(value, Part):
        return value.to_dict()
    if hasattr(value, "tolist"):  # as NumPy's and pandas' types have
        return value.tolist()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"a config or an option cannot hold {value!r}; give what JSON can")


_encoder = json.JSONEncoder(default=_encodable, allow_nan=False)


def to_json(value: Any) -> str:
    try:
        return _encoder.encode(value)
    except ValueError as error:
        raise InputError(f"a config or an option is not JSON: {error}") from None


def c_json(value: Any) -> bytes:
    return to_json(value).encode()


def c_options(**options: Any) -> bytes | None:
    """Without those that are None."""
    given = {name: value for name, value in options.items() if value is not None}
    return c_json(given) if given else None


def c_text(text: str) -> bytes:
    try:
        return _whole(text.encode())
    except UnicodeEncodeError as error:
        raise InputError(f"{text[:40]!r} is not Unicode: {error.reason}; mend it") from None


def c_path(path: Path) -> bytes:
    return _whole(os.fsencode(path))


def _whole(text: bytes) -> bytes:
    if b"\0" in text:
        raise InputError(f"{text[:40]!r} holds a zero byte; remove it")
    return text


def c_config(config: Path | Mapping[str, Any]) -> bytes:
    if isinstance(config, Mapping):
        return c_json(config)
    if not isinstance(config, str | os.PathLike):
        raise TypeError(
            f"a config is a path or a dict, not {config!r}; a Network has its own methods"
        )
    path = c_path(config)
    return b"./" + path if path.lstrip().startswith(b"{") else path  # which is then no JSON


def settings(overrides: Mapping[str, Any] | None, **runtime: Any) -> list[str] | None:
    """Overrides as --set takes them, after those keys of `runtime` that are not None."""
    if not isinstance(overrides, Mapping | None):
        raise TypeError("overrides: give a mapping, such as {'training.epochs': 5}")
    given = {f"runtime.{key}": value for key, value in runtime.items() if value is not None}
    pairs = [*given.items(), *(overrides or {}).items()]
    return [f"{key}={to_json(value)}" for key, value in pairs] or None
