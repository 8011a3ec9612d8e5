"""Means, spreads and norms."""

import math
from functools import partial
from typing import Any

import numpy as np

from zimt.errors import ShapeError, UnsupportedError
from zimt.frontends.numpy.dispatch import call
from zimt.frontends.numpy.library.reductions import reduce
from zimt.frontends.numpy.library.support import (
    as_floats,
    as_mask,
    as_native_floats,
    is_literal,
    require_rank,
    same_shape,
)
from zimt.frontends.numpy.operands import as_axes, as_value, promote
from zimt.frontends.numpy.registry import implements
from zimt.graph import Value, constraints
from zimt.ops import elementwise as e
from zimt.ops import products, reductions, views
from zimt.ops.arithmetic import square
from zimt.shapes import dtypes, product
from zimt.shapes.dtypes import DType


class _Sample:
    """The elements that a statistic takes in. Sums keep their axes until `finished`."""

    def __init__(self, a: Any, axis: Any, dtype: Any, where: Any, skips_nan: bool) -> None:
        given = as_value(a)
        x = as_floats(given) if dtype is None else as_value(given, dtype)
        self.x, self.dtype, self.axes = e.widen(x), x.dtype, as_axes(axis, x.rank)
        self.mask = None if where is True else views.broadcast_to(as_mask(where), x.shape)
        if skips_nan and given.dtype in dtypes.FLOATS:
            self.mask = e.equal(given, given) if self.mask is None else e.bit_and(self.mask, e.equal(given, given))

    def total(self, terms: Value) -> Value:
        return reductions.reduce("add", terms if self.mask is None else e.select(self.mask, terms, 0), self.axes, True)

    def count(self, dtype: DType) -> Value:
        if self.mask is None:
            return e.scalar(product(self.x.shape[axis] for axis in self.axes), dtype)
        return e.cast(reductions.reduce("add", e.cast(self.mask, dtypes.i64), self.axes, True), dtype)

    def mean(self) -> Value:
        total = as_floats(self.total(self.x))
        return e.div(total, self.count(total.dtype))

    def finished(self, result: Value, keepdims: bool) -> Value:
        return views.squeeze(e.cast(result, self.dtype), () if keepdims else self.axes)


