"""Elementwise composites that more than one front end needs."""

import numpy as np

from zimt.graph import Value
from zimt.ops import elementwise as e
from zimt.ops.elementwise import Argument
from zimt.ops.sources import iota
from zimt.shapes import Dim, ceil_div, dim_max, dtypes
from zimt.shapes.dtypes import DType


def greater(a: Argument, b: Argument) -> Value:
    return e.less(b, a)


def greater_equal(a: Argument, b: Argument) -> Value:
    return e.less_equal(b, a)


def is_nan(x: Value) -> Value:
    return e.not_equal(x, x)


def is_inf(x: Value) -> Value:
    return e.equal(e.absolute(x), np.inf)


def square(x: Value) -> Value:
    return e.mul(x, x)


def sign(x: Value) -> Value:
    """-1, 0 or 1, and NaN for NaN."""
    positive = e.select(greater(x, 0), 1, e.select(e.equal(x, 0), 0, x))
    return positive if x.dtype.kind == "u" else e.select(e.less(x, 0), -1, positive)


def _bits(x: Value) -> Value:
    return e.bitcast(x, np.dtype(f"i{x.dtype.itemsize}"))


def sign_bit(x: Value) -> Value:
    return e.less(_bits(x), 0)


def copy_sign(magnitude: Value, source: Value) -> Value:
    sign_mask = -(1 << (8 * source.dtype.itemsize - 1))
    return e.bitcast(e.bit_or(_bits(e.absolute(magnitude)), e.bit_and(_bits(source), sign_mask)), source.dtype)


def _truncated_the_wrong_way(remainder: Value, divisor: Value) -> Value:
    return e.bit_and(e.not_equal(remainder, 0), e.not_equal(e.less(remainder, 0), e.less(divisor, 0)))


def floor_mod(a: Value, b: Value) -> Value:
    """Python's %: the result has the divisor's sign."""
    remainder = e.rem(a, b)
    result = e.select(_truncated_the_wrong_way(remainder, b), e.add(remainder, b), remainder)
    return copy_sign(result, b) if a.dtype in dtypes.FLOATS else result


def floor_divide(a: Value, b: Value) -> Value:
    """Python's //."""
    x, y = e.widen(a), e.widen(b)
    remainder = e.rem(x, y)
    borrow = e.cast(_truncated_the_wrong_way(remainder, y), x.dtype)
    if a.dtype in dtypes.INTEGERS:
        return e.sub(e.div(x, y), borrow)
    quotient = e.div(x, y)
    whole = e.round_even(e.sub(e.div(e.sub(x, remainder), y), borrow))
    return e.cast(e.select(e.equal(y, 0), quotient, copy_sign(whole, quotient)), a.dtype)


def clip(x: Value, low: Argument | None, high: Argument | None) -> Value:
    x = x if low is None else e.maximum(x, low)
    return x if high is None else e.minimum(x, high)


def arange(start: Dim, stop: Dim, step: int, dtype: DType = dtypes.i64) -> Value:
    count = ceil_div(dim_max(stop - start if step > 0 else start - stop, 0), abs(step))
    return e.cast(e.add(e.mul(iota(count), step), start), dtype)
