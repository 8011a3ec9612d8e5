"""Rewrites that leave one spelling of each thing. All keep NaN, overflow and rounding casts."""

import math

import numpy as np

from zimt.graph import Node, Value, emit
from zimt.ops import elementwise as e
from zimt.ops import views
from zimt.ops.elementwise import Bitcast, Cast, Elementwise, Select
from zimt.ops.sources import uniform_value
from zimt.ops.splices import Concat, UpdateSlice, concat
from zimt.ops.views import Broadcast, Reshape, Slice, Transpose
from zimt.passes.rewrite import Rules
from zimt.shapes import dtypes

simplify = Rules("simplify")

_MAX_MULTIPLIED_EXPONENT = 4  # three roundings, which is within the bound for pow


@simplify.rule(Reshape, Broadcast)
def drop_unchanged_shape(node: Node) -> Value | None:
    """Sizes that were learnt to be equal can turn a view into nothing."""
    return node.inputs[0] if node.inputs[0].shape == node.output.shape else None


@simplify.rule(Reshape, Broadcast)
def merge_repeated_views(node: Node) -> Value | None:
    (x,) = node.inputs
    return emit(node.op, *x.operands) if type(x.op) is type(node.op) else None


@simplify.rule(Transpose)
def merge_transposes(node: Node) -> Value | None:
    (x,) = node.inputs
    if not (isinstance(node.op, Transpose) and isinstance(x.op, Transpose)):
        return None
    return views.transpose(x.operands[0], [x.op.perm[axis] for axis in node.op.perm])


@simplify.rule(Slice)
def simplify_slice(node: Node) -> Value | None:
    """A slice of everything, of a slice, or of just what was written."""
    (x,), outer, inner = node.inputs, node.op, node.inputs[0].op
    assert isinstance(outer, Slice)
    if outer == Slice((0,) * x.rank, (1,) * x.rank, x.shape):
        return x
    if isinstance(inner, Slice):
        steps = [a * b for a, b in zip(inner.steps, outer.steps, strict=True)]
        return views.strided_slice(
            x.operands[0], views.strided(inner.starts, inner.steps, outer.starts), steps, outer.shape
        )
    if isinstance(inner, UpdateSlice) and outer == Slice(inner.starts, inner.steps, x.operands[1].shape):
        return x.operands[1]
    return None


@simplify.rule(UpdateSlice)
def drop_overwritten_base(node: Node) -> Value | None:
    base, update = node.inputs
    whole = node.op == UpdateSlice((0,) * base.rank, (1,) * base.rank) and base.shape == update.shape
    return update if whole else None


@simplify.rule(Concat)
def drop_empty_parts(node: Node) -> Value | None:
    assert isinstance(node.op, Concat)
    filled = [part for part in node.inputs if part.shape[node.op.axis] != 0]
    return concat(filled, node.op.axis) if 0 < len(filled) < len(node.inputs) else None


@simplify.rule(Elementwise, Select, Cast, Bitcast)
def compute_before_broadcasting(node: Node) -> Value | None:
    """An op on operands that are all stretched along an axis runs once along it."""
    if not all(isinstance(x.op, Broadcast) for x in node.inputs):
        return None
    narrow = [x.operands[0] for x in node.inputs]
    shape = tuple(1 if all(x.shape[axis] == 1 for x in narrow) else size for axis, size in enumerate(node.output.shape))
    if shape == node.output.shape:
        return None
    return views.broadcast_to(emit(node.op, *(views.broadcast_to(x, shape) for x in narrow)), node.output.shape)


@simplify.rule(e.add, e.sub, e.mul, e.div)
def drop_identity(node: Node) -> Value | None:
    """x * 1, x / 1, x - 0 and x + -0. Adding +0 changes -0, so only integers drop it."""
    name = node.op.name
    for x, other in [node.inputs, node.inputs[::-1]][: 1 + (name in ("add", "mul"))]:
        number = uniform_value(other)
        if number is None or number != (name in ("mul", "div")):
            continue
        if x.dtype in dtypes.INTEGERS or bool(np.signbit(number)) == (name == "add"):
            return x
    return None


@simplify.rule(e.maximum, e.minimum)
def drop_bound_that_nothing_passes(node: Node) -> Value | None:
    """The maximum with -inf, which `initial=` leaves. A NaN stays either way."""
    least, greatest = dtypes.extremes(node.output.dtype)
    for x, bound in node.inputs, node.inputs[::-1]:
        if uniform_value(bound) == (least if node.op.name == "max" else greatest):
            return x
    return None


@simplify.rule(e.div)
def multiply_by_exact_reciprocal(node: Node) -> Value | None:
    x, divisor = node.inputs
    number = uniform_value(divisor)
    if number is None or x.dtype not in (dtypes.f32, dtypes.f64):
        return None
    fraction, exponent = math.frexp(number)
    return e.mul(x, 1 / float(number)) if abs(fraction) == 0.5 and abs(exponent) < 120 else None


@simplify.rule(e.power)
def multiply_out_small_power(node: Node) -> Value | None:
    x, exponent = node.inputs
    number = uniform_value(exponent)
    if number == -1 and x.dtype in dtypes.FLOATS:
        return e.div(1, x)
    if number is None or number not in range(1, _MAX_MULTIPLIED_EXPONENT + 1):
        return None
    base = e.widen(x)
    square = e.mul(base, base)
    return e.cast({1: base, 2: square, 3: e.mul(square, base), 4: e.mul(square, square)}[int(number)], x.dtype)


@simplify.rule(e.neg, e.bit_not)
def cancel_involution(node: Node) -> Value | None:
    (x,) = node.inputs
    return x.operands[0] if x.op == node.op else None


@simplify.rule(Cast)
def skip_exact_cast(node: Node) -> Value | None:
    """A float that was widened to another float lost nothing."""
    (x,) = node.inputs
    if not isinstance(x.op, Cast):
        return None
    (source,) = x.operands
    widened = {source.dtype, x.dtype} <= dtypes.FLOATS and x.dtype.itemsize > source.dtype.itemsize
    return e.cast(source, node.output.dtype) if widened else None


@simplify.rule(Select)
def choose_known_side(node: Node) -> Value | None:
    condition, chosen, otherwise = node.inputs
    truth = True if chosen is otherwise else uniform_value(condition)
    return None if truth is None else chosen if truth else otherwise
