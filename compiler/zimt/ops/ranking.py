"""Composites on the order of elements: the best few of a row, and the distinct ones."""

import math
from typing import NamedTuple

import numpy as np

from zimt.graph import Value, constraints
from zimt.ops import elementwise as e
from zimt.ops.arithmetic import is_nan
from zimt.ops.control import while_loop
from zimt.ops.indexing import gather, indices_along_axis, scatter, take, take_along_axis
from zimt.ops.reductions import arg_extreme, reduce, scan, sort
from zimt.ops.selection import flat_nonzero
from zimt.ops.sources import iota
from zimt.ops.splices import pad
from zimt.ops.views import expand_dims, move_axes, narrow, reshape
from zimt.shapes import Dim, ceil_div, dim_max, dim_min, dtypes, product

_USUAL_BLOCK = 32
_LEAST_BLOCK = 16


def order_keys(x: Value) -> Value:
    """Integers that order as the elements do. The two zeros are equal, and so are all NaNs, which come last."""
    if x.dtype not in dtypes.FLOATS:
        return x
    wide = e.widen(x)
    magnitude = e.bitcast(e.absolute(wide), np.dtype(f"i{wide.dtype.itemsize}"))
    signed = e.select(e.less(wide, 0), e.neg(magnitude), magnitude)
    return e.select(is_nan(wide), dtypes.extremes(signed.dtype)[1], signed)


def top_k(x: Value, count: Dim, axis: int, largest: bool = True) -> tuple[Value, Value]:
    """The best elements along an axis, in order, and their positions. Of equal ones, the earlier comes first."""
    keys = order_keys(move_axes(x, [axis], [-1]))
    constraints().require(count, ">=", 0, "k is negative")
    constraints().require(count, "<=", keys.shape[-1], "k is larger than the axis")
    positions = move_axes(_least_positions(e.bit_not(keys) if largest else keys, count), [-1], [axis])
    return take_along_axis(x, positions, axis), positions


def _least_positions(keys: Value, count: Dim) -> Value:
    """The least keys lie in the blocks with the least minima, so only those blocks are sorted."""
    *rows, size = keys.shape
    if count == 1:
        return arg_extreme("min", keys, -1, keepdims=True)
    width = _block_width(size, count)
    if width < _LEAST_BLOCK:
        return narrow(sort(keys, -1, positions=True), -1, 0, count)
    blocks = ceil_div(size, width)
    padded = pad(keys, [*[(0, 0)] * len(rows), (0, blocks * width - size)], dtypes.extremes(keys.dtype)[1])
    split, kept = reshape(padded, [*rows, blocks, width]), dim_min(count, blocks)
    best = narrow(sort(reduce("min", split, [-1]), -1, positions=True), -1, 0, kept)
    chosen = sort(best, -1)  # back in their own order, which settles ties
    candidates = reshape(gather(split, indices_along_axis(chosen, -1)), [*rows, kept * width])
    places = narrow(sort(candidates, -1, positions=True), -1, 0, count)
    return e.add(e.mul(take_along_axis(chosen, e.div(places, width), -1), width), e.rem(places, width))


def _block_width(size: Dim, count: Dim) -> int:
    """A power of two that gives the two sorts about the same length."""
    if not isinstance(size, int):
        return _USUAL_BLOCK
    balanced = math.isqrt(size // max(count, 1)) if isinstance(count, int) else min(math.isqrt(size), _USUAL_BLOCK)
    return 1 << balanced.bit_length() >> 1


class Distinct(NamedTuple):
    values: Value
    firsts: Value  # where each of them first stands
    inverse: Value  # for each slice of the input, which of them it is
    counts: Value


def unique(x: Value, axis: int, ascending: bool = True) -> Distinct:
    """The distinct slices along an axis, in lexicographic order or else in order of appearance."""
    keys = order_keys(move_axes(x, [axis], [0]))
    size = keys.shape[0]
    keys = reshape(keys, [size, product(keys.shape[1:])])
    order = _lexicographic_order(keys)
    ordered, pairs = take(keys, order, 0), dim_max(size - 1, 0)
    differs = reduce("max", e.not_equal(narrow(ordered, 0, 0, pairs), narrow(ordered, 0, size - pairs, pairs)), [1])
    starts_run = narrow(pad(differs, [(1, 0)], True), 0, 0, size)
    starts = flat_nonzero(starts_run)
    firsts = take(order, starts, 0)
    counts = e.sub(narrow(pad(starts, [(0, 1)], size), 0, 1, starts.shape[0]), starts)
    inverse = _placed(e.sub(scan("add", e.cast(starts_run, dtypes.i64), 0), 1), order)
    if not ascending:
        by_appearance = sort(firsts, 0, positions=True)
        firsts, counts = (take(column, by_appearance, 0) for column in (firsts, counts))
        inverse = take(_placed(iota(starts.shape[0]), by_appearance), inverse, 0)
    return Distinct(take(x, firsts, axis), firsts, inverse, counts)


def _placed(values: Value, permutation: Value) -> Value:
    return scatter(e.full(values.shape, 0, values.dtype), [permutation], values)


def _lexicographic_order(rows: Value) -> Value:
    """A stable sort by each column, from the last to the first."""
    size, columns = rows.shape
    if columns == 1:
        return sort(reshape(rows, [size]), 0, positions=True)
    padded = pad(rows, [(0, 0), (1, 0)])  # so that there is a column to index

    def by_column(state: list[Value]) -> list[Value]:
        column, order = state
        keys = gather(padded, [order, expand_dims(column, [0])])
        return [e.sub(column, 1), take(order, sort(keys, 0, positions=True), 0)]

    return while_loop(lambda state: e.less(0, state[0]), by_column, [e.scalar(columns, dtypes.i64), iota(size)])[1]
