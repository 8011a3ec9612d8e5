"""Functions that rearrange elements. Where NumPy returns a view, so do they."""

from typing import Any

import numpy as np

from zimt.frontends.numpy.aliasing import ReadOnly
from zimt.frontends.numpy.operands import as_axes, as_axis, as_shape, as_tracer, promote
from zimt.frontends.numpy.registry import implements
from zimt.frontends.numpy.tracer import Tracer
from zimt.graph import Value
from zimt.ops import splices, views


@implements(np.reshape)
def reshape(a: Any, shape: Any) -> Tracer:
    return as_tracer(a).reshaped(as_shape(shape))


@implements("ndarray.reshape")
def reshape_method(a: Any, *shape: Any) -> Tracer:
    return reshape(a, shape[0] if len(shape) == 1 else shape)


@implements(np.ravel, method=True)
def ravel(a: Any) -> Tracer:
    return as_tracer(a).reshaped([-1], needs_contiguous=True)


@implements(np.transpose, "ndarray.T")
def transpose(a: Any, axes: Any = None) -> Tracer:
    x = as_tracer(a)
    return x.transposed(reversed(range(x.ndim)) if axes is None else as_axes(axes, x.ndim))


@implements("ndarray.transpose")
def transpose_method(a: Any, *axes: Any) -> Tracer:
    return transpose(a, axes[0] if len(axes) == 1 else axes or None)


@implements(np.broadcast_to)
def broadcast_to(array: Any, shape: Any) -> Tracer:
    sizes = as_shape(shape)
    return as_tracer(array).view_by(ReadOnly(lambda value: views.broadcast_to(value, sizes)))


@implements(np.concatenate)
def concatenate(arrays: Any, axis: Any = 0) -> Value:
    parts = promote(*arrays)
    return splices.concat(parts, as_axis(axis, parts[0].rank))
