"""Neural-network composites. Half precision is widened once and rounded once."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Concatenate, ParamSpec

from zimt.graph import Value
from zimt.ops import elementwise as e
from zimt.ops.arithmetic import is_inf, square
from zimt.ops.reductions import mean, reduce
from zimt.ops.views import squeeze

P = ParamSpec("P")


def widened(composite: Callable[Concatenate[Value, P], Value]) -> Callable[Concatenate[Value, P], Value]:
    @functools.wraps(composite)
    def rounded_once(x: Value, /, *args: P.args, **kwargs: P.kwargs) -> Value:
        return e.cast(composite(e.widen(x), *args, **kwargs), x.dtype)

    return rounded_once


def relu(x: Value) -> Value:
    return e.maximum(x, 0)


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
