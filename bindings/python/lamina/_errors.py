import inspect
import warnings

# What the library cannot know of Python, for the messages that start in these ways.
_HINTS = {
    'network: the key "input" is missing': "Network takes it as input=[...]",
    "network.updater.learning_rate.length": "A Network takes a new one as .learning_rate = ...",
}


class LaminaError(Exception):
    """The base of Lamina's exceptions. The message names the cause and the remedy."""


class InputError(LaminaError, ValueError):
    """A config, a file or an argument is wrong."""


class DivergenceError(LaminaError, ArithmeticError):
    """The score or a weight is not finite. A step whose score is not finite changes nothing."""


class UnavailableError(LaminaError, RuntimeError):
    """The helpers that were asked for cannot run on this machine."""


class LaminaWarning(UserWarning):
    """Something was dropped, merged or guessed, or may not be what was meant."""


def with_hint(message: str) -> str:
    hints = [hint for start, hint in _HINTS.items() if message.startswith(start)]
    return ". ".join([message, *hints])


def warn(message: str) -> None:
    """Warns at the line that called the package."""
    level, frame = 1, inspect.currentframe()
    while frame is not None and frame.f_globals.get("__package__") == __package__:
        level, frame = level + 1, frame.f_back
    warnings.warn(message, LaminaWarning, stacklevel=level)
