"""Functions that make arrays."""

from typing import Any

import numpy as np

from zimt.frontends.numpy.operands import as_dtype, as_shape, as_tracer, as_value
from zimt.frontends.numpy.registry import implements
from zimt.frontends.numpy.tracer import Tracer
from zimt.ops import elementwise as e


@implements(np.asarray)
def asarray(a: Any, dtype: Any = None) -> Tracer:
    if isinstance(a, Tracer) and (dtype is None or as_dtype(dtype) == a.dtype):
        return as_tracer(a)
    return Tracer(as_value(a, dtype), not isinstance(a, Tracer) or a.has_row_major_order)


@implements("ndarray.astype")
def astype(a: Any, dtype: Any) -> Any:
    return as_value(a, dtype)


@implements("ndarray.copy")
def copy(a: Tracer) -> Tracer:
    return a if a.is_scalar else Tracer(a.value)


@implements(np.zeros)
def zeros(shape: Any, dtype: Any = None) -> Tracer:
    return Tracer(e.full(as_shape(shape), 0, as_dtype(dtype)))
