"""Functions that rearrange elements. Where NumPy returns a view, so do they."""

import itertools
import math
import operator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from zimt.errors import ShapeError, UnsupportedError
from zimt.frontends.numpy.aliasing import Patch, ReadOnly, Region, Sliced, View
from zimt.frontends.numpy.library.support import listed, require_option
from zimt.frontends.numpy.operands import as_axes, as_axis, as_dim, as_dtype, as_shape, as_tracer, broadcast
from zimt.frontends.numpy.registry import implements
from zimt.frontends.numpy.tracer import Tracer
from zimt.graph import Value, constraints
from zimt.ops import elementwise as e
from zimt.ops import indexing, matrices, views
from zimt.ops.sources import iota
from zimt.shapes import Dim, Shape, dtypes
from zimt.shapes.dtypes import DType


def _reshaped(a: Any, shape: Shape, order: Any, needs_contiguous: bool = False) -> Tracer:
    require_option("order", order, "C", "F")
    if order == "F":
        return transpose(transpose(a).reshaped(shape[::-1], needs_contiguous))
    return as_tracer(a).reshaped(shape, needs_contiguous)


def packed(a: Any, order: str) -> Tracer:
    """The array itself if it is contiguous in that order, and otherwise a copy."""
    x = as_tracer(a)
    return _reshaped(x, x.value.shape, order, needs_contiguous=True)


@implements(np.reshape)
def reshape(a: Any, shape: Any, order: Any = "C", *, copy: Any = None) -> Tracer:
    result = _reshaped(a, as_shape(shape), order)
    return Tracer(result.value, order == "C") if copy else result


@implements("ndarray.reshape")
def reshape_method(a: Any, *shape: Any, order: Any = "C", copy: Any = None) -> Tracer:
    return reshape(a, shape[0] if len(shape) == 1 else shape, order, copy=copy)


@implements(np.ravel, method=True)
def ravel(a: Any, order: Any = "C") -> Tracer:
    return _reshaped(a, (-1,), order, needs_contiguous=True)


@implements("ndarray.flatten")
def flatten(a: Any, order: Any = "C") -> Tracer:
    return Tracer(ravel(a, order).value)


@implements(np.squeeze, method=True)
def squeeze(a: Any, axis: Any = None) -> Tracer:
    x = as_tracer(a)
    axes = as_axes(axis, x.ndim)
    if axis is None:
        axes = tuple(other for other in axes if constraints().decide(x.value.shape[other], "==", 1))
    return x.reshaped(views.squeeze(x.value, axes).shape)


@implements(np.expand_dims)
def expand_dims(a: Any, axis: Any) -> Tracer:
    x = as_tracer(a)
    return x.reshaped(views.expand_dims(x.value, list(map(operator.index, listed(axis)))).shape)


def at_least(rank: int, a: Any) -> Tracer:
    """Where the new axes go is NumPy's choice: a vector of n becomes [1, n], and then [1, n, 1]."""
    x = as_tracer(a)
    while x.ndim < rank:
        x = expand_dims(x, 0 if x.ndim < 2 else 2)
    return x


def _each_at_least(rank: int, *arrays: Any) -> Tracer | tuple[Tracer, ...]:
    results = tuple(at_least(rank, a) for a in arrays)
    return results[0] if len(results) == 1 else results


for _rank in 1, 2, 3:
    implements(f"atleast_{_rank}d")(partial(_each_at_least, _rank))


@implements(np.transpose, "ndarray.T")
def transpose(a: Any, axes: Any = None) -> Tracer:
    x = as_tracer(a)
    return x.transposed(reversed(range(x.ndim)) if axes is None else as_axes(axes, x.ndim))


@implements("ndarray.transpose")
def transpose_method(a: Any, *axes: Any) -> Tracer:
    return transpose(a, axes[0] if len(axes) == 1 else axes or None)


@implements(np.swapaxes, method=True)
def swapaxes(a: Any, axis1: Any, axis2: Any) -> Tracer:
    x = as_tracer(a)
    first, second = as_axis(axis1, x.ndim), as_axis(axis2, x.ndim)
    return x.transposed({first: second, second: first}.get(axis, axis) for axis in range(x.ndim))


@implements(np.matrix_transpose, "linalg.matrix_transpose", "ndarray.mT")
def matrix_transpose(x: Any, /) -> Tracer:
    return swapaxes(x, -1, -2)


@implements(np.moveaxis)
def moveaxis(a: Any, source: Any, destination: Any) -> Tracer:
    x = as_tracer(a)
    sources, destinations = as_axes(source, x.ndim), as_axes(destination, x.ndim)
    if len(sources) != len(destinations):
        raise ShapeError("each axis that moves needs one destination")
    moved, others = dict(zip(destinations, sources, strict=True)), (k for k in range(x.ndim) if k not in sources)
    return x.transposed(moved[axis] if axis in moved else next(others) for axis in range(x.ndim))


def _sliced(x: Tracer, axis: int, start: Dim, count: Dim, step: int = 1) -> Tracer:
    axes = [(start, step, count) if other == axis else (0, 1, size) for other, size in enumerate(x.value.shape)]
    return x.view_by(Sliced(Region.of(axes)))


@implements(np.flip)
def flip(m: Any, axis: Any = None) -> Tracer:
    x = as_tracer(m)
    for flipped in as_axes(axis, x.ndim):
        x = _sliced(x, flipped, x.value.shape[flipped] - 1, x.value.shape[flipped], -1)
    return x


