"""Neural-network composites. Half precision is widened once and rounded once."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Concatenate, ParamSpec

from zimt.errors import ShapeError
from zimt.graph import Value, constraints
from zimt.ops import elementwise as e
from zimt.ops.arithmetic import is_inf, square
from zimt.ops.matrices import diagonal_numbers
from zimt.ops.products import matmul
from zimt.ops.reductions import mean, reduce
from zimt.ops.sources import iota
from zimt.ops.splices import stack
from zimt.ops.views import broadcast_to, expand_dims, move_axes, narrow, reshape, squeeze
from zimt.shapes import Dim, dtypes

P = ParamSpec("P")


def widened(composite: Callable[Concatenate[Value, P], Value]) -> Callable[Concatenate[Value, P], Value]:
    @functools.wraps(composite)
    def rounded_once(x: Value, /, *args: P.args, **kwargs: P.kwargs) -> Value:
        return e.cast(composite(e.widen(x), *args, **kwargs), x.dtype)

    return rounded_once


def relu(x: Value) -> Value:
    return e.maximum(x, 0)


@widened
def leaky_relu(x: Value, alpha: e.Argument = 0.01) -> Value:
    return e.select(e.less(x, 0), e.mul(x, alpha), x)


@widened
def elu(x: Value, alpha: e.Argument = 1.0) -> Value:
    return e.select(e.less(x, 0), e.mul(e.expm1(x), alpha), x)


@widened
def sigmoid(x: Value) -> Value:
    return e.div(1, e.add(e.exp(e.neg(x)), 1))


@widened
def silu(x: Value) -> Value:
    return e.div(x, e.add(e.exp(e.neg(x)), 1))


@widened
def softplus(x: Value) -> Value:
    return e.add(relu(x), e.log1p(e.exp(e.neg(e.absolute(x)))))


@widened
def gelu(x: Value, approximate: bool = False) -> Value:
    if approximate:
        odd = e.tanh(e.mul(e.add(x, e.mul(e.mul(square(x), x), 0.044715)), math.sqrt(2 / math.pi)))
    else:
        odd = e.erf(e.mul(x, math.sqrt(0.5)))
    return e.mul(e.mul(x, 0.5), e.add(odd, 1))


def _below_peak(x: Value, axes: Sequence[int]) -> Value:
    return e.sub(x, reduce("max", x, axes, keepdims=True))


@widened
def softmax(x: Value, axes: Sequence[int]) -> Value:
    weights = e.exp(_below_peak(x, axes))
    return e.div(weights, reduce("add", weights, axes, keepdims=True))


@widened
def log_softmax(x: Value, axes: Sequence[int]) -> Value:
    shifted = _below_peak(x, axes)
    return e.sub(shifted, e.log(reduce("add", e.exp(shifted), axes, keepdims=True)))


@widened
def log_sum_exp(x: Value, axes: Sequence[int], keepdims: bool = False) -> Value:
    peak = reduce("max", x, axes, keepdims=True)
    shift = e.select(is_inf(peak), 0, peak)
    result = e.add(e.log(reduce("add", e.exp(e.sub(x, shift)), axes, keepdims=True)), shift)
    return result if keepdims else squeeze(result, axes)


def _scaled(x: Value, weight: Value | None, bias: Value | None) -> Value:
    x = x if weight is None else e.mul(x, e.cast(weight, x.dtype))
    return x if bias is None else e.add(x, e.cast(bias, x.dtype))


@widened
def rms_norm(x: Value, axes: Sequence[int], epsilon: e.Argument, weight: Value | None = None) -> Value:
    scale = e.div(1, e.sqrt(e.add(mean(square(x), axes, keepdims=True), epsilon)))
    return _scaled(e.mul(x, scale), weight, None)


@widened
def layer_norm(
    x: Value, axes: Sequence[int], epsilon: e.Argument, weight: Value | None = None, bias: Value | None = None
) -> Value:
    return _scaled(rms_norm(e.sub(x, mean(x, axes, keepdims=True)), axes, epsilon), weight, bias)


@widened
def group_norm(
    x: Value, groups: Dim, epsilon: e.Argument, weight: Value | None = None, bias: Value | None = None
) -> Value:
    """Of [batch, channels, ...], with a weight and a bias for each channel."""
    if x.rank < 2:
        raise ShapeError("the input must have a batch axis and a channel axis")
    constraints().require(groups, ">=", 1, "there must be a group")
    constraints().require(x.shape[1] % groups, "==", 0, "the groups must divide the channels")
    grouped = reshape(x, [x.shape[0], groups, x.shape[1] // groups, *x.shape[2:]])
    normal = reshape(layer_norm(grouped, range(2, grouped.rank), epsilon), x.shape)
    return _scaled(normal, *(p and reshape(p, [x.shape[1], *[1] * (x.rank - 2)]) for p in (weight, bias)))


@widened
def rotary_embedding(x: Value, positions: Value, base: Value, interleaved: bool = False) -> Value:
    """Turns pair i of the last axis by positions / base ** (i / pairs). A pair is adjacent, or half the axis apart."""
    constraints().require(x.shape[-1] % 2, "==", 0, "the last axis must have an even size")
    pairs = x.shape[-1] // 2
    rates = e.power(e.cast(base, x.dtype), e.div(e.cast(iota(pairs), x.dtype), -pairs))
    angles = e.mul(expand_dims(e.cast(positions, x.dtype), [-1]), rates)
    return turn_pairs(x, e.cos(angles), e.sin(angles), interleaved)


def turn_pairs(x: Value, cosine: Value, sine: Value, interleaved: bool) -> Value:
    pairs = x.shape[-1] // 2
    first, second = (narrow(x, -1, k, pairs, 2) if interleaved else narrow(x, -1, k * pairs, pairs) for k in (0, 1))
    cosine, sine = (broadcast_to(table, first.shape) for table in (cosine, sine))
    turned = [e.sub(e.mul(first, cosine), e.mul(second, sine)), e.add(e.mul(second, cosine), e.mul(first, sine))]
    return reshape(stack(turned, -1 if interleaved else -2), x.shape)


@widened
def attention(
    queries: Value, keys: Value, values: Value, mask: Value | None, causal: bool, scale: Value | None
) -> Value:
    """A bool mask says what may be seen, and any other is added. With `causal`, the last query sees the last key."""
    if min(queries.rank, keys.rank, values.rank) < 2:
        raise ShapeError("queries, keys and values must each have an axis of positions and an axis of features")
    dtype = queries.dtype
    factor = e.div(1, e.sqrt(e.scalar(queries.shape[-1], dtype))) if scale is None else e.cast(scale, dtype)
    scores = e.mul(matmul(queries, move_axes(e.cast(keys, dtype), [-1], [-2])), factor)
    if mask is not None:
        scores = e.select(mask, scores, -math.inf) if mask.dtype == dtypes.boolean else _scaled(scores, None, mask)
    if causal:
        rows, columns = scores.shape[-2:]
        scores = e.select(e.less_equal(diagonal_numbers(rows, columns), columns - rows), scores, -math.inf)
    return matmul(softmax(scores, [-1]), e.cast(values, dtype))
