"""An estimator's X and y as the named columns of one table."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from ._arrays import is_frame
from ._errors import InputError, warn
from ._rows import NamedColumns, columns_of


def feature_columns(estimator: Any, X: Any, reset: bool) -> NamedColumns:
    """scikit-learn checks their number and names, and with `reset` keeps those in the estimator."""
    if is_frame(X) and min(X.shape) > 0:
        validate_data(estimator, X, reset=reset, skip_check_array=True)
        values = [column for _, column in columns_of(X)]
    else:
        if np.ma.is_masked(X):
            X = X.astype(np.float64).filled(np.nan)
        X = validate_data(estimator, X, reset=reset, dtype=None, ensure_all_finite="allow-nan")
        values = list(np.asfortranarray(X).T)
    names = getattr(estimator, "feature_names_in_", [f"x{i}" for i in range(len(values))])
    return list(zip(_as_a_table_has_them(names), values, strict=True))


def _as_a_table_has_them(given: Any) -> list[str]:
    names, uses = [], Counter[str]()
    for number, text in enumerate(given, 1):
        name = text.lstrip("\ufeff").strip() or f"column {number}"
        uses[name] += 1
        names.append(name if uses[name] == 1 else f"{name} ({uses[name]})")
    return names


def holds_numbers(column: Any) -> bool:
    return getattr(column.dtype, "kind", "") in ("f", "i", "u")


def holds_categories(column: Any) -> bool:
    """Dates that pandas merely stores as categories stay dates."""
    are_dates = str(getattr(getattr(column.dtype, "categories", None), "dtype", "")).startswith(
        ("datetime", "period")
    )
    return str(column.dtype).lower().startswith(("categor", "enum")) and not are_dates


def holds_text(column: Any) -> bool:
    is_of_objects = getattr(column.dtype, "kind", "O") in ("O", "U", "T")
    return is_of_objects and any(isinstance(cell, str) for cell in list(column[:100]))


@dataclass(frozen=True)
class TimeZones:
    """Those of the training columns. A model reads the local time, which is another elsewhere."""

    of_columns: dict[str, Any]

    @classmethod
    def of(cls, columns: NamedColumns) -> "TimeZones":
        return cls({name: _zone_of(column) for name, column in columns if _is_time(column)})

    def applied(self, columns: NamedColumns) -> NamedColumns:
        return [(name, self._in_own_zone(name, column)) for name, column in columns]

    def _in_own_zone(self, name: str, column: Any) -> Any:
        if name not in self.of_columns or not _is_time(column):
            return column
        own, given = self.of_columns[name], _zone_of(column)
        if own is not None and given is not None and hasattr(column.dt, "tz_convert"):
            return column.dt.tz_convert(own)
        if str(own) != str(given):
            warn(
                f"column {name!r} is in the time zone {given}, but was in {own} for fit; convert it"
            )
        return column


def _is_time(column: Any) -> bool:
    return getattr(column.dtype, "kind", "") == "M" or hasattr(column.dtype, "time_zone")


def _zone_of(column: Any) -> Any:
    """Of pandas, or else of Polars."""
    in_pandas = getattr(getattr(column, "dt", None), "tz", None)
    return in_pandas or getattr(column.dtype, "time_zone", None)


def class_labels(y: Any) -> NDArray[Any]:
    if hasattr(y, "isna"):
        if y.isna().any(axis=None):
            raise InputError("Input y contains NaN or another missing value; leave those rows out")
        # scikit-learn would make floats of pandas' own integers and truth values.
        dtypes = list(y.dtypes) if is_frame(y) else [y.dtype]
        if all(dtype.kind in "biu" for dtype in dtypes):
            y = y.to_numpy(np.result_type(*(getattr(t, "numpy_dtype", t) for t in dtypes)))
    return np.asarray(check_array(y, input_name="y", dtype=None, ensure_2d=False))


def class_name(label: Any) -> str:
    """As the program names the class of a CSV."""
    return str(int(label) if isinstance(label, float | np.floating) else label)


def label_columns(labels: NDArray[Any], y: Any, features: NamedColumns) -> NamedColumns:
    """They keep the names that they have in `y`, unless a feature has taken one."""
    values = list(labels.reshape(len(labels), -1).T)
    names = list(y.columns) if is_frame(y) else [getattr(y, "name", None)] * len(values)
    taken = {name.casefold() for name, _ in features}
    columns = []
    for given, column in zip(names, values, strict=True):
        stem = name = given.strip() if isinstance(given, str) and given.strip() else "y"
        number = 1
        while name.casefold() in taken:
            number += 1
            name = f"{stem}{number}"
        taken.add(name.casefold())
        columns.append((name, column))
    return columns
