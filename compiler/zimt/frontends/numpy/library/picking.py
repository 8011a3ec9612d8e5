"""Functions that read or write the elements that indices or masks pick."""

import math
from typing import Any

import numpy as np

from zimt.errors import ShapeError
from zimt.frontends.numpy.library.shaping import diagonal
from zimt.frontends.numpy.library.support import (
    along,
    as_mask,
    flattened,
    require_none,
    require_option,
    require_rank,
    written,
)
from zimt.frontends.numpy.operands import as_dim, as_tracer, as_value, fitted, require_cast, result_type
from zimt.frontends.numpy.registry import implements
from zimt.frontends.numpy.scalars import is_number
from zimt.frontends.numpy.tracer import Tracer
from zimt.graph import Value, constraints
from zimt.ops import borders, control, indexing, matrices, reductions, selection, splices, views
from zimt.ops import elementwise as e
from zimt.ops.searching import nonzero_table
from zimt.shapes import dim_max, dtypes


def _as_indices(x: Any) -> Value:
    value = as_value(x, dtypes.i64 if isinstance(x, list | tuple) and not x else None)
    require_cast(value.dtype, dtypes.i64)
    return e.cast(value, dtypes.i64)


@implements(np.take, method=True)
def take(a: Any, indices: Any, axis: Any = None, out: None = None, mode: str = "raise") -> Value:
    require_option("mode", mode, "raise", "wrap", "clip")
    (x, axis), positions = along(a, axis), _as_indices(indices)
    if mode != "raise":
        positions = borders.SOURCES["edge" if mode == "clip" else mode](positions, x.shape[axis])
    return indexing.take(x, positions, axis)


def _along_axis(x: Value, indices: Any, axis: int) -> list[Value]:
    """The other axes broadcast between the array and the indices."""
    positions = as_value(indices)
    require_rank(positions, [x.rank])
    return [positions if other == axis else indexing.axis_iota(x.shape, other) for other in range(x.rank)]


@implements(np.take_along_axis)
def take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Value:
    x, axis = along(arr, axis)
    return indexing.gather(x, _along_axis(x, indices, axis))


@implements(np.put_along_axis)
def put_along_axis(arr: Any, indices: Any, values: Any, axis: Any) -> None:
    x, axis = along(written(arr), axis)
    updated = indexing.scatter(x, _along_axis(x, indices, axis), as_value(values, x.dtype))
    arr.assign(views.reshape(updated, arr.value.shape))


@implements(np.copyto)
def copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    old = written(dst).value
    require_cast(result_type(old, src) if is_number(src) else as_value(src).dtype, old.dtype, casting)
    new = fitted(src, old)
    dst.assign(new if where is True else e.select(fitted(where, as_mask(old)), new, old))


@implements("ndarray.fill")
def fill(a: Tracer, value: Any) -> None:
    a.assign(fitted(views.reshape(as_value(value, a.dtype), ()), a.value))


@implements(np.fill_diagonal)
def fill_diagonal(a: Any, val: Any) -> None:
    x = written(a).value
    require_rank(x, [2])
    new, length = flattened(as_value(val, x.dtype)), matrices.diagonal(x, 0, 1).shape[0]
    if new.shape != (1,):
        constraints().require(new.shape[0], "==", length, "the diagonal takes one value, or one for each element")
        new = splices.pad(new, [(0, x.shape[1] - length)])
    a.assign(e.select(e.equal(matrices.diagonal_numbers(*x.shape), 0), new, x))


@implements(np.diag)
def diag(v: Any, k: Any = 0) -> Tracer:
    x = as_tracer(v)
    require_rank(x, [1, 2])
    if x.ndim == 2:
        return diagonal(x, k)
    offset = as_dim(k, -math.inf)
    columns = splices.pad(x.value, [(dim_max(offset, 0), dim_max(-offset, 0))])
    return Tracer(e.select(e.equal(matrices.diagonal_numbers(*columns.shape * 2), offset), columns, 0))


def _triangle(m: Any, k: Any, upper: bool) -> Value:
    x = as_value(m)
    return matrices.triangle(views.broadcast_to(x, x.shape * 2) if x.rank == 1 else x, as_value(k, dtypes.i64), upper)


implements(np.tril)(lambda m, k=0: _triangle(m, k, upper=False))
implements(np.triu)(lambda m, k=0: _triangle(m, k, upper=True))


@implements(np.nonzero, method=True)
def nonzero(a: Any) -> tuple[Value, ...]:
    if (x := as_value(a)).rank == 0:
        raise ShapeError("a scalar has no axis to give positions along")
    return tuple(selection.nonzero(x))


@implements(np.flatnonzero)
def flatnonzero(a: Any) -> Value:
    return selection.flat_nonzero(as_value(a))


@implements(np.argwhere)
def argwhere(a: Any) -> Tracer:
    return Tracer(views.transpose(nonzero_table(as_value(a)), [1, 0]), row_major=False)


@implements(np.compress)
def compress(condition: Any, a: Any, axis: Any = None, out: None = None) -> Value:
    require_rank(as_value(condition), [1])
    return take(a, flatnonzero(condition), axis)


implements("ndarray.compress")(lambda a, condition, axis=None, out=None: compress(condition, a, axis))
implements(np.extract)(lambda condition, arr: take(arr, flatnonzero(condition)))


@implements(np.bincount)
def bincount(x: Any, /, weights: Any = None, minlength: Any = 0) -> Value:
    bins = _as_indices(x)
    require_rank(bins, [1])
    require_none(e.less(bins, 0), "a bin's number is negative")
    amounts = e.full(bins.shape, 1, dtypes.i64) if weights is None else as_value(weights, dtypes.f64)
    e.require_same_shape(bins.type, amounts.type)
    least = as_dim(minlength)
    constraints().require(least, ">=", 0, "minlength is negative")
    length = control.as_dim(e.maximum(reductions.reduce("max", e.add(bins, 1)), least), "bins")
    return indexing.scatter(e.full([length], 0, amounts.dtype), [bins], amounts, "add")
