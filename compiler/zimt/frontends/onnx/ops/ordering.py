"""Ops that rank, pick or mark elements."""

from zimt.errors import ShapeError
from zimt.frontends.onnx.arguments import dims, scalar
from zimt.frontends.onnx.registry import op
from zimt.graph import Value, constraints
from zimt.ops import elementwise as e
from zimt.ops import ranking
from zimt.ops.control import require_false
from zimt.ops.heads import require_rank
from zimt.ops.indexing import axis_iota, gather, take, unstack
from zimt.ops.reductions import arg_extreme, reduce
from zimt.ops.selection import compress, flat_nonzero
from zimt.ops.sources import iota
from zimt.ops.views import expand_dims, move_axes, normalize_axis, reshape
from zimt.shapes import dtypes, product


@op("TopK")
def top_k(x: Value, k: Value | int, axis: int = -1, largest: int = 1, sorted: int = 1) -> tuple[Value, Value]:
    """The result is always sorted, which the specification allows."""
    (count,) = dims(scalar(k)) if isinstance(k, Value) else [k]
    return ranking.top_k(x, count, axis, bool(largest))


def _flat(x: Value) -> Value:
    return reshape(x, [x.type.size])


@op("Unique")
def unique(x: Value, axis: int | None = None, sorted: int = 1) -> ranking.Distinct:
    return ranking.unique(_flat(x) if axis is None else x, axis or 0, bool(sorted))


@op("Compress")
def keep_where(x: Value, condition: Value, axis: int | None = None) -> Value:
    require_rank("the condition", condition, 1)
    x = _flat(x) if axis is None else x
    if x.shape == condition.shape:
        return compress(x, condition)
    axis = normalize_axis(axis or 0, x.rank)
    return take(x, flat_nonzero(e.bit_and(condition, e.less(iota(condition.shape[0]), x.shape[axis]))), axis)


@op("OneHot")
def one_hot(indices: Value, depth: Value, values: Value, axis: int = -1) -> Value:
    (size,) = dims(e.cast(scalar(depth), dtypes.i64))
    constraints().require(size, ">=", 1, "the depth must be positive")
    off, on = unstack(reshape(values, [2]), 0)
    axis, places = normalize_axis(axis, indices.rank + 1), e.cast(indices, dtypes.i64)
    places = expand_dims(e.select(e.less(places, 0), e.add(places, size), places), [axis])
    return e.select(e.equal(places, expand_dims(iota(size), range(1, places.rank - axis))), on, off)


@op("Hardmax", since=13)
def hardmax(x: Value, axis: int = -1) -> Value:
    axis = normalize_axis(axis, x.rank)
    return e.cast(e.equal(axis_iota(x.shape, axis), arg_extreme("max", x, axis, keepdims=True)), x.dtype)


@op("Hardmax")
def flattened_hardmax(x: Value, axis: int = 1) -> Value:
    axis = normalize_axis(axis, x.rank)
    return reshape(hardmax(reshape(x, [*x.shape[:axis], product(x.shape[axis:])])), x.shape)


@op("ReverseSequence")
def reverse_sequence(x: Value, lengths: Value, batch_axis: int = 1, time_axis: int = 0) -> Value:
    if {batch_axis, time_axis} != {0, 1} or x.rank < 2:
        raise ShapeError("the batch and the time must be the first two axes")
    require_rank("the lengths", lengths, 1)
    constraints().require(lengths.shape[0], "==", x.shape[batch_axis], "each sequence must have a length")
    is_wrong = e.bit_or(e.less(lengths, 0), e.less(x.shape[time_axis], lengths))
    require_false(reduce("max", is_wrong), "a length is negative, or longer than the time axis")
    steps, lengths = axis_iota(x.shape[:2], time_axis), expand_dims(lengths, [time_axis])
    sources = e.select(e.less(steps, lengths), e.sub(e.sub(lengths, 1), steps), steps)
    return gather(move_axes(x, [time_axis], [0]), [sources, axis_iota(x.shape[:2], batch_axis)])
