"""Functions of floats that are a few primitives each. All are right at NaN, infinities, zeros and huge arguments."""

import functools
import math
from collections.abc import Callable

import numpy as np

from zimt.graph import Value
from zimt.ops import elementwise as e
from zimt.ops.arithmetic import copy_sign, is_inf, square

_HUGE = 2.0**60  # adding 1 changes nothing, and the square is still a float32


def _widened(function: Callable[..., Value]) -> Callable[..., Value]:
    @functools.wraps(function)
    def rounded_once(*operands: Value) -> Value:
        return e.cast(function(*map(e.widen, operands)), operands[0].dtype)

    return rounded_once


def _other_leg(x: Value) -> Value:
    """sqrt(1 - x * x), without cancellation near 1."""
    return e.sqrt(e.mul(e.sub(1, x), e.add(1, x)))


@_widened
def asin(x: Value) -> Value:
    return e.atan2(x, _other_leg(x))


@_widened
def acos(x: Value) -> Value:
    return e.atan2(_other_leg(x), x)


def atan(x: Value) -> Value:
    return e.atan2(x, 1)


def _half_of_exponential(x: Value, grow: e.Function, finish: Callable[[Value], Value]) -> Value:
    """Half of `finish(grow(|x|))`. Where exp(|x|) overflows though its half does not, it starts from |x| - 1."""
    size = e.absolute(x)
    large = e.less(math.log(np.finfo(x.dtype).max) - 1, size)
    grown = grow(e.select(large, e.sub(size, 1), size))
    return e.select(large, e.mul(grown, math.e / 2), e.mul(finish(grown), 0.5))


@_widened
def sinh(x: Value) -> Value:
    return copy_sign(_half_of_exponential(x, e.expm1, lambda t: e.add(t, e.div(t, e.add(t, 1)))), x)


@_widened
def cosh(x: Value) -> Value:
    return _half_of_exponential(x, e.exp, lambda t: e.add(t, e.div(1, t)))


def _log1p_or_log_of_double(excess: Value, x: Value) -> Value:
    huge = e.less(_HUGE, x)
    logarithm = e.log1p(e.select(huge, x, excess))
    return e.select(huge, e.add(logarithm, math.log(2)), logarithm)


@_widened
def asinh(x: Value) -> Value:
    size, squared = e.absolute(x), square(x)
    excess = e.add(size, e.div(squared, e.add(e.sqrt(e.add(squared, 1)), 1)))
    return copy_sign(_log1p_or_log_of_double(excess, size), x)


@_widened
def acosh(x: Value) -> Value:
    above = e.select(e.less(x, 1), math.nan, e.sub(x, 1))
    return _log1p_or_log_of_double(e.add(above, e.sqrt(e.mul(above, e.add(x, 1)))), x)


@_widened
def atanh(x: Value) -> Value:
    size = e.absolute(x)
    return copy_sign(e.mul(e.log1p(e.div(e.add(size, size), e.sub(1, size))), 0.5), x)


@_widened
def cbrt(x: Value) -> Value:
    """One step of Newton's method restores the digits that the logarithm loses."""
    guess = copy_sign(e.exp2(e.mul(e.log2(e.absolute(x)), 1 / 3)), x)
    root = e.add(guess, e.mul(e.sub(e.div(x, square(guess)), guess), 1 / 3))
    return e.select(e.equal(guess, x), x, root)


@_widened
def hypot(a: Value, b: Value) -> Value:
    """Operands whose squares would overflow or underflow are scaled by a power of two."""
    limit = 2.0 ** (np.finfo(a.dtype).maxexp * 3 // 8)
    larger = e.maximum(e.absolute(a), e.absolute(b))
    unless_large = e.select(e.less(larger, 1 / limit), limit**2, e.scalar(1, a.dtype))
    scale = e.select(e.less(limit, larger), limit**-2, unless_large)
    length = e.div(e.sqrt(e.add(square(e.mul(a, scale)), square(e.mul(b, scale)))), scale)
    return e.select(e.bit_or(is_inf(a), is_inf(b)), math.inf, length)


def _negated_gap(a: Value, b: Value) -> Value:
    """Zero between equal infinities too."""
    return e.select(e.equal(a, b), 0, e.neg(e.absolute(e.sub(a, b))))


@_widened
def log_add_exp(a: Value, b: Value) -> Value:
    return e.add(e.maximum(a, b), e.log1p(e.exp(_negated_gap(a, b))))


@_widened
def log_add_exp2(a: Value, b: Value) -> Value:
    return e.add(e.maximum(a, b), e.rounded(e.mul(e.log1p(e.exp2(_negated_gap(a, b))), 1 / math.log(2))))
