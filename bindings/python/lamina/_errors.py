import inspect
import warnings


class LaminaError(Exception):
    """The base of Lamina's exceptions. The message names the cause and the remedy."""


class InputError(LaminaError, ValueError):
    """A config, a file or an argument is wrong."""


class DivergenceError(LaminaError, ArithmeticError):
    """The score is no longer finite. The network is as it was before that step."""


class UnavailableError(LaminaError, RuntimeError):
    """The helpers that were asked for cannot run on this machine."""


class LaminaWarning(UserWarning):
    """Something was dropped, merged or guessed, or may not be what was meant."""


def warn(message: str) -> None:
    """Warns at the line that called the package."""
    level, frame = 1, inspect.currentframe()
    while frame is not None and frame.f_globals.get("__package__") == __package__:
        level, frame = level + 1, frame.f_back
    warnings.warn(message, LaminaWarning, stacklevel=level)
