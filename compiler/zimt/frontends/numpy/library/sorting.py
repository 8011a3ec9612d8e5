"""Sorting, and what follows from it: searches, distinct elements and quantiles."""

import math
from functools import partial
from typing import Any

import numpy as np

from zimt.frontends.numpy.library.support import (
    along,
    as_floats,
    flattened,
    never_scalar,
    promote_arrays,
    require_none,
    require_option,
    require_rank,
)
from zimt.frontends.numpy.operands import as_axes, as_axis, as_value
from zimt.frontends.numpy.registry import implements
from zimt.frontends.numpy.scalars import is_number, python_type
from zimt.frontends.numpy.tracer import Tracer
from zimt.graph import Value, constraints
from zimt.ops import borders, indexing, reductions, selection, splices, views
from zimt.ops import elementwise as e
from zimt.ops.arithmetic import is_nan
from zimt.ops.searching import search_sorted
from zimt.ops.sources import iota
from zimt.shapes import dtypes, product
from zimt.shapes.dtypes import DType


def _sort(positions: bool, a: Any, axis: Any = -1, kind: Any = None, order: Any = None, *, stable: Any = None) -> Value:
    """Every kind is stable."""
    require_option("order", order, None)
    return reductions.sort(*along(a, axis), positions)


def _partition(positions: bool, a: Any, kth: Any, axis: Any = -1, kind: Any = None, order: Any = None) -> Value:
    """NumPy leaves the order within each part open, so sorted is one right answer."""
    return _sort(positions, a, axis, kind, order)


implements(np.sort)(partial(_sort, False))
implements(np.argsort, method=True)(partial(_sort, True))
implements(np.partition)(partial(_partition, False))
implements(np.argpartition, method=True)(partial(_partition, True))


@implements("ndarray.sort")
def sort_in_place(a: Tracer, axis: Any = -1, kind: Any = None, order: Any = None, *, stable: Any = None) -> None:
    a.assign(_sort(False, a, as_axis(axis, a.ndim), kind, order))


@implements(np.searchsorted, method=True)
def searchsorted(a: Any, v: Any, side: str = "left", sorter: Any = None) -> Value:
    require_option("side", side, "left", "right")
    table, keys = promote_arrays(a, v)
    require_rank(table, [1])
    return search_sorted(table if sorter is None else indexing.take(table, as_value(sorter), 0), keys, side == "right")


@implements(np.isin)
def isin(element: Any, test_elements: Any, assume_unique: bool = False, invert: bool = False) -> Value | Tracer:
    keys, members = promote_arrays(element, test_elements)
    table = reductions.sort(flattened(members), 0)
    place = search_sorted(table, keys)
    candidate = indexing.take(splices.pad(table, [(0, 1)]), place, 0)
    found = e.bit_and(e.less(place, table.shape[0]), e.equal(candidate, keys))
    return never_scalar(e.bit_not(found) if invert else found)


