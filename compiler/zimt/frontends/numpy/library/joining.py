"""Functions that make a larger array from copies of others."""

import math
from typing import Any

import numpy as np

from zimt.errors import ShapeError, UnsupportedError
from zimt.frontends.numpy.library.creation import arange, linspace
from zimt.frontends.numpy.library.shaping import at_least
from zimt.frontends.numpy.library.support import (
    along,
    flattened,
    listed,
    never_scalar,
    promote_arrays,
    require_none,
    require_option,
    require_rank,
)
from zimt.frontends.numpy.operands import as_axis, as_dim, as_dtype, as_shape, as_value, promote, require_cast
from zimt.frontends.numpy.registry import implements
from zimt.frontends.numpy.tracer import Tracer
from zimt.graph import Value, constraints
from zimt.ops import borders, control, indexing, reductions, splices, views
from zimt.ops import elementwise as e
from zimt.ops.searching import search_sorted
from zimt.ops.sources import iota
from zimt.shapes import dtypes


@implements(np.concatenate)
def concatenate(
    arrays: Any, /, axis: Any = 0, out: None = None, *, dtype: Any = None, casting: Any = "same_kind"
) -> Value:
    items = list(arrays)
    if not items:
        raise ShapeError("there is nothing to concatenate")
    if dtype is None:
        parts = promote(*items)
    else:
        for item in items:
            require_cast(as_value(item).dtype, as_dtype(dtype), casting)
        parts = [as_value(item, dtype) for item in items]
    if axis is None:
        return splices.concat(list(map(flattened, parts)), 0)
    return splices.concat(parts, as_axis(axis, parts[0].rank))


@implements(np.stack)
def stack(arrays: Any, axis: Any = 0, out: None = None, **options: Any) -> Value:
    return concatenate([views.expand_dims(as_value(x), [int(axis)]) for x in arrays], axis, **options)


@implements(np.hstack)
def hstack(tup: Any, **options: Any) -> Value:
    parts = [at_least(1, x) for x in tup]
    return concatenate(parts, int(any(x.ndim > 1 for x in parts)), **options)


@implements(np.vstack)
def vstack(tup: Any, **options: Any) -> Value:
    return concatenate([at_least(2, x) for x in tup], 0, **options)


@implements(np.dstack)
def dstack(tup: Any) -> Value:
    return concatenate([at_least(3, x) for x in tup], 2)


@implements(np.column_stack)
def column_stack(tup: Any) -> Value:
    return concatenate([x if x.rank > 1 else views.reshape(x, [x.type.size, 1]) for x in map(as_value, tup)], 1)


@implements(np.append)
def append(arr: Any, values: Any, axis: Any = None) -> Value:
    return concatenate(promote_arrays(arr, values), axis)


def _pieces(key: Any) -> list[Any]:
    """What `np.r_` or `np.c_` is indexed with. A slice is a range, and an imaginary step counts its points."""

    def piece(item: Any) -> Any:
        if isinstance(item, str):
            raise UnsupportedError(f"the directive {item!r} is not supported; use np.concatenate")
        if isinstance(item, slice) and isinstance(item.step, complex):
            return linspace(0 if item.start is None else item.start, item.stop, int(abs(item.step)))
        return arange(item.start, item.stop, item.step) if isinstance(item, slice) else item

    return promote(*map(piece, key if isinstance(key, tuple) else [key]))


implements("r_")(lambda key: concatenate([at_least(1, x) for x in _pieces(key)]))
implements("c_")(lambda key: column_stack(_pieces(key)))


@implements(np.tile)
def tile(A: Any, reps: Any) -> Value | Tracer:
    x, counts = as_value(A), as_shape(reps)
    x = views.expand_dims(x, range(len(counts) - x.rank))
    return never_scalar(views.tile(x, (1,) * (x.rank - len(counts)) + counts))


