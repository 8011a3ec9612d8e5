"""Functions of samples along an axis: differences, integrals, interpolation and convolution."""

import functools
from typing import Any

import numpy as np

from zimt.errors import ShapeError, UnsupportedError
from zimt.frontends.numpy.dispatch import call
from zimt.frontends.numpy.library.shaping import at_least, windows
from zimt.frontends.numpy.library.support import as_native_floats, promote_arrays, require_option, require_rank
from zimt.frontends.numpy.operands import as_axes, as_axis, as_value
from zimt.frontends.numpy.registry import implements
from zimt.frontends.numpy.tracer import Tracer
from zimt.graph import Value, constraints
from zimt.ops import elementwise as e
from zimt.ops import indexing, reductions, splices, views
from zimt.ops.arithmetic import is_nan
from zimt.ops.searching import search_sorted
from zimt.shapes import Dim, dim_max, dim_min, dtypes

_MAX_UNROLLED_TAPS = 16


def _neighbours(x: Value, axis: int) -> tuple[Value, Value]:
    """Each element but the first, and the one before it."""
    count = dim_max(x.shape[axis] - 1, 0)
    return views.narrow(x, axis, 1, count), views.narrow(x, axis, 0, count)


@implements(np.diff)
def diff(a: Any, n: Any = 1, axis: Any = -1, prepend: Any = None, append: Any = None) -> Any:
    if (order := int(n)) == 0:
        return a
    if order < 0:
        raise ShapeError("the order of a difference cannot be negative")
    shape = as_value(a).shape
    axis = as_axis(axis, len(shape))
    parts = promote_arrays(*(part for part in (prepend, a, append) if part is not None))
    x = splices.concat([p if p.rank else views.broadcast_to(p, views.replaced(shape, axis, 1)) for p in parts], axis)
    for _ in range(order):
        x = (e.not_equal if x.dtype == dtypes.boolean else e.sub)(*_neighbours(x, axis))
    return x


def _slopes(x: Value, axis: int, spacing: Value, edge_order: int) -> Value:
    constraints().require(x.shape[axis], ">", edge_order, "an axis is too short for a gradient")
    size = x.shape[axis]

    def part(start: Dim, count: Dim = 1) -> Value:
        return views.narrow(x, axis, start, count)

    def edge(start: Dim, inward: int) -> Value:
        rise = e.sub(part(start + inward), part(start))
        if edge_order == 2:
            rise = e.sub(e.mul(rise, 2), e.mul(e.sub(part(start + 2 * inward), part(start)), 0.5))
        return e.div(rise, e.mul(spacing, inward))

    middle = e.div(e.sub(part(2, size - 2), part(0, size - 2)), e.mul(spacing, 2))
    return splices.concat([edge(0, 1), middle, edge(size - 1, -1)], axis)


@implements(np.gradient)
def gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: Any = 1) -> Value | tuple[Value, ...]:
    x = as_native_floats(f)
    axes, wide = as_axes(axis, x.rank), e.widen(x)
    spacings = [as_value(spacing, wide.dtype) for spacing in varargs or [1]]
    if any(spacing.rank for spacing in spacings):
        raise UnsupportedError("coordinates are not supported; give the spacing of each axis as a number")
    if len(spacings) not in (1, len(axes)) or edge_order not in (1, 2):
        raise ShapeError("a gradient takes one spacing, or one for each axis, and an edge_order of 1 or 2")
    pairs = zip(axes, spacings * len(axes), strict=False)
    results = tuple(e.cast(_slopes(wide, each, spacing, int(edge_order)), x.dtype) for each, spacing in pairs)
    return results[0] if len(results) == 1 else results


@implements(np.trapezoid)
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: Any = -1) -> Any:
    heights = as_value(y)
    axis = as_axis(axis, heights.rank) - heights.rank
    if x is not None:
        points = as_value(x)
        dx = Tracer(diff(views.expand_dims(points, range(axis + 1, 0)) if points.rank == 1 else points, axis=axis))
    return call("sum", call("multiply", dx, call("add", *_neighbours(heights, axis))) / 2.0, axis)


@implements(np.interp)
def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Value:
    points, knots, heights = (as_value(operand, dtypes.f64) for operand in (x, xp, fp))
    require_rank(knots, [1])
    e.require_same_shape(knots.type, heights.type)
    constraints().require(knots.shape[0], ">=", 1, "there must be a point to interpolate from")
    last = knots.shape[0] - 1
    passed = search_sorted(knots, points, after_equals=True)
    ends = e.maximum(e.sub(passed, 1), 0), e.minimum(passed, last)
    x0, x1, y0, y1 = (indexing.take(table, end, 0) for table in (knots, heights) for end in ends)
    slope = e.div(e.sub(y1, y0), e.sub(x1, x0))
    # An infinite height makes NaN from one end, but not from the other. Outside the knots, both ends are one.
    result = e.add(e.mul(slope, e.sub(points, x0)), y0)
    result = e.select(is_nan(result), e.add(e.mul(slope, e.sub(points, x1)), y1), result)
    result = e.select(e.bit_or(e.equal(points, x0), e.equal(y0, y1)), y0, result)
    for given, outside in (left, e.less(points, x0)), (right, e.less(x1, points)):
        result = result if given is None else e.select(outside, as_value(given, dtypes.f64), result)
    return e.select(e.bit_and(is_nan(points), e.less(0, e.scalar(last, dtypes.i64))), points, result)


def _correlation(flips: bool, a: Any, v: Any, mode: str) -> Value:
    require_option("mode", mode, "full", "same", "valid")
    signal, taps = promote_arrays(at_least(1, a), at_least(1, v))
    for operand in signal, taps:
        require_rank(operand, [1])
        constraints().require(operand.shape[0], ">=", 1, "an operand is empty")
    dtype, (n,), (m,) = signal.dtype, signal.shape, taps.shape
    signal, taps = (e.cast(x, dtypes.i64) if dtype == dtypes.boolean else e.widen(x) for x in (signal, taps))
    taps = views.flip(taps, [0] if flips else [])
    shorter, longer = dim_min(n, m), dim_max(n, m)
    # To correlate with a longer second operand NumPy swaps the two, which centres an even one the other way.
    swapped = 0 if flips else dim_min(longer - n, 1)
    start, count = {
        "full": (0, n + m - 1),
        "same": ((shorter - 1 + swapped) // 2, longer),
        "valid": (shorter - 1, longer - shorter + 1),
    }[mode]
    # Terms past the ends are dropped, since zero times an infinite tap would be NaN.
    samples, exists = (
        views.narrow(splices.pad(x, [(m - 1, m - 1)]), 0, start, count + m - 1)
        for x in (signal, e.full([n], True, dtypes.boolean))
    )
    if not isinstance(m, int) or m > _MAX_UNROLLED_TAPS:
        terms = e.select(windows(exists, 0, m), e.mul(windows(samples, 0, m), taps), 0)
        return e.cast(reductions.reduce("add", terms, [1]), dtype)

    def term(tap: int) -> Value:
        weighted = e.mul(views.narrow(samples, 0, tap, count), views.narrow(taps, 0, tap, 1))
        return e.select(views.narrow(exists, 0, tap, count), weighted, 0)

    return e.cast(functools.reduce(e.add, map(term, range(m))), dtype)


implements(np.convolve)(lambda a, v, mode="full": _correlation(True, a, v, mode))
implements(np.correlate)(lambda a, v, mode="valid": _correlation(False, a, v, mode))
