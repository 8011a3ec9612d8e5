"""Reductions."""

from typing import Any

import numpy as np

from zimt.frontends.numpy.operands import as_axes, as_value
from zimt.frontends.numpy.registry import implements
from zimt.graph import Value, constraints
from zimt.ops import reductions
from zimt.shapes import dtypes


@implements(np.sum, method=True)
def sum_(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Value:
    x = as_value(a, dtype)
    if dtype is None and x.dtype in dtypes.BITS:
        x = as_value(x, dtypes.u64 if x.dtype.kind == "u" else dtypes.i64)
    return reductions.reduce("add", x, as_axes(axis, x.rank), keepdims)


@implements(np.mean, method=True)
def mean(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Value:
    x = as_value(a, dtype)
    if dtype is None and x.dtype in dtypes.BITS:
        x = as_value(x, dtypes.f64)
    return reductions.mean(x, as_axes(axis, x.rank), keepdims)


@implements(np.max, np.amax, method=True)
def max_(a: Any, axis: Any = None, *, keepdims: bool = False) -> Value:
    x = as_value(a)
    axes = as_axes(axis, x.rank)
    for reduced in axes:
        constraints().require(x.shape[reduced], ">=", 1, "an empty axis has no max")
    return reductions.reduce("max", x, axes, keepdims)
