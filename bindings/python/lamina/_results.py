import json
from ctypes import c_char_p, c_void_p
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _library
from ._arrays import NUMPY_TYPES


class Result(dict[str, Any]):
    """The JSON of a command. It shows itself as the text that the command prints."""

    text: str = ""

    def __str__(self) -> str:
        return self.text

    def _repr_pretty_(self, printer: Any, _cycle: bool) -> None:
        printer.text(self.text)  # for IPython and notebooks


class ResultHandle(c_void_p):
    __del__ = _library.finalizer("result")

    def json(self) -> Any:
        text = c_char_p()
        _library.result_json(self, text)
        return json.loads(text.value or b"")

    def text(self) -> str:
        text = c_char_p()
        _library.result_text(self, text)
        return (text.value or b"").decode(errors="replace")

    def result(self) -> Result:
        result = Result(self.json())
        result.text = self.text()
        return result

    def array(self) -> NDArray[Any]:
        """With no copy: the array keeps the handle alive."""
        return np.asarray(_Values(self))


class _Values:
    def __init__(self, owner: ResultHandle) -> None:
        array = _library.Array()
        _library.result_array(owner, array)
        self.owner = owner
        self.__array_interface__ = {
            "version": 3,
            "shape": tuple(array.shape[: array.rank]),
            "typestr": NUMPY_TYPES[array.dtype].str,
            "data": (array.data or id(self), False),  # NumPy takes no null, even with no values
        }
