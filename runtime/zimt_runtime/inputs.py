"""Turns what users pass into what a model's entry function takes."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from zimt_runtime.device_arrays import is_on_gpu
from zimt_runtime.errors import InputError, OverlapError
from zimt_runtime.signature import Array, Port


def view_of(given: Any, port: Port) -> Array:
    """An exact ndarray, on the caller's own memory if that is an array of any library."""
    if type(given) is not np.ndarray and isinstance(given, np.matrix | np.ma.MaskedArray):
        raise InputError(f"{port.name}: a {type(given).__name__} is not supported; pass a plain array")
    if is_on_gpu(given):
        raise InputError(f"{port.name} is on a GPU, but this code is for the CPU; compile with target='cuda'")
    only_dlpack = hasattr(given, "__dlpack__") and not hasattr(given, "__array__")
    try:
        array = np.from_dlpack(given) if only_dlpack else np.asarray(given)
    except (BufferError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"{port.name}: this {type(given).__name__} is not an array: {error}") from None
    if array.dtype == object:
        raise InputError(f"{port.name}: this {type(given).__name__} is not an array of numbers")
    return array


def require_apart(inputs: Sequence[Any], ports: Sequence[Port]) -> None:
    """Native code checks this too, but cannot see where an input lay before it was copied."""
    for written in (at for at, port in enumerate(ports) if port.written and not is_on_gpu(inputs[at])):
        for other, port in enumerate(ports):
            if other == written or is_on_gpu(inputs[other]):
                continue
            if np.shares_memory(view_of(inputs[written], ports[written]), view_of(inputs[other], port)):
                raise OverlapError(ports[written].name, port.name, (written, other))


def conform(given: Any, port: Port) -> Array:
    """A dense array of the port's dtype and rank: the given one, if it already is."""
    array, typed = view_of(given, port), hasattr(given, "__dlpack__") or hasattr(given, "dtype")
    if array.ndim != len(port.sizes):
        raise InputError(
            f"{port.name}: the rank is {array.ndim} (shape {list(array.shape)}), but this model takes {port}"
        )
    if port.written and not (hasattr(given, "__dlpack__") and array.flags.writeable and array.dtype == port.dtype):
        raise InputError(f"{port.name} is written to, so it must be a writable {port.dtype} array")
    if array.dtype != port.dtype and not _casts_without_loss(array, port.dtype, typed):
        raise InputError(
            f"{port.name}: {array.dtype} does not cast without loss to {port.dtype}, which this model takes"
        )
    array = np.require(array, port.dtype, ["C", "A"])
    return array if array.dtype.type is port.dtype.type else array.view(port.dtype)


def _casts_without_loss(array: Array, dtype: np.dtype[Any], typed: bool) -> bool:
    """Floats go by their dtype. Integers go by their values, and Python floats are weakly typed."""
    if array.dtype.kind not in "biu":
        return np.can_cast(array.dtype, dtype) or (not typed and (array.size == 0 or array.dtype.kind == dtype.kind))
    with warnings.catch_warnings(action="ignore"):
        cast = array.astype(dtype)
        return bool(np.array_equal(cast, array) and np.array_equal(cast.astype(array.dtype), array))
