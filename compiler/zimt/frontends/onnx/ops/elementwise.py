"""Arithmetic, comparisons, logic and casts."""

import functools

import numpy as np

from zimt.frontends.onnx.arguments import choose, scalar
from zimt.frontends.onnx.model import dtype_of
from zimt.frontends.onnx.registry import op, register_all
from zimt.graph import Value
from zimt.ops import arithmetic, transcendental
from zimt.ops import elementwise as e
from zimt.ops.sources import contents
from zimt.shapes import dtypes, surely

register_all(Add=e.add, Sub=e.sub, Mul=e.mul, Div=e.div, Neg=e.neg, Abs=e.absolute, Sign=arithmetic.sign)
register_all(Floor=e.floor, Ceil=e.ceil, Round=e.round_even, Sqrt=e.sqrt, Reciprocal=lambda x: e.div(1, x))
register_all(Exp=e.exp, Expm1=e.expm1, Log=e.log, Log1p=e.log1p, Sin=e.sin, Cos=e.cos, Tan=e.tan, Tanh=e.tanh)
register_all(Asin=transcendental.asin, Acos=transcendental.acos, Atan=transcendental.atan)
register_all(Sinh=transcendental.sinh, Cosh=transcendental.cosh)
register_all(Asinh=transcendental.asinh, Acosh=transcendental.acosh, Atanh=transcendental.atanh)
register_all(Equal=e.equal, Less=e.less, LessOrEqual=e.less_equal, IsNaN=arithmetic.is_nan, Where=e.select)
register_all(Greater=arithmetic.greater, GreaterOrEqual=arithmetic.greater_equal)
register_all(And=e.bit_and, Or=e.bit_or, Xor=e.bit_xor, Not=e.bit_not)
register_all(BitwiseAnd=e.bit_and, BitwiseOr=e.bit_or, BitwiseXor=e.bit_xor, BitwiseNot=e.bit_not)


def as_float(x: Value) -> Value:
    """For an op that takes integers too, but is defined on real numbers."""
    return e.widen(x) if x.dtype in dtypes.FLOATS else e.cast(x, dtypes.f64)


@op("Erf")
def erf(x: Value) -> Value:
    return e.cast(e.erf(as_float(x)), x.dtype)


@op("Max")
def maximum(*operands: Value) -> Value:
    return functools.reduce(e.maximum, operands)


@op("Min")
def minimum(*operands: Value) -> Value:
    return functools.reduce(e.minimum, operands)


@op("Sum")
def total(*operands: Value) -> Value:
    return e.cast(functools.reduce(e.add, map(e.widen, operands)), operands[0].dtype)


@op("Mean")
def mean(*operands: Value) -> Value:
    return e.cast(e.div(total(*map(e.widen, operands)), len(operands)), operands[0].dtype)


@op("Pow")
def power(base: Value, exponent: Value) -> Value:
    """The result has the base's dtype, whatever the exponent's is."""
    if base.dtype in dtypes.FLOATS and exponent.dtype in dtypes.INTEGERS:
        common = dtypes.accumulator(base.dtype)
    else:
        common = np.promote_types(dtypes.accumulator(base.dtype), dtypes.accumulator(exponent.dtype))
    return e.cast(e.power(e.cast(base, common), e.cast(exponent, common)), base.dtype)


@op("Mod")
def mod(a: Value, b: Value, fmod: int = 0) -> Value:
    sizes = [contents(a), contents(b)]
    # Only the truncating remainder keeps a shape tensor's contents, and on sizes the two agree.
    of_sizes = all(known is not None and all(surely(dim, ">=", 0) for dim in known.flat) for known in sizes)
    return e.rem(a, b) if fmod or of_sizes else arithmetic.floor_mod(a, b)


@op("BitShift")
def bit_shift(x: Value, count: Value, direction: str) -> Value:
    return choose("direction", direction, {"LEFT": e.shift_left, "RIGHT": e.shift_right})(x, count)


@op("IsInf")
def is_inf(x: Value, detect_negative: int = 1, detect_positive: int = 1) -> Value:
    signs = [e.equal(x, sign * np.inf) for sign, wanted in ((-1, detect_negative), (1, detect_positive)) if wanted]
    return functools.reduce(e.bit_or, signs) if signs else e.full(x.shape, False, dtypes.boolean)


@op("Clip")
def clip(x: Value, min: Value | float | None = None, max: Value | float | None = None) -> Value:
    """A bound that is left out is the dtype's last finite number, so it clips an infinity."""
    largest = float(np.nextafter(*np.array([np.inf, 0], x.dtype))) if x.dtype in dtypes.FLOATS else None
    low, high = (scalar(bound) if isinstance(bound, Value) else bound for bound in (min, max))
    return arithmetic.clip(x, largest and -largest if low is None else low, largest if high is None else high)


@op("Cast")
def cast(x: Value, to: int, saturate: int = 1, round_mode: str = "up") -> Value:
    """`saturate` and `round_mode` concern only 8-bit floats."""
    return e.cast(x, dtype_of(to))


@op("CastLike")
def cast_like(x: Value, like: Value, saturate: int = 1, round_mode: str = "up") -> Value:
    return e.cast(x, like.dtype)
