"""The caller's arrays: how they become ndarrays without a copy, and how they lie in memory."""

from typing import Any

import numpy as np

from zimt.errors import InputError, UnsupportedError
from zimt.graph import Layout
from zimt.shapes import dtypes
from zimt.shapes.dtypes import Array
from zimt_runtime.device_arrays import DeviceArray


def is_array(obj: Any) -> bool:
    return isinstance(obj, np.ndarray | np.generic) or hasattr(type(obj), "__dlpack__")


def as_array(obj: Any) -> Array:
    """An exact ndarray on the same memory. Where only a copy will do it is read-only, so that no write is lost."""
    if isinstance(obj, np.ndarray | np.generic):
        for cls in type(obj).__mro__:
            if (cls.__module__.partition(".")[0], cls.__name__) in (("numpy", "MaskedArray"), ("numpy", "matrix")):
                raise UnsupportedError(f"a {cls.__name__} is not supported; pass a plain ndarray")
        if type(obj).__array_ufunc__ is not np.ndarray.__array_ufunc__ if isinstance(obj, np.ndarray) else False:
            raise UnsupportedError(f"a {type(obj).__name__} has its own arithmetic; pass a plain ndarray")
        array = np.asarray(obj)
    elif is_array(obj):
        array = _from_dlpack(obj)
    else:
        raise InputError(f"a {type(obj).__name__} is not an array")
    dtype = dtypes.as_dtype(array.dtype)
    if not (array.dtype.isnative and array.flags.aligned):
        array = array.astype(dtype)
        array.flags.writeable = False
    return array


def _from_dlpack(tensor: Any) -> Array:
    try:
        if not str(getattr(tensor, "dtype", "")).endswith("bfloat16"):
            return np.from_dlpack(tensor)
        # NumPy's DLPack reader knows no bfloat16. torch can show the bits; JAX shares them as an ml_dtypes array.
        if type(tensor).__module__.startswith("torch"):
            return np.from_dlpack(tensor.view(__import__("torch").int16)).view(dtypes.bf16)
        return np.asarray(tensor)
    except (BufferError, RuntimeError, TypeError) as error:
        raise InputError(f"a {type(tensor).__name__} cannot be read as an array: {error}") from None


def layout_of(array: Array | DeviceArray) -> Layout | None:
    """None for a dense, row-major array. Axes of size 1 have no say, and an empty array is dense."""
    long = [axis for axis, size in enumerate(array.shape) if size > 1]
    by_stride = iter(sorted(long, key=lambda axis: -abs(array.strides[axis]) or -np.inf))
    order = tuple(next(by_stride) if axis in long else axis for axis in range(array.ndim))
    dense, packed = 0, array.dtype.itemsize
    for axis in reversed(order):
        if axis in long and array.strides[axis] != packed:
            break
        dense, packed = dense + 1, packed * array.shape[axis]
    is_plain = 0 in array.shape or (order, dense) == (tuple(range(array.ndim)), array.ndim)
    return None if is_plain else Layout(order, dense)
