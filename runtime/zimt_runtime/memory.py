"""Arrays on the native allocator. Their memory is recycled when their last reference dies."""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from zimt_runtime.errors import OutOfMemoryError
from zimt_runtime.native import ffi, lib
from zimt_runtime.signature import Array, Port

# Below this many bytes NumPy's own allocator is quicker, and touches no fresh pages.
_RECYCLED_FROM = 64 << 10
_ALIGNMENT = 64


def dense_strides(shape: tuple[int, ...], order: Sequence[int], item_bytes: int) -> tuple[int, ...]:
    strides = list(shape)
    for axis in reversed(order):
        strides[axis] = item_bytes
        item_bytes *= shape[axis]
    return tuple(strides)


def adopt(memory: Any, shape: tuple[int, ...], port: Port) -> Array:
    """An output that owns memory from the native allocator."""
    buffer = ffi.buffer(ffi.gc(memory, lib.zimt_release), math.prod(shape) * port.dtype.itemsize)
    return np.ndarray(shape, port.dtype, buffer, 0, dense_strides(shape, port.order, port.dtype.itemsize))


def allocator(like: Array) -> Callable[[], Array]:
    """The quickest way to make uninitialised arrays of one shape and layout."""
    shape, dtype, size = like.shape, like.dtype, like.nbytes
    strides = None if like.flags.c_contiguous else like.strides
    if size < _RECYCLED_FROM:
        return (lambda: np.ndarray(shape, dtype, None, 0, strides)) if strides else partial(np.empty, shape, dtype)
    allocate, release, collected, buffer, ndarray = lib.zimt_allocate, lib.zimt_release, ffi.gc, ffi.buffer, np.ndarray

    def recycled() -> Array:
        memory = allocate(size)
        if not memory:
            raise OutOfMemoryError(size)
        return ndarray(shape, dtype, buffer(collected(memory, release), size), 0, strides)

    return recycled


def permanent_arrays(types: Sequence[tuple[tuple[int, ...], np.dtype[Any]]]) -> list[Array]:
    """Aligned arrays that follow each other in one block. NumPy asks for huge pages for a large one."""
    sizes = [-(-math.prod(shape) * dtype.itemsize // _ALIGNMENT) * _ALIGNMENT for shape, dtype in types]
    block = np.empty(sum(sizes) + _ALIGNMENT, np.uint8)
    starts = itertools.accumulate(sizes, initial=-block.ctypes.data % _ALIGNMENT)
    return [np.ndarray(shape, dtype, block, start) for (shape, dtype), start in zip(types, starts, strict=False)]