@implements(np.repeat, method=True)
def repeat(a: Any, repeats: Any, axis: Any = None) -> Value:
    x, axis = along(a, axis)
    counts, size = as_value(repeats), x.shape[axis]
    require_rank(counts, [0, 1])
    if counts.type.size == 1:
        count = as_dim(views.reshape(counts, ()))
        stretched = views.broadcast_to(views.expand_dims(x, [axis + 1]), views.replaced(x.shape, axis, size, count))
        return views.reshape(stretched, views.replaced(x.shape, axis, size * count))
    require_cast(counts.dtype, dtypes.i64)
    counts = views.broadcast_to(e.cast(counts, dtypes.i64), [size])
    require_none(e.less(counts, 0), "a number of repeats is negative")
    total = control.as_dim(reductions.reduce("add", counts))
    return indexing.take(x, search_sorted(reductions.scan("add", counts, 0), iota(total), after_equals=True), axis)


@implements(np.roll)
def roll(a: Any, shift: Any, axis: Any = None) -> Value | Tracer:
    x, shifts = as_value(a), [as_dim(each, -math.inf) for each in listed(shift)]
    if axis is None:
        return never_scalar(views.reshape(borders.roll(flattened(x), 0, sum(shifts)), x.shape))
    axes = [as_axis(each, x.rank) for each in listed(axis)]
    count = len(shifts) if len(axes) == 1 else len(axes)
    for each, amount in zip(_stretched(axes, count), _stretched(shifts, count), strict=True):
        x = borders.roll(x, each, amount)
    return x


def _stretched(items: list[Any], count: int) -> list[Any]:
    if len(items) not in (1, count):
        raise ShapeError(f"{len(items)} items do not broadcast to {count}")
    return items * count if len(items) == 1 else items


def _pairs(given: Any, rank: int) -> list[list[Any]]:
    """(before, after) for each axis, from anything that broadcasts to that."""
    rows = listed(given)
    rows = [rows] if all(listed(row)[0] is row for row in rows) else rows
    return [_stretched(listed(row), 2) for row in _stretched(rows, rank)]


@implements(np.pad)
def pad(array: Any, pad_width: Any, mode: Any = "constant", *, constant_values: Any = 0) -> Value:
    require_option("mode", mode, "constant", "empty", *borders.SOURCES)
    x = as_value(array)
    if isinstance(pad_width, dict):
        by_axis = {as_axis(axis, x.rank): width for axis, width in pad_width.items()}
        pad_width = [listed(by_axis.get(axis, 0)) for axis in range(x.rank)]
    widths = [(as_dim(before), as_dim(after)) for before, after in _pairs(pad_width, x.rank)]
    for width in (width for pair in widths for width in pair):
        constraints().require(width, ">=", 0, "a pad width is negative")
    if mode in borders.SOURCES:
        return borders.extend(x, widths, mode)
    fills = [[e.cast(as_value(fill), x.dtype) for fill in pair] for pair in _pairs(constant_values, x.rank)]
    if len({fill for pair in fills for fill in pair}) == 1:
        return splices.pad(x, widths, fills[0][0])
    for axis in range(x.rank):
        sides = zip(fills[axis], widths[axis], strict=True)
        before, after = (views.broadcast_to(fill, views.replaced(x.shape, axis, width)) for fill, width in sides)
        x = splices.concat([before, x, after], axis)
    return x


@implements(np.meshgrid)
def meshgrid(*xi: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> tuple[Tracer, ...]:
    require_option("indexing", indexing, "xy", "ij")
    require_option("copy", copy, True)
    axes = [1, 0, *range(2, len(xi))] if indexing == "xy" and len(xi) > 1 else range(len(xi))
    lines = [
        views.expand_dims(flattened(as_value(x)), [other for other in axes if other != axis])
        for x, axis in zip(xi, axes, strict=True)
    ]
    return tuple(map(Tracer, lines if sparse else views.broadcast_together(*lines)))
