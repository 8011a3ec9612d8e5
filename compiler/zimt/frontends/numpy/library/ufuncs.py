"""NumPy's elementwise ufuncs, on operands that are broadcast and have the dtypes of NumPy's loop."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from zimt.frontends.numpy.dispatch import call
from zimt.frontends.numpy.library.support import require_none
from zimt.frontends.numpy.operands import as_value
from zimt.frontends.numpy.registry import elementwise, implements
from zimt.graph import Value
from zimt.ops import arithmetic, control, reductions, transcendental, views
from zimt.ops import elementwise as e
from zimt.ops.arithmetic import copy_sign, is_inf, is_nan
from zimt.ops.sources import uniform_value
from zimt.shapes import dtypes

Op = Callable[..., Value]


def _by_kind(on_floats: Op, on_others: Op) -> Op:
    return lambda x, *rest: (on_floats if x.dtype in dtypes.FLOATS else on_others)(x, *rest)


def _unchanged(x: Value) -> Value:
    return x


def _always(truth: bool) -> Op:
    return lambda x: e.full(x.shape, truth, dtypes.boolean)


def _logical(op: Op) -> Op:
    return lambda *operands: op(*(e.cast(x, dtypes.boolean) for x in operands))


def _comparison(op: Op) -> Op:
    def compare(a: Value, b: Value) -> Value:
        if a.dtype == b.dtype:
            return op(a, b)
        # int64 against uint64: a negative number is the lesser, whatever its bits are.
        signed = a if a.dtype == dtypes.i64 else b
        if_negative = op(signed, 0) if signed is a else op(0, signed)
        return e.select(e.less(signed, 0), if_negative, op(e.cast(a, dtypes.u64), e.cast(b, dtypes.u64)))

    return compare


def _ignoring_nan(op: Op) -> Op:
    return _by_kind(lambda a, b: e.select(is_nan(a), b, e.select(is_nan(b), a, op(a, b))), op)


def _times(factor: float) -> Op:
    return lambda x: e.cast(e.mul(e.widen(x), factor), x.dtype)


def _power(x: Value, exponent: Value) -> Value:
    unstretched = exponent.operands[0] if isinstance(exponent.op, views.Broadcast) else exponent
    if x.dtype in dtypes.INTEGERS:
        if x.dtype.kind == "i":
            require_none(e.less(unstretched, 0), "an integer cannot be raised to a negative integer power")
        return e.power(x, exponent)
    # For one exponent of 0.5 NumPy takes the root, which differs from the power at -0 and -inf.
    if (number := uniform_value(exponent)) is not None:
        return e.sqrt(x) if number == 0.5 else e.power(x, exponent)
    if unstretched.type.size == 1:
        return e.select(e.equal(unstretched, 0.5), e.sqrt(x), e.power(x, exponent))
    return e.power(x, exponent)


def _sign(x: Value) -> Value:
    """Only bfloat16 keeps the sign of a zero."""
    return copy_sign(arithmetic.sign(x), x) if x.dtype == dtypes.bf16 else arithmetic.sign(x)


def _heaviside(x: Value, at_zero: Value) -> Value:
    return e.select(e.equal(x, 0), at_zero, e.select(is_nan(x), x, e.cast(e.less(0, x), x.dtype)))


def _next_after(x: Value, target: Value) -> Value:
    integer = np.dtype(f"i{x.dtype.itemsize}")
    outward = e.equal(e.less(x, target), e.less(0, x))
    stepped = e.bitcast(e.add(e.bitcast(x, integer), e.select(outward, 1, e.scalar(-1, integer))), x.dtype)
    moved = e.select(e.equal(x, 0), copy_sign(e.bitcast(e.full(x.shape, 1, integer), x.dtype), target), stepped)
    return e.select(e.bit_or(is_nan(x), is_nan(target)), math.nan, e.select(e.equal(x, target), target, moved))


def _load_exponent(x: Value, exponent: Value) -> Value:
    """In three steps, so that each factor is a normal float64."""
    result, rest = e.cast(x, dtypes.f64), arithmetic.clip(e.cast(exponent, dtypes.i64), -3000, 3000)
    for _ in range(3 if x.dtype == dtypes.f64 else 1):
        step = arithmetic.clip(rest, -1000, 1000)
        result, rest = e.mul(result, e.bitcast(e.shift_left(e.add(step, 1023), 52), dtypes.f64)), e.sub(rest, step)
    return e.cast(result, x.dtype)


def _gcd(a: Value, b: Value) -> Value:
    def euclid(pair: list[Value]) -> list[Value]:
        return [e.select(e.equal(pair[1], 0), *pair), e.rem(*pair)]

    def unfinished(pair: list[Value]) -> Value:
        return reductions.reduce("max", e.not_equal(pair[1], 0))

    return e.absolute(control.while_loop(unfinished, euclid, views.broadcast_together(a, b))[0])


OPS: dict[np.ufunc, Op] = {
    np.add: lambda a, b: e.bit_or(a, b) if a.dtype == dtypes.boolean else e.add(a, b),
    np.multiply: lambda a, b: e.bit_and(a, b) if a.dtype == dtypes.boolean else e.mul(a, b),
    np.subtract: e.sub,
    np.divide: e.div,
    np.floor_divide: arithmetic.floor_divide,
    np.remainder: arithmetic.floor_mod,
    np.fmod: e.rem,
    np.power: _power,
    np.float_power: e.power,
    np.negative: e.neg,
    np.positive: _unchanged,
    np.conjugate: _unchanged,
    np.absolute: lambda x: x if x.dtype.kind in "bu" else e.absolute(x),
    np.fabs: e.absolute,
    np.sign: _sign,
    np.square: arithmetic.square,
    np.reciprocal: lambda x: e.div(1, x),
    np.maximum: e.maximum,
    np.minimum: e.minimum,
    np.fmax: _ignoring_nan(e.maximum),
    np.fmin: _ignoring_nan(e.minimum),
    np.heaviside: _heaviside,
    np.gcd: _gcd,
    np.lcm: lambda a, b: e.mul(e.div(e.absolute(a), _gcd(a, b)), e.absolute(b)),
    np.bitwise_and: e.bit_and,
    np.bitwise_or: e.bit_or,
    np.bitwise_xor: e.bit_xor,
    np.invert: e.bit_not,
    np.left_shift: e.shift_left,
    np.right_shift: e.shift_right,
    np.logical_and: _logical(e.bit_and),
    np.logical_or: _logical(e.bit_or),
    np.logical_xor: _logical(e.bit_xor),
    np.logical_not: _logical(e.bit_not),
    np.equal: _comparison(e.equal),
    np.not_equal: _comparison(e.not_equal),
    np.less: _comparison(e.less),
    np.less_equal: _comparison(e.less_equal),
    np.greater: _comparison(arithmetic.greater),
    np.greater_equal: _comparison(arithmetic.greater_equal),
    np.isnan: _by_kind(is_nan, _always(False)),
    np.isinf: _by_kind(is_inf, _always(False)),
    np.isfinite: _by_kind(lambda x: e.less(e.absolute(x), math.inf), _always(True)),
    np.signbit: arithmetic.sign_bit,
    np.copysign: copy_sign,
    np.nextafter: _next_after,
    np.ldexp: _load_exponent,
    np.floor: _by_kind(e.floor, _unchanged),
    np.ceil: _by_kind(e.ceil, _unchanged),
    np.trunc: _by_kind(e.trunc, _unchanged),
    np.rint: _by_kind(e.round_even, _unchanged),
    np.sqrt: e.sqrt,
    np.cbrt: transcendental.cbrt,
    np.hypot: transcendental.hypot,
    np.exp: e.exp,
    np.exp2: e.exp2,
    np.expm1: e.expm1,
    np.log: e.log,
    np.log2: e.log2,
    np.log10: e.log10,
    np.log1p: e.log1p,
    np.logaddexp: transcendental.log_add_exp,
    np.logaddexp2: transcendental.log_add_exp2,
    np.sin: e.sin,
    np.cos: e.cos,
    np.tan: e.tan,
    np.arcsin: transcendental.asin,
    np.arccos: transcendental.acos,
    np.arctan: transcendental.atan,
    np.arctan2: e.atan2,
    np.sinh: transcendental.sinh,
    np.cosh: transcendental.cosh,
    np.tanh: e.tanh,
    np.arcsinh: transcendental.asinh,
    np.arccosh: transcendental.acosh,
    np.arctanh: transcendental.atanh,
    **dict.fromkeys([np.radians, np.deg2rad], _times(math.pi / 180)),
    **dict.fromkeys([np.degrees, np.rad2deg], _times(180 / math.pi)),
}


@elementwise(np.divmod)
def divmod_(a: Value, b: Value) -> tuple[Value, Value]:
    return arithmetic.floor_divide(a, b), arithmetic.floor_mod(a, b)


@elementwise(np.modf)
def modf(x: Value) -> tuple[Value, Value]:
    return copy_sign(e.select(is_inf(x), 0, e.sub(x, e.trunc(x))), x), e.trunc(x)


def outer(ufunc: np.ufunc, a: Any, b: Any, /, **options: Any) -> Any:
    left, right = as_value(a), as_value(b)
    return call(ufunc.__name__, views.expand_dims(left, range(-right.rank, 0)), right, **options)


for _ufunc, _op in OPS.items():
    elementwise(_ufunc)(_op)
    if _ufunc.nin == 2:
        implements(_ufunc.outer)(functools.partial(outer, _ufunc))
