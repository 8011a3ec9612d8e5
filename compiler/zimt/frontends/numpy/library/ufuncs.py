"""Elementwise functions."""

from typing import Any

import numpy as np

from zimt.frontends.numpy.operands import as_value, broadcast, promote
from zimt.frontends.numpy.registry import elementwise, implements
from zimt.graph import Value
from zimt.ops import arithmetic
from zimt.ops import elementwise as e
from zimt.shapes import dtypes

_DIRECT: dict[np.ufunc, Any] = {
    np.subtract: e.sub,
    np.divide: e.div,
    np.floor_divide: arithmetic.floor_divide,
    np.remainder: arithmetic.floor_mod,
    np.power: e.power,
    np.negative: e.neg,
    np.absolute: e.absolute,
    np.maximum: e.maximum,
    np.minimum: e.minimum,
    np.bitwise_and: e.bit_and,
    np.bitwise_or: e.bit_or,
    np.invert: e.bit_not,
    np.equal: e.equal,
    np.not_equal: e.not_equal,
    np.less: e.less,
    np.less_equal: e.less_equal,
    np.greater: arithmetic.greater,
    np.greater_equal: arithmetic.greater_equal,
    np.exp: e.exp,
    np.sqrt: e.sqrt,
    np.tanh: e.tanh,
}
for _ufunc, _op in _DIRECT.items():
    elementwise(_ufunc)(_op)


@elementwise(np.add)
def add(a: Value, b: Value) -> Value:
    return e.bit_or(a, b) if a.dtype == dtypes.boolean else e.add(a, b)


@elementwise(np.multiply)
def multiply(a: Value, b: Value) -> Value:
    return e.bit_and(a, b) if a.dtype == dtypes.boolean else e.mul(a, b)


@implements(np.where)
def where(condition: Any, x: Any, y: Any) -> Value:
    return e.select(*broadcast(as_value(condition, dtypes.boolean), *promote(x, y)))