implements(np.flipud)(lambda m: flip(m, 0))
implements(np.fliplr)(lambda m: flip(m, 1))


@implements(np.rot90)
def rot90(m: Any, k: Any = 1, axes: Any = (0, 1)) -> Tracer:
    x = as_tracer(m)
    first, second = as_axes(axes, x.ndim)
    for _ in range(k % 4):
        x = swapaxes(flip(x, second), first, second)
    return x


def _split(evenly: bool, ary: Any, indices_or_sections: Any, axis: Any = 0) -> list[Tracer]:
    x = as_tracer(ary)
    axis = as_axis(axis, x.ndim)
    size = x.value.shape[axis]
    if (cuts := listed(indices_or_sections)) and cuts[0] is indices_or_sections:
        if (count := operator.index(indices_or_sections)) < 1:
            raise ShapeError("the number of sections must be positive")
        if evenly:
            constraints().require(size % count, "==", 0, f"an axis does not split into {count} equal parts")
        sizes = [(x.value.shape[axis] + count - 1 - part) // count for part in range(count)]
        return list(map(partial(_sliced, x, axis), itertools.accumulate([0, *sizes]), sizes))
    bounds = [None, *(as_dim(cut, -math.inf) for cut in cuts), None]
    return [_sliced(x, axis, *views.slice_bounds(size, start, stop, 1)) for start, stop in itertools.pairwise(bounds)]


implements(np.split)(partial(_split, True))
implements(np.array_split)(partial(_split, False))
implements(np.vsplit)(lambda ary, indices_or_sections: _split(True, ary, indices_or_sections, 0))
implements(np.dsplit)(lambda ary, indices_or_sections: _split(True, ary, indices_or_sections, 2))


@implements(np.hsplit)
def hsplit(ary: Any, indices_or_sections: Any) -> list[Tracer]:
    return _split(True, ary, indices_or_sections, int(as_tracer(ary).ndim > 1))


@implements(np.unstack)
def unstack(x: Any, /, *, axis: Any = 0) -> tuple[Tracer, ...]:
    return tuple(moveaxis(x, axis, 0))


@implements(np.broadcast_to)
def broadcast_to(array: Any, shape: Any) -> Tracer:
    sizes = as_shape(shape)
    return as_tracer(array).view_by(ReadOnly(lambda value: views.broadcast_to(value, sizes)))


@implements(np.broadcast_arrays)
def broadcast_arrays(*args: Any) -> tuple[Tracer, ...]:
    arrays = list(map(as_tracer, args))
    common = broadcast(*(x.value for x in arrays))[0]
    stretched = ReadOnly(lambda value: broadcast(value, common)[0])
    return tuple(x if x.value.shape == common.shape else x.view_by(stretched) for x in arrays)


@implements(np.diagonal, method=True)
def diagonal(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1) -> Tracer:
    x = as_tracer(a)
    first, second = as_axes((axis1, axis2), x.ndim)
    return x.view_by(ReadOnly(partial(matrices.diagonal, first=first, second=second, offset=as_dim(offset, -math.inf))))


implements("linalg.diagonal")(lambda x, /, *, offset=0: diagonal(x, offset, -2, -1))


def windows(x: Value, axis: int, length: Dim) -> Value:
    """The runs of `length` elements along an axis, on a new last axis."""
    positions = e.add(views.expand_dims(iota(x.shape[axis] - length + 1), [1]), iota(length))
    return views.move_axes(indexing.take(x, positions, axis), [axis + 1], [-1])


@implements("lib.stride_tricks.sliding_window_view")
def sliding_window_view(x: Any, window_shape: Any, axis: Any = None) -> Tracer:
    array, lengths = as_tracer(x), as_shape(window_shape)
    axes = range(array.ndim) if axis is None else [as_axis(each, array.ndim) for each in listed(axis)]
    if len(axes) != len(lengths):
        raise ShapeError("a window needs one size for each of its axes")
    for each, length in zip(axes, lengths, strict=True):
        constraints().require(length, ">=", 0, "a size is negative")
        constraints().require(length, "<=", array.value.shape[each], "a window is longer than its axis")
        array = array.view_by(ReadOnly(partial(windows, axis=each, length=length)))
    return array


@dataclass
class _Reinterpreted(View):
    dtype: DType

    def read(self, parent: Value) -> Value:
        return _same_bits(parent, self.dtype)

    def write(self, parent: Value, patch: Patch) -> Patch:
        return Patch(patch.region, _same_bits(patch.new, parent.dtype))

    def strides(self, parent: Shape, strides: Shape) -> Shape:
        return strides


def _same_bits(x: Value, dtype: DType) -> Value:
    return e.cast(x, dtype) if dtypes.boolean in (x.dtype, dtype) else e.bitcast(x, dtype)


@implements("ndarray.view")
def view(a: Tracer, dtype: Any = None) -> Tracer | Value:
    wanted = a.dtype if dtype is None else as_dtype(dtype)
    if wanted.itemsize != a.itemsize:
        raise UnsupportedError(f"a view of {a.dtype} as {wanted} is not supported, since their widths differ")
    return _same_bits(a.value, wanted) if a.is_scalar else a.view_by(_Reinterpreted(wanted))
