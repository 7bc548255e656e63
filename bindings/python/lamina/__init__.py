"""Lamina trains layer-based neural networks. See docs/python.md."""

from typing import TYPE_CHECKING, Any

from . import layers, schedules, updaters
from ._commands import convert, info, init, schema, train, validate
from ._errors import (
    DivergenceError,
    InputError,
    LaminaError,
    LaminaWarning,
    UnavailableError,
)
from ._library import version as __version__
from ._monitor import Epoch, Step
from ._network import Network, load
from ._results import Result

__all__ = [
    "DivergenceError",
    "Epoch",
    "InputError",
    "LaminaError",
    "LaminaWarning",
    "Network",
    "Result",
    "Step",
    "UnavailableError",
    "__version__",
    "convert",
    "info",
    "init",
    "layers",
    "load",
    "schedules",
    "schema",
    "train",
    "updaters",
    "validate",
]

if TYPE_CHECKING:
    from .estimators import Classifier as Classifier
    from .estimators import Regressor as Regressor
else:

    def __getattr__(name: str) -> Any:
        # scikit-learn is optional, and takes a second to import.
        if name not in ("Classifier", "Regressor"):
            raise AttributeError(f"module 'lamina' has no attribute {name!r}")
        from . import estimators

        return getattr(estimators, name)
