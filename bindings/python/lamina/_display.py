"""Progress on standard error: on a terminal, in a notebook, or in a log."""

import math
import os
import sys
import time
from contextlib import suppress

# In seconds: before anything shows, between redraws, and between lines that stay.
PATIENCE = 1.0
REDRAW_INTERVAL = 0.1
LOG_INTERVAL = 10.0
BAR_CELLS = 20


class Display:
    """With `progress` None, short work shows nothing, and quick epochs do not each get a line."""

    def __init__(self, progress: bool | None, keeps_lines: bool = True) -> None:
        self._is_on = progress is None or bool(progress)
        self._shows_all = bool(progress)
        self._keeps_lines = keeps_lines or self._shows_all
        self._start = self._last_status = self._last_line = time.monotonic()
        self._held_notices: list[str] = []
        self._drawn = 0

    def status(self, text: bytes, done: float) -> None:
        now = time.monotonic()
        if now - self._last_status < REDRAW_INTERVAL or not self._has_begun(now):
            return
        if _can_redraw():
            self._release_notices()
            self._draw(_with_bar(text.decode(errors="replace"), done, now - self._start))
        elif now - max(self._last_status, self._last_line) >= LOG_INTERVAL:
            self._line(text.decode(errors="replace"))
        else:
            return
        self._last_status = now

    def epoch(self, text: str) -> None:
        is_due = self._shows_all or time.monotonic() - self._last_line >= PATIENCE
        if text and self._is_on and self._keeps_lines and is_due:
            self._line(text)

    def notice(self, text: str) -> None:
        if self._is_on and self._keeps_lines:
            self._held_notices.append(text)
        if self._has_begun(time.monotonic()):
            self._release_notices()

    def clear(self) -> None:
        """Makes way for what is to stay."""
        if self._drawn:
            _write("\r" + " " * self._drawn + "\r")
            self._drawn = 0

    def _has_begun(self, now: float) -> bool:
        return self._is_on and (self._shows_all or now - self._start >= PATIENCE)

    def _release_notices(self) -> None:
        notices, self._held_notices = self._held_notices, []
        if notices:
            self._line("\n".join(notices))

    def _line(self, text: str) -> None:
        self._release_notices()
        self.clear()
        _write(text + "\n")
        self._last_line = time.monotonic()

    def _draw(self, text: str) -> None:
        text = text[: _columns() - 1]  # a line that wraps would stay
        _write("\r" + text.ljust(self._drawn))  # a notebook knows no code that erases
        self._drawn = len(text)


def _with_bar(text: str, done: float, seconds: float) -> str:
    if math.isnan(done):
        return f"{text}  {seconds:.0f} s"
    cells = min(BAR_CELLS, _columns() - len(text) - 4)
    return f"[{'#' * int(cells * done):.<{cells}}] {text}" if cells >= 5 else text


def _columns() -> int:
    if not _is_notebook():
        with suppress(AttributeError, OSError, ValueError):
            return os.get_terminal_size(sys.stderr.fileno()).columns or 80
    return 120


def _is_notebook() -> bool:
    return type(sys.stderr).__module__.startswith(("ipykernel", "google.colab", "marimo"))


def _can_redraw() -> bool:
    with suppress(AttributeError, ValueError):
        return _is_notebook() or sys.stderr.isatty()
    return False


def _write(text: str) -> None:
    # Training must outlive a terminal that has closed, or that was never there.
    with suppress(AttributeError, OSError, ValueError):
        sys.stderr.write(text)
        sys.stderr.flush()
