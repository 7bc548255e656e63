"""Callbacks, warnings, progress and Ctrl-C during a call of the library."""

import json
import math
from collections.abc import Callable, Generator
from types import TracebackType
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from . import _library
from ._display import Display
from ._errors import LaminaError, warn
from ._library import EventKind
from ._results import ResultHandle


class Step(NamedTuple):
    """One training step. Both counts are from 0, and the score is that before the update."""

    iteration: int
    epoch: int
    score: float
    learning_rate: float


class Epoch(NamedTuple):
    """One epoch, with its mean score. `validation` is empty if there is no such data."""

    epoch: int
    score: float
    validation: dict[str, float]
    is_best: bool


# Each may return True to stop the training.
OnStep: TypeAlias = Callable[[Step], object] | None
OnEpoch: TypeAlias = Callable[[Epoch], object] | None

# Python runs its signal handlers only while it runs code, so progress is heard even when not shown.
_ALWAYS = int(EventKind.NOTICE | EventKind.WARNING | EventKind.PROGRESS | EventKind.EPOCH)


class Monitor:
    """A context that gives a monitor's handle, and raises what any of its callbacks has raised."""

    def __init__(
        self,
        progress: bool | None = None,
        on_step: OnStep = None,
        on_epoch: OnEpoch = None,
        *,
        keeps_lines: bool = True,
        on_warning: Callable[[str], None] = warn,
    ) -> None:
        for callback in (on_step, on_epoch):
            if callback is not None and not callable(callback):
                raise TypeError(f"a callback must be callable, and {callback!r} is not")
        self._display = Display(progress, keeps_lines)
        self._on_step, self._on_epoch, self._on_warning = on_step, on_epoch, on_warning
        self._error: BaseException | None = None

    def __enter__(self) -> _library.MonitorHandle:
        self._server = self._serve()
        next(self._server)
        self._callback = _library.Callback(self._server.send)
        events = _ALWAYS if self._on_step is None else _ALWAYS | EventKind.STEP
        handle = _library.MonitorHandle()
        _library.monitor_create(self._callback, None, events, handle)
        return handle

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._server.close()
        self._display.clear()
        raised, self._error = self._error, None
        if raised is None:
            return
        context = raised.__context__
        try:
            raise raised
        finally:
            if isinstance(error, LaminaError):  # which only says that the call was cancelled
                raised.__context__ = context

    def call(self, function: Callable[..., None], *arguments: Any) -> ResultHandle:
        """Of a function that ends with a monitor and a result."""
        result = ResultHandle()
        with self as handle:
            function(*arguments, handle, result)
        return result

    def _serve(self) -> Generator[bool, Any, None]:
        # ctypes prints and drops an exception that leaves a callback. A plain function would get a
        # pending KeyboardInterrupt on entry, before any `try`, but a generator resumes inside one.
        stops = False
        while True:
            try:
                while True:
                    event = yield stops
                    stops = self._hear(event.contents) or stops
            except BaseException as error:
                is_from_callback = error.__traceback__ and error.__traceback__.tb_next
                if isinstance(error, GeneratorExit) and not is_from_callback:
                    return
                if self._error is None:
                    self._error = error
                stops = True

    def _hear(self, event: _library.Event) -> bool:
        """Returns whether to stop."""
        kind = event.kind
        if kind == EventKind.PROGRESS:
            self._display.status(event.text, event.done)
        elif kind == EventKind.NOTICE:
            self._display.notice(event.text.decode(errors="replace"))
        elif self._error is not None:
            pass  # the call is on its way out
        elif kind == EventKind.WARNING:
            self._display.clear()
            self._on_warning(event.text.decode(errors="replace"))
        elif kind == EventKind.STEP and self._on_step is not None:
            step = Step(event.iteration, event.epoch, event.score, event.learning_rate)
            return _says_stop(self._on_step(step))
        elif kind == EventKind.EPOCH:
            return self._end_epoch(event)
        return False

    def _end_epoch(self, event: _library.Event) -> bool:
        self._display.epoch(event.text.decode(errors="replace"))
        if self._on_epoch is None:
            return False
        self._display.clear()
        found = json.loads(event.json)
        figures = {name: math.nan if v is None else v for name, v in found["validation"].items()}
        return _says_stop(
            self._on_epoch(Epoch(event.epoch, event.score, figures, found["is_best"]))
        )


def _says_stop(answer: object) -> bool:
    """Only a truth value does, since a lambda such as `file.write(...)` returns a count."""
    return isinstance(answer, bool | np.bool_) and bool(answer)
