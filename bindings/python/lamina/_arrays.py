"""Arrays and pictures as the C API takes them. Each struct keeps its values alive."""

from collections.abc import Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _library
from ._errors import InputError
from ._library import DType


class DLPack(Protocol):
    """An array of another library, such as a tensor of PyTorch or JAX."""

    def __dlpack__(self, *arguments: Any, **options: Any) -> Any: ...


class PillowImage(Protocol):
    def getbands(self) -> tuple[str, ...]: ...


Values: TypeAlias = ArrayLike | DLPack

NUMPY_TYPES: dict[int, np.dtype[Any]] = {
    DType.FLOAT32: np.dtype(np.float32),
    DType.FLOAT64: np.dtype(np.float64),
    DType.INT64: np.dtype(np.int64),
    DType.UINT8: np.dtype(np.uint8),
}
C_TYPES = {dtype: code for code, dtype in NUMPY_TYPES.items()}


def is_frame(value: Any) -> bool:
    return hasattr(value, "columns") and hasattr(value, "dtypes")


def as_numpy(values: Any, name: str) -> NDArray[Any]:
    """Without a copy, if they are an array already."""
    if type(values) is np.ndarray:
        return values
    if np.ma.is_masked(values):
        raise InputError(f"{name}: some values are masked; fill them, with .filled(value)")
    if hasattr(values, "toarray"):
        raise TypeError(f"{name}: sparse data is not supported; give it as .toarray()")
    if is_frame(values) and all(getattr(t, "kind", "O") in "biuf" for t in values.dtypes):
        is_mixed = np.asarray(values.head(1)).dtype == object
        return np.asarray(values.to_numpy(np.float64, na_value=np.nan) if is_mixed else values)
    if hasattr(values, "resolve_neg"):
        values = values.resolve_neg()  # PyTorch keeps a sign apart, which DLPack would lose
    if hasattr(values, "__dlpack__") and not isinstance(values, np.ndarray):
        try:
            return np.from_dlpack(values)
        except (BufferError, RuntimeError) as error:
            raise TypeError(
                f"{name}: {error}; give a tensor on the CPU, of a type that NumPy has, and with no"
                " gradient"
            ) from error
    try:
        return np.asarray(values)
    except ValueError as error:
        raise InputError(f"{name}: {error}") from error


def as_numbers(values: Any, name: str) -> NDArray[Any]:
    """Row-major values of one of Lamina's types. They are copied only if they are not so."""
    array = as_numpy(values, name)
    flags = array.flags
    if array.dtype in C_TYPES and flags.c_contiguous and flags.aligned:
        return array
    return np.require(array, _nearest_type(array, name), ["C", "A"])


def _nearest_type(array: NDArray[Any], name: str) -> np.dtype[Any]:
    dtype = array.dtype
    if dtype.kind == "f":
        return np.dtype(np.float32 if dtype.itemsize <= 4 else np.float64)
    if dtype == np.uint8:
        return dtype
    if dtype.kind in "OSUT" and name == "labels":
        raise TypeError(
            f"labels: expected numbers, but the array holds {dtype}; number the classes from 0, as"
            " np.unique(y, return_inverse=True) does, and set class_names"
        )
    if dtype.kind not in "biu":
        raise TypeError(
            f"{name}: expected numbers, but the array holds {dtype}; convert it, as with"
            " .astype('float32'). For text and dates, lamina.Classifier and lamina.Regressor take"
            " a table"
        )
    # These include truth values, which as bytes would be scaled as pixels are.
    fits = dtype.kind != "u" or int(array.max(initial=0)) <= np.iinfo(np.int64).max
    return np.dtype(np.int64 if fits else np.float64)


def c_array(values: Values, name: str) -> _library.Array:
    array = as_numbers(values, name)
    if array.ndim > _library.MAX_RANK:
        raise InputError(f"{name}: it has {array.ndim} axes; give at most {_library.MAX_RANK}")
    result = _library.Array(array.ctypes.data, C_TYPES[array.dtype], array.ndim, array.shape)
    result.values = array
    return result


def c_data(
    features: Values,
    labels: Values | None = None,
    weights: Values | None = None,
    lengths: Values | None = None,
) -> _library.Data:
    given = {"features": features, "labels": labels, "weights": weights, "lengths": lengths}
    arrays = {name: c_array(values, name) for name, values in given.items() if values is not None}
    data = _library.Data(**arrays)
    data.arrays = arrays
    return data


def c_pictures(pictures: Sequence[Any], is_bgr: bool) -> Any:
    arrays = [_as_picture(picture) for picture in pictures]
    result = (_library.Pixels * len(arrays))()
    for place, array in enumerate(arrays):
        height, width, channels = array.shape
        is_swapped = is_bgr and not is_pillow_image(pictures[place])
        result[place] = _library.Pixels(array.ctypes.data, width, height, channels, 0, is_swapped)
    result.arrays = arrays  # type: ignore[attr-defined]
    return result


def is_pillow_image(value: Any) -> bool:
    return hasattr(value, "getbands") and hasattr(value, "convert")


def _as_in_its_file(image: Any) -> Any:
    """Upright, and with bytes that are levels of grey or of red, green and blue."""
    from PIL import ImageOps

    image = ImageOps.exif_transpose(image)
    is_plain = image.mode in ("L", "LA", "RGB", "RGBA") and "transparency" not in image.info
    is_deep = image.mode.startswith(("I", "F"))  # which a conversion would clip
    return image if is_plain or is_deep else image.convert("RGBA")


def _as_picture(picture: Any) -> NDArray[Any]:
    if is_pillow_image(picture):
        picture = _as_in_its_file(picture)
    array = as_numpy(picture, "a picture")
    if array.dtype != np.uint8:
        raise TypeError(f"a picture holds {array.dtype}; give uint8 values from 0 to 255")
    if array.ndim == 2:
        array = array[..., np.newaxis]
    if array.ndim != 3 or not 1 <= array.shape[2] <= 4:
        raise InputError(
            f"a picture is {list(array.shape)}; give [height, width], or [height, width, channels]"
            " with 1 to 4 channels"
        )
    return np.ascontiguousarray(array)
