"""The declarations of <lamina/lamina.h>.

ctypes releases the interpreter's lock during each call, and lets one wheel serve every Python 3.
"""

import ctypes
from collections.abc import Callable
from ctypes import POINTER, Structure, c_char_p, c_double, c_int32, c_int64, c_size_t, c_void_p
from enum import IntEnum, IntFlag
from functools import partial
from pathlib import Path
from types import MethodType
from typing import Any

from ._errors import DivergenceError, InputError, LaminaError, UnavailableError, with_hint

MAX_RANK = 8


class DType(IntEnum):
    FLOAT32 = 1
    FLOAT64 = 2
    INT64 = 3
    UINT8 = 4
    TEXT = 6


class EventKind(IntFlag):
    NOTICE = 1
    WARNING = 2
    PROGRESS = 4
    STEP = 8
    EPOCH = 16


class Array(Structure):
    _fields_ = (
        ("data", c_void_p),
        ("dtype", c_int32),
        ("rank", c_int32),
        ("shape", c_int64 * MAX_RANK),
    )


class Data(Structure):
    _fields_ = (("features", Array), ("labels", Array), ("weights", Array), ("lengths", Array))


class Pixels(Structure):
    _fields_ = (
        ("data", c_void_p),
        ("width", c_int64),
        ("height", c_int64),
        ("channels", c_int64),
        ("stride", c_int64),
        ("is_bgr", c_int32),
    )


class Column(Structure):
    _fields_ = (("name", c_char_p), ("dtype", c_int32), ("values", c_void_p))


class Rows(Structure):
    _fields_ = (("columns", POINTER(Column)), ("column_count", c_int64), ("row_count", c_int64))


class Event(Structure):
    _fields_ = (
        ("kind", c_int32),
        ("user_data", c_void_p),
        ("text", c_char_p),
        ("json", c_char_p),
        ("done", c_double),
        ("iteration", c_int64),
        ("epoch", c_int64),
        ("score", c_double),
        ("learning_rate", c_double),
    )


Callback = ctypes.CFUNCTYPE(c_int32, POINTER(Event))

_library = ctypes.CDLL(str(Path(__file__).absolute().with_name("liblamina.so")))
_library.lamina_last_error.restype = _library.lamina_version.restype = c_char_p
_EXCEPTIONS = {1: InputError, 2: DivergenceError, 3: UnavailableError, 4: MemoryError}

version: str = _library.lamina_version().decode()


def _check(status: Any, _function: Any, _arguments: Any) -> Any:
    if status != 0:
        message = _library.lamina_last_error().decode(errors="replace")
        raise _EXCEPTIONS.get(status, LaminaError)(with_hint(message))


def _declare(name: str, *parameters: Any) -> Callable[..., None]:
    function = _library[f"lamina_{name}"]
    function.argtypes = parameters
    function.restype = c_int32
    function.errcheck = _check
    return function


_text, _handle, _place = c_char_p, c_void_p, POINTER(c_void_p)
_array, _data, _rows = POINTER(Array), POINTER(Data), POINTER(Rows)
# Options, a monitor, and the place for a result.
_ending = (_text, _handle, _place)

result_array = _declare("result_array", _handle, _array)
result_json = _declare("result_json", _handle, POINTER(_text))
result_text = _declare("result_text", _handle, POINTER(_text))

monitor_create = _declare("monitor_create", Callback, c_void_p, c_int32, _place)

network_create = _declare("network_create", _text, *_ending)
network_load = _declare("network_load", _text, *_ending)
network_from_bytes = _declare("network_from_bytes", _text, c_size_t, *_ending)
network_copy = _declare("network_copy", _handle, _place)
network_save = _declare("network_save", _handle, _text)
network_to_bytes = _declare("network_to_bytes", _handle, _place)
network_get = _declare("network_get", _handle, _text, _place)
network_set = _declare("network_set", _handle, _text, _text)
network_summary = _declare("network_summary", _handle, _text, _place)
network_get_parameter = _declare("network_get_parameter", _handle, _text, _place)
network_set_parameter = _declare("network_set_parameter", _handle, _text, _array)
network_load_weights = _declare("network_load_weights", _handle, _text, _handle)
network_fit = _declare("network_fit", _handle, _data, _data, *_ending)
network_fit_batch = _declare("network_fit_batch", _handle, _data, POINTER(c_double))
network_output = _declare("network_output", _handle, _data, *_ending)
network_predict_array = _declare("network_predict_array", _handle, _data, *_ending)
network_predict_pixels = _declare(
    "network_predict_pixels", _handle, POINTER(Pixels), c_int64, *_ending
)
network_predict_rows = _declare("network_predict_rows", _handle, _rows, *_ending)
network_predict_files = _declare(
    "network_predict_files", _handle, POINTER(_text), c_int64, *_ending
)
network_top_classes = _declare("network_top_classes", _handle, _array, c_int64, _place)
network_generate = _declare("network_generate", _handle, *_ending)
network_evaluate = _declare("network_evaluate", _handle, _data, *_ending)
network_evaluate_rows = _declare("network_evaluate_rows", _handle, _rows, *_ending)
network_evaluate_files = _declare("network_evaluate_files", _handle, _text, *_ending)
network_validate = _declare("network_validate", _handle, *_ending)

train = _declare("train", _text, _text, *_ending)
train_rows = _declare("train_rows", _text, _rows, *_ending, _place)
propose = _declare("propose", _text, _text, *_ending)
propose_rows = _declare("propose_rows", _rows, *_ending)
validate = _declare("validate", _text, *_ending)
convert = _declare("convert", _text, _text, *_ending)
info = _declare("info", _place)
schema = _declare("schema", _place)


def finalizer(kind: str) -> Any:
    """A `__del__` that frees a handle. It runs no Python code, in which Ctrl-C would be lost."""
    return property(partial(MethodType, _library[f"lamina_{kind}_free"]))


# A handle starts as null, and a call fills it in.
class NetworkHandle(c_void_p):
    __del__ = finalizer("network")


class MonitorHandle(c_void_p):
    __del__ = finalizer("monitor")
