"""Elementwise functions that are not ufuncs. Those written on tracers get NumPy's promotion at each step."""

import functools
import math
from typing import Any

import numpy as np

from zimt.errors import ShapeError, UnsupportedError
from zimt.frontends.numpy.dispatch import call
from zimt.frontends.numpy.library.support import as_floats, as_mask, never_scalar, require_rank, same_shape
from zimt.frontends.numpy.operands import as_tracer, as_value, broadcast, promote
from zimt.frontends.numpy.registry import implements
from zimt.frontends.numpy.scalars import is_number
from zimt.frontends.numpy.tracer import Tracer
from zimt.graph import Value
from zimt.ops import elementwise as e
from zimt.ops import networks
from zimt.ops.arithmetic import is_nan
from zimt.shapes import dtypes


@implements(np.where)
def where(condition: Any, /, *choices: Any) -> Any:
    if not choices:
        return call("nonzero", condition)
    if len(choices) != 2:
        raise ShapeError("where takes both choices, or neither")
    return never_scalar(e.select(*broadcast(as_mask(condition), *promote(*choices))))


@implements(np.select)
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Value | Tracer:
    conditions = list(map(as_value, condlist))
    *choices, result = promote(*choicelist, default)
    if not conditions or len(conditions) != len(choices) or any(x.dtype != dtypes.boolean for x in conditions):
        raise ShapeError("select needs one bool condition for each choice")
    for condition, choice in zip(conditions[::-1], choices[::-1], strict=True):
        result = e.select(*broadcast(condition, choice, result))
    return never_scalar(result)


@implements(np.clip, method=True)
def clip(a: Any, a_min: Any = None, a_max: Any = None, out: None = None, *, min: Any = None, max: Any = None) -> Value:
    x = as_value(a)
    low, high = a_min if min is None else min, a_max if max is None else max
    if x.dtype in dtypes.INTEGERS:
        least, greatest = dtypes.extremes(x.dtype)
        low = None if type(low) is int and low <= least else low
        high = None if type(high) is int and high >= greatest else high
    steps = [(op, bound) for op, bound in ((e.maximum, low), (e.minimum, high)) if bound is not None]
    x, *bounds = promote(x, *(bound for _, bound in steps))
    if len(bounds) == 2 and x.dtype == dtypes.bf16:  # NumPy's clip has no bfloat16 loop
        x, *bounds = map(e.widen, (x, *bounds))
    for (op, _), bound in zip(steps, bounds, strict=True):
        x = op(*broadcast(x, bound))
    return x


@implements(np.round, np.around, method=True)
def round_(a: Any, decimals: Any = 0, out: None = None) -> Any:
    x, digits = as_value(a), int(decimals)
    if digits >= 0 and x.dtype in dtypes.INTEGERS:
        return x
    if digits == 0:
        return call("rint", x)
    scale, (forth, back) = 10.0 ** abs(digits), (e.mul, e.div) if digits > 0 else (e.div, e.mul)
    return e.cast(back(e.round_even(forth(as_floats(x), scale)), scale), x.dtype)


@implements(np.fix)
def fix(x: Any, out: None = None) -> Any:
    return call("trunc", x)


@implements(np.nan_to_num)
def nan_to_num(x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Value | Tracer:
    result = value = as_value(x)
    if value.dtype.kind == "f":  # NumPy leaves bfloat16 as it is
        largest = float(np.finfo(value.dtype).max)
        result = e.select(is_nan(value), as_value(nan, value.dtype), value)
        for sign, given in (1, posinf), (-1, neginf):
            finite = as_value(sign * largest if given is None else given, value.dtype)
            result = e.select(e.equal(value, sign * math.inf), finite, result)
    if copy or not isinstance(x, Tracer) or x.is_scalar:
        return result
    x.assign(result)
    return x


def _is_infinity(infinity: float, x: Any, out: None = None) -> Value:
    return e.equal(as_floats(x), infinity)


implements(np.isposinf)(functools.partial(_is_infinity, math.inf))
implements(np.isneginf)(functools.partial(_is_infinity, -math.inf))


@implements(np.isclose)
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    x, y = a if is_number(a) else as_tracer(a), b * 1.0 if is_number(b) else Tracer(as_floats(b))
    near = call("less_equal", abs(call("subtract", x, y)), atol + rtol * abs(y)) & call("isfinite", y)
    close = near | call("equal", x, y)
    return close | (call("isnan", x) & call("isnan", y)) if equal_nan else close


@implements(np.allclose)
def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    return call("all", isclose(a, b, rtol, atol, equal_nan))


@implements(np.array_equal)
def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> Any:
    x, y = as_tracer(a1), as_tracer(a2)
    if not same_shape(x.value, y.value):
        return Tracer.result(as_value(False))
    return call("all", (x == y) | (call("isnan", x) & call("isnan", y)) if equal_nan else x == y)


@implements(np.sinc)
def sinc(x: Any) -> Value:
    angle = as_value(call("multiply", math.pi, as_value(x)))
    return e.select(e.equal(angle, 0), 1, e.div(e.sin(angle), angle))


@implements(np.polyval)
def polyval(p: Any, x: Any) -> Any:
    coefficients, points = as_tracer(p), as_tracer(x)
    require_rank(coefficients, [1])
    result = call("zeros_like", points)
    for coefficient in coefficients:
        result = result * points + coefficient
    return result


@implements(np.real, "ndarray.real", "ndarray.conj", "ndarray.conjugate")
def real(val: Any) -> Any:
    return val if is_number(val) or isinstance(val, Tracer) else as_tracer(val)


@implements(np.imag, "ndarray.imag")
def imag(val: Any) -> Value:
    x = as_value(val)
    return e.full(x.shape, 0, x.dtype)


def _from_scipy(op: Any, x: Any, /, out: None = None) -> Value:
    """A ufunc of `scipy.special`, whose loop for a narrow dtype varies with SciPy's version."""
    value = as_value(x)
    if value.dtype.itemsize < 4:
        raise UnsupportedError(f"{value.dtype} is not supported here; cast to float32 or float64, or use zimt.nn")
    return as_value(op(as_floats(value)))


implements("erf")(functools.partial(_from_scipy, e.erf))
implements("expit")(functools.partial(_from_scipy, networks.sigmoid))
