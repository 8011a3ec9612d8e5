"""Questions about an array that its type answers."""

from typing import Any

import numpy as np

from zimt.frontends.numpy.operands import as_axes, as_shape, as_value
from zimt.frontends.numpy.registry import implements
from zimt.frontends.numpy.scalars import Number
from zimt.frontends.numpy.tracer import Tracer
from zimt.ops import views
from zimt.shapes import Dim, product

implements(np.shape)(lambda a: as_value(a).shape)
implements(np.ndim)(lambda a: as_value(a).rank)
implements(np.broadcast_shapes)(lambda *shapes: views.broadcast_shapes(*map(as_shape, shapes)))


@implements(np.size)
def size(a: Any, axis: Any = None) -> Dim:
    x = as_value(a)
    return product(x.shape[counted] for counted in as_axes(axis, x.rank))


def _of_same_type(x: Any) -> Any:
    if isinstance(x, Tracer):
        return x.dtype.type(0) if x.is_scalar else np.zeros((), x.dtype)
    return x.python_type() if isinstance(x, Number) else x


def _asking_numpy(function: Any) -> None:
    implements(function)(lambda *args, **kwargs: function(*map(_of_same_type, args), **kwargs))


for _function in np.result_type, np.can_cast, np.isscalar, np.iscomplexobj, np.isrealobj:
    _asking_numpy(_function)
