"""Tables as the C API takes them. It needs no pandas, but knows its frames."""

import datetime
import math
from collections.abc import Iterable, Mapping, Sequence
from ctypes import addressof, c_char_p
from decimal import Decimal
from numbers import Real
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from . import _library
from ._arrays import C_TYPES, as_numbers, as_numpy, is_frame
from ._errors import InputError
from ._json import c_text


class DataFrame(Protocol):
    """A frame of pandas or Polars."""

    @property
    def columns(self) -> Any: ...


Table: TypeAlias = DataFrame | Mapping[str, Any] | Sequence[Mapping[str, Any]]
NamedColumns: TypeAlias = list[tuple[str, Any]]


def is_table(value: Any) -> bool:
    is_list = isinstance(value, list | tuple) and len(value) > 0
    return is_frame(value) or isinstance(value[0] if is_list else value, Mapping)


def columns_of(table: Any) -> NamedColumns:
    """Of a frame, of a mapping from names to columns or to one row's cells, or of such rows."""
    if is_frame(table):
        pairs = table.items() if hasattr(table, "items") else ((n, table[n]) for n in table.columns)
        return [(str(name), column) for name, column in pairs]
    if not isinstance(table, Mapping):
        names = dict.fromkeys(name for row in table for name in row)
        return [(str(name), [row.get(name) for row in table]) for name in names]
    is_one_row = all(
        isinstance(v, str | bytes) or not hasattr(v, "__len__") for v in table.values()
    )
    return [(str(name), [value] if is_one_row else value) for name, value in table.items()]


def c_rows(columns: NamedColumns) -> _library.Rows:
    """It keeps the values alive."""
    structs = (_library.Column * len(columns))()
    kept: list[Any] = []
    for struct, (name, column) in zip(structs, columns, strict=True):
        values = _values_of(column, f"column {name!r}")
        if kept and len(values) != len(kept[0]):
            raise InputError(
                f"column {name!r} has {len(values)} values, but {columns[0][0]!r} has"
                f" {len(kept[0])}; give each a value for every row"
            )
        struct.name = c_text(name)
        if isinstance(values, list):
            kept.append((c_char_p * len(values))(*values))
            struct.dtype, struct.values = _library.DType.TEXT, addressof(kept[-1])
        else:
            kept.append(values)
            struct.dtype, struct.values = C_TYPES[values.dtype], values.ctypes.data
    rows = _library.Rows(structs, len(columns), len(kept[0]) if kept else 0)
    rows.kept = kept
    return rows


def _values_of(column: Any, name: str) -> NDArray[Any] | list[bytes | None]:
    """Numbers, or else each cell's text."""
    if isinstance(column, list | tuple):
        return _values_of_objects(column, name)  # NumPy would make text of numbers beside text
    if np.ma.isMaskedArray(column):
        return _values_of_objects(column.tolist(), name)
    if not isinstance(getattr(column, "dtype", None), np.dtype) and hasattr(column, "to_list"):
        return _values_of_objects(column.to_list(), name)  # with its missing values and time zones
    array = as_numpy(column, name)
    if array.ndim != 1:
        raise InputError(
            f"{name} is a {type(column).__name__} with {array.ndim} axes; give a list or an array"
            " with one value for each row"
        )
    if array.dtype.kind in "fiu":
        return as_numbers(array, name)
    if array.dtype.kind == "m":
        return np.asarray(array / np.timedelta64(1, "s"))
    if array.dtype.kind == "M":
        array = array.astype("datetime64[us]")  # which tolist turns into datetime
    return _values_of_objects(array.tolist(), name)


def _values_of_objects(cells: Iterable[Any], name: str) -> NDArray[Any] | list[bytes | None]:
    values = [cell if type(cell) is str else _plain(cell, name) for cell in cells]
    if not any(isinstance(value, str) for value in values) and all(map(_fits_float, values)):
        return np.array(values, np.float64)
    try:
        return [None if value is None else c_text(str(value)) for value in values]
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def _fits_float(value: str | float | None) -> bool:
    """A long id would lose its last digits."""
    return not isinstance(value, int) or abs(value) <= 2**53


def _plain(cell: Any, name: str) -> str | float | None:
    if isinstance(cell, np.datetime64 | np.timedelta64):
        cell = cell.astype(f"{cell.dtype.kind}8[us]")
    if isinstance(cell, np.float32 | np.float16):
        cell = float(str(cell))  # with the digits that a column of its own type would have
    elif isinstance(cell, np.generic):
        cell = cell.item()
    if cell is None or type(cell).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(cell, bool):
        return str(cell)
    if isinstance(cell, str | int):
        return cell
    if isinstance(cell, Real | Decimal):
        return None if math.isnan(cell) else float(cell)
    if isinstance(cell, datetime.timedelta):
        return cell.total_seconds()
    if isinstance(cell, bytes):
        return cell.decode(errors="surrogateescape")  # so that the refusal names the column
    if type(cell).__name__ == "Period":
        return str(cell.start_time)
    if isinstance(cell, datetime.date | datetime.time) or type(cell).__name__ in (
        "Interval",
        "UUID",
    ):
        return str(cell)
    raise TypeError(
        f"{name}: a cell's argument must be a string, a number, a date or missing, not"
        f" {type(cell).__name__!r}; convert the column, or leave it out"
    )
