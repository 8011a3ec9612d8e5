"""Functions that make arrays. An `empty` one holds zeros."""

import math
from functools import partial
from typing import Any

import numpy as np

from zimt.errors import ShapeError
from zimt.frontends.numpy.dispatch import call
from zimt.frontends.numpy.library.shaping import at_least, expand_dims, packed
from zimt.frontends.numpy.library.support import is_literal, require_option
from zimt.frontends.numpy.operands import (
    as_axis,
    as_dim,
    as_dtype,
    as_shape,
    as_tracer,
    as_value,
    broadcast,
    require_cast,
    result_type,
)
from zimt.frontends.numpy.registry import implements
from zimt.frontends.numpy.scalars import dim_of, is_number
from zimt.frontends.numpy.tracer import Tracer
from zimt.graph import Value, constraints
from zimt.ops import elementwise as e
from zimt.ops import indexing, matrices, splices, views
from zimt.ops.sources import iota
from zimt.shapes import Dim, Shape, ceil_div, dim_max, dtypes


def _new(value: Value, order: Any, like: Any = None) -> Tracer:
    """The orders K and A follow the array that the new one is like."""
    require_option("order", order, None, "C", "F", "K", "A")
    return Tracer(value, order == "C" or (order != "F" and (not isinstance(like, Tracer) or like.has_row_major_order)))


def _sizes(shape: Any) -> Shape:
    sizes = as_shape(shape)
    for size in sizes:
        constraints().require(size, ">=", 0, "a size is negative")
    return tuple(map(constraints().resolve, sizes))


@implements(np.array)
def array(
    object: Any, dtype: Any = None, *, copy: Any = True, order: Any = "K", subok: bool = False, ndmin: Any = 0
) -> Tracer:
    if copy or not isinstance(object, Tracer) or (dtype is not None and as_dtype(dtype) != object.dtype):
        if copy is False:
            raise ShapeError("copy=False is asked for, but a copy is needed")
        result = _new(as_value(object, dtype), order, object)
    else:
        result = packed(object, order) if order in ("C", "F") else as_tracer(object)
    return expand_dims(result, range(ndmin - result.ndim)) if result.ndim < ndmin else result


@implements(np.asarray, np.asanyarray)
def asarray(a: Any, dtype: Any = None, order: Any = None, *, device: Any = None, copy: Any = None) -> Tracer:
    return array(a, dtype, copy=copy, order=order)


implements(np.ascontiguousarray)(lambda a, dtype=None: at_least(1, asarray(a, dtype, "C")))
implements(np.asfortranarray)(lambda a, dtype=None: at_least(1, asarray(a, dtype, "F")))
implements(np.copy)(lambda a, order="K": array(a, order=order))


@implements("ndarray.copy")
def copy(a: Tracer, order: Any = "C") -> Tracer:
    return a if a.is_scalar else _new(a.value, order, a)


@implements(np.astype, method=True)
def astype(
    a: Any, dtype: Any, order: Any = "K", casting: Any = "unsafe", subok: bool = True, copy: bool = True
) -> Tracer | Value:
    require_cast(as_value(a).dtype, as_dtype(dtype), casting)
    if isinstance(a, Tracer) and a.is_scalar:
        return as_value(a, dtype)
    return array(a, as_dtype(dtype), copy=copy or None, order=order)