def _mean(
    skips_nan: bool,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: None = None,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> Value:
    sample = _Sample(a, axis, dtype, where, skips_nan)
    return sample.finished(sample.mean(), keepdims)


def _spread(
    takes_root: bool,
    skips_nan: bool,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: None = None,
    ddof: Any = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
    mean: Any = None,
    correction: Any = None,
) -> Value:
    sample = _Sample(a, axis, dtype, where, skips_nan)
    wide, ddof = sample.x.dtype, ddof if correction is None else correction
    if wide not in dtypes.FLOATS:
        raise UnsupportedError(f"a variance in {wide} is not supported; use a float dtype")
    freedom = sample.count(wide)
    if not is_literal(ddof, 0):
        freedom = e.sub(freedom, as_value(ddof, wide))
        undefined = math.nan if skips_nan and as_value(a).dtype in dtypes.FLOATS else 0
        freedom = e.select(e.less(0, freedom), freedom, undefined)
    variance = e.div(
        sample.total(square(e.sub(sample.x, sample.mean() if mean is None else as_value(mean, wide)))), freedom
    )
    return sample.finished(e.sqrt(variance) if takes_root else variance, keepdims)


implements(np.mean, method=True)(partial(_mean, False))
implements(np.nanmean)(partial(_mean, True))
implements(np.var, method=True)(partial(_spread, False, False))
implements(np.std, method=True)(partial(_spread, True, False))
implements(np.nanvar)(partial(_spread, False, True))
implements(np.nanstd)(partial(_spread, True, True))


@implements(np.average)
def average(a: Any, axis: Any = None, weights: Any = None, returned: bool = False, *, keepdims: bool = False) -> Any:
    sample = _Sample(a, axis, None, True, False)
    if weights is None:
        result, scale = sample.mean(), sample.count(sample.dtype)
    else:
        x, w = promote(as_floats(a), as_value(weights))
        sample.dtype = x.dtype
        if w.rank < x.rank and axis is not None:
            require_rank(w, [len(sample.axes)])
            w = views.move_axes(views.expand_dims(w, range(w.rank, x.rank)), range(w.rank), sample.axes)
        elif w.rank == len(sample.axes) and sample.axes != tuple(range(x.rank)) and not same_shape(w, x):
            w = views.move_axes(w, range(w.rank), sample.axes)
        require_rank(w, [x.rank])
        for reduced in sample.axes:
            constraints().require(w.shape[reduced], "==", x.shape[reduced], "the weights must match the averaged axes")
        scale = sample.total(e.widen(w))
        result = e.div(sample.total(e.mul(e.widen(x), e.widen(w))), scale)
    if returned:
        return tuple(sample.finished(part, keepdims) for part in views.broadcast_together(result, scale))
    return sample.finished(result, keepdims)


@implements(np.cov)
def cov(m: Any, y: Any = None, rowvar: bool = True, bias: bool = False, ddof: Any = None) -> Any:
    parts = [as_value(part, dtypes.f64) for part in (m, y) if part is not None]
    for part in parts:
        require_rank(part, [1, 2])
    rows = as_value(call("vstack", [x if rowvar or x.rank == 1 else views.transpose(x, [1, 0]) for x in parts]))
    centred = e.sub(rows, reductions.mean(rows, [1], keepdims=True))
    freedom = e.maximum(e.sub(rows.shape[1], as_value(int(not bias) if ddof is None else ddof, dtypes.f64)), 0)
    return call("squeeze", e.div(products.matmul(centred, views.transpose(centred, [1, 0])), freedom))


@implements(np.corrcoef)
def corrcoef(x: Any, y: Any = None, rowvar: bool = True) -> Any:
    covariance = cov(x, y, rowvar)
    if covariance.ndim == 0:
        return covariance / covariance
    deviations = call("sqrt", covariance.diagonal())
    return (covariance / deviations[:, None] / deviations).clip(-1, 1)


def _vector_norm(x: Value, ord: Any, axes: tuple[int, ...]) -> Value:
    if isinstance(ord, str):
        raise ShapeError(f"{ord!r} is not the order of a vector norm")
    total = partial(reductions.reduce, "add", axes=axes, keepdims=True)
    if ord is None or ord == 2:
        return e.sqrt(total(square(x)))
    if ord == 0:
        return total(e.cast(e.not_equal(x, 0), x.dtype))
    if ord == 1:
        return total(e.absolute(x))
    if abs(ord) == math.inf:
        return _extreme(e.absolute(x), ord, axes)
    return e.power(total(e.power(e.absolute(x), as_value(ord, x.dtype))), as_value(1 / ord, x.dtype))


def _extreme(sizes: Value, ord: Any, axes: tuple[int, ...]) -> Value:
    if ord > 0:
        return reduce(np.maximum, sizes, axes, keepdims=True, initial=0)
    return reduce(np.minimum, sizes, axes, keepdims=True)


def _matrix_norm(x: Value, ord: Any, axes: tuple[int, ...]) -> Value:
    if ord in (None, "fro", "f"):
        return _vector_norm(x, 2, axes)
    if isinstance(ord, str) or abs(ord) not in (1, math.inf):
        raise UnsupportedError(f"a matrix norm of order {ord!r} is not supported; use 'fro', 1, -1, inf or -inf")
    summed, compared = axes if abs(ord) == 1 else axes[::-1]
    return _extreme(_vector_norm(x, 1, (summed,)), ord, (compared,))


def _norm(measure: Any, a: Any, ord: Any, axis: Any, keepdims: bool) -> Value:
    sample = _Sample(as_native_floats(a), axis, None, True, False)
    return sample.finished(measure(sample.x, ord, sample.axes), keepdims)


@implements("linalg.norm")
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Value:
    count = len(as_axes(axis, as_value(x).rank))
    if count not in (1, 2) and not (ord is None and axis is None):
        raise ShapeError(f"a norm is over one axis or two, not {count}")
    return _norm(_matrix_norm if count == 2 else _vector_norm, x, ord, axis, keepdims)


@implements("linalg.vector_norm")
def vector_norm(x: Any, /, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Value:
    return _norm(_vector_norm, x, ord, axis, keepdims)


@implements("linalg.matrix_norm")
def matrix_norm(x: Any, /, *, keepdims: bool = False, ord: Any = "fro") -> Value:
    return _norm(_matrix_norm, x, ord, (-2, -1), keepdims)
