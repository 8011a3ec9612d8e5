"""Attention over heads, as transformers spell it. A tensor of heads is [batch, heads, positions, features]."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

from zimt.errors import ShapeError
from zimt.graph import Value, constraints
from zimt.ops import elementwise as e
from zimt.ops.arithmetic import floor_mod
from zimt.ops.control import require_false
from zimt.ops.indexing import axis_iota, scatter
from zimt.ops.networks import softmax, turn_pairs
from zimt.ops.products import matmul
from zimt.ops.reductions import reduce
from zimt.ops.sources import iota
from zimt.ops.splices import concat
from zimt.ops.views import broadcast_to, expand_dims, move_axes, narrow, replaced, reshape, transpose
from zimt.shapes import Dim, dtypes


def require_rank(what: str, x: Value, *ranks: int) -> None:
    if x.rank not in ranks:
        raise ShapeError(f"{what} must have {' or '.join(map(str, ranks))} axes, not {x.rank}")


def split_heads(x: Value, heads: Dim) -> Value:
    """From [batch, positions, heads * features]."""
    require_rank("a tensor of joined heads", x, 3)
    constraints().require(heads, ">=", 1, "the number of heads must be given, and at least 1")
    constraints().require(x.shape[2] % heads, "==", 0, "the heads must divide the hidden size")
    return transpose(reshape(x, [*x.shape[:2], heads, x.shape[2] // heads]), [0, 2, 1, 3])


def join_heads(x: Value) -> Value:
    batch, heads, positions, features = x.shape
    return reshape(transpose(x, [0, 2, 1, 3]), [batch, positions, heads * features])


def rotate(x: Value, cosines: Value, sines: Value, interleaved: bool) -> Value:
    """Turns the leading pairs of each head's features. The tables are [batch, positions, pairs]."""
    require_rank("the cosines of the positions", cosines, 3)
    turning, size = 2 * cosines.shape[-1], x.shape[-1]
    constraints().require(turning, "<=", size, "more features are rotated than a head has")
    cosines, sines = (expand_dims(e.widen(table), [1]) for table in (cosines, sines))
    turned = e.cast(turn_pairs(e.widen(narrow(x, -1, 0, turning)), cosines, sines, interleaved), x.dtype)
    return turned if turning == size else concat([turned, narrow(x, -1, turning, size - turning)], -1)


def write_from(cache: Value, update: Value, starts: Value, axis: int, circular: bool = False) -> Value:
    """The cache, with each batch's update along the axis from that batch's own start."""
    require_rank("the update", update, cache.rank)
    size, length = cache.shape[axis], update.shape[axis]
    e.require_same_shape(update.type, cache.type.with_shape(replaced(cache.shape, axis, length)))
    constraints().require(length, "<=", size, "the update is longer than the cache")
    leading = update.shape[: axis + 1]
    starts = expand_dims(broadcast_to(starts, leading[:1]), range(1, axis + 1))
    places = e.add(starts, axis_iota(leading, axis))
    if circular:
        places = floor_mod(places, e.scalar(size, dtypes.i64))
    else:
        require_false(reduce("max", e.less(starts, 0)), "a write to a cache starts before its first position")
    return scatter(cache, [*(axis_iota(leading, other) for other in range(axis)), places], update)


def within_window(queries: Dim, keys: Dim, offset: e.Argument, before: int | None, after: int | None) -> list[Value]:
    """Masks that let a query see so many keys before and after its own place, which is its number plus the offset."""
    places = e.add(expand_dims(iota(queries), [1]), offset)
    masks = [] if before is None else [e.less_equal(e.sub(places, before), iota(keys))]
    return masks if after is None else [*masks, e.less_equal(iota(keys), e.add(places, after))]


class Attended(NamedTuple):
    """The result, and the steps to it. If no step is used, it all becomes one kernel."""

    result: Value
    products: Value
    capped: Value
    masked: Value
    weights: Value


def attend(
    queries: Value,
    keys: Value,
    values: Value,
    masks: Sequence[Value] = (),
    scale: float | None = None,
    cap: float = 0,
    may_see_nothing: bool = False,
) -> Attended:
    """Neighbouring heads of queries share a head of keys and values, which is never copied.

    A bool mask says what may be seen, and any other is added. With `may_see_nothing`, a query whose keys are all masked
    gives zeros, not NaN.
    """
    for name, x in ("the queries", queries), ("the keys", keys), ("the values", values):
        require_rank(name, x, 4)
    (batch, heads, rows, depth), (_, shared, columns, _) = queries.shape, keys.shape
    known, dtype = constraints(), dtypes.accumulator(queries.dtype)
    known.require(shared, ">=", 1, "the keys have no heads")
    known.require(heads % shared, "==", 0, "the heads of the keys must divide those of the queries")
    groups = (heads,) if heads == shared else (shared, heads // shared)

    def grouped(x: Value, last: Dim) -> Value:
        return reshape(broadcast_to(x, [batch, heads, rows, last]), [batch, *groups, rows, last])

    def ungrouped(x: Value) -> Value:
        return e.cast(reshape(x, [batch, heads, rows, x.shape[-1]]), queries.dtype)

    keys, values = (expand_dims(e.cast(x, dtype), range(2, len(groups) + 1)) for x in (keys, values))
    factor = e.div(1, e.sqrt(e.scalar(depth, dtype))) if scale is None else scale
    products = e.mul(matmul(grouped(e.widen(queries), depth), move_axes(keys, [-1], [-2])), factor)
    masked = capped = e.mul(e.tanh(e.div(products, cap)), cap) if cap > 0 else products
    for mask in sorted(masks, key=lambda mask: mask.dtype == dtypes.boolean):
        mask = grouped(mask, columns)
        masked = (
            e.select(mask, masked, -math.inf) if mask.dtype == dtypes.boolean else e.add(masked, e.cast(mask, dtype))
        )
    weights = softmax(masked, [-1])
    result, weights = ungrouped(matmul(weights, values)), ungrouped(weights)
    if may_see_nothing and masks:
        sees = reduce("max", functools.reduce(e.bit_and, map(_lets_through, masks)), [-1], keepdims=True)
        result, weights = (e.select(sees, x, 0) for x in (result, weights))
    return Attended(result, ungrouped(products), ungrouped(capped), ungrouped(masked), weights)


def _lets_through(mask: Value) -> Value:
    return mask if mask.dtype == dtypes.boolean else e.not_equal(e.cast(mask, dtypes.f64), -math.inf)