@implements(np.full)
def full(shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C", *, device: Any = None) -> Tracer:
    return _new(views.broadcast_to(as_value(fill_value, dtype), _sizes(shape)), order)


@implements(np.full_like)
def full_like(
    a: Any,
    fill_value: Any,
    dtype: Any = None,
    order: Any = "K",
    subok: bool = True,
    shape: Any = None,
    *,
    device: Any = None,
) -> Tracer:
    x = as_value(a)
    filled = full(x.shape if shape is None else shape, fill_value, x.dtype if dtype is None else dtype)
    return _new(filled.value, order, a)


def _filled(number: int, shape: Any, dtype: Any = None, order: Any = "C", *, device: Any = None) -> Tracer:
    return full(shape, number, as_dtype(dtype), order)


def _filled_like(number: int, a: Any, *args: Any, **kwargs: Any) -> Tracer:
    return full_like(a, number, *args, **kwargs)


implements(np.zeros, np.empty)(partial(_filled, 0))
implements(np.ones)(partial(_filled, 1))
implements(np.zeros_like, np.empty_like)(partial(_filled_like, 0))
implements(np.ones_like)(partial(_filled_like, 1))


def _as_number(x: Any) -> Any:
    return x if is_number(x) else as_tracer(x).item()


def _whole(number: Any) -> Dim | None:
    return int(number) if type(number) is float and number.is_integer() else dim_of(number)


@implements(np.arange)
def arange(start: Any = None, stop: Any = None, step: Any = None, dtype: Any = None, *, device: Any = None) -> Value:
    start, stop = (0, start) if stop is None else (0 if start is None else start, stop)
    given = [start, stop, 1 if step is None else step]
    if dtype is None:
        dtype = np.result_type(dtypes.i64, *(as_value(x).dtype for x in given))
    start, stop, step = map(_as_number, given)
    first, end, stride = map(_whole, (start, stop, step))
    if first is not None and end is not None and stride is not None:
        constraints().require(stride, "!=", 0, "the step is zero")
        sign = 1 if constraints().decide(stride, ">", 0) else -1
        steps = iota(ceil_div(dim_max(sign * (end - first), 0), constraints().resolve(sign * stride)))
        steps = steps if stride == 1 else e.mul(steps, stride)
        return as_value(steps if first == 0 else e.add(steps, first), dtype)
    if is_literal(step, 0):
        raise ShapeError("the step is zero")
    count = dim_max(as_dim(math.ceil((stop - start) / step), -math.inf), 0)
    # As in NumPy, the step is the distance between the first two elements once they are rounded.
    origin, second = (e.widen(as_value(x, dtype)) for x in (start, start + step))
    return as_value(e.add(origin, e.mul(e.cast(iota(count), origin.dtype), e.sub(second, origin))), dtype)


@implements(np.linspace)
def linspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: Any = 0,
    *,
    device: Any = None,
) -> Any:
    common = result_type(start, stop)
    real = common if common in dtypes.FLOATS else dtypes.f64
    first, last = broadcast(e.widen(as_value(start, real)), e.widen(as_value(stop, real)))
    (count,) = _sizes([num])
    gaps = count - 1 if endpoint else count
    step = e.div(e.sub(last, first), dim_max(gaps, 1))
    positions = views.expand_dims(iota(count), range(-first.rank, 0))
    points = e.add(e.rounded(e.mul(e.cast(positions, first.dtype), step)), first)
    if endpoint:
        points = e.select(e.equal(positions, dim_max(gaps, 1)), last, points)
    wanted = real if dtype is None else as_dtype(dtype)
    points = e.cast(e.floor(points) if wanted in dtypes.INTEGERS else points, wanted)
    result = Tracer(views.move_axes(points, [0], [int(axis)]), as_axis(axis, points.rank) == 0)
    if retstep:
        return result, e.cast(e.select(e.less(0, e.scalar(gaps, dtypes.i64)), step, math.nan), real)
    return result


@implements(np.logspace)
def logspace(start: Any, stop: Any, num: Any = 50, endpoint: bool = True, base: Any = 10.0, dtype: Any = None) -> Value:
    if as_value(base).rank:
        raise ShapeError("the base must be one number")
    return as_value(call("power", base, linspace(start, stop, num, endpoint)), dtype)


def _by_diagonal(
    test: e.Function, N: Any, M: Any = None, k: Any = 0, dtype: Any = None, order: Any = "C", *, device: Any = None
) -> Tracer:
    numbers = matrices.diagonal_numbers(*_sizes([N, N if M is None else M]))
    return _new(e.cast(test(numbers, as_value(k, dtypes.i64)), as_dtype(dtype)), order)


implements(np.eye)(partial(_by_diagonal, e.equal))
implements(np.tri)(partial(_by_diagonal, e.less_equal))
implements(np.identity)(lambda n, dtype=None: _by_diagonal(e.equal, n, dtype=dtype))


@implements(np.indices)
def indices(dimensions: Any, dtype: Any = int, sparse: bool = False) -> Value | tuple[Value, ...]:
    shape = _sizes(dimensions)
    lines = tuple(as_value(indexing.axis_iota(shape, axis), dtype) for axis in range(len(shape)))
    return lines if sparse else splices.stack(views.broadcast_together(*lines), 0)