@implements(np.unique)
def unique(
    ar: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: Any = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Value | tuple[Value, ...]:
    x = as_value(ar)
    require_option("axis", None if x.rank == 1 and axis in (0, -1) else axis, None)
    flat, size = flattened(x), x.type.size
    order = reductions.sort(flat, 0, positions=True)
    ordered = indexing.take(flat, order, 0) if return_index or return_inverse else reductions.sort(flat, 0)
    previous = borders.roll(ordered, 0, 1)
    differs = e.not_equal(ordered, previous)
    if equal_nan and x.dtype in dtypes.FLOATS:
        differs = e.bit_and(differs, e.equal(previous, previous))
    is_first = e.bit_or(differs, e.equal(iota(size), 0))
    starts = selection.flat_nonzero(is_first)
    results = [indexing.take(ordered, starts, 0)]
    if return_index:
        results.append(indexing.take(order, starts, 0))
    if return_inverse:
        ranks = e.sub(reductions.scan("add", e.cast(is_first, dtypes.i64), 0), 1)
        results.append(views.reshape(indexing.scatter(ranks, [order], ranks), x.shape))
    if return_counts:
        results.append(e.sub(views.narrow(splices.pad(starts, [(0, 1)], size), 0, 1, starts.shape[0]), starts))
    return tuple(results) if len(results) > 1 else results[0]


def _unique_with(function: Any, extras: tuple[bool, bool, bool], x: Any, /) -> Any:
    """The array API's forms, which give the named tuples that NumPy does."""
    found = unique(x, *extras, equal_nan=False)
    return type(function([0]))(*found) if isinstance(found, tuple) else found


implements(np.unique_values)(partial(_unique_with, np.unique_values, (False, False, False)))
implements(np.unique_counts)(partial(_unique_with, np.unique_counts, (False, False, True)))
implements(np.unique_inverse)(partial(_unique_with, np.unique_inverse, (False, True, False)))
implements(np.unique_all)(partial(_unique_with, np.unique_all, (True, True, True)))


class _Ranking:
    """The elements along some axes, in order. `last` is the rank of the greatest one that counts."""

    def __init__(self, x: Value, axis: Any, dtype: DType, skips_nan: bool) -> None:
        self.axes = as_axes(axis, x.rank)
        self.rest = tuple(size for other, size in enumerate(x.shape) if other not in self.axes)
        self.size = product(x.shape[reduced] for reduced in self.axes)
        rows = views.reshape(views.move_axes(x, self.axes, range(-len(self.axes), 0)), [*self.rest, self.size])
        # One more element gives an empty row its answer.
        widths = [(0, 0)] * len(self.rest) + [(0, 1)]
        ordered = e.widen(e.cast(reductions.sort(rows, -1), dtype))
        self.ordered = splices.pad(ordered, widths, math.nan if dtype in dtypes.FLOATS else 0)
        self.last = e.scalar(self.size - 1, dtypes.i64)
        self.spoilt: Value | None = None
        if x.dtype in dtypes.FLOATS and skips_nan:
            self.last = e.sub(self.last, reductions.reduce("add", e.cast(is_nan(rows), dtypes.i64), [-1]))
        elif x.dtype in dtypes.FLOATS:
            self.spoilt = is_nan(self[self.last])

    def __getitem__(self, rank: Value) -> Value:
        rows = [indexing.axis_iota(self.rest, axis) for axis in range(len(self.rest))]
        return indexing.gather(self.ordered, [*rows, rank])

    def finished(self, result: Value, dtype: DType, keepdims: bool) -> Value:
        result = e.cast(result if self.spoilt is None else e.select(self.spoilt, math.nan, result), dtype)
        leading = result.rank - len(self.rest)
        return views.expand_dims(result, [leading + axis for axis in self.axes] if keepdims else [])


def _median(
    skips_nan: bool, a: Any, axis: Any = None, out: None = None, overwrite_input: bool = False, keepdims: bool = False
) -> Value:
    dtype = as_floats(a).dtype
    ranking = _Ranking(as_value(a), axis, dtype, skips_nan)
    low, high = e.shift_right(ranking.last, 1), e.shift_right(e.add(ranking.last, 1), 1)
    middle = e.select(e.equal(low, high), ranking[low], e.mul(e.add(ranking[low], ranking[high]), 0.5))
    return ranking.finished(middle, dtype, keepdims)


_ROUNDINGS = {"lower": e.floor, "higher": e.ceil, "nearest": e.round_even}


def _quantile(
    function: Any,
    whole: int,
    skips_nan: bool,
    a: Any,
    q: Any,
    axis: Any = None,
    out: None = None,
    overwrite_input: bool = False,
    method: Any = "linear",
    keepdims: bool = False,
) -> Value:
    require_option("method", method, "linear", "midpoint", *_ROUNDINGS)
    x, shares = as_value(a), as_value(q)
    sample = python_type(q)() if is_number(q) else np.zeros([1] * shares.rank, shares.dtype)
    dtype = function(np.zeros(1, x.dtype), sample, method=method).dtype
    shares = e.div(as_floats(shares), whole)
    require_none(e.bit_not(e.bit_and(e.less_equal(0, shares), e.less_equal(shares, 1))), f"q must be in [0, {whole}]")
    ranking = _Ranking(x, axis, dtype, skips_nan)
    if shares.rank or not (skips_nan and dtype in dtypes.FLOATS):
        constraints().require(ranking.size, ">=", 1, "an empty axis has no quantile")
    shares = views.expand_dims(e.widen(shares), range(-len(ranking.rest), 0))
    place = e.mul(shares, e.cast(ranking.last, shares.dtype))

    def element(rank: Value) -> Value:
        return ranking[e.minimum(e.cast(rank, dtypes.i64), ranking.last)]

    if method in _ROUNDINGS:
        return ranking.finished(element(_ROUNDINGS[method](place)), dtype, keepdims)
    below = e.floor(place)
    low, high = element(below), element(e.add(below, 1))
    weight = e.cast(e.sub(place, below) if method == "linear" else e.mul(e.sub(e.ceil(place), below), 0.5), low.dtype)
    gap = e.cast(e.cast(e.sub(high, low), x.dtype if x.dtype in dtypes.FLOATS else dtype), low.dtype)
    between = e.select(e.less(weight, 0.5), e.add(low, e.mul(gap, weight)), e.sub(high, e.mul(gap, e.sub(1, weight))))
    return ranking.finished(between, dtype, keepdims)


implements(np.median)(partial(_median, False))
implements(np.nanmedian)(partial(_median, True))
implements(np.quantile)(partial(_quantile, np.quantile, 1, False))
implements(np.percentile)(partial(_quantile, np.percentile, 100, False))
implements(np.nanquantile)(partial(_quantile, np.nanquantile, 1, True))
implements(np.nanpercentile)(partial(_quantile, np.nanpercentile, 100, True))
